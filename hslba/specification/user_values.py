"""The `values` argument of `loglik` and `simulate`, with missing values drawn from the prior."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hslba.errors import HslbaError
from hslba.families import BIAS
from hslba.specification.design.cells import CellIndex
from hslba.specification.design.coefficient_blocks import CoefficientBlock, CoefficientKind
from hslba.specification.design.coefficients import CoefficientLayout
from hslba.specification.formula.formula import ParameterReference
from hslba.specification.parameters.state_parameters import (
    RHO,
    StateParameter,
    check_simplex_sum,
    group_by_simplex,
)
from hslba.specification.priors.correlations import convert_to_partial_correlations
from hslba.specification.specification import Specification
from hslba.specification.trials.column_parsing import factorize_rows
from hslba.specification.trials.trials import Trials
from hslba.specification.validation import require_two_response_options
from hslba.utils.formatting import format_list, suggest_name

# A natural-scale scalar or (trial,) array for each state parameter.
type _NaturalValues = dict[StateParameter, Any]

_DERIVED_NAMES = "occupancy", "dwell"


@dataclass(frozen=True, eq=False)
class ResolvedValues:
    """Parameter values in the form that the kernels read."""

    theta: np.ndarray  # (cell,), on the natural scale
    cell_index: CellIndex
    coefficients: np.ndarray  # (coefficient,); NaN for a parameter given by participant or by row


def sample_missing_coefficients(
    coefficient_layout: CoefficientLayout, known_coefficients: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw each missing coefficient from its prior, conditional on the known ones.

    Parameters
    ----------
    coefficient_layout : CoefficientLayout
    known_coefficients : numpy.ndarray
        Shape (draw, coefficient), with NaN for the coefficients to draw.
    rng : numpy.random.Generator

    Returns
    -------
    numpy.ndarray
        Shape (draw, coefficient), without NaN.
    """
    coefficients = known_coefficients.copy()
    non_group = known_coefficients[:, : coefficient_layout.non_group_count]
    is_missing = np.isnan(non_group)
    if is_missing.any():
        prior_table = coefficient_layout.prior_table
        quantiles = prior_table.compute_quantiles(rng.random(non_group.shape))
        centered = np.where(is_missing, prior_table.to_link_scale(quantiles), non_group)
        coefficients[:, : coefficient_layout.non_group_count] = np.where(
            is_missing, coefficient_layout.uncenter_intercepts(centered), non_group
        )
    for grouping_factor in coefficient_layout.grouping_factors.values():
        distribution = coefficient_layout.get_group_distribution(grouping_factor)
        known_effects = known_coefficients[:, distribution.effect_indices]
        coefficients[:, distribution.effect_indices] = np.where(
            np.isnan(known_effects), distribution.sample_effects(coefficients, rng), known_effects
        )
    return coefficients


def resolve_values(
    spec: Specification, user_values: Mapping[str, Any] | None, rng: np.random.Generator | None
) -> ResolvedValues:
    """Validate a `values` argument and convert it to values by cell.

    Parameters
    ----------
    spec : Specification
    user_values : mapping or None
        Natural-scale values by parameter name (a scalar, or one value per participant or per
        row), and link-scale values by coefficient name. Beside `rho`, the summary's `occupancy`
        and `dwell` are ignored, since they are derived from it.
    rng : numpy.random.Generator or None
        Draws the missing coefficients from the prior. With `None`, a missing coefficient that
        the likelihood depends on is an error.

    Returns
    -------
    ResolvedValues
    """
    if not isinstance(user_values, Mapping | pd.Series | None):
        raise HslbaError(
            f"`values` must be a dict by parameter; got a {type(user_values).__name__}."
        )
    layout = spec.coefficient_layout
    natural_values, known_coefficients = partition_values(
        spec, {} if user_values is None else dict(user_values)
    )
    for block in layout.blocks:
        has_known_coefficient = not np.isnan(known_coefficients[block.indices]).all()
        if block.state_parameter in natural_values and has_known_coefficient:
            value = natural_values.pop(block.state_parameter)
            _assign_baseline(layout, block.state_parameter, value, known_coefficients)
    is_overridden = np.zeros(layout.coefficient_count, bool)
    for block in layout.blocks:
        is_overridden[block.indices] = block.state_parameter in natural_values

    if rng is None:
        _raise_for_missing_coefficients(layout, np.isnan(known_coefficients) & ~is_overridden)
        coefficients = np.nan_to_num(known_coefficients)
    else:
        coefficients = sample_missing_coefficients(layout, known_coefficients[None], rng)[0]
    theta = spec.cell_design.compute_theta(coefficients)
    cell_index = spec.cell_design.cell_index
    if natural_values:
        theta, cell_index = _override_cells(spec, theta, natural_values)

    # A scalar equals a baseline with all other coefficients at 0; an array has no coefficients.
    coefficients[is_overridden] = np.nan
    for block in layout.blocks:
        state_parameter = block.state_parameter
        if state_parameter and np.ndim(natural_values.get(state_parameter, [])) == 0:
            with np.errstate(divide="ignore"):
                baseline = state_parameter.parameter.link.forward(natural_values[state_parameter])
            coefficients[block.indices] = baseline if block.kind is CoefficientKind.BASELINE else 0
    return ResolvedValues(theta, cell_index, coefficients)


