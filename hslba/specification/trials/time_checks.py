"""Checks for values that are not response times: other units, codes, pile-ups and signed times."""

from typing import Any

import numpy as np
import pandas as pd

from hslba.errors import DataError
from hslba.specification.options import ModelOptions
from hslba.specification.trials.column_parsing import raise_for_invalid_rows
from hslba.utils.formatting import format_list

# In seconds. A median response time outside these limits indicates the wrong `rt_unit`.
_MIN_MEDIAN_RT = 0.02
_MAX_MEDIAN_RT = 50.0
# Relative to the median: a time in the other unit is near 1000 or 1/1000.
_MIN_MILLISECOND_RATIO = 100
_MAX_SECOND_RATIO = 1 / 300
_MIN_OTHER_UNIT_FRACTION = 0.005  # of a participant's times; lapses are rarer at those ratios
_MIN_CODE_RATIO = 10
_MIN_ROW_COUNT = 5  # fewer values are outliers, which `lapse` accounts for
_NEIGHBOR_COUNT = 5  # the lower values or bins that give the expected count
_MIN_PILE_UP_FRACTION = 0.03
_MIN_PARTICIPANT_PILE_UP_FRACTION = 0.05
_PILE_UP_BIN_WIDTH = 0.02  # relative to the maximum; it covers the timer's jitter
_TIMEOUT_HINT = (
    "If they are timeouts, pass `deadline`; if the value is a code, leave those times empty, "
    "or mark the trials with `exclude`."
)


def check_signed_times(column: pd.Series, rt: np.ndarray) -> None:
    """Raise `DataError` if the negative values of the (row,) `rt` are distributed like times."""
    magnitudes = -rt[rt < 0]
    if np.unique(magnitudes).size < 2 or not (rt > 0).any():  # one value is a code
        return
    if 0.2 < np.median(magnitudes) / np.median(rt[rt > 0]) < 5:
        values = f"data[{column.name!r}]"
        raise_for_invalid_rows(
            column,
            rt < 0,
            "has a negative response time",
            "The sign is probably the response, as where errors are stored as negative times. "
            f"Set the response column to {values} > 0, and then the times to {values}.abs().",
        )


def check_median_unit(column_name: Any, rt: np.ndarray, options: ModelOptions) -> None:
    """Raise `DataError` if the median of the (row,) `rt` is implausible in `rt_unit`."""
    median = np.nanmedian(rt)
    is_large = median > _MAX_MEDIAN_RT * options.units_per_second
    if is_large or median < _MIN_MEDIAN_RT * options.units_per_second:
        hint = "which is an implausible response time in seconds and in milliseconds."
        if is_large and options.rt_unit == "s":
            hint = 'which looks like milliseconds. Pass rt_unit="ms".'
        elif not is_large and options.rt_unit == "ms":
            hint = 'which looks like seconds. Pass rt_unit="s".'
        raise DataError(f"Column {column_name!r} has a median of {median:g}, {hint}")


def check_participant_units(
    column: pd.Series, rt: np.ndarray, participants: pd.Series, options: ModelOptions
) -> None:
    """Raise `DataError` if all or some of a participant's times are in another unit.

    Parameters
    ----------
    column : pandas.Series
        The response time column, for the error message.
    rt : numpy.ndarray
        Shape (row,), in `rt_unit`; NaN where there is none.
    participants : pandas.Series
        Shape (row,), categorical.
    options : ModelOptions
    """
    median = np.nanmedian(rt)
    summary = pd.Series(rt).groupby(participants.array, observed=False).agg(["median", "count"])
    medians = summary["median"] / options.units_per_second
    is_outlier = (medians > _MAX_MEDIAN_RT) | (medians < _MIN_MEDIAN_RT / 4)
    outliers = summary[is_outlier & (summary["count"] >= _MIN_ROW_COUNT)]
    if len(outliers):
        raise DataError(
            f"Column {column.name!r} mixes units: its median is {median:g}, but "
            f"{outliers['median'].iloc[0]:g} for participant {format_list(outliers.index)}. "
            "Convert their response times."
        )
    if options.rt_unit == "s":
        other_unit = "milliseconds"
        is_other_unit = rt > _MIN_MILLISECOND_RATIO * median
    else:
        other_unit = "seconds"
        is_other_unit = (rt < _MAX_SECOND_RATIO * median) & (rt != np.round(rt))
    participant_index = participants.cat.codes.to_numpy()
    min_counts = np.maximum(_MIN_ROW_COUNT, _MIN_OTHER_UNIT_FRACTION * summary["count"].to_numpy())
    is_mixed = np.bincount(participant_index, is_other_unit) >= min_counts
    raise_for_invalid_rows(
        column,
        is_other_unit & is_mixed[participant_index],
        f"mixes units: its median is {median:g}, but participant "
        f"{format_list(summary.index[is_mixed])} has times that look like {other_unit}",
        "Convert them, or mark them with `exclude`.",
    )


