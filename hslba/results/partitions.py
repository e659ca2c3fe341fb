"""Partitions of the trials by participant and condition, and averages over their subsets."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse

from hslba.errors import HslbaError
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.design.design_matrices import find_predictor_columns
from hslba.specification.parameters.state_parameters import StateParameter
from hslba.specification.specification import Specification
from hslba.specification.trials.column_parsing import (
    factorize_rows,
    find_column,
    get_sort_key,
    parse_factor,
)
from hslba.utils.formatting import format_list, suggest_name

LEVELS = ("participant", "population")
MAX_LEVEL_COUNT = 200  # of a column in `by`
MAX_COMBINATION_COUNT = 1000  # of the values that predictors are set to
_RESERVED_DIMS = ("chain", "draw", "parameter", "state", "from_state", "to_state")

#: Columns to partition the trials by, or a mapping from columns to the values to set them to.
type By = str | Sequence[str] | Mapping[str, Any] | None
#: Maps (draw, cell) `theta` to (draw, quantity, subset) values.
type Reducer = Callable[[np.ndarray], np.ndarray]


def normalize_by(by: By) -> dict[str, Any]:
    """Map each column of `by` to the list of values to set it to, or to `None` for its levels."""
    if isinstance(by, Mapping):
        return {
            name: None if values is None else np.atleast_1d(values).tolist()
            for name, values in by.items()
        }
    return dict.fromkeys([by] if isinstance(by, str) else by or ())


def require_level(level: str) -> None:
    """Raise `HslbaError` unless `level` is one of `LEVELS`."""
    if level not in LEVELS:
        raise HslbaError(f"No level {level!r}. {suggest_name(level, LEVELS)}")


def _find_assigned_trials(spec: Specification, columns: Sequence[Any]) -> np.ndarray:
    """Return a (trial,) mask without the excluded trials that have no valid level in `columns`."""
    trials = spec.trials
    is_included = ~trials.responses.excluded
    is_assigned = np.ones(len(trials), bool)
    for column in [] if is_included.all() else columns:
        values = trials.data[column].iloc[trials.trial_to_row]
        is_predictor = column in spec.predictor_columns  # whose levels are the included trials'
        has_level = values.isin(values[is_included]) if is_predictor else values.notna()
        is_assigned &= is_included | has_level.to_numpy(bool)
    return is_assigned


@dataclass(frozen=True, eq=False)
class TrialPartition:
    """Disjoint subsets of the trials.

    Attributes
    ----------
    spec
        The model whose trials are partitioned.
    level
        "participant" or "population".
    index
        One row for each subset, with a categorical column for each key.
    trial_to_subset
        Shape (trial,): each trial's row of `index`, or 0 if it is not assigned.
    is_assigned
        Shape (trial,): false for an excluded trial that is in no subset, since it lacks a level.
    """

    spec: Specification
    level: str
    index: pd.DataFrame
    trial_to_subset: np.ndarray
    is_assigned: np.ndarray

    @classmethod
    def from_columns(cls, spec: Specification, level: str, columns: Sequence[str] = ()) -> Self:
        """Partition the trials by the levels of `columns`.

        Parameters
        ----------
        spec
            The model.
        level
            "participant" also partitions by participant; "population" does not.
        columns
            Names of columns in the data.

        Returns
        -------
        TrialPartition
            One subset for each combination of keys that occurs.
        """
        require_level(level)
        trials = spec.trials
        labels = [find_column(trials.data, name, "`by`") for name in columns]
        is_assigned = _find_assigned_trials(spec, labels)
        keys = {}
        if level == "participant":
            codes = trials.participant_index[is_assigned]
            keys["participant"] = pd.Series(pd.Categorical.from_codes(codes, trials.participants))
        for name, label in zip(columns, labels, strict=True):
            factor = parse_factor(trials.data[label].iloc[trials.trial_to_row[is_assigned]])
            if name in keys or name in _RESERVED_DIMS:
                raise HslbaError(
                    f"`by` cannot include {name!r}: the result already has an index of that name."
                )
            if len(factor.cat.categories) > MAX_LEVEL_COUNT:
                raise HslbaError(
                    f"Column {name!r} has {len(factor.cat.categories)} distinct values; `by` "
                    f"allows at most {MAX_LEVEL_COUNT}. Choose some: by={{{name!r}: [...]}}."
                )
            keys[name] = factor
        sort_keys = [get_sort_key(key) for key in keys.values()]
        subsets, representative_trials = factorize_rows(sort_keys, int(is_assigned.sum()))
        trial_to_subset = np.zeros(len(trials), int)
        trial_to_subset[is_assigned] = subsets
        index = pd.DataFrame(
            {name: key.array[representative_trials] for name, key in keys.items()},
            pd.RangeIndex(representative_trials.size),
        )
        return cls(spec, level, index, trial_to_subset, is_assigned)

    def build_averaging_matrix(
        self, trial_to_column: np.ndarray, column_count: int, weights: np.ndarray | float = 1.0
    ) -> scipy.sparse.csr_array:
        """Build a (subset, column) matrix of the trials' `weights`, normalized within subsets."""
        weights = weights * self.is_assigned
        weights = weights / np.bincount(self.trial_to_subset, weights)[self.trial_to_subset]
        return scipy.sparse.csr_array(
            (weights, (self.trial_to_subset, trial_to_column)), (len(self.index), column_count)
        )

    def build_cell_averaging_matrix(
        self, state_parameters: Sequence[StateParameter]
    ) -> scipy.sparse.csr_array:
        """Build the (parameter x subset, cell) matrix that averages `theta` over each subset."""
        cell_index = self.spec.cell_design.cell_index
        return scipy.sparse.vstack(
            [
                self.build_averaging_matrix(
                    cell_index.get_trial_theta_indices(parameter), cell_index.cell_count
                )
                for parameter in state_parameters
            ]
        )

    @cached_property
    def trial_averaging_matrix(self) -> scipy.sparse.csr_array:
        """The (subset, trial) matrix that gives the mean of the participants' means."""
        trial_count = self.trial_to_subset.size
        keys = [self.trial_to_subset, self.spec.trials.participant_index, self.is_assigned]
        trial_to_pair, _ = factorize_rows(keys, trial_count)
        weights = 1 / np.bincount(trial_to_pair)[trial_to_pair]
        return self.build_averaging_matrix(np.arange(trial_count), trial_count, weights)

    def adapt_draws(self, posterior: PosteriorDraws) -> PosteriorDraws:
        """Return `posterior` on this design, with group effects of zero for the population."""
        coefficients = posterior.coefficients
        if self.level == "population":
            non_group_count = self.spec.coefficient_layout.non_group_count
            coefficients = coefficients * (np.arange(coefficients.shape[-1]) < non_group_count)
        return PosteriorDraws(self.spec, coefficients)

    def build_parameter_reducer(self, state_parameters: Sequence[StateParameter]) -> Reducer:
        """Build the function that averages each of `state_parameters` over each subset."""
        averaging = self.build_cell_averaging_matrix(state_parameters)

        def average_parameters(theta: np.ndarray) -> np.ndarray:
            averages = (averaging @ theta.T).T.reshape(len(theta), len(state_parameters), -1)
            for i, parameter in enumerate(state_parameters):
                if not parameter.is_estimated:  # averaging adds rounding error to a fixed value
                    averages[:, i] = parameter.value
            return averages

        return average_parameters

    def compute_parameter_draws(
        self, posterior: PosteriorDraws, state_parameters: Sequence[StateParameter]
    ) -> np.ndarray:
        """Average natural-scale parameters over the trials of each subset.

        Parameters
        ----------
        posterior
            The draws. At the population level, their group effects are set to zero.
        state_parameters
            The parameters to average.

        Returns
        -------
        numpy.ndarray
            Shape (chain, draw, parameter, subset).
        """
        return self.adapt_draws(posterior).map_draws(self.build_parameter_reducer(state_parameters))


