"""Adjusted contrasts between the levels of a predictor, and interactions of several."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hslba.errors import HslbaError, HslbaWarning
from hslba.results.aggregation import compute_natural_draws, resolve_label
from hslba.results.partitions import By, normalize_by, require_level
from hslba.results.posterior_draws import PosteriorDraws
from hslba.results.summaries import flatten_single_level
from hslba.results.summary_statistics import compute_positive_probability, summarize_draws
from hslba.specification.design.design_matrices import Design
from hslba.specification.formula.formula import ParameterReference
from hslba.specification.formula.parser import (
    get_column_name,
    get_function_name,
    strip_parentheses,
)
from hslba.specification.formula.term_expansion import TermComponents, parse_terms
from hslba.specification.formula.transforms import FACTOR_FUNCTIONS, validate_component
from hslba.specification.parameters.state_parameters import (
    PI,
    RHO,
    SWITCH,
    StateParameter,
    group_by_simplex,
)
from hslba.specification.specification import Specification
from hslba.specification.trials.column_parsing import find_column
from hslba.utils.formatting import format_list


def _list_terms(design: Design, level: str) -> list[TermComponents]:
    """Return the terms of `design` that are not zero at `level`."""
    parsed = parse_terms(design.text)
    group_term_sets = [term_set for _, term_set in parsed.groups if level == "participant"]
    return [term for item in [parsed.fixed, *group_term_sets] for term in item.terms.values()]


def _has_term(
    spec: Specification, parameters: Sequence[StateParameter], columns: Sequence[Any], level: str
) -> bool:
    """Return whether one term of any of `parameters` uses all of `columns`."""
    designs = {spec.designs[parameter] for parameter in parameters if parameter.is_estimated}
    for design in designs:
        for term in _list_terms(design, level):
            names = [name for node in term.values() for name in validate_component(node)]
            if set(columns) <= set(map(spec.predictor_data.find_column, names)):
                return True
    return False


def _suggest_line(
    spec: Specification, parameters: Sequence[StateParameter], label: str, names: Sequence[str]
) -> str:
    """Return the formula line for `label` that adds the product of `names` to its terms."""
    product = "*".join(name if str(name).isidentifier() else f"`{name}`" for name in names)
    lines = [*(parameter.line for parameter in parameters if parameter.line), spec.formula.first]
    terms = next((line.predictors.strip() for line in lines if line.predictors), "1")
    if terms == "1":
        return f"{label} ~ {product}"
    return f"{label} ~ {product} + {terms.removeprefix('1 + ')}"


def find_affected_states(
    spec: Specification, label: str, names: Sequence[str], level: str
) -> list[Any]:
    """Find the states in which a predictor, or an interaction, affects a quantity.

    Parameters
    ----------
    spec
        The model.
    label
        A parameter, "occupancy" or "dwell", with or without a state.
    names
        The columns: one, or those of an interaction.
    level
        "participant" or "population", where group terms have no effect.

    Returns
    -------
    list
        Some of the states that `label` selects.

    Raises
    ------
    HslbaError
        If there is none, with the formula line that would add the effect.
    """
    reference = ParameterReference.from_text(label)
    columns = [find_column(spec.trials.data, name, "the predictor") for name in names]
    for column in columns:
        if column in (spec.trials.participant_column, *spec.trials.responses.columns):
            raise HslbaError(
                f"{column!r} is the participant or a response, so it cannot be set to a value. "
                "`draws` gives each participant's values, and its `by` splits the trials."
            )
    states, parameters = resolve_label(spec, label)
    line_label = str(reference)
    if parameters:  # the probabilities of a simplex depend on each other's terms
        simplexes = {
            item: group for group in group_by_simplex(spec.state_parameters) for item in group
        }
        states = [
            item.state for item in parameters if _has_term(spec, simplexes[item], columns, level)
        ]
    elif len(spec.states) == 1:
        raise HslbaError(f"The model has one state, so no predictor can affect {reference}.")
    else:
        initial = [item for item in spec.state_parameters if item.parameter is PI]
        transitions = [item for item in spec.state_parameters if item.parameter in (RHO, SWITCH)]
        is_mixture = spec.trials.is_sequence_start.all()
        parameters = initial if is_mixture else transitions
        line_label = parameters[0].parameter.name
        if not _has_term(spec, [*initial, *transitions], columns, level):
            states = []
        elif not _has_term(spec, parameters, columns, level):
            line = _suggest_line(spec, parameters, line_label, names)
            warnings.warn(
                f"{format_list(names)} affects {reference} only through `pi`, the first trial of "
                f"each sequence. Add the line {line!r}.",
                HslbaWarning,
                stacklevel=4,
            )
    if not states:
        line = _suggest_line(spec, parameters, line_label, names)
        subject = format_list(names) if len(names) == 1 else f"The interaction {':'.join(names)!r}"
        raise HslbaError(
            f"{subject} cannot affect {reference} at level={level!r}: this model has no such "
            f"term. Fit it with the line {line!r}."
        )
    return states


def find_factor_levels(spec: Specification, column: Any) -> list[Any] | None:
    """Return the levels of a predictor that the model treats as a factor, or else `None`."""
    predictor_data = spec.predictor_data
    coded_names = [
        get_column_name(strip_parentheses(node.args[0]))
        for design in set(spec.designs.values())
        for term in _list_terms(design, "participant")
        for node in term.values()
        if get_function_name(node) in {*FACTOR_FUNCTIONS, "binary"}
    ]
    is_declared_factor = predictor_data.is_boolean(column) or column in [
        predictor_data.find_column(name) for name in coded_names if name is not None
    ]
    values = predictor_data.get_values(column, is_declared_factor)
    return values.cat.categories.tolist() if values.dtype == "category" else None


def _resolve_values(spec: Specification, names: list[str], values: Any) -> dict[str, list[Any]]:
    """Map each of `names` to the values to compare: those in `values`, or a factor's levels."""
    if values is not None and not isinstance(values, Mapping):
        if len(names) > 1:
            raise HslbaError(
                f"For an interaction, `values` must be a dict by column; got {values!r}."
            )
        values = {names[0]: values}
    requested = normalize_by(values)
    if unknown := [name for name in requested if name not in names]:
        raise HslbaError(
            f"`values` has {format_list(unknown)}, but the columns are {format_list(names)}."
        )
    resolved = {}
    for name in names:
        column = spec.predictor_data.find_column(name)
        levels = requested.get(name)
        if levels is None:
            levels = find_factor_levels(spec, column)
        if levels is None:
            observed = spec.predictor_data.get_values(column)
            example = f"[{observed.min():g}, {observed.max():g}]"
            if len(names) > 1:
                example = f"{{{name!r}: {example}}}"
            raise HslbaError(
                f"{name!r} is numeric, so the contrast needs the values to compare, such as "
                f"values={example}."
            )
        if len(levels) < 2:
            raise HslbaError(f"A contrast needs at least two levels of {name!r}; got {levels}.")
        resolved[name] = levels
    return resolved


