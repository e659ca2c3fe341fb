"""Pairs of states, compared by speed if their order is declared, or else by their trials."""

import itertools
from typing import NamedTuple

import numpy as np

from hslba.specification.parameters.state_symmetry import find_speed_order
from hslba.specification.specification import Specification

# Two chains' labels are swapped if swapping them multiplies the trials they agree on by this much.
_MIN_AGREEMENT_RATIO = 2.0
_MIN_SWAPPED_TRIAL_COUNT = 5.0


class StateComparison(NamedTuple):
    """The statistics of the checks that concern two states.

    Attributes
    ----------
    speed_order
        The declared (slower, faster) pairs.
    rt_ratios
        (chain, state, participant): the largest ratio of the state's median RT to that of a state
        declared slower, or 0 if there is none.
    separation
        (state, participant): the smallest proportion of the variance of "this state or the other"
        that the responses explain, over the earlier states with no declared order; otherwise 1.
    is_swapped
        (chain, participant): whether two states with no declared order have each other's trials
        in the first chain.
    """

    speed_order: list[tuple[str, str]]
    rt_ratios: np.ndarray
    separation: np.ndarray
    is_swapped: np.ndarray


def compare_states(
    spec: Specification, median_rts: np.ndarray, probabilities: np.ndarray
) -> StateComparison:
    """Compare each pair of states.

    Parameters
    ----------
    spec
        The model.
    median_rts
        (chain, state, participant) median RTs.
    probabilities
        (chain, trial, state) state probabilities.

    Returns
    -------
    StateComparison
    """
    speed_order = find_speed_order(spec)
    rt_ratios = np.zeros_like(median_rts)
    separation = np.ones(median_rts.shape[1:])
    is_swapped = np.zeros_like(median_rts[:, 0], bool)
    starts = spec.trials.participant_offsets[:-1]
    for (i, first), (j, second) in itertools.permutations(enumerate(spec.states), 2):
        if (first, second) in speed_order:
            rt_ratios[:, j] = np.maximum(rt_ratios[:, j], median_rts[:, j] / median_rts[:, i])
        elif i < j and (second, first) not in speed_order:
            pair = probabilities[..., [i, j]]
            separation[j] = np.minimum(separation[j], _compute_separation(pair, starts))
            agreement, swapped_agreement = (
                np.add.reduceat((pair * reference).sum(axis=-1), starts, axis=1)
                for reference in (pair[0], pair[0, :, ::-1])
            )
            threshold = np.maximum(_MIN_AGREEMENT_RATIO * agreement, _MIN_SWAPPED_TRIAL_COUNT)
            is_swapped |= swapped_agreement > threshold
    return StateComparison(speed_order, rt_ratios, separation, is_swapped)


def _compute_separation(pair: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the (participant,) explained variance of (chain, trial, 2) state probabilities."""
    pair = pair + 1e-12  # a state may have probability 0 on every trial
    totals = np.add.reduceat(pair, starts, axis=1)
    residual_variance = np.add.reduceat(pair.prod(axis=-1) / pair.sum(axis=-1), starts, axis=1)
    total_variance = totals.prod(axis=-1) / totals.sum(axis=-1)
    return (1 - residual_variance / total_variance).mean(axis=0)
