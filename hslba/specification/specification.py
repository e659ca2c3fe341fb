"""The complete description of a model, from which the engine and the results work."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from hslba.errors import DataError, FormulaError, HslbaError, HslbaWarning
from hslba.families import Family
from hslba.specification.design.cells import CellDesign
from hslba.specification.design.coefficients import CoefficientLayout
from hslba.specification.design.design_matrices import Design
from hslba.specification.design.model_designs import build_designs
from hslba.specification.digest import compute_specification_digest
from hslba.specification.formula.formula import Formula, ParameterReference
from hslba.specification.options import ModelOptions
from hslba.specification.parameters.parameter_warnings import (
    warn_about_ignored_chance,
    warn_about_missing_intercepts,
)
from hslba.specification.parameters.state_parameters import (
    LAPSE,
    StateParameter,
    find_state_parameters,
    resolve_families,
    resolve_state_parameters,
)
from hslba.specification.parameters.state_symmetry import find_exchangeable_states
from hslba.specification.priors.defaults import choose_time_scale
from hslba.specification.priors.resolver import PriorResolver
from hslba.specification.trials.column_parsing import find_column, find_matching_columns
from hslba.specification.trials.predictor_data import PredictorData
from hslba.specification.trials.trials import Trials, validate_trials
from hslba.specification.validation import (
    check_bias,
    check_response_time_support,
    warn_about_complete_pooling,
)
from hslba.utils.formatting import format_list


class _Derivation(NamedTuple):
    """The call `parent.method_name(**arguments)` that returned a derived specification."""

    parent: Specification
    method_name: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Specification:
    """A validated model and its data; build one with `build_specification`."""

    formula: Formula
    options: ModelOptions
    families: dict[str, Family]  # by state
    state_parameters: tuple[StateParameter, ...]
    designs: dict[StateParameter, Design]  # of the estimated parameters
    prior_resolver: PriorResolver
    predictor_data: PredictorData
    trials: Trials
    coefficient_layout: CoefficientLayout
    cell_design: CellDesign
    derivation: _Derivation | None = dataclasses.field(default=None, repr=False)

    def __reduce__(self) -> tuple[Callable[..., Specification], tuple[Any, ...]]:
        """Copy or pickle by rebuilding, since the native structs hold memory addresses.

        A derived specification is rebuilt from its parent: its own data does not determine its
        responses, nor the levels, knots and scales of its transforms.
        """
        if self.derivation is not None:
            return _apply_derivation, tuple(self.derivation)
        return _rebuild_specification, (self.formula, self.trials.data, self.options)

    @cached_property
    def digest(self) -> str:
        """A hexadecimal SHA-256 hash of the model, equal in every process and after `load`.

        It covers the formula, the options other than `keep_columns`, the resolved priors, each
        `Family.digest`, and the data that the model reads. Other columns and the index are ignored.
        """
        return compute_specification_digest(self)

    @property
    def states(self) -> tuple[str, ...]:
        """The state names, in the order of `options.states`."""
        return tuple(self.families)

    @property
    def time_scale(self) -> float:
        """The multiplier of the default priors of times and of the lapse distribution's scale."""
        return self.options.time_scale or 1.0

    @property
    def exchangeable_states(self) -> list[tuple[str, ...]]:
        """The groups of two or more states whose labels are arbitrary, in the order of `states`.

        Permuting a group changes no family, formula line or fixed value, and no prior other than
        those of `pi` and `switch`.
        """
        return find_exchangeable_states(self)

    @property
    def predictor_columns(self) -> list[Any]:
        """The data columns that the formula uses in a term or as a grouping factor."""
        columns = [
            column
            for design in self.designs.values()
            for column in design.get_columns(self.predictor_data)
        ]
        return list(dict.fromkeys(columns))

    @property
    def input_columns(self) -> list[Any]:
        """The data columns that the model reads, other than the two response columns."""
        options = self.options
        option_values = [
            options.participant,
            *options.sequence,
            options.trial,
            options.exclude,
            options.deadline,
            options.correct_response,
        ]
        option_columns = [
            column
            for name in option_values
            if isinstance(name, str)
            for column in find_matching_columns(self.trials.data, name)
        ]
        return list(dict.fromkeys([*option_columns, *self.predictor_columns]))

    def get_state_parameter(self, name: str, state: str) -> StateParameter:
        """Return the state parameter that `state` uses for the parameter `name`."""
        return next(
            state_parameter
            for state_parameter in self.state_parameters
            if state_parameter.parameter.name == name and state in state_parameter.states
        )

    def get_parameter_slots(self, state: str) -> list[StateParameter]:
        """Return the parameters of `state` in kernel order: its family's, then the lapse rate."""
        parameters = (*self.families[state].parameters, LAPSE)
        return [self.get_state_parameter(parameter.name, state) for parameter in parameters]

    def find_state_parameters(self, name: str) -> list[StateParameter]:
        """Return the state parameters that `name`, such as "nu" or "nu[guessing]", refers to."""
        try:
            return find_state_parameters(self.state_parameters, ParameterReference.from_text(name))
        except HslbaError as error:
            raise HslbaError(f"{name!r}: {error}") from None

    def require_responses(self) -> None:
        """Raise `DataError` if the data is a design without response columns."""
        if not self.trials.responses.is_observed:
            raise DataError(
                f"The data has neither {self.formula.rt!r} nor {self.formula.response!r}, so it is "
                "a design: it can be simulated from, but not fitted. Its columns are "
                f"{format_list(self.trials.data.columns, 16)}."
            )

    def with_responses(self, **changes: Any) -> Specification:
        """Derive the same model of the same trials with other responses or exclusions.

        Parameters
        ----------
        **changes
            New values for fields of `ResponseData`. Arrays have shape (trial,), in trial order.

        Returns
        -------
        Specification
        """
        responses = dataclasses.replace(self.trials.responses, **changes)
        return dataclasses.replace(
            self,
            trials=dataclasses.replace(self.trials, responses=responses),
            derivation=_Derivation(self, "with_responses", changes),
        )

    def with_predictors(self, data: pd.DataFrame) -> Specification:
        """Derive the same model of the same trials and groups with other predictor values.

        Parameters
        ----------
        data : pandas.DataFrame
            The rows of `trials.data`, in the same order, with changed predictor columns.

        Returns
        -------
        Specification
        """
        trials = dataclasses.replace(self.trials, data=data.copy())
        predictor_data = PredictorData(trials, self.predictor_data.categorical)
        return dataclasses.replace(
            self,
            predictor_data=predictor_data,
            trials=trials,
            cell_design=CellDesign(
                self.state_parameters, self.designs, self.coefficient_layout, predictor_data
            ),
            derivation=_Derivation(self, "with_predictors", {"data": trials.data}),
        )

    def with_data(self, data: pd.DataFrame) -> Specification:
        """Derive the same terms on a new design, whose grouping factors may have other levels.

        Parameters
        ----------
        data : pandas.DataFrame
            The new trials. Response columns and `exclude` are ignored.

        Returns
        -------
        Specification
            Without responses. Its transforms keep the levels, knots and scales of this one.
        """
        responses = self.trials.responses
        if isinstance(data, pd.DataFrame):  # validate_trials rejects other types
            response_columns = [
                column for name in responses.columns for column in find_matching_columns(data, name)
            ]
            data = data.drop(columns=response_columns)
        options = dataclasses.replace(self.options, exclude=None)
        if len(responses.response_options) == options.choice_count:
            options = dataclasses.replace(options, choices=responses.response_options)
        trials = validate_trials(data, self.formula, options)
        predictor_data = PredictorData(trials, self.predictor_data.categorical)
        layout = CoefficientLayout(
            self.designs,
            predictor_data,
            self.prior_resolver,
            options,
            self.coefficient_layout.fitted_data,
        )
        return dataclasses.replace(
            self,
            predictor_data=predictor_data,
            trials=trials,
            coefficient_layout=layout,
            cell_design=CellDesign(self.state_parameters, self.designs, layout, predictor_data),
            derivation=_Derivation(self, "with_data", {"data": trials.data}),
        )


