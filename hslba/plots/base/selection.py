"""Selection of participants and parameters, and the assignment of trials to panels."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from hslba.errors import HslbaError
from hslba.plots.base.style import abbreviate_name, format_count
from hslba.results.partitions import TrialPartition
from hslba.specification.parameters.state_parameters import group_names_by_reference
from hslba.specification.specification import Specification
from hslba.utils.formatting import format_list, suggest_name

MAX_UNPOOLED_PANEL_COUNT = 12  # above this, participants are pooled by default
MAX_TICK_LABEL_COUNT = 40  # above this, names on an axis are omitted or thinned

type ColumnNames = str | Sequence[str] | None


def _convert_to_list(value: Any) -> list[Any]:
    """Return `None` as an empty list, a scalar or a string as one item, and else the items."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def resolve_name_indices(
    argument_name: str, requested: Any, available: Iterable[object], noun: str | None = None
) -> np.ndarray:
    """Look up names, compared as strings, and raise `HslbaError` for an unknown one.

    Parameters
    ----------
    argument_name
        The user's argument that `requested` came from, for error messages.
    requested
        One name, an iterable of names, or `None` for all.
    available
        The valid names.
    noun
        What error messages call a name; by default `argument_name`.

    Returns
    -------
    numpy.ndarray
        (name,) indices into `available`, in the requested order and without duplicates.
    """
    index_by_name = {str(name): index for index, name in enumerate(available)}
    if requested is None:
        names = list(index_by_name)
    else:
        names = list(dict.fromkeys(map(str, _convert_to_list(requested))))
    if not names:
        raise HslbaError(f"`{argument_name}` is empty. Pass one or more names, or None for all.")
    for name in names:
        if name not in index_by_name:
            raise HslbaError(
                f"No {noun or argument_name} {name!r}. {suggest_name(name, index_by_name)}"
            )
    return np.array([index_by_name[name] for name in names])


def resolve_participant_indices(spec: Specification, participant: Any) -> np.ndarray:
    """Return the indices of the `participant` argument: one name, a list, or `None` for all."""
    return resolve_name_indices("participant", participant, spec.trials.participants)


def resolve_parameter_names(available: Iterable[str], parameter: object) -> list[str]:
    """Return the names in `available` that the `parameter` argument selects.

    A name without a state selects that parameter in every state, and `None` selects all.
    """
    if parameter is None:
        return list(available)
    names_by_reference = group_names_by_reference(available)
    groups = list(names_by_reference.values())
    indices = resolve_name_indices(
        "parameter", parameter, names_by_reference, noun="estimated parameter"
    )
    return list(dict.fromkeys(name for index in indices for name in groups[index]))


def resolve_by_columns(by: ColumnNames) -> list[Any]:
    """Return the `by` argument as a list of column names."""
    if isinstance(by, dict):
        raise HslbaError(
            f"In a figure, `by` must be a column or a list of columns, without values; got {by!r}."
        )
    return _convert_to_list(by)


def get_participant_labels(spec: Specification, participant_indices: np.ndarray) -> list[str]:
    """Return abbreviated participant names, or one empty label without a participant column."""
    if spec.trials.participant_column is None:
        return [""]
    return list(map(abbreviate_name, spec.trials.participants[participant_indices]))


def describe_selection(spec: Specification, participant_indices: np.ndarray) -> str:
    """Return a phrase for a figure's note, such as "2 of 11 participants ('A', 'D')"."""
    participant_count = len(spec.trials.participants)
    if participant_count == 1:
        return "one participant"
    total = format_count(participant_count, "participant")
    if participant_indices.size == participant_count:
        return f"all {total}"
    names = format_list(get_participant_labels(spec, participant_indices), 6)
    return f"{participant_indices.size} of {total} ({names})"


def describe_by_columns(columns: Sequence[Any]) -> str:
    """Return a suffix for a figure's note, such as ", by cue and block", or "" for no columns."""
    return f", by {' and '.join(map(str, columns))}" if columns else ""


class PanelSelection(NamedTuple):
    """Subsets of the trials: by participant unless pooled, and by the levels of some columns.

    Attributes
    ----------
    partition
        The partition of all the model's trials.
    subset_indices
        (panel,) indices of the selected subsets in `partition`.
    titles
        The title of each panel.
    trial_indices
        The (trial,) indices of each panel.
    is_pooled
        Whether a panel combines several participants.
    note
        A sentence that describes the selection.
    """

    partition: TrialPartition
    subset_indices: np.ndarray
    titles: list[str]
    trial_indices: list[np.ndarray]
    is_pooled: bool
    note: str

    @classmethod
    def from_arguments(
        cls, spec: Specification, participant: Any, by: ColumnNames, pool: bool | None
    ) -> Self:
        """Select trials by the `participant`, `by` and `pool` arguments of a `plot_*` function."""
        if pool not in (None, True, False):
            raise HslbaError(f"`pool` must be True, False or None; got {pool!r}.")
        participant_indices = resolve_participant_indices(spec, participant)
        columns = resolve_by_columns(by)
        offsets = spec.trials.participant_offsets
        trial_to_participant = spec.trials.participant_index
        partition = TrialPartition.from_columns(spec, "participant", columns)
        selected_trials = np.concatenate(
            [np.arange(offsets[index], offsets[index + 1]) for index in participant_indices]
        )
        selected_trials = selected_trials[partition.is_assigned[selected_trials]]
        if pool is None:
            panel_count = np.unique(partition.trial_to_subset[selected_trials]).size
            pool = panel_count > MAX_UNPOOLED_PANEL_COUNT
        is_pooled = bool(pool and participant_indices.size > 1)
        if is_pooled:
            partition = TrialPartition.from_columns(spec, "population", columns)

        trial_to_subset = partition.trial_to_subset
        sorted_trials = selected_trials[np.argsort(trial_to_subset[selected_trials], kind="stable")]
        panel_starts = np.flatnonzero(np.diff(trial_to_subset[sorted_trials])) + 1
        trial_indices = np.split(sorted_trials, panel_starts)
        if not is_pooled:  # panels follow the order of `participant`
            requested_rank = {index: rank for rank, index in enumerate(participant_indices)}
            trial_indices.sort(key=lambda trials: requested_rank[trial_to_participant[trials[0]]])
        first_trials = np.array([trials[0] for trials in trial_indices])
        subset_indices = trial_to_subset[first_trials]

        title_fields = [
            list(map(abbreviate_name, partition.index[column].iloc[subset_indices]))
            for column in columns
        ]
        if not is_pooled and spec.trials.participant_column is not None:
            title_fields.insert(0, get_participant_labels(spec, trial_to_participant[first_trials]))
        titles = [", ".join(field[i] for field in title_fields) for i in range(subset_indices.size)]
        note = (
            f"{'Pooled over' if is_pooled else 'Shows'} "
            f"{describe_selection(spec, participant_indices)}{describe_by_columns(columns)}."
        )
        return cls(partition, subset_indices, titles, trial_indices, is_pooled, note)
