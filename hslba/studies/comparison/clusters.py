"""The clusters of trials that the standard errors of `compare` treat as independent."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from hslba.results.inference_data import get_included_rows
from hslba.specification.specification import Specification
from hslba.specification.trials.trials import Trials

MIN_CLUSTER_COUNT = 5
_MIN_MEDIAN_SEQUENCE_LENGTH = 10  # shorter ones, as with sequence="trial", are serially dependent
_MIN_BLOCK_COUNT = 10


class TrialClusters(NamedTuple):
    """A partition of the included rows."""

    kind: str  # a plural noun
    row_to_cluster: np.ndarray  # (included row,): consecutive indices from 0

    @classmethod
    def from_labels(cls, kind: str, labels: np.ndarray) -> Self:
        """Cluster the included rows by their (included row,) `labels`."""
        return cls(kind, np.unique(labels, return_inverse=True)[1])

    @property
    def cluster_count(self) -> int:
        return int(self.row_to_cluster.max()) + 1

    def compute_standard_error(self, terms: np.ndarray) -> float:
        """Return the standard error of the sum of (included row,) `terms`; NaN for one cluster."""
        totals = np.bincount(self.row_to_cluster, terms)
        return float(np.sqrt(totals.size * totals.var(ddof=1))) if totals.size > 1 else np.nan


def select_longest_sequences(specs: Sequence[Specification]) -> Trials:
    """Return the trials of the model with the fewest sequences."""
    return min((spec.trials for spec in specs), key=lambda trials: trials.is_sequence_start.sum())


def find_trial_clusters(specs: Sequence[Specification]) -> TrialClusters:
    """Choose the coarsest partition with at least `MIN_CLUSTER_COUNT` clusters.

    Parameters
    ----------
    specs : sequence of Specification
        Models of the same rows, with the same exclusions.

    Returns
    -------
    TrialClusters
        Participants, or else sequences, or else blocks of a participant's consecutive trials.
    """
    rows = get_included_rows(specs[0])
    # A model with participant=None does not identify the participants of the same rows.
    participant_count = max(len(spec.trials.participants) for spec in specs)
    trials = select_longest_sequences(
        [spec for spec in specs if len(spec.trials.participants) == participant_count]
    )
    trial_indices = trials.row_to_trial[rows]
    participants = TrialClusters.from_labels(
        "participants", trials.participant_index[trial_indices]
    )
    if participants.cluster_count >= MIN_CLUSTER_COUNT:
        return participants

    sequence_index = np.cumsum(trials.is_sequence_start)
    sequences = TrialClusters.from_labels("sequences", sequence_index[trial_indices])
    if (
        sequences.cluster_count >= MIN_CLUSTER_COUNT
        and np.median(np.bincount(sequences.row_to_cluster)) >= _MIN_MEDIAN_SEQUENCE_LENGTH
    ):
        return sequences

    blocks_per_participant = math.ceil(_MIN_BLOCK_COUNT / participants.cluster_count)
    participant_index = participants.row_to_cluster
    trial_counts = np.bincount(participant_index)
    offsets = np.cumsum(trial_counts) - trial_counts
    index_in_participant = trial_indices.argsort().argsort() - offsets[participant_index]
    block_index = index_in_participant * blocks_per_participant // trial_counts[participant_index]
    return TrialClusters.from_labels(
        "blocks of consecutive trials", participant_index * blocks_per_participant + block_index
    )
