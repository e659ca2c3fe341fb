"""Initial points that do not assume that the states differ in speed, and the user's own."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hslba.errors import HslbaError
from hslba.inference.initialization.participant_means import ParticipantMeanMap, ParticipantMeans
from hslba.specification.parameters.state_parameters import StateParameter
from hslba.specification.specification import Specification
from hslba.specification.user_values import partition_values

# In prior SDs of the link scale.
_RANDOM_SCALE = 0.5
_SPLIT_SCALE = 0.3
_MAX_SPLIT_COUNT = 20  # in one sweep


def generate_random_points(
    mean_map: ParticipantMeanMap, coefficients: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield unconstrained points without end: each state at the states' average, plus noise."""
    means = mean_map.compute_means(coefficients)
    emission_means = _select_emission_means(mean_map.spec, means)
    while True:
        targets = {}
        for parameter in emission_means:
            name = parameter.parameter.name
            average = np.mean(
                [mean for other, mean in emission_means.items() if other.parameter.name == name],
                axis=0,
            )
            noise = _RANDOM_SCALE * parameter.parameter.spread * rng.normal()
            targets[parameter] = average + noise * (parameter.state is not None)
        yield _build_point(mean_map, targets, means)


def generate_split_points(
    mean_map: ParticipantMeanMap, coefficients: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield unconstrained points at which one state is split in two, in place of another.

    The trials of the replaced state merge into the remaining ones during the optimization.
    """
    spec = mean_map.spec
    means = mean_map.compute_means(coefficients)
    pairs = list(itertools.permutations(spec.states, 2))
    for pair_index in rng.permutation(len(pairs))[:_MAX_SPLIT_COUNT]:
        split_state, replaced_state = pairs[pair_index]
        targets = _select_emission_means(spec, means)
        replaced = {item.parameter.name: item for item in targets if item.state == replaced_state}
        for parameter in [item for item in targets if item.state == split_state]:
            noise = _SPLIT_SCALE * parameter.parameter.spread * rng.normal()
            targets[parameter] = means[parameter] + noise
            if parameter.parameter.name in replaced:
                targets[replaced[parameter.parameter.name]] = means[parameter] - noise
        yield _build_point(mean_map, targets, means)


def build_user_point(
    mean_map: ParticipantMeanMap, coefficients: np.ndarray, initvals: Mapping[str, Any]
) -> np.ndarray:
    """Return the unconstrained point of `coefficients`, with the values of `initvals`."""
    spec = mean_map.spec
    try:
        natural_values, known = partition_values(spec, dict(initvals))
    except HslbaError as error:
        raise HslbaError(str(error).replace("`values`", "`initvals`")) from None
    trials = spec.trials
    targets = {}
    for parameter, value in natural_values.items():
        link = parameter.parameter.link
        values = np.broadcast_to(value, len(trials))
        if not ((link.lower < values) & (values < link.upper)).all():
            raise HslbaError(
                f"`initvals`: {parameter} must be strictly between {link.lower:g} and "
                f"{link.upper:g}; got {values.min():g} to {values.max():g}."
            )
        totals = np.add.reduceat(link.forward(values), trials.participant_offsets[:-1])
        targets[parameter] = totals / np.diff(trials.participant_offsets)
    merged = np.where(np.isnan(known), coefficients, known)
    return mean_map.shift_to_target_means(merged, targets, shift_population=True)


def _select_emission_means(
    spec: Specification, means: ParticipantMeans
) -> dict[StateParameter, np.ndarray]:
    slots = [slot for state in spec.states for slot in spec.get_parameter_slots(state)]
    return {slot: means[slot] for slot in slots if slot.is_estimated}


def _build_point(
    mean_map: ParticipantMeanMap, targets: dict[StateParameter, np.ndarray], means: ParticipantMeans
) -> np.ndarray:
    """Return the point with these emission `targets`, and the transitions at their prior medians.

    One non-decision time stays as early as the earliest of `means`, so that the fastest responses
    remain possible without lapses.
    """
    if delays := [parameter for parameter in targets if parameter.parameter.delay]:
        earliest = min(delays, key=lambda parameter: targets[parameter].mean())
        limit = np.min([means[parameter] for parameter in delays], axis=0)
        targets[earliest] = np.minimum(targets[earliest], limit)
    return mean_map.shift_to_target_means(
        mean_map.prior_median_coefficients, targets, shift_population=True
    )
