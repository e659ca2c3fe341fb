"""Validation of a DataFrame as trials, sorted by participant and then chronologically."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hslba.errors import DataError
from hslba.specification.formula.formula import Formula
from hslba.specification.options import ModelOptions
from hslba.specification.trials.column_parsing import (
    factorize_rows,
    find_column,
    find_matching_columns,
    get_sort_key,
    parse_factor,
    parse_numbers,
    raise_for_invalid_rows,
)
from hslba.specification.trials.level_checks import check_level_spellings
from hslba.specification.trials.responses import ResponseData, read_responses
from hslba.specification.trials.trial_checks import check_duplicates, warn_about_row_order

MAX_TRIAL_COUNT = 20_000_000
SINGLE_PARTICIPANT_NAME = "all"


@dataclass(frozen=True, eq=False)
class Trials:
    """Validated data. Arrays have shape (trial,), by participant and then chronologically."""

    data: pd.DataFrame  # in the caller's row order
    trial_to_row: np.ndarray  # each trial's position in `data`
    participant_column: Any  # None for a single participant without a column
    participants: pd.Index
    participant_index: np.ndarray  # into `participants`
    is_sequence_start: np.ndarray  # whether the state is drawn from the initial probabilities
    trial_number: np.ndarray | None  # the `trial` column
    responses: ResponseData
    data_rules_version: int  # see `ModelOptions`

    def __len__(self) -> int:
        return self.trial_to_row.size

    @cached_property
    def participant_offsets(self) -> np.ndarray:
        """Shape (participant + 1,): each participant's first trial index, then the trial count."""
        return np.searchsorted(self.participant_index, np.arange(len(self.participants) + 1))

    @cached_property
    def row_to_trial(self) -> np.ndarray:
        """Shape (row,): each row's trial index. Indexing by it restores the data's row order."""
        trial_indices = np.empty_like(self.trial_to_row)
        trial_indices[self.trial_to_row] = np.arange(len(self))
        return trial_indices


def validate_trials(data: pd.DataFrame, formula: Formula, options: ModelOptions) -> Trials:
    """Validate and sort the participants, sequences, trial numbers and responses of `data`.

    Parameters
    ----------
    data : pandas.DataFrame
        One row per trial. It is copied.
    formula : Formula
        Names the response columns.
    options : ModelOptions
        Names the other columns.

    Returns
    -------
    Trials

    Raises
    ------
    DataError
        If a column is missing or ambiguous, or has invalid values.
    """
    if not isinstance(data, pd.DataFrame):
        raise DataError(
            f"The data must be a pandas DataFrame; got {type(data).__name__}. "
            "hslba.read_trials reads files."
        )
    if not 0 < len(data) <= MAX_TRIAL_COUNT:
        raise DataError(f"The data has {len(data):,} rows; it must have 1 to {MAX_TRIAL_COUNT:,}.")
    data = data.copy()
    if options.participant is None:
        participant_column = None
        participants = parse_factor(pd.Series(SINGLE_PARTICIPANT_NAME, data.index))
    else:
        hint = "Name it with `participant`, or pass participant=None for one participant's data."
        participant_column = find_column(data, options.participant, "the participant", hint)
        participants = _parse_identifiers(data, participant_column, options, is_case_error=True)
    participant_index = get_sort_key(participants).astype(np.int64)
    sequence_columns = [find_column(data, name, "`sequence`") for name in options.sequence]
    sequence_keys = [
        get_sort_key(_parse_identifiers(data, column, options, is_case_error=False))
        for column in sequence_columns
    ]
    sequence_index, _ = factorize_rows([participant_index, *sequence_keys], len(data))

    if options.trial is None:
        trial_to_row = np.argsort(participant_index, kind="stable")
        trial_number = None
    else:
        trial_to_row, trial_number = _sort_by_trial_number(
            data[find_column(data, options.trial, "`trial`")], participant_index, sequence_index
        )
    trials = Trials(
        data=data,
        trial_to_row=trial_to_row,
        participant_column=participant_column,
        participants=participants.cat.categories.rename("participant"),
        participant_index=participant_index[trial_to_row],
        is_sequence_start=np.diff(sequence_index[trial_to_row], prepend=-1) != 0,
        trial_number=trial_number,
        responses=read_responses(data, formula, options, participants).select_rows(trial_to_row),
        data_rules_version=options.data_rules_version,
    )
    if options.data_rules_version > 1:
        check_duplicates(trials, sequence_columns)
        if options.trial is None and len(options.states) > 1:
            warn_about_row_order(trials)
    return trials


def _parse_identifiers(
    data: pd.DataFrame, column: Any, options: ModelOptions, is_case_error: bool
) -> pd.Series:
    """Parse a column of participant or sequence labels; see `check_level_spellings`."""
    factor = parse_factor(data[column])
    is_declared = any(column in find_matching_columns(data, name) for name in options.categorical)
    if options.data_rules_version > 1 and not is_declared:
        check_level_spellings(factor, is_case_error)
    return factor


def _sort_by_trial_number(
    column: pd.Series, participant_index: np.ndarray, sequence_index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices in trial order, and the trial numbers in that order."""
    trial_number = parse_numbers(column)
    raise_for_invalid_rows(column, ~np.isfinite(trial_number), "has no trial number")

    def is_duplicate_within(group_index: np.ndarray) -> np.ndarray:
        codes, _ = factorize_rows([group_index, trial_number], trial_number.size)
        return np.bincount(codes)[codes] > 1

    raise_for_invalid_rows(
        column,
        is_duplicate_within(sequence_index),
        "has duplicate trials",
        "If the numbers restart in each block or session, name that column with `sequence`.",
    )
    # Trial numbers that are unique within a participant also order that participant's sequences.
    has_restarts = np.bincount(participant_index, is_duplicate_within(participant_index)) > 0
    sequence_key = np.where(has_restarts[participant_index], sequence_index, 0)
    trial_to_row = np.lexsort((trial_number, sequence_key, participant_index))
    return trial_to_row, trial_number[trial_to_row]
