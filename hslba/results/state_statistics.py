"""Occupancy, dwell time and transition matrices in the subsets of a partition.

The statistics are either conditional on the responses, or implied by the transition probabilities.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.sparse

from hslba.engine.likelihood_data import build_transition_indices
from hslba.kernels.hmm.expected_counts import (
    ENTRY_COUNT,
    TRIAL_COUNT,
    build_smoothed_counter,
    compute_transition_matrices,
    sum_previous_probabilities,
)
from hslba.kernels.hmm.transitions import SEQUENCE_START
from hslba.results.partitions import Reducer, TrialPartition
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.specification import Specification
from hslba.specification.trials.column_parsing import factorize_rows

OCCUPANCY = "occupancy"
DWELL = "dwell"
#: The description of each statistic of the state sequence.
STATE_STATISTICS = {
    OCCUPANCY: "proportion of trials in the state",
    DWELL: "mean dwell time in the state (trials)",
}
_MIN_LINEAR_PROBABILITY = 1e-12  # a smaller transition probability needs the log-space recursion


def list_state_labels(states: Sequence[str]) -> list[str]:
    """Return the label of each statistic for each of `states`, such as "dwell[guessing]"."""
    return [f"{name}[{state}]" for name in STATE_STATISTICS for state in states]


def compute_state_statistics(
    posterior: PosteriorDraws,
    partition: TrialPartition,
    names: Sequence[str] = tuple(STATE_STATISTICS),
) -> dict[str, np.ndarray]:
    """Compute the draws of participants' occupancy and dwell time, given their responses.

    Parameters
    ----------
    posterior
        The draws. Stored statistics are reused if no participant's trials are split.
    partition
        The subsets of trials, at the participant level.
    names
        Keys of `STATE_STATISTICS`.

    Returns
    -------
    dict
        A (chain, draw, state, subset) array for each of `names`. The dwell time of a state that
        cannot be reached is NaN.
    """
    group = posterior.get_group("posterior")
    participant_count = len(posterior.spec.trials.participants)
    is_unsplit = partition.is_assigned.all() and len(partition.index) == participant_count
    if is_unsplit and group is not None and all(name in group for name in names):
        dims = ("chain", "draw", "state", "participant")
        return {name: group[name].transpose(*dims).to_numpy() for name in names}
    counts = _compute_smoothed_counts(posterior, partition)
    statistics = _convert_counts(counts[:, :, TRIAL_COUNT], counts[:, :, ENTRY_COUNT])
    return {name: statistics[name] for name in names}


def _convert_counts(trial_counts: np.ndarray, entry_counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return each statistic, from (..., state, subset) expected counts."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            OCCUPANCY: trial_counts / trial_counts.sum(axis=-2, keepdims=True),
            DWELL: trial_counts / entry_counts,
        }


def _factorize_transitions(
    spec: Specification, keys: Sequence[np.ndarray] = ()
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Number the distinct combinations of a trial's transition and its (trial,) `keys`.

    Returns each trial's combination, one trial of each, and their rows of `transition_cells`.
    """
    cells = build_transition_indices(spec, spec.cell_design.cell_index)
    cells[:, 0] &= SEQUENCE_START
    trial_to_matrix, representatives = factorize_rows([*keys, *cells.T], len(cells))
    return trial_to_matrix, representatives, cells[representatives]


def _compute_smoothed_counts(posterior: PosteriorDraws, partition: TrialPartition) -> np.ndarray:
    """Return (chain, draw, kind of count, state, subset) expectations, given the responses."""
    state_count = len(posterior.spec.states)
    subset_count = len(partition.index)
    likelihood = posterior.likelihood
    transition_cells = likelihood.data.transition_cells
    _, _, distinct_cells = _factorize_transitions(posterior.spec)
    # Trials in no subset are counted in one more, which is dropped.
    trial_to_subset = np.where(partition.is_assigned, partition.trial_to_subset, subset_count)

    def compute_counts(theta: np.ndarray) -> np.ndarray:
        matrices = compute_transition_matrices(theta, distinct_cells, state_count)
        needs_log_space = matrices.min(axis=(0, 1, 2)) < _MIN_LINEAR_PROBABILITY
        counts = np.zeros((len(theta), 2, state_count, subset_count + 1))
        for draw, use_log_space, out in zip(theta, needs_log_space.tolist(), counts, strict=True):
            densities = likelihood.compute_emission_densities(draw)
            add_counts = build_smoothed_counter(state_count, use_log_space)
            add_counts(draw, transition_cells, densities, trial_to_subset, out)
        return counts[..., :-1]

    return posterior.map_draws(compute_counts)


def build_implied_reducer(partition: TrialPartition, keys: Sequence[tuple[str, int]]) -> Reducer:
    """Build the function that gives the implied value of each (statistic, state index) key."""
    state_count = len(partition.spec.states)
    trial_to_matrix, representatives, cells = _factorize_transitions(
        partition.spec, [partition.trial_to_subset, partition.is_assigned]
    )
    run_starts = np.flatnonzero(np.diff(trial_to_matrix, prepend=-1))
    run_to_matrix = trial_to_matrix[run_starts]
    run_lengths = np.diff(run_starts, append=trial_to_matrix.size)
    # Sums the matrices by subset: first those within sequences, then those that start one.
    subset_count = len(partition.index)
    rows = partition.trial_to_subset[representatives] + subset_count * (cells[:, 0] > 0)
    summation = scipy.sparse.csr_array(
        (partition.is_assigned[representatives].astype(float), (rows, np.arange(len(cells)))),
        (2 * subset_count, len(cells)),
    )
    is_switch = ~np.eye(state_count, dtype=bool)[:, None, :, None]

    def compute_statistics(theta: np.ndarray) -> np.ndarray:
        flows = compute_transition_matrices(theta, cells, state_count)
        flows *= sum_previous_probabilities(flows, run_to_matrix, run_lengths)[:, :, None]
        subset_flows = (summation @ flows.reshape(len(cells), -1)).reshape(2, -1, *flows.shape[1:])
        continued, started = subset_flows.transpose(0, 2, 4, 3, 1)  # (from, draw, to, subset)
        start_counts = started.sum(axis=0)
        statistics = _convert_counts(
            start_counts + continued.sum(axis=0),
            start_counts + continued.sum(axis=0, where=is_switch),
        )
        return np.stack([statistics[name][:, state] for name, state in keys], axis=1)

    return compute_statistics


def compute_mean_transition_matrices(
    posterior: PosteriorDraws, partition: TrialPartition
) -> np.ndarray:
    """Return the (chain, draw, from state, to state, subset) mean over each subset's trials."""
    spec = partition.spec
    state_count = len(spec.states)
    # Without sequence starts, no trial's matrix is replaced by the initial probabilities.
    trials = dataclasses.replace(spec.trials, is_sequence_start=np.zeros(len(spec.trials), bool))
    trial_to_matrix, _, cells = _factorize_transitions(dataclasses.replace(spec, trials=trials))
    averaging = partition.build_averaging_matrix(trial_to_matrix, len(cells))

    def compute_means(theta: np.ndarray) -> np.ndarray:
        matrices = compute_transition_matrices(theta, cells, state_count)
        means = averaging @ matrices.reshape(len(cells), -1)
        return means.reshape(-1, state_count, state_count, len(theta)).transpose(3, 1, 2, 0)

    return partition.adapt_draws(posterior).map_draws(compute_means)