def _raise_for_missing_coefficients(layout: CoefficientLayout, is_missing: np.ndarray) -> None:
    """Raise `HslbaError` if a coefficient that the likelihood depends on is missing."""
    required_blocks = layout.select_blocks(
        CoefficientKind.BASELINE, CoefficientKind.SLOPE, CoefficientKind.GROUP_EFFECT
    )
    names = dict.fromkeys(
        str(block.state_parameter) for block in required_blocks if is_missing[block.indices].any()
    )
    if names:
        raise HslbaError(f"`values` is missing coefficients of {format_list(names, 16)}.")


def partition_values(
    spec: Specification, user_values: dict[str, Any]
) -> tuple[_NaturalValues, np.ndarray]:
    """Split `user_values` into natural-scale values and a coefficient vector, NaN where missing."""
    layout = spec.coefficient_layout
    blocks_by_name = {block.name: block for block in layout.blocks}
    parameter_names = {state_parameter.parameter.name for state_parameter in spec.state_parameters}
    given_names = {ParameterReference.from_text(key).name for key in user_values}
    natural_values: _NaturalValues = {}
    coefficients = np.full(layout.coefficient_count, np.nan)
    for key in sorted(user_values, key=lambda key: "[" in str(key)):  # specific keys override
        value = user_values[key]
        try:
            name = ParameterReference.from_text(key).name
            if name in _DERIVED_NAMES:
                if RHO.name in parameter_names and RHO.name not in given_names:
                    raise HslbaError(
                        f"`values`: {key!r} is derived from the transitions; give `rho`."
                    )
            elif name in parameter_names:
                for state_parameter in _resolve_value_key(spec, key):
                    natural_values[state_parameter] = _parse_natural_value(
                        spec, state_parameter, value
                    )
            elif key in blocks_by_name:
                _assign_block(coefficients, blocks_by_name[key], value)
            elif key in layout.names:
                coefficients[layout.names.index(key)] = _parse_finite_numbers(value)
            else:
                names = [*map(str, spec.state_parameters), *blocks_by_name]
                raise HslbaError(f"No parameter or coefficient {key!r}. {suggest_name(key, names)}")
        except HslbaError:
            raise
        except (TypeError, ValueError) as error:
            raise HslbaError(f"`values` for {key!r}: {error}") from None
    _normalize_group_covariance(layout, coefficients)
    return natural_values, coefficients


def _normalize_group_covariance(layout: CoefficientLayout, coefficients: np.ndarray) -> None:
    """Validate group SDs, and convert correlations to partial correlations in place."""
    for block in layout.select_blocks(CoefficientKind.GROUP_SD):
        if (coefficients[block.indices] < 0).any():
            raise HslbaError(
                f"`values`: the standard deviation {block.name!r} cannot be negative; "
                f"got {np.nanmin(coefficients[block.indices]):g}."
            )
    if layout.correlation_block is None:
        return
    indices = layout.correlation_block.indices
    if not np.isnan(coefficients[indices]).all():
        try:
            correlations = np.nan_to_num(coefficients[indices])
            coefficients[indices] = convert_to_partial_correlations(correlations)
        except np.linalg.LinAlgError:
            raise HslbaError(
                "`values`: no correlation matrix has these correlations; it must be positive "
                "definite."
            ) from None


def _resolve_value_key(spec: Specification, key: str) -> list[StateParameter]:
    """Return the parameters that `key` sets; a bare name skips the states at chance, if not all."""
    matches = spec.find_state_parameters(key)
    return [match for match in matches if match.line or not match.parameter.chance] or matches


