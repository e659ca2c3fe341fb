"""The kernel's input: trials deduplicated into observations, in segments that vectorize."""

from typing import NamedTuple

import numpy as np

from hslba.kernels.emissions import lapses
from hslba.kernels.emissions.emission import LANE_COUNT, TILE_SIZE, SegmentKind
from hslba.kernels.hmm.forward_backward import build_forward_backward
from hslba.kernels.hmm.transitions import REPEATED_TRANSITION, SEQUENCE_START
from hslba.kernels.likelihood.likelihood import compute_log_likelihood
from hslba.kernels.likelihood.structs import LikelihoodData
from hslba.specification.design.cells import CellIndex
from hslba.specification.parameters.state_parameters import (
    PI,
    RHO,
    SWITCH,
    StateParameter,
    group_by_simplex,
)
from hslba.specification.specification import Specification
from hslba.specification.trials.column_parsing import factorize_rows

# With fewer repeated transitions, branch mispredictions cost more than reusing the matrix saves.
_MIN_REPEATED_PROPORTION = 0.8
_ZERO_PROBABILITY_TOLERANCE = 1e-12
_MIN_SHARED_SEGMENT_LENGTH = 12  # shorter segments do not amortize a call


class _Observations(NamedTuple):
    """(observation,) arrays, sorted by participant and block, with each block padded."""

    representative_trial: np.ndarray
    segment_kind: np.ndarray
    block_index: np.ndarray  # observations of one block can form one segment
    multiplicity: np.ndarray  # the number of trials with this observation
    trial_to_observation: np.ndarray  # (trial,); -1 for an excluded trial


def build_likelihood_data(
    spec: Specification, cell_index: CellIndex, theta: np.ndarray
) -> LikelihoodData:
    """Arrange a specification's trials for the likelihood kernel.

    Parameters
    ----------
    spec
        A specification with responses.
    cell_index
        Each state parameter's cell on each trial.
    theta
        (cell,) natural-scale values. Only those of fixed parameters need to be exact: a transition
        probability of 0 selects the log-space recursion.

    Returns
    -------
    LikelihoodData
        The kernel's struct, for one thread.
    """
    trials = spec.trials
    responses = trials.responses
    choice_count = spec.options.choice_count
    slots_by_state = [spec.get_parameter_slots(state) for state in spec.states]
    slots = [slot for state_slots in slots_by_state for slot in state_slots]
    trial_rt = np.where(responses.censored, responses.deadline, responses.rt)
    observations = _deduplicate_trials(
        spec, [cell_index.trial_to_cell[slot] for slot in slots], trial_rt
    )
    representatives = observations.representative_trial

    participant_index = trials.participant_index[representatives]
    participant_range = np.arange(len(trials.participants) + 1)
    offsets = np.searchsorted(participant_index, participant_range)
    local_index = np.arange(participant_index.size) - offsets[participant_index]
    is_block_start = np.diff(observations.block_index, prepend=-1) != 0
    segment_starts = np.flatnonzero(is_block_start | (local_index % TILE_SIZE == 0))
    segment_lengths = np.diff(segment_starts, append=participant_index.size)
    cell_references, cell_indices = _build_cell_references(
        slots, cell_index, representatives, segment_starts, segment_lengths
    )
    # An excluded trial points one past its participant's last observation.
    trial_to_observation = np.where(
        responses.excluded, offsets[trials.participant_index + 1], observations.trial_to_observation
    )

    rt = trial_rt[representatives]
    correct = responses.correct[representatives]
    use_log_space = _has_zero_transition(spec, cell_index, theta)
    return LikelihoodData(
        trial_offsets=trials.participant_offsets,
        observation_offsets=offsets,
        segment_offsets=np.searchsorted(participant_index[segment_starts], participant_range),
        slot_offsets=np.cumsum([0, *map(len, slots_by_state)]),
        trial_to_observation=trial_to_observation - offsets[trials.participant_index],
        transition_cells=build_transition_indices(spec, cell_index),
        trial_indices=np.arange(np.diff(trials.participant_offsets).max()),
        rt=rt,
        correct=correct,
        side=responses.bias_sign[representatives],
        lapse_density=np.where(
            responses.censored[representatives],
            lapses.compute_survivor(rt / spec.time_scale),
            lapses.compute_density(rt / spec.time_scale, correct, choice_count) / spec.time_scale,
        ),
        multiplicity=observations.multiplicity,
        segments=np.c_[
            observations.segment_kind[segment_starts], local_index[segment_starts], segment_lengths
        ],
        cell_references=cell_references,
        cell_indices=cell_indices,
        is_estimated=np.array([slot.is_estimated for slot in slots]),
        emission_addresses=_compile_emissions(spec, observations.segment_kind),
        forward_backward_address=build_forward_backward(len(spec.states), use_log_space).address,
        choice_count=choice_count,
        max_observation_count=int(np.diff(offsets).max()),
        max_slot_count=max(map(len, slots_by_state)),
        thread_count=1,
        likelihood_address=compute_log_likelihood.address,
    )