def build_specification(
    formula: Formula, data: pd.DataFrame, options: ModelOptions
) -> Specification:
    """Validate a model's inputs and build its specification.

    Parameters
    ----------
    formula : Formula
    data : pandas.DataFrame
        One row per trial. It is copied.
    options : ModelOptions

    Returns
    -------
    Specification

    Raises
    ------
    HslbaError
        If an input is invalid or inconsistent with another.
    """
    families = resolve_families(options)
    trials = validate_trials(data, formula, options)
    options = dataclasses.replace(
        options,
        chance=options.chance_states,
        time_scale=float(options.time_scale or choose_time_scale(trials.responses.rt)),
    )
    has_transitions = not trials.is_sequence_start.all()
    prior_resolver = PriorResolver(options, families, has_transitions)
    state_parameters = resolve_state_parameters(
        formula, options, families, prior_resolver.references, has_transitions
    )
    check_bias(state_parameters, trials, options)
    check_response_time_support(state_parameters, trials, options.states)

    categorical = tuple(find_column(data, name, "`categorical`") for name in options.categorical)
    for name in options.keep_columns:
        find_column(data, name, "`keep_columns`")
    predictor_data = PredictorData(trials, categorical)
    designs_by_text, designs = build_designs(formula, state_parameters, predictor_data)
    if not designs:
        raise FormulaError(
            "Every parameter is fixed. For the likelihood at given values, use `loglik`."
        )
    layout = CoefficientLayout(designs, predictor_data, prior_resolver, options, predictor_data)
    prior_resolver.raise_for_unused_priors(state_parameters)
    warn_about_complete_pooling(formula, designs_by_text, predictor_data)
    warn_about_missing_intercepts(designs, options)
    warn_about_ignored_chance(state_parameters, options)
    return Specification(
        formula=formula,
        options=options,
        families=families,
        state_parameters=state_parameters,
        designs=designs,
        prior_resolver=prior_resolver,
        predictor_data=predictor_data,
        trials=trials,
        coefficient_layout=layout,
        cell_design=CellDesign(state_parameters, designs, layout, predictor_data),
    )


def _rebuild_specification(
    formula: Formula, data: pd.DataFrame, options: ModelOptions
) -> Specification:
    """Build a copy without repeating the warnings that the original issued."""
    with warnings.catch_warnings(action="ignore", category=HslbaWarning):
        return build_specification(formula, data, options)


def _apply_derivation(
    parent: Specification, method_name: str, arguments: Mapping[str, Any]
) -> Specification:
    """Repeat the call that derived a specification from `parent`."""
    return getattr(parent, method_name)(**arguments)
