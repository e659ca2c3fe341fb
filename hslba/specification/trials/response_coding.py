"""Accuracy and correct-response indices from accuracy-coded or response-coded data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hslba.errors import DataError
from hslba.specification.options import ModelOptions
from hslba.specification.trials.column_parsing import (
    find_column,
    find_matching_columns,
    normalize_column,
    normalize_text,
    parse_booleans,
    raise_for_invalid_rows,
)
from hslba.utils.formatting import format_list, suggest_name


def encode_responses(
    data: pd.DataFrame,
    responses: pd.Series | None,
    has_response: np.ndarray,
    is_included: np.ndarray,
    options: ModelOptions,
) -> tuple[np.ndarray, np.ndarray, tuple[Any, ...]]:
    """Validate the response column and score it against `options.correct_response`.

    Parameters
    ----------
    data : pandas.DataFrame
    responses : pandas.Series or None
        The response column, or `None` for a design.
    has_response : numpy.ndarray
        Shape (row,): whether the row has a response time.
    is_included : numpy.ndarray
        Shape (row,): whether the row is not excluded.
    options : ModelOptions

    Returns
    -------
    correct : numpy.ndarray
        Shape (row,); False where there is no response.
    correct_response_index : numpy.ndarray
        Shape (row,), into `response_options`; 0 for accuracy-coded data.
    response_options : tuple
        Empty for accuracy-coded data.
    """
    correct = np.zeros(len(data), bool)
    if options.correct_response is None:
        if responses is not None:
            hint = (
                "Accuracy is 1/0, true/false or correct/incorrect/error. For response-coded data, "
                "pass `correct_response`."
            )
            correct = parse_booleans(responses, has_response, "is not accuracy-coded", hint)
        return correct & has_response, np.zeros(len(data), np.int8), ()

    key = options.correct_response
    is_column = isinstance(key, str) and bool(find_matching_columns(data, key))
    if is_column:
        correct_responses = data[find_column(data, key, "`correct_response`")]
        # With a bias, even a timeout's likelihood depends on the correct response.
        is_missing = is_included & (normalize_column(correct_responses) == "")
        raise_for_invalid_rows(correct_responses, is_missing, "has no correct response")
    else:
        if responses is not None:
            key = _match_response_value(key, responses)
        correct_responses = pd.Series(key, data.index, name="correct_response")

    is_listed = isinstance(options.choices, tuple)
    if is_listed:
        response_options = options.choices
    else:
        response_options = _infer_response_options(
            correct_responses[is_included], responses, has_response, options.choice_count
        )
    option_indices = {normalize_text(option): i for i, option in enumerate(response_options)}
    if len(option_indices) < len(response_options):
        raise DataError(f"`choices` lists a response twice: {format_list(response_options)}.")
    if not is_column and responses is not None:
        # Inferred options include the correct response even if it never occurs.
        is_valid = normalize_text(key) in option_indices and (
            is_listed or normalize_text(key) in set(normalize_column(responses))
        )
        if not is_valid:
            candidates = [*data.columns, *responses.dropna().unique()]
            raise DataError(
                f"`correct_response` is {key!r}, which is neither a column nor one of the "
                f"responses. {suggest_name(key, candidates)}"
            )

    problem = f"has a response outside {format_list(response_options, 16)}"
    correct_response_index = _encode_column(correct_responses, is_included, option_indices, problem)
    if responses is not None:
        response_index = _encode_column(responses, has_response, option_indices, problem)
        correct = (response_index == correct_response_index) & has_response
    return correct, correct_response_index, tuple(response_options)


def find_correct_responses(
    responses: pd.Series, correct_response_index: np.ndarray, response_options: tuple[Any, ...]
) -> np.ndarray:
    """Return whether each row is scored correct, with or without a time; see `encode_responses`."""
    if not response_options:
        return parse_booleans(responses, False, "", "")
    option_texts = np.array([normalize_text(option) for option in response_options], object)
    return normalize_column(responses) == option_texts[correct_response_index]


def _match_response_value(value: Any, responses: pd.Series) -> Any:
    """Return `value` as it occurs in `responses`, so that "1" sorts among numeric responses."""
    normalized = normalize_text(value)
    candidates = responses.unique().tolist()
    return next((match for match in candidates if normalize_text(match) == normalized), value)


def _encode_column(
    column: pd.Series, is_required: np.ndarray, option_indices: Mapping[str, int], problem: str
) -> np.ndarray:
    """Return each row's response option index, or 0 for another value in an optional row."""
    indices = pd.Series(normalize_column(column)).map(option_indices).to_numpy(float)
    hint = "List all response options with `choices`, or mark invalid responses with `exclude`."
    raise_for_invalid_rows(column, np.isnan(indices) & is_required, problem, hint)
    return np.nan_to_num(indices).astype(np.int8)


def _infer_response_options(
    correct_responses: pd.Series,
    responses: pd.Series | None,
    has_response: np.ndarray,
    choice_count: int,
) -> tuple[Any, ...]:
    """Select up to `choice_count` options, correct ones first, by frequency; return them sorted."""
    columns = [correct_responses]
    if responses is not None:
        columns.append(responses[has_response])
    options_by_text: dict[str, Any] = {}
    for column in columns:
        counts = column.value_counts()
        for option in counts[counts > 0].index.tolist():
            options_by_text.setdefault(normalize_text(option), option)
    selected = list(options_by_text.values())[:choice_count]
    if all(isinstance(option, int | float) for option in selected):
        return tuple(sorted(selected))
    return tuple(sorted(selected, key=normalize_text))