def build_transition_indices(spec: Specification, cell_index: CellIndex) -> np.ndarray:
    """Build the (trial, column) flags and cells that `kernels.hmm.transitions` describes."""
    is_start = spec.trials.is_sequence_start
    transition_parameters = [
        state_parameter
        for state in spec.states
        for state_parameter in spec.state_parameters
        if state_parameter.parameter in (RHO, SWITCH) and state in state_parameter.states
    ]
    initial_parameters = [
        state_parameter
        for state_parameter in spec.state_parameters
        if state_parameter.parameter is PI
    ]
    indices = np.empty((is_start.size, 1 + len(transition_parameters)), np.uint32)
    indices[:, 0] = SEQUENCE_START * is_start
    for column, state_parameter in enumerate(transition_parameters, 1):
        indices[:, column] = cell_index.get_trial_theta_indices(state_parameter)
    for column, state_parameter in enumerate(initial_parameters, 1):
        indices[is_start, column] = cell_index.get_trial_theta_indices(state_parameter)[is_start]
    is_repeated = np.append(False, (indices[1:] == indices[:-1]).all(axis=1))
    is_repeated[spec.trials.participant_offsets[:-1]] = False
    if is_repeated.mean() > _MIN_REPEATED_PROPORTION:
        indices[is_repeated, 0] |= REPEATED_TRANSITION
    return indices


def _has_zero_transition(spec: Specification, cell_index: CellIndex, theta: np.ndarray) -> bool:
    """Return whether any transition probability is 0 on any trial, up to rounding."""
    transition_parameters = (
        state_parameter
        for state_parameter in spec.state_parameters
        if state_parameter.parameter in (RHO, SWITCH)
    )
    for simplex in group_by_simplex(transition_parameters):
        probabilities = np.array(
            [theta[cell_index.get_trial_theta_indices(member)] for member in simplex]
        )
        min_remainder = 1 - probabilities.sum(axis=0).max()
        if min(probabilities.min(), min_remainder) < _ZERO_PROBABILITY_TOLERANCE:
            return True
    return False


def _compile_emissions(spec: Specification, segment_kinds: np.ndarray) -> np.ndarray:
    """Return (state, SegmentKind) function addresses; unused kinds are not compiled and get 0."""
    used_kinds = {SegmentKind(kind) for kind in np.unique(segment_kinds)}
    addresses = []
    for family in spec.families.values():
        functions = family.get_emission(spec.options.choice_count).segment_functions
        addresses.append(
            [functions[kind].address if kind in used_kinds else 0 for kind in SegmentKind]
        )
    return np.array(addresses)


def _deduplicate_trials(
    spec: Specification, slot_cells: list[np.ndarray], rt: np.ndarray
) -> _Observations:
    """Merge included trials with equal cells, response and `rt`, and sort them into blocks."""
    responses = spec.trials.responses
    participant_index = spec.trials.participant_index
    censored = responses.censored
    included = np.flatnonzero(~responses.excluded)
    # Trials of one group differ only in their response time.
    keys = [participant_index, censored, *slot_cells, responses.correct, responses.bias_sign > 0]
    trial_group = factorize_rows(keys, rt.size)[0][included]
    included_to_unsorted, representatives = factorize_rows(
        [trial_group, rt[included]], included.size
    )
    group = trial_group[representatives]
    trial = included[representatives]

    is_shared = np.bincount(group)[group] >= _MIN_SHARED_SEGMENT_LENGTH
    uncensored_kind = np.where(is_shared, SegmentKind.SHARED, SegmentKind.VARYING)
    kind = np.where(censored[trial], SegmentKind.CENSORED, uncensored_kind)
    block_index, _ = factorize_rows(
        [participant_index[trial], kind, np.where(kind == SegmentKind.SHARED, group, 0)], group.size
    )
    order = np.argsort(block_index, kind="stable")
    block_lengths = np.bincount(block_index)
    # Each block is padded to a multiple of LANE_COUNT with copies of its last observation.
    copy_counts = np.ones(order.size, int)
    copy_counts[np.cumsum(block_lengths) - 1] += -block_lengths % LANE_COUNT
    unsorted_to_padded = np.empty_like(order)
    unsorted_to_padded[order] = np.cumsum(copy_counts) - copy_counts
    trial_to_observation = np.full(rt.size, -1)
    trial_to_observation[included] = unsorted_to_padded[included_to_unsorted]
    padded = np.repeat(order, copy_counts)
    multiplicity = np.bincount(trial_to_observation[included], minlength=padded.size)
    return _Observations(
        trial[padded], kind[padded], block_index[padded], multiplicity, trial_to_observation
    )


def _build_cell_references(
    slots: list[StateParameter],
    cell_index: CellIndex,
    representative_trials: np.ndarray,
    segment_starts: np.ndarray,
    segment_lengths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fields `cell_references` and `cell_indices` of `LikelihoodData`."""
    references = {}
    varying_cells = []
    offset = 0
    for slot in dict.fromkeys(slots):
        cells = cell_index.get_trial_theta_indices(slot)[representative_trials]
        min_cells = np.minimum.reduceat(cells, segment_starts)
        is_varying = min_cells != np.maximum.reduceat(cells, segment_starts)
        offsets = offset + np.cumsum(segment_lengths * is_varying) - segment_lengths
        references[slot] = np.where(is_varying, ~offsets, cells[segment_starts])
        varying_cells.append(cells[np.repeat(is_varying, segment_lengths)])
        offset += varying_cells[-1].size
    return np.column_stack([references[slot] for slot in slots]), np.concatenate(varying_cells)