def _subtract_first_level(draws: xr.DataArray, name: str, levels: list[Any]) -> xr.DataArray:
    """Subtract the first of `levels` from the others, and make `name` the last dimension."""
    differences = draws.isel({name: slice(1, None)}) - draws.isel({name: 0}, drop=True)
    labels = [f"{level} - {levels[0]}" for level in levels[1:]]
    return differences.assign_coords({name: labels}).transpose(..., name)


def build_contrast(
    posterior: PosteriorDraws,
    parameter: str,
    column: str | Sequence[str],
    by: By,
    level: str,
    values: Any,
    prob: float,
) -> pd.DataFrame:
    """Build the table of `Model.contrast`.

    Parameters
    ----------
    posterior
        The draws.
    parameter, column, by, level, values, prob
        As in `Model.contrast`.

    Returns
    -------
    pandas.DataFrame
        The columns of `summarize_draws`, and `p_positive`, for each difference that has trials.
    """
    spec = posterior.spec
    require_level(level)
    by_columns = normalize_by(by)
    names: list[Any] = list(column) if isinstance(column, list | tuple) else [column]
    if not names or not all(isinstance(name, str) for name in names):
        raise HslbaError(f"`column` must be a column name or a list of them; got {column!r}.")
    by_labels = [find_column(spec.trials.data, name, "`by`") for name in by_columns]
    labels = [find_column(spec.trials.data, name, "the predictor") for name in names]
    for name, label in zip(names, labels, strict=True):
        if [*labels, *by_labels].count(label) > 1:
            raise HslbaError(
                f"{name!r} is a column to compare; it cannot be repeated, or be in `by` as well."
            )
    states = find_affected_states(spec, parameter, names, level)
    levels_by_name = _resolve_values(spec, names, values)
    draws = compute_natural_draws(posterior, parameter, level, by_columns | levels_by_name)
    if "state" in draws.dims:
        draws = draws.sel(state=states)
    for name, levels in levels_by_name.items():
        draws = _subtract_first_level(draws, name, levels)
    index = pd.MultiIndex.from_product([draws.indexes[dim] for dim in draws.dims[2:]])
    differences = draws.to_numpy().reshape(*posterior.shape, -1)
    is_defined = ~np.isnan(differences).all(axis=(0, 1))
    if not is_defined.any():
        raise HslbaError(f"{parameter} is undefined, since its state cannot be reached.")
    differences = differences[..., is_defined]
    table = summarize_draws(differences, prob)
    table["p_positive"] = compute_positive_probability(differences)
    return table.set_axis(flatten_single_level(index[is_defined]))