def iterate_partitions(spec: Specification, level: str, by: By) -> Iterator[TrialPartition]:
    """Partition the trials as the arguments `level` and `by` of `Model.summary` ask.

    Parameters
    ----------
    spec
        The model.
    level
        "participant" or "population".
    by
        Columns to partition by, or `{column: values}` to set a predictor on every trial.

    Yields
    ------
    TrialPartition
        One partition of `spec`; or, if `by` sets predictor values, one partition of a derived
        specification for each combination of the values.
    """
    by = normalize_by(by)
    predictor_values = {name: values for name, values in by.items() if values is not None}
    if not predictor_values:
        yield TrialPartition.from_columns(spec, level, list(by))
        return
    columns = _resolve_predictor_columns(spec, level, predictor_values)
    factor_names = [name for name in by if name not in predictor_values]
    for combination in itertools.product(*predictor_values.values()):
        data = spec.trials.data.copy()
        for column, value in zip(columns, combination, strict=True):
            data[column] = value
        partition = TrialPartition.from_columns(spec.with_predictors(data), level, factor_names)
        index = partition.index.copy()
        for name, value in zip(predictor_values, combination, strict=True):
            index[name] = pd.Categorical([value] * len(index), predictor_values[name])
        yield replace(partition, index=index[[*index.columns.drop(list(by)), *by]])


def _resolve_predictor_columns(
    spec: Specification, level: str, predictor_values: dict[str, list[Any]]
) -> list[Any]:
    """Return the column of each key, which must be a predictor and have distinct values."""
    combination_count = math.prod(map(len, predictor_values.values()))
    if combination_count > MAX_COMBINATION_COUNT:
        raise HslbaError(
            f"The values of {format_list(predictor_values)} have {combination_count:,} "
            f"combinations; the limit is {MAX_COMBINATION_COUNT:,}."
        )
    predictors = find_predictor_columns(spec.designs.values(), spec.predictor_data, ())
    grouping_columns = set().union(*spec.coefficient_layout.grouping_factors)
    columns = [find_column(spec.trials.data, name, "`by`") for name in predictor_values]
    for column, (name, values) in zip(columns, predictor_values.items(), strict=True):
        if name in _RESERVED_DIMS:
            raise HslbaError(f"The result already has an index named {name!r}. Rename the column.")
        if column in predictors and column in grouping_columns and level == "participant":
            raise HslbaError(
                f"{name!r} also defines a grouping factor, so it can be set to a value only at "
                f"level='population'. For participants, split their trials with by={name!r}."
            )
        if column not in predictors or not 0 < len(set(values)) == len(values):
            allowed = format_list(sorted(map(str, predictors))) or "this model has none"
            raise HslbaError(
                f"{name!r} cannot be set to {values}: expected one or more distinct values of a "
                f"predictor ({allowed})."
            )
    return columns
