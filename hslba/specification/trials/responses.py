"""Validated response times, accuracy, exclusions and deadlines."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from hslba.errors import DataError
from hslba.specification.formula.formula import Formula
from hslba.specification.options import ModelOptions
from hslba.specification.trials.column_parsing import (
    find_column,
    find_matching_columns,
    normalize_column,
    parse_booleans,
    parse_numbers,
    raise_for_invalid_rows,
)
from hslba.specification.trials.response_coding import encode_responses, find_correct_responses
from hslba.specification.trials.time_checks import (
    check_codes,
    check_median_unit,
    check_participant_units,
    check_pile_ups,
    check_signed_times,
)
from hslba.specification.trials.timeouts import (
    find_logged_timeouts,
    find_responses_at_deadline,
    warn_about_correct_timeouts,
    warn_about_screens,
)

_MAX_DEADLINE_TO_MEDIAN_RATIO = 200
_MIN_TRUNCATION_RATIO = 0.8  # of the maximum time to a deadline at which trials time out


@dataclass(frozen=True, eq=False)
class ResponseData:
    """The responses as (trial,) arrays, with times in seconds."""

    rt: np.ndarray  # NaN for a censored or excluded trial, and in a design
    correct: np.ndarray
    excluded: np.ndarray
    deadline: np.ndarray  # inf where there is none
    correct_response_index: np.ndarray  # into `response_options`
    response_options: tuple[Any, ...]  # empty for accuracy-coded data
    columns: tuple[Any, Any]  # the labels of the response time and response columns
    is_observed: bool  # False for a design

    @property
    def censored(self) -> np.ndarray:
        """Whether each trial timed out."""
        return np.isnan(self.rt) & ~self.excluded & self.is_observed

    @property
    def bias_sign(self) -> np.ndarray:
        """+1 where the first of two options is correct, -1 for the second; 0 without two."""
        return (1.0 - 2 * self.correct_response_index) * (len(self.response_options) == 2)

    def select_rows(self, indices: np.ndarray) -> Self:
        """Return a copy with each array indexed by `indices`."""
        arrays: dict[str, Any] = {
            name: value[indices]
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray)
        }
        return dataclasses.replace(self, **arrays)


def read_responses(
    data: pd.DataFrame, formula: Formula, options: ModelOptions, participants: pd.Series
) -> ResponseData:
    """Validate the response columns of `data`.

    Parameters
    ----------
    data : pandas.DataFrame
        With neither response column, it is a design.
    formula : Formula
        Names the response columns.
    options : ModelOptions
    participants : pandas.Series
        Shape (row,): each row's participant.

    Returns
    -------
    ResponseData
        In the row order of `data`.
    """
    excluded = _read_exclusions(data, options)
    deadline = _read_deadlines(data, options)
    columns = formula.rt, formula.response
    is_observed = any(find_matching_columns(data, name) for name in columns)
    rt = np.full(len(data), np.nan)
    responses = None
    if is_observed:
        rt_column = find_column(data, formula.rt, "the response times")
        rt = _parse_response_times(data[rt_column], excluded, options)
        response_column = find_column(data, formula.response, "the responses")
        if rt_column == response_column:
            raise DataError(
                f"Column {rt_column!r} cannot hold both the response times and the responses."
            )
        columns = rt_column, response_column
        responses = data[response_column]
        if options.data_rules_version > 1:  # format 1 fitted a time at the deadline as a response
            rt = _censor_logged_timeouts(data, rt, responses, excluded, deadline, options)
            _check_response_times(data[rt_column], rt, excluded, deadline, participants, options)
        raise_for_invalid_rows(
            responses,
            ~np.isnan(rt) & (normalize_column(responses) == ""),
            "has no response for a response time",
            "Mark such trials with `exclude`; for a timeout, leave the response time empty and "
            "pass `deadline`.",
        )
    correct, correct_response_index, response_options = encode_responses(
        data, responses, ~np.isnan(rt), ~excluded, options
    )
    is_timeout = np.isnan(rt) & ~excluded
    if responses is not None and is_timeout.any():
        is_correct = find_correct_responses(responses, correct_response_index, response_options)
        warn_about_correct_timeouts(data[columns[0]], is_correct & is_timeout)
        warn_about_screens(data, responses, is_timeout, ~np.isnan(rt), participants)
    return ResponseData(
        rt=rt / options.units_per_second,
        correct=correct,
        excluded=excluded,
        deadline=deadline / options.units_per_second,
        correct_response_index=correct_response_index,
        response_options=response_options,
        columns=columns,
        is_observed=is_observed,
    )


def _read_exclusions(data: pd.DataFrame, options: ModelOptions) -> np.ndarray:
    """Return whether each row is excluded."""
    if options.exclude is None:
        return np.zeros(len(data), bool)
    column = data[find_column(data, options.exclude, "`exclude`")]
    return parse_booleans(column, True, "is not true or false", "`exclude` takes a boolean column.")


def _read_deadlines(data: pd.DataFrame, options: ModelOptions) -> np.ndarray:
    """Return each row's deadline in `rt_unit`, or inf."""
    if isinstance(options.deadline, str):
        column = data[find_column(data, options.deadline, "`deadline`")]
        deadline = parse_numbers(column)
        raise_for_invalid_rows(column, deadline <= 0, "has a deadline that is not positive")
        return np.where(np.isnan(deadline), np.inf, deadline)
    if options.deadline is None:
        return np.full(len(data), np.inf)
    is_number = isinstance(options.deadline, int | float | np.number)
    if not (is_number and options.deadline is not True and options.deadline > 0):
        raise DataError(
            f"`deadline` must be a positive number or a column name; got {options.deadline!r}."
        )
    return np.full(len(data), float(options.deadline))


