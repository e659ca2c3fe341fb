"""Detection of the header row and the trial rows in a grid of cells."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median_high

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hslba.data.readers.messages import NO_TRIALS_MESSAGE
from hslba.data.readers.type_inference import LOCALIZED_NUMBER_PATTERN, may_have_whitespace
from hslba.errors import DataError
from hslba.utils.formatting import format_list

HEADER_SEARCH_ROW_COUNT = 200
# R and pandas write the row index as an unnamed first column, which pandas reads under this name.
UNNAMED_INDEX_COLUMN = "Unnamed: 0"
SUMMARY_LABEL_PATTERN = r"(grand )?(totals?|sum|mean|average):?"
UNIT_PATTERN = r"[\[(]?(-+|%|#|m?s(ecs?)?|(milli)?seconds?)[\])]?"
END_MARKER = "END OF FILE"  # the last row of a Gorilla export
# An E-Prime export has rows of types, roles and levels above its header.
EPRIME_TYPE_NAMES = frozenset({"STRING", "INTEGER", "REAL", "FLOAT", "DOUBLE", "LONG"})
EPRIME_PREAMBLE_ROW_COUNT = 3


def find_header_index(rows: Sequence[Sequence[str]]) -> int | None:
    """Return the index of the first row with too many cells for a title, or None if no table."""
    nonempty_counts = [_count_nonempty_cells(row) for row in rows]
    multi_cell_counts = [count for count in nonempty_counts if count > 1]
    if not multi_cell_counts:
        return None
    median_count = median_high(multi_cell_counts)
    header_index = next(
        index
        for index, count in enumerate(nonempty_counts)
        if count >= median_count or count > max(2, median_count / 2)
    )
    # R's write.table has no name above its row names, so its header may be as short as a title.
    if header_index and nonempty_counts[header_index - 1] == len(rows[header_index]) - 1 == 2:
        header_index -= re.fullmatch(LOCALIZED_NUMBER_PATTERN, rows[header_index][0]) is not None
    if sum(cell.strip() in EPRIME_TYPE_NAMES for cell in rows[header_index]) > median_count / 2:
        header_index += EPRIME_PREAMBLE_ROW_COUNT
    # Prose, or a table split at the wrong delimiter, has a single cell on most lines.
    row_lengths = [
        len(row)
        for row, count in zip(rows[header_index:], nonempty_counts[header_index:], strict=True)
        if count
    ]
    return header_index if row_lengths and median_high(row_lengths) > 1 else None


def _count_nonempty_cells(row: Sequence[str]) -> int:
    """Count a row's nonempty cells, including an unnamed index column."""
    count = sum(bool(cell.strip()) for cell in row)
    return count + (count > 1 and not row[0].strip())  # the index column may be unnamed


def apply_header(header: Sequence[str], cells: Sequence[pa.ChunkedArray]) -> pd.DataFrame:
    """Name and strip the cells, and drop blank rows, blank unnamed columns and end markers.

    Parameters
    ----------
    header : sequence of str
        The cells of the header row.
    cells : sequence of pyarrow.ChunkedArray
        The text cells below the header, by column.

    Returns
    -------
    pandas.DataFrame
        One row per trial, with empty cells as missing values.
    """
    names = [name.strip() for name in header]
    if numeric_names := [name for name in names if re.fullmatch(LOCALIZED_NUMBER_PATTERN, name)]:
        raise DataError(
            f"The first full row contains {format_list(numeric_names)}, so it looks like a trial. "
            "Add a header above it, with a name for every column."
        )

    columns: dict[str, pa.ChunkedArray] = {}
    is_blank_row = pa.scalar(True)
    for column_index, (name, column) in enumerate(zip_longest(names, cells)):
        if column is None:
            if name:
                raise DataError(f"The rows end before column {name!r}. Add its cell to each row.")
            continue
        if may_have_whitespace(column):
            column = pc.utf8_trim_whitespace(column)
        is_empty = pc.equal(pc.binary_length(column), 0).fill_null(False)
        if not name and pc.all(is_empty, min_count=0).as_py():
            continue
        if not name and column_index > 0:
            raise DataError(
                f"Column {column_index + 1} has values but no name. Name it in the header, or look "
                "for a row index or decimal commas that add a cell to each row."
            )
        if pc.any(is_empty).as_py():
            column = pc.if_else(is_empty, None, column)
        is_blank_row = pc.and_(is_blank_row, is_empty)
        # Some software logs a variable twice, which is unambiguous if the values agree.
        if not columns.setdefault(name or UNNAMED_INDEX_COLUMN, column).equals(column):
            raise DataError(f"Duplicate column names: {name!r}. Rename them.")
    if not columns:
        raise DataError(NO_TRIALS_MESSAGE)

    is_end_marker = pc.equal(next(iter(columns.values())), END_MARKER).fill_null(False)
    is_dropped = pc.or_(is_blank_row, is_end_marker)
    table = pa.table(columns)
    if pc.any(is_dropped).as_py():
        table = table.filter(pc.invert(is_dropped))
    if not table.num_rows:
        raise DataError(NO_TRIALS_MESSAGE)
    trials = table.to_pandas(use_threads=False)
    _check_non_trial_rows(trials)
    return trials


def _check_non_trial_rows(table: pd.DataFrame) -> None:
    """Raise if a row is a repeated header, a row of units or a summary."""
    names = table.columns.drop(UNNAMED_INDEX_COLUMN, errors="ignore")
    is_header = pd.Series(True, index=table.index)
    for name in names:
        is_header &= table[name] == name
        if not is_header.any():
            break
    if len(names) and is_header.any():
        raise DataError(
            "The header is repeated among the trials. Save each table as a separate file."
        )
    first_row = table.iloc[0].dropna()
    if len(first_row) and first_row.str.fullmatch(UNIT_PATTERN, case=False).all():
        raise DataError("The row under the header looks like units, not a trial. Remove it.")
    first_column = table.iloc[:, 0]
    last_label = str(first_column.iloc[-1])
    if (
        re.fullmatch(SUMMARY_LABEL_PATTERN, last_label, re.IGNORECASE)
        and (first_column == last_label).sum() == 1
    ):
        raise DataError(
            f"The last row, {last_label!r}, looks like a summary of the trials. Remove it."
        )
