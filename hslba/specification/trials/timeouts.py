"""Timeouts as experiment software logs them, and rows without a time that are not timeouts."""

import re

import numpy as np
import pandas as pd

from hslba.specification.trials.column_parsing import (
    describe_rows,
    normalize_column,
    normalize_text,
)
from hslba.specification.trials.data_warnings import warn_about_data
from hslba.specification.trials.time_checks import find_pile_up

# Relative to the deadline: software checks the clock once a frame, so the logged time varies.
DEADLINE_TOLERANCE = 0.05
_ROUNDING_TOLERANCE = 1e-6  # covers single precision and unit conversions
_MIN_RESPONSE_ACCURACY = 0.1
_MIN_NO_GO_COUNT = 5
_NO_RESPONSE_CODES = ("", "none", "0", "false", "incorrect", "error")
_MAX_CHANCE_PROBABILITY = 0.001
_SCREEN_PATTERN = re.compile(
    r"instruct|fixation|welcome|goodbye|consent|debrief|preload|fullscreen|survey"
    r"|(?<![a-z])(intro|break|rest|pause|blank|iti)(?![a-z])"
)
_DESIGN_COLUMN_PATTERN = re.compile(r"(trial|stim(ulus)?|cond(ition)?|item|block|task)s?|.*\.thisn")


def find_logged_timeouts(rt: np.ndarray, responses: pd.Series, deadline: np.ndarray) -> np.ndarray:
    """Find the timeouts whose time is logged as the deadline or as 0.

    Parameters
    ----------
    rt : numpy.ndarray
        Shape (row,): the logged times, with NaN where there is none.
    responses : pandas.Series
        Shape (row,): the response column.
    deadline : numpy.ndarray
        Shape (row,), in the unit of `rt`; inf where there is none.

    Returns
    -------
    numpy.ndarray
        Shape (row,), of booleans.
    """
    has_deadline = np.isfinite(deadline)
    offset = rt / np.where(has_deadline, deadline, np.nan) - 1
    is_timeout = (abs(offset) <= DEADLINE_TOLERANCE) | ((rt == 0) & has_deadline)
    rows = np.flatnonzero(is_timeout)
    texts = normalize_column(responses.iloc[rows])
    is_reached = (offset[rows] > -_ROUNDING_TOLERANCE) | np.isin(texts, ("", "none"))
    is_timeout[rows] = np.where(rt[rows] == 0, np.isin(texts, _NO_RESPONSE_CODES), is_reached)
    return is_timeout


def find_responses_at_deadline(
    logged_rt: np.ndarray, deadline: np.ndarray, is_correct: np.ndarray, is_timeout: np.ndarray
) -> np.ndarray:
    """Find the responses whose times were rounded to the deadline, and so are not timeouts.

    They are often correct, unlike timeouts, and do not pile up, unlike clipped times.

    Parameters
    ----------
    logged_rt, deadline : numpy.ndarray
        Shape (row,), as for `find_logged_timeouts`.
    is_correct : numpy.ndarray
        Shape (row,): whether the row is scored correct.
    is_timeout : numpy.ndarray
        Shape (row,): whether its time is empty or a logged timeout.

    Returns
    -------
    numpy.ndarray
        Shape (row,), of booleans.
    """
    ratios = logged_rt / deadline
    is_at_deadline = is_timeout & (abs(ratios - 1) < _ROUNDING_TOLERANCE)
    if not is_at_deadline.any():
        return is_at_deadline
    accuracy = is_correct[is_at_deadline].mean()
    if (is_timeout & ~(logged_rt > 0)).any():  # the software logs timeouts as empty or as 0
        return is_at_deadline & (accuracy >= _MIN_RESPONSE_ACCURACY)
    is_pile_up = np.isfinite(find_pile_up(ratios[~np.isnan(ratios)]))
    return is_at_deadline & (accuracy >= 0.5 and not is_pile_up)


