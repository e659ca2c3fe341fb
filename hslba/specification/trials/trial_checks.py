"""Checks of the rows as a whole: their order, and duplicated participants or sequences."""

import itertools
import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hslba.errors import DataError
from hslba.specification.trials.column_parsing import describe_rows, normalize_text
from hslba.specification.trials.data_warnings import warn_about_data

if TYPE_CHECKING:
    from hslba.specification.trials.trials import Trials

_TRIAL_COLUMN_PATTERN = re.compile(r"trials?[\W_]?(n|no|nr|num|number|index|idx|count|thisn)?")
_MIN_TRIAL_NUMBER_COUNT = 5  # a column with fewer distinct values codes a type of trial
_MIN_DISTINCT_TIME_COUNT = 10  # fewer may coincide by chance, or be placeholders


def warn_about_row_order(trials: Trials) -> None:
    """Warn if the columns named like trial numbers contradict the row order, or have gaps."""
    messages = [
        _describe_row_order(trials, column)
        for name, column in trials.data.items()
        if _TRIAL_COLUMN_PATTERN.fullmatch(normalize_text(name))
        and pd.api.types.is_numeric_dtype(column)
        and column.nunique() >= _MIN_TRIAL_NUMBER_COUNT
    ]
    if messages and all(messages):  # one consecutive column confirms the order
        warn_about_data(messages[0])


def _describe_row_order(trials: Trials, column: pd.Series) -> str:
    """Return the warning for the trial numbers in `column`, or "" if they are consecutive."""
    numbers = column.to_numpy(float, na_value=np.nan)[trials.trial_to_row]
    steps = np.where(trials.is_sequence_start, np.nan, np.diff(numbers, prepend=np.nan))
    grouped = pd.Series(numbers).groupby(trials.participant_index)
    # Numbers may restart in each block, but then the first number recurs.
    is_restart = (steps < 0) & (numbers == grouped.transform("first").to_numpy())
    is_out_of_order = (steps <= 0) & ~is_restart
    argument = f"trial={column.name!r}"
    if is_out_of_order.any():
        return (
            describe_rows(column, is_out_of_order[trials.row_to_trial], "is out of order")
            + f" The rows are taken to be in chronological order. Pass {argument} to sort them, "
            "with `sequence` if the numbers restart. If they are not trial numbers, rename the "
            "column."
        )
    is_gap = steps > 1
    if is_gap.any() and (steps == 1).any():  # otherwise it also counts screens, or is a clock
        return (
            describe_rows(column, is_gap[trials.row_to_trial], "has gaps")
            + " Trials on either side of a gap are treated as consecutive. Restore the missing "
            f"rows and mark them with `exclude`, or start a new `sequence` there. Pass {argument} "
            "to accept the gaps."
        )
    return ""


def check_duplicates(trials: Trials, sequence_columns: list[Any]) -> None:
    """Raise `DataError` if two participants, or two sequences, have the same response times."""

    def describe_participant(trial_index: int) -> str:
        return (
            f"participant {trials.participants.tolist()[trials.participant_index[trial_index]]!r}"
        )

    def describe_sequence(trial_index: int) -> str:
        row = trials.trial_to_row[trial_index]
        labels = [f"{name} {trials.data[name].iloc[row]}" for name in sequence_columns]
        return f"{describe_participant(trial_index)} ({', '.join(labels)})"

    partitions = [(trials.participant_offsets, describe_participant)]
    if sequence_columns:
        offsets = np.append(np.flatnonzero(trials.is_sequence_start), len(trials))
        partitions.append((offsets, describe_sequence))
    for offsets, describe in partitions:
        if (starts := _find_duplicate_times(trials.responses.rt, offsets)) is not None:
            raise DataError(
                f"The response times of {describe(starts[0])} and {describe(starts[1])} are "
                "identical, so one is a duplicate. Remove it, or mark it with `exclude`."
            )


def _find_duplicate_times(rt: np.ndarray, offsets: np.ndarray) -> tuple[int, int] | None:
    """Return the starts of the first two equal slices of `rt` between `offsets`, if any."""
    start_by_times: dict[bytes, int] = {}
    for start, stop in itertools.pairwise(offsets.tolist()):
        if stop - start >= _MIN_DISTINCT_TIME_COUNT:
            times = rt[start:stop]
            times = times[~np.isnan(times)]
            first_start = start_by_times.setdefault(times.tobytes(), start)
            if first_start != start and np.unique(times).size >= _MIN_DISTINCT_TIME_COUNT:
                return first_start, start
    return None