def _parse_response_times(
    column: pd.Series, excluded: np.ndarray, options: ModelOptions
) -> np.ndarray:
    """Return each row's logged time in `rt_unit`, or NaN if it is empty or excluded."""
    if pd.api.types.is_bool_dtype(column):
        raise DataError(
            f"Column {column.name!r} holds booleans, not response times. The order is "
            "c(rt, response)."
        )
    if excluded.all():
        raise DataError(f"Column {options.exclude!r} excludes every trial; True means excluded.")
    rt = np.where(excluded, np.nan, parse_numbers(column, ~excluded))
    check_signed_times(column, rt)
    return rt


def _censor_logged_timeouts(
    data: pd.DataFrame,
    rt: np.ndarray,
    responses: pd.Series,
    excluded: np.ndarray,
    deadline: np.ndarray,
    options: ModelOptions,
) -> np.ndarray:
    """Return the (row,) `rt` with NaN for each timeout that is logged as the deadline or as 0."""
    is_logged_timeout = find_logged_timeouts(rt, responses, deadline)
    if is_logged_timeout.any():
        has_response = ~np.isnan(rt) & ~is_logged_timeout
        is_timeout = ~has_response & ~excluded
        # Scoring needs the response options, which a timeout's code must not be taken for.
        has_response &= normalize_column(responses) != ""
        _, correct_index, response_options = encode_responses(
            data, responses, has_response, ~excluded, options
        )
        is_correct = find_correct_responses(responses, correct_index, response_options)
        is_response = find_responses_at_deadline(rt, deadline, is_correct, is_timeout)
        is_logged_timeout &= ~is_response | (normalize_column(responses) == "")
    return np.where(is_logged_timeout, np.nan, rt)


def _check_response_times(
    column: pd.Series,
    rt: np.ndarray,
    excluded: np.ndarray,
    deadline: np.ndarray,
    participants: pd.Series,
    options: ModelOptions,
) -> None:
    """Validate the (row,) `rt`, which is in `rt_unit`, and NaN if censored or excluded."""
    hint = "For a timeout, leave it empty and pass `deadline`; otherwise use `exclude`."
    raise_for_invalid_rows(column, np.isinf(rt), "has an infinite response time", hint)
    hint += " Under `deadline`, a time of 0 with no response is a timeout."
    raise_for_invalid_rows(column, rt <= 0, "has a negative or zero response time", hint)
    has_times = not np.isnan(rt).all()
    if has_times:
        check_median_unit(column.name, rt, options)
        check_codes(column, rt)
        check_participant_units(column, rt, participants, options)
    raise_for_invalid_rows(
        column,
        rt > deadline,
        "has a response time past its deadline",
        "`deadline` is in `rt_unit`. To censor such trials, leave their response times empty.",
    )
    is_timeout = np.isnan(rt) & ~excluded
    raise_for_invalid_rows(
        column,
        is_timeout & np.isinf(deadline),
        "has no response time",
        "Timeouts are not missing at random: pass `deadline`, or mark lost trials with `exclude`.",
    )
    if has_times:
        # A deadline before the mode makes the last rounded time the most frequent.
        if not (deadline[is_timeout] * _MIN_TRUNCATION_RATIO < np.nanmax(rt)).any():
            check_pile_ups(column, rt, participants)
        median_rt = np.nanmedian(rt)
        if (deadline[is_timeout] > _MAX_DEADLINE_TO_MEDIAN_RATIO * median_rt).any():
            raise DataError(
                f"A `deadline` of {deadline[is_timeout].max():g} is over "
                f"{_MAX_DEADLINE_TO_MEDIAN_RATIO} times the median response time, {median_rt:g}. "
                f"Pass it in the same unit, {options.rt_unit!r}."
            )
