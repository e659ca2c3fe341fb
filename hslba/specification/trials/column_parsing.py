"""Lookup, parsing and factorization of DataFrame columns."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hslba.errors import DataError
from hslba.utils.formatting import format_list, suggest_name

_BOOLEAN_CODES = {"1": 1, "true": 1, "correct": 1, "0": 0, "false": 0, "incorrect": 0, "error": 0}
_MAX_LISTED_ROW_COUNT = 5


def find_matching_columns(data: pd.DataFrame, name: object) -> list[Hashable]:
    """Return the columns equal to `name`, or if there are none, equal after `normalize_text`."""
    exact_matches = [column for column in data.columns if column == name]
    return exact_matches or [
        column for column in data.columns if normalize_text(column) == normalize_text(name)
    ]


def find_column(data: pd.DataFrame, name: object, purpose: str, hint: str = "") -> Any:
    """Return the label of the one column of `data` that matches `name`.

    Parameters
    ----------
    data : pandas.DataFrame
    name : object
        Matched exactly if possible, and otherwise case-insensitively.
    purpose : str
        What the column is for, as it appears in an error message.
    hint : str, optional
        A sentence to append if no column matches.

    Returns
    -------
    Hashable

    Raises
    ------
    DataError
        If no column matches, or several do.
    """
    matches = find_matching_columns(data, name)
    if not matches:
        message = f"No column {name!r} for {purpose}. {suggest_name(name, data.columns)} {hint}"
        raise DataError(message.strip())
    if len(matches) > 1:
        raise DataError(
            f"{name!r}, for {purpose}, could be any of the columns {format_list(matches)}."
        )
    return matches[0]


def normalize_text(value: object) -> str:
    """Return one string for values that differ only in case, padding or numeric type."""
    text = str(value).strip().casefold()
    return text.removesuffix(".0") if text[:-2].lstrip("-").isdigit() else text


def normalize_column(column: pd.Series) -> np.ndarray:
    """Return `normalize_text` of each value as a (row,) array, with "" for a missing value."""
    codes, unique_values = pd.factorize(column)
    return np.array([*map(normalize_text, unique_values), ""], dtype=object)[codes]


def raise_for_invalid_rows(
    column: pd.Series, is_invalid: Any, problem: str, hint: str = ""
) -> None:
    """Raise a `DataError` that lists the first invalid rows and values, if there are any.

    Parameters
    ----------
    column : pandas.Series
        Supplies the column name, the row labels and the values.
    is_invalid : array_like of bool
        Shape (row,), in the order of `column`.
    problem : str
        The predicate that follows "Column 'name'", such as "has no value".
    hint : str, optional
        A sentence that says how to fix the data.
    """
    if np.any(is_invalid):
        raise DataError(f"{describe_rows(column, is_invalid, problem)} {hint}".strip())


def describe_rows(column: pd.Series, is_selected: Any, problem: str) -> str:
    """Return the sentence of `raise_for_invalid_rows` for the (row,) mask `is_selected`."""
    rows = np.flatnonzero(is_selected)
    rows_text = format_list(column.index[rows[:_MAX_LISTED_ROW_COUNT]].tolist())
    if rows.size > _MAX_LISTED_ROW_COUNT:
        rows_text += f" and {rows.size - _MAX_LISTED_ROW_COUNT} more"
    invalid_values = format_list(column.iloc[rows[:1000]].dropna().unique().tolist(), 3)
    values_text = f" ({invalid_values})" if invalid_values else ""
    noun = "row" if rows.size == 1 else "rows"
    return f"Column {column.name!r} {problem}{values_text} in {noun} {rows_text}."


def parse_numbers(column: pd.Series, is_required: Any = True) -> np.ndarray:
    """Convert `column` to floats.

    Parameters
    ----------
    column : pandas.Series
    is_required : bool or array_like of bool, optional
        Shape (row,): the rows in which non-numeric text is an error and not NaN.

    Returns
    -------
    numpy.ndarray
        Shape (row,), with NaN for a missing value.
    """
    if column.dtype.kind in "mM":
        raise DataError(
            f"Column {column.name!r} holds dates or durations ({column.dtype}); convert them to "
            "numbers."
        )
    column = _convert_unsupported_dtype(column)
    numbers = pd.to_numeric(
        column.astype(object) if column.dtype == "category" else column, errors="coerce"
    )
    values = numbers.to_numpy(float, na_value=np.nan, copy=True)
    if not pd.api.types.is_numeric_dtype(column):
        raise_for_invalid_rows(
            column,
            np.isnan(values) & (normalize_column(column) != "") & is_required,
            "has text that is not a number",
            "Leave missing values empty; hslba.read_trials reads decimal commas.",
        )
    return values


def parse_booleans(column: pd.Series, is_required: Any, problem: str, hint: str) -> np.ndarray:
    """Convert 1/0, true/false or correct/incorrect/error to booleans.

    Parameters
    ----------
    column : pandas.Series
    is_required : bool or array_like of bool
        Shape (row,): the rows in which any other value is an error and not False.
    problem, hint : str
        The parts of the error message; see `raise_for_invalid_rows`.

    Returns
    -------
    numpy.ndarray
        Shape (row,).
    """
    codes, unique_values = pd.factorize(column)
    unique_codes = [_BOOLEAN_CODES.get(normalize_text(value), -1) for value in unique_values]
    boolean_codes = np.array([*unique_codes, -1])[codes]  # a missing value has code -1
    raise_for_invalid_rows(column, (boolean_codes < 0) & is_required, problem, hint)
    return boolean_codes == 1


def parse_factor(
    column: pd.Series, missing_hint: str = "No row is ever dropped: fill them in."
) -> pd.Series:
    """Return an ordered categorical, with a Categorical's own level order or else sorted levels."""
    column = _convert_unsupported_dtype(column).infer_objects()
    if column.dtype == object:
        column = column.astype("str")
    factor = column.astype("category").cat.remove_unused_categories()
    levels = factor.cat.categories
    is_blank = np.array([str(level).strip() == "" for level in levels] + [True])
    raise_for_invalid_rows(column, is_blank[factor.cat.codes], "has no value", missing_hint)
    if levels.dtype.kind == "f" and (levels == levels.round()).all() and abs(levels).max() < 2**53:
        factor = factor.cat.rename_categories(levels.astype("int64"))
    elif levels.dtype.kind not in "iufb":
        names = [str(level) for level in levels]
        if len({name.strip() for name in names}) < len(names):
            raise DataError(
                f"Column {column.name!r} spells one value in two ways: {format_list(names)}."
            )
        factor = factor.cat.rename_categories(names)
    return factor.cat.as_ordered()