def warn_about_correct_timeouts(column: pd.Series, is_correct_timeout: np.ndarray) -> None:
    """Warn about the rows of the response time `column` that are `is_correct_timeout`."""
    # Among times at the deadline, a few correct ones are responses that were rounded to it.
    has_empty_time = (normalize_column(column[is_correct_timeout]) == "").any()
    if has_empty_time or is_correct_timeout.sum() >= _MIN_NO_GO_COUNT:
        warn_about_data(
            describe_rows(column, is_correct_timeout, "has a timeout that is scored correct")
            + " These trials are censored at `deadline`, which is right only if the response came "
            "later. If they are no-go trials, or their times were lost (such as #VALUE!), mark "
            "them with `exclude`. If they are timeouts, leave their responses empty."
        )


def warn_about_screens(
    data: pd.DataFrame,
    responses: pd.Series,
    is_timeout: np.ndarray,
    has_time: np.ndarray,
    participants: pd.Series,
) -> None:
    """Warn about timeouts that look like instruction, fixation or other screens.

    Parameters
    ----------
    data : pandas.DataFrame
    responses : pandas.Series
        Shape (row,): the response column.
    is_timeout, has_time : numpy.ndarray
        Shape (row,). Both are False for an excluded row.
    participants : pandas.Series
        Shape (row,), categorical.
    """
    if not (is_timeout.any() and has_time.any()):
        return
    is_unscored = is_timeout.copy()
    is_unscored[is_timeout] = normalize_column(responses[is_timeout]) == ""
    evidence = _find_screen_column(data, is_timeout, has_time) or _find_unscored_screens(
        is_unscored, is_timeout, participants
    )
    if evidence:
        is_screen, reason = evidence
        warn_about_data(
            describe_rows(responses, is_screen, "has neither a time nor a response")
            + f" These rows are censored at `deadline`, but look like screens and not trials: "
            f"{reason}. Drop rows that never were trials, as with `where` in hslba.read_trials."
        )


def _find_screen_column(
    data: pd.DataFrame, is_timeout: np.ndarray, has_time: np.ndarray
) -> tuple[np.ndarray, str] | None:
    """Return the timeouts that a column distinguishes from every trial, and a description."""
    for name, column in data.items():
        if _DESIGN_COLUMN_PATTERN.fullmatch(normalize_text(name)):
            is_missing = column.isna().to_numpy()
            if is_missing[is_timeout].any() and not is_missing[has_time].any():
                return is_missing & is_timeout, f"they have no value in column {name!r}"
        if column.dtype.kind in "OU":
            for label in column[is_timeout].dropna().astype(str).unique():
                if _SCREEN_PATTERN.search(label.casefold()):
                    has_label = (column.astype(str) == label).to_numpy(bool, na_value=False)
                    # A column of words may have "break" as a stimulus, among many other values.
                    if not has_label[has_time].any() and column.nunique() <= 20:
                        return has_label & is_timeout, f"column {name!r} is {label[:40]!r}"
                    break
    return None


def _find_unscored_screens(
    is_unscored: np.ndarray, is_timeout: np.ndarray, participants: pd.Series
) -> tuple[np.ndarray, str] | None:
    """Return the timeouts without a response that recur at fixed positions, and a description."""
    if not is_unscored.any():
        return None
    participant_count = len(participants.cat.categories)
    grouped = participants.groupby(participants.array, observed=True)
    chance_probability = is_timeout.mean() ** participant_count
    is_significant = participant_count > 1 and chance_probability < _MAX_CHANCE_PROBABILITY
    for is_ascending, adjective in ((True, "first"), (False, "last")):
        positions = grouped.cumcount(ascending=is_ascending).to_numpy()
        is_aligned = (np.bincount(positions, is_unscored) == participant_count)[positions]
        if is_significant and is_aligned[positions == 0].all():
            return is_aligned, f"every participant's {adjective} row is one"
    intervals = np.diff(np.flatnonzero(is_unscored))
    interval = int(np.median(intervals)) if intervals.size >= 20 else 0
    if interval > 1 and (intervals == interval).mean() > 0.8:
        return is_unscored, f"they recur every {interval} rows"
    return None
