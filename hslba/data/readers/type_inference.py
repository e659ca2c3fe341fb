"""Type inference for columns of text cells: numeric, boolean or text."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hslba.data.readers.column_names import is_identifier_name, is_time_name
from hslba.data.readers.messages import emit_warning
from hslba.errors import DataError, HslbaWarning
from hslba.utils.formatting import format_list

SAMPLE_ROW_COUNT = 1000
SAMPLE_SLICE_COUNT = 10
MIN_INTEGER_BY_DIGIT_COUNT = np.array([0, 0, *(10**exponent for exponent in range(1, 15))])
FRACTION_PATTERN = r"-?[0-9]*\.[0-9]+(e-[0-9]+)?"
INTEGER_PATTERN = r"[+-]?[0-9]{1,15}"
NUMBER_PATTERN = r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)"
# A number in any locale's format: 0,512 or 1.234,5 or 1'234.5.
LOCALIZED_NUMBER_PATTERN = r"[+-]?[.,]?[0-9]+([.,' \xa0][0-9]+)*([eE][+-]?[0-9]+)?"
THOUSANDS_PATTERN = r"[+-]?[1-9][0-9]{0,2}([.,][0-9]{3})+([.,][0-9]+)?"
# Conversion to a number would lose leading zeros or trailing digits.
IDENTIFIER_PATTERN = r"0[0-9]+|[0-9]{16,}"
# Missing values only in numeric or boolean columns. In text they may be a participant's initials.
MISSING_VALUE_MARKERS = (
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "none", "null", "undefined", "missing"),
    *(".", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "[]"),
    *("#n/a", "#null!", "#num!", "#value!", "#div/0!"),
)


def convert_column_type(column: pd.Series) -> pd.Series:
    """Convert a text column to numbers or booleans if all its values allow it."""
    if column.isna().all():
        return column.astype(float)
    if (converted := _convert_from_sample(column)) is not None:
        return converted
    # Each distinct spelling is examined once. A missing cell has the code -1.
    codes, unique_cells = column.factorize()
    spellings = pd.Series(unique_cells)
    cells = _normalize_cells(spellings)
    values = cells.dropna()
    if values.empty:
        return column
    is_complete = len(values) == len(cells) and codes.min() >= 0
    if values.isin(["true", "false"]).all():
        converted = (cells == "true").astype("boolean").mask(cells.isna())
        converted = converted.astype(bool) if is_complete else converted
    elif values.str.fullmatch(IDENTIFIER_PATTERN).any() and not _is_measured(column, values):
        return column
    elif not values.str.fullmatch(NUMBER_PATTERN).all():
        _warn_if_mostly_numeric(column, codes, cells)
        return column
    else:
        is_integer = values.str.fullmatch(INTEGER_PATTERN).all()
        converted = cells.astype("float64[pyarrow]").astype(float)
        if not is_integer and _has_numeric_labels(str(column.name), codes, values, converted):
            return column
        converted = converted.astype(int) if is_integer and is_complete else converted
    return pd.Series(
        converted.array.take(codes, allow_fill=not is_complete), column.index, name=column.name
    )


def _convert_from_sample(column: pd.Series) -> pd.Series | None:
    """Convert a long column to the type of a sample, without factorizing it; None if it differs."""
    if len(column) < 2 * SAMPLE_ROW_COUNT:
        return None
    # Slices are free, whereas taking rows copies the whole column.
    starts = np.linspace(0, len(column), SAMPLE_SLICE_COUNT, endpoint=False, dtype=int)
    slice_length = SAMPLE_ROW_COUNT // SAMPLE_SLICE_COUNT
    sample = pd.concat([column.iloc[start : start + slice_length] for start in starts]).dropna()
    cells = _normalize_cells(sample)
    values = cells.dropna()
    if values.empty:
        return None
    if not values.str.fullmatch(f"true|false|{NUMBER_PATTERN}|{LOCALIZED_NUMBER_PATTERN}").any():
        return column
    if values.str.fullmatch("[0-9]+").all():
        return _parse_plain_integers(column)
    is_continuous = (
        values.nunique() > 0.9 * SAMPLE_ROW_COUNT
        and not is_identifier_name(str(column.name))
        and values.str.fullmatch(FRACTION_PATTERN).all()
    )
    if not is_continuous and not (
        _is_measured(column, values) and values.str.fullmatch(NUMBER_PATTERN).all()
    ):
        return None
    if cells.hasnans:
        column = column.mask(column.isin(sample[cells.isna()].unique()))
    try:
        numbers = pa.chunked_array(column).cast(pa.float64())
    except pa.ArrowInvalid:  # text that the sample lacks
        return None
    return pd.Series(numbers.to_numpy(), column.index, name=column.name)


def _is_measured(column: pd.Series, values: pd.Series) -> bool:
    """Return whether `column` is named like a time, and has fractions among its `values`."""
    return is_time_name(str(column.name)) and values.str.fullmatch(FRACTION_PATTERN).any()


def _parse_plain_integers(column: pd.Series) -> pd.Series | None:
    """Parse a complete column of up to 15 digits with no leading zero; else return None."""
    cells = pa.chunked_array(column)
    digit_counts = pc.binary_length(cells)
    min_digit_count, max_digit_count = pc.min_max(digit_counts).as_py().values()
    if (
        cells.null_count
        or min_digit_count == 0
        or max_digit_count >= len(MIN_INTEGER_BY_DIGIT_COUNT)
    ):
        return None
    buffers = [data for data in _get_text_buffers(cells) if data.size]
    if any(data.min() < ord("0") or data.max() > ord("9") for data in buffers):
        return None
    integers = cells.cast(pa.int64()).to_numpy()
    if max_digit_count > 1 and np.any(
        integers < MIN_INTEGER_BY_DIGIT_COUNT.take(digit_counts.to_numpy())
    ):
        return None
    return pd.Series(integers, column.index, name=column.name)


def _has_numeric_labels(
    name: str, codes: np.ndarray, values: pd.Series, numbers: pd.Series
) -> bool:
    """Return whether the distinct `values` are labels that conversion would merge or respell."""
    # Software writes an exponent with a sign or a decimal point, so 12E3 is a code.
    if values.str.fullmatch("[0-9]+e[0-9]+").any() and not is_time_name(name):
        return is_identifier_name(name) or not values.str.contains(".", regex=False).any()
    numbers = numbers.dropna()
    is_merged = numbers.duplicated(keep=False)
    if is_identifier_name(name):
        if values.str.fullmatch(r"[0-9]+\.[0-9]*[1-9]0+").any():
            return True
    else:
        is_merged &= (numbers % 1 != 0) & (not is_time_name(name) and len(codes) >= 2 * len(values))
    if not is_merged.any():
        return False
    examples = format_list(values[numbers == numbers[is_merged].iloc[0]], 3)
    # Participants' rows are contiguous, whereas a predictor's values recur.
    is_label = not is_identifier_name(name) and np.count_nonzero(np.diff(codes)) < len(values)
    outcome = "distinct labels" if is_label else "one number"
    emit_warning(
        f"Column {name!r} has {examples}, which are read as {outcome}. If that is wrong, "
        "spell each number in one way, or add a letter to each label."
    )
    return bool(is_label)


def _warn_if_mostly_numeric(column: pd.Series, codes: np.ndarray, cells: pd.Series) -> None:
    """Warn if a minority of cells keeps `column` as text; `cells` has one entry per code."""
    values = cells.dropna()
    is_numeric = values.str.replace(",", ".").str.fullmatch(NUMBER_PATTERN)
    if not is_numeric.any():
        return
    is_text = np.isin(codes, values.index[~is_numeric])
    if 0 < is_text.sum() < np.isin(codes, values.index[is_numeric]).sum():
        emit_warning(
            f"Column {column.name!r} is mostly numeric, but is read as text because of "
            f"{format_list(column[is_text].unique(), 3)} (first in row {is_text.argmax()})."
        )


def infer_values(column: pd.Series) -> pd.Series:
    """Return `column` with its inferred type, without warnings, for selecting rows."""
    if column.dtype != "str":
        return column
    with warnings.catch_warnings(action="ignore", category=HslbaWarning):
        return convert_column_type(column)


def normalize_stored_types(table: pd.DataFrame) -> pd.DataFrame:
    """Give the columns of an SPSS, R or MATLAB table the dtypes that text files get."""
    columns = {}
    for name, column in table.reset_index(drop=True).infer_objects().items():
        if pd.api.types.is_bool_dtype(column):
            column = column.astype("boolean" if column.hasnans else bool)
        elif pd.api.types.is_any_real_numeric_dtype(column):
            column = column.astype(float)  # these formats store integers as doubles
            if ((column % 1 == 0) & (column.abs() < 2**53)).all():
                column = column.astype(int)
        elif pd.api.types.infer_dtype(column) == "string":
            column = column.astype("str").str.strip().replace("", None)
        columns[str(name)] = column
    return pd.DataFrame(columns)


def normalize_decimal_separators(table: pd.DataFrame, decimal_separator: str) -> pd.DataFrame:
    """Replace decimal commas with points in the numeric columns of `table`.

    Parameters
    ----------
    table : pandas.DataFrame
        Text cells; modified in place.
    decimal_separator : {".", ","}
        The format's default separator. A value such as 1,234 or 1.234 with the other separator is
        ambiguous, and raises `DataError` unless another value in its column is unambiguous.

    Returns
    -------
    pandas.DataFrame
        `table`.
    """
    alternate_separator = "," if decimal_separator == "." else "."
    for name, column in table.items():
        if not any(has_character(column, mark) for mark in {",", alternate_separator}):
            continue
        unique_values = _normalize_cells(column).dropna().drop_duplicates()
        if not unique_values.str.fullmatch(f"{LOCALIZED_NUMBER_PATTERN}|{NUMBER_PATTERN}").all():
            continue
        values_with_separator = unique_values[
            unique_values.str.contains(alternate_separator, regex=False)
        ]
        if (
            len(values_with_separator)
            and values_with_separator.str.fullmatch(THOUSANDS_PATTERN).all()
        ):
            raise DataError(
                f"Column {name!r} has {values_with_separator.iloc[0]!r}, where "
                f"{alternate_separator!r} may be a thousands separator. Save the file with the "
                f"decimal separator {decimal_separator!r} and no thousands separator."
            )
        if unique_values.str.replace(",", ".").str.fullmatch(NUMBER_PATTERN).all():
            table[name] = column.str.replace(",", ".")
    return table


def has_character(column: pd.Series, character: str) -> bool:
    """Return False only if no cell has the ASCII `character`, by one scan of Arrow's buffers."""
    return any((data == ord(character)).any() for data in _get_text_buffers(column))


def may_have_whitespace(column: pa.ChunkedArray) -> bool:
    """Return False only if all cells are printable ASCII without spaces."""
    # As signed bytes, those of non-ASCII characters are negative.
    return any(data.min(initial=127) <= ord(" ") for data in _get_text_buffers(column))


def _get_text_buffers(column: pd.Series | pa.ChunkedArray) -> list[np.ndarray]:
    """Return views of the bytes of a text column's cells."""
    chunks = pa.chunked_array(column).chunks
    return [np.frombuffer(chunk.buffers()[2] or b"", np.int8) for chunk in chunks]


def _normalize_cells(column: pd.Series) -> pd.Series:
    """Lowercase the cells, use ASCII minus signs, and mask the missing-value markers."""
    cells = column.str.lower().str.replace("\N{MINUS SIGN}", "-")
    return cells.mask(cells.isin(MISSING_VALUE_MARKERS))