def check_codes(column: pd.Series, rt: np.ndarray) -> None:
    """Raise `DataError` if a value of the (row,) `rt` recurs far above the median."""
    times = rt[~np.isnan(rt)]
    values, counts = np.unique(times, return_counts=True)
    ratios = values / np.median(times)
    window_size = 4 * _NEIGHBOR_COUNT
    start = max(0, int(np.searchsorted(ratios, _MIN_CODE_RATIO)) - window_size)
    values = values[start:]
    counts = counts[start:]
    ratios = ratios[start:]
    # The median count of the next lower values allows for rounding, and for adjacent codes.
    lower_counts = pd.Series(counts).shift().rolling(window_size, min_periods=1).median()
    excess = counts / lower_counts.to_numpy()
    is_code = (ratios > _MIN_CODE_RATIO) & (excess >= 8)
    is_code |= (ratios > _MIN_MILLISECOND_RATIO) & (excess >= 3)
    # Rounded times in the other unit recur too, but among others that do not.
    if is_code.any() and counts[is_code].sum() > counts[ratios > _MIN_MILLISECOND_RATIO].sum() / 2:
        raise_for_invalid_rows(
            column,
            np.isin(rt, values[is_code]),
            "repeats a value far above its other times, which looks like a code or a deadline",
            _TIMEOUT_HINT,
        )


def check_pile_ups(column: pd.Series, rt: np.ndarray, participants: pd.Series) -> None:
    """Raise `DataError` if the (row,) `rt` piles up at its maximum, or at a participant's."""
    problem = "piles up at its maximum, which looks like a deadline or a code"
    onset = find_pile_up(rt[~np.isnan(rt)])
    raise_for_invalid_rows(column, rt >= onset, problem, _TIMEOUT_HINT)

    grouped = pd.Series(rt).groupby(participants.array, observed=False)
    participant_index = participants.cat.codes.to_numpy()
    is_maximum = rt == grouped.max().to_numpy()[participant_index]
    min_counts = np.maximum(
        2 * _MIN_ROW_COUNT, _MIN_PARTICIPANT_PILE_UP_FRACTION * grouped.count().to_numpy()
    )
    is_candidate = np.bincount(participant_index, is_maximum) >= min_counts
    for participant in participants.cat.categories[is_candidate]:
        rows = grouped.indices[participant]
        times = rt[rows]
        raise_for_invalid_rows(
            column.iloc[rows],
            times >= find_pile_up(times[~np.isnan(times)]),
            f"{problem}, for participant {participant!r}",
            _TIMEOUT_HINT,
        )


def find_pile_up(times: np.ndarray) -> float:
    """Return the least of the `times` that pile up at their maximum, or inf if none do."""
    values, counts = np.unique(times, return_counts=True)
    if values.size <= _NEIGHBOR_COUNT:
        return np.inf
    min_count = max(_MIN_ROW_COUNT, _MIN_PILE_UP_FRACTION * times.size)
    lower_count = counts[-_NEIGHBOR_COUNT - 1 : -1].max()
    is_isolated = lower_count == 1  # the times are too precise to tie by chance
    if counts[-1] >= min_count and (is_isolated or _is_excessive(counts[-1], int(lower_count))):
        return values[-1]
    bin_indices = ((1 - values / values[-1]) / _PILE_UP_BIN_WIDTH).astype(int)
    bin_counts = np.bincount(bin_indices, counts, _NEIGHBOR_COUNT + 1)
    top_values = values[bin_indices == 0]
    # With one value in the top bin, rounding may be what empties the bins below it.
    is_resolved = top_values.size > 1 and bin_counts[0] >= min_count
    if is_resolved and _is_excessive(bin_counts[0], bin_counts[1 : _NEIGHBOR_COUNT + 1].max()):
        return top_values[0]
    return np.inf


def _is_excessive(count: float, expected_count: float) -> bool:
    """Return whether `count` exceeds twice `expected_count` by three Poisson SDs."""
    return bool(count > 2 * expected_count + 3 * np.sqrt(count))