def _parse_natural_value(
    spec: Specification, state_parameter: StateParameter, value: Any
) -> float | np.ndarray:
    """Return `value` as a scalar or a (trial,) array within the parameter's range."""
    trial_values = _align_with_trials(value, spec.trials)
    state_parameter.parameter.check_range(trial_values, f"`values`: {state_parameter}")
    if state_parameter.parameter == BIAS and np.any(trial_values):
        require_two_response_options(spec.trials, spec.options)
    return trial_values


def _align_with_trials(value: Any, trials: Trials) -> float | np.ndarray:
    """Return a scalar as a float, and values by participant or by row as a (trial,) array."""
    if isinstance(value, Mapping):
        value = pd.Series(value)
    if isinstance(value, pd.Series):
        is_by_participant = (
            value.index.is_unique
            and trials.participants.isin(value.index).all()
            and (len(value) != len(trials) or len(trials) == len(trials.participants))
        )
        if is_by_participant:
            return value.loc[trials.participants].to_numpy(float)[trials.participant_index]
        if not value.index.equals(trials.data.index):
            missing = format_list(trials.participants.difference(value.index, sort=False))
            raise ValueError(
                "a Series must have the data's index, or each participant once"
                + (f"; it lacks {missing}." if missing else ".")
            )
    array = np.asarray(value, float)
    if array.ndim == 0:
        return float(array)
    if array.shape != (len(trials),):
        raise ValueError(
            f"an array must have one value for each of the {len(trials)} rows; "
            f"got shape {array.shape}."
        )
    return array[trials.trial_to_row]


def _parse_finite_numbers(value: Any) -> np.ndarray:
    """Return `value` as floats; NaN is rejected because it marks a missing coefficient."""
    numbers = np.asarray(value, float)
    if not np.isfinite(numbers).all():
        raise ValueError(
            f"a coefficient must be a finite number; got {numbers[~np.isfinite(numbers)][0]}."
        )
    return numbers


def _assign_block(coefficients: np.ndarray, block: CoefficientBlock, value: Any) -> None:
    """Write a scalar, an array or a mapping by level to the entries of `block`."""
    if not isinstance(value, Mapping | pd.Series):
        coefficients[block.indices] = _parse_finite_numbers(value)
        return
    levels = next(iter(block.coords.values()), pd.Index([])).astype(str)
    for level, level_value in value.items():
        if str(level) not in levels:
            raise ValueError(f"no level {level!r}. {suggest_name(level, levels)}")
        coefficients[block.indices[levels.get_loc(str(level))]] = _parse_finite_numbers(level_value)


def _assign_baseline(
    layout: CoefficientLayout, state_parameter: StateParameter, value: Any, coefficients: np.ndarray
) -> None:
    """Use a natural-scale scalar as the intercept of a parameter that also has coefficients."""
    baselines = [
        block
        for block in layout.select_blocks(CoefficientKind.BASELINE)
        if block.state_parameter is state_parameter
    ]
    if np.ndim(value) or not baselines or not np.isnan(coefficients[baselines[0].indices]).all():
        raise HslbaError(
            f"`values` sets {state_parameter} both on the natural scale and by its coefficients. "
            "With coefficients, a natural-scale value must be a scalar that replaces the intercept."
        )
    coefficients[baselines[0].indices] = state_parameter.parameter.link.forward(value)


def _override_cells(
    spec: Specification, theta: np.ndarray, natural_values: _NaturalValues
) -> tuple[np.ndarray, CellIndex]:
    """Append cells for `natural_values` to `theta`, and return it with an index that uses them."""
    trials = spec.trials
    design_index = spec.cell_design.cell_index
    theta_indices = dict(design_index.theta_indices)
    trial_to_cell = dict(design_index.trial_to_cell)
    cell_count = design_index.cell_count
    theta_parts = [theta]
    for state_parameter, value in natural_values.items():
        trial_values = np.broadcast_to(value, len(trials))
        trial_to_cell[state_parameter], representative_trials = factorize_rows(
            [trials.participant_index, trial_values], len(trials)
        )
        theta_indices[state_parameter] = cell_count + np.arange(representative_trials.size)
        cell_count += representative_trials.size
        theta_parts.append(trial_values[representative_trials])
    theta = np.concatenate(theta_parts)
    cell_index = CellIndex(theta_indices, trial_to_cell, cell_count)
    for simplex in group_by_simplex(spec.state_parameters):
        probabilities = [theta[cell_index.get_trial_theta_indices(member)] for member in simplex]
        check_simplex_sum(simplex, probabilities)
    return theta, cell_index