def _convert_unsupported_dtype(column: pd.Series) -> pd.Series:
    """Convert the dtypes that pandas cannot factorize or coerce; Arrow dictionaries keep theirs."""
    if column.dtype == "float16":
        return column.astype(float)
    if isinstance(column.dtype, pd.ArrowDtype):
        arrow_type = column.dtype.pyarrow_dtype
        if pa.types.is_nested(arrow_type) or pa.types.is_decimal(arrow_type):
            return column.astype(object)
    return column


def factorize_rows(keys: Sequence[np.ndarray], row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of a table in lexicographic order.

    Parameters
    ----------
    keys : sequence of numpy.ndarray
        The table's columns, each of shape (row,), most significant first. May be empty.
    row_count : int

    Returns
    -------
    codes : numpy.ndarray
        Shape (row,): the index of each row among the distinct rows.
    representative_indices : numpy.ndarray
        Shape (distinct row,): the first row with each code.
    """
    codes = np.zeros(row_count, np.int64)
    code_count = 1
    for key in {id(key): key for key in keys}.values():
        if key.dtype.kind in "iub" and 0 <= key.min() <= key.max() < 2**31:
            key_codes = key
            radix = int(key.max()) + 1
        else:
            unique_values, key_codes = np.unique(key, return_inverse=True)
            radix = unique_values.size
        if code_count * radix >= 2**62:  # the mixed-radix code would overflow
            codes, code_count = _compact_codes(codes, code_count)
        codes = codes * radix + key_codes
        code_count *= radix
    codes, code_count = _compact_codes(codes, code_count)
    representative_indices = np.empty(code_count, np.int64)
    representative_indices[codes[::-1]] = np.arange(row_count)[::-1]
    return codes, representative_indices


def _compact_codes(codes: np.ndarray, code_count: int) -> tuple[np.ndarray, int]:
    """Renumber `codes` consecutively in the same order, and return them with their new count."""
    if code_count <= 4 * codes.size:  # a lookup table is faster than a sort
        ranks = np.cumsum(np.bincount(codes, minlength=code_count) > 0)
        return ranks[codes] - 1, int(ranks[-1])
    unique_codes, compact_codes = np.unique(codes, return_inverse=True)
    return compact_codes, unique_codes.size


def get_sort_key(column: pd.Series) -> np.ndarray:
    """Return a categorical's codes, or a numeric column's values, as a (row,) array."""
    return (column.cat.codes if column.dtype == "category" else column).to_numpy()
