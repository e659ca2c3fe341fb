"""Natural-scale draws of parameters and state statistics, by participant or for the population."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hslba.errors import HslbaError
from hslba.results.coefficient_datasets import make_coordinate_array
from hslba.results.partitions import By, TrialPartition, iterate_partitions
from hslba.results.posterior_draws import PosteriorDraws
from hslba.results.state_statistics import (
    STATE_STATISTICS,
    build_implied_reducer,
    compute_mean_transition_matrices,
    compute_state_statistics,
)
from hslba.specification.formula.formula import ParameterReference
from hslba.specification.parameters.state_parameters import StateParameter, split_parameter_name
from hslba.specification.specification import Specification
from hslba.utils.formatting import suggest_name


@dataclass(frozen=True, eq=False)
class LevelDraws:
    """Natural-scale draws of several quantities in each subset of a partition.

    Attributes
    ----------
    names
        The quantities, such as "alpha[guessing]" or "occupancy[guessing]".
    values
        Shape (chain, draw, name, subset).
    """

    names: list[str]
    values: np.ndarray

    def to_dict(self) -> dict[str, np.ndarray]:
        """Map each name to its (draw, subset) array, with the chains concatenated."""
        flat_values = self.values.reshape(-1, *self.values.shape[2:])
        return dict(zip(self.names, flat_values.swapaxes(0, 1), strict=True))


def compute_level_draws(
    posterior: PosteriorDraws,
    partition: TrialPartition,
    state_parameters: Sequence[StateParameter],
    state_labels: Sequence[str] = (),
) -> LevelDraws:
    """Compute the draws of several parameters and state statistics in each subset of `partition`.

    A participant's state statistics on the observed design are conditional on the responses. The
    population's, and those with a predictor set to a value, are implied by the transition
    probabilities, so their intervals do not depend on which states happened to occur.

    Parameters
    ----------
    posterior
        The draws of the coefficients.
    partition
        The subsets of trials to average over.
    state_parameters
        The parameters to include.
    state_labels
        The state statistics to include, such as "dwell[guessing]".

    Returns
    -------
    LevelDraws
        The parameters, then the state statistics, each in the order given.
    """
    states = posterior.spec.states
    keys = [(name, states.index(state)) for name, state in map(split_parameter_name, state_labels)]
    is_conditional = partition.level == "participant" and partition.spec is posterior.spec
    reducers = [partition.build_parameter_reducer(state_parameters)] if state_parameters else []
    if keys and not is_conditional:
        reducers.append(build_implied_reducer(partition, keys))

    def apply_reducers(theta: np.ndarray) -> np.ndarray:  # `theta` is computed once for all
        return np.concatenate([reducer(theta) for reducer in reducers], axis=1)

    parts = [partition.adapt_draws(posterior).map_draws(apply_reducers)] if reducers else []
    if keys and is_conditional:
        statistics = compute_state_statistics(posterior, partition, [name for name, _ in keys])
        parts += [statistics[name][:, :, [state]] for name, state in keys]
    return LevelDraws([*map(str, state_parameters), *state_labels], np.concatenate(parts, axis=2))


def resolve_label(spec: Specification, label: str) -> tuple[list[Any], list[StateParameter]]:
    """Return the states that `label` selects, and its parameters: none for a state statistic."""
    reference = ParameterReference.from_text(label)
    if reference.name not in STATE_STATISTICS:
        matches = spec.find_state_parameters(label)
        return [match.state for match in matches], matches
    if reference.state not in (None, *spec.states):
        raise HslbaError(
            f"No state {reference.state!r}. {suggest_name(reference.state, spec.states)}"
        )
    return [state for state in spec.states if reference.state in (None, state)], []


def _build_labeled_draws(
    posterior: PosteriorDraws,
    partitions: Iterable[TrialPartition],
    compute_values: Callable[[TrialPartition], np.ndarray],
    state_coords: dict[str, Any],
) -> xr.DataArray:
    """Label (chain, draw, *states, subset) values, as (chain, draw, *keys, *states)."""
    indexes, parts = zip(*((item.index, compute_values(item)) for item in partitions), strict=True)
    index = pd.concat(indexes)
    values = np.concatenate(parts, axis=-1)
    coords = {name: make_coordinate_array(key.cat.categories) for name, key in index.items()}
    if coords:
        grid = np.full((*values.shape[:-1], *map(len, coords.values())), np.nan)
        grid[..., *(key.cat.codes for _, key in index.items())] = values
    else:
        grid = values[..., 0]
    draws = xr.DataArray(grid, {**posterior.coords, **state_coords, **coords})
    return draws.transpose("chain", "draw", ..., *state_coords)


def compute_natural_draws(
    posterior: PosteriorDraws, parameter: str, level: str, by: By
) -> xr.DataArray:
    """Compute the labeled natural-scale draws of one parameter, for `Model.draws`.

    Parameters
    ----------
    posterior
        The draws of the coefficients.
    parameter
        A parameter, "occupancy" or "dwell", with or without a state in brackets.
    level, by
        As in `iterate_partitions`.

    Returns
    -------
    xarray.DataArray
        Dimensions (chain, draw, [participant], *by, [state]); NaN for a combination with no trials.
    """
    reference = ParameterReference.from_text(parameter)
    states, state_parameters = resolve_label(posterior.spec, parameter)
    labels = [] if state_parameters else [f"{reference.name}[{state}]" for state in states]
    draws = _build_labeled_draws(
        posterior,
        iterate_partitions(posterior.spec, level, by),
        lambda item: compute_level_draws(posterior, item, state_parameters, labels).values,
        {"state": states},
    ).rename(str(reference))
    if reference.state is not None or states == [None]:
        return draws.isel(state=0, drop=True)
    return draws


def compute_transition_draws(posterior: PosteriorDraws, level: str, by: By) -> xr.DataArray:
    """Compute the (chain, draw, [participant], *by, from_state, to_state) transition matrices."""
    return _build_labeled_draws(
        posterior,
        iterate_partitions(posterior.spec, level, by),
        lambda partition: compute_mean_transition_matrices(posterior, partition),
        {dim: list(posterior.spec.states) for dim in ("from_state", "to_state")},
    ).rename("transition_matrix")
