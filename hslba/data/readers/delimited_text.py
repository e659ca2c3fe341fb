"""Parsing of delimited and space-aligned text into a table of text cells."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from statistics import mode

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from hslba.data.readers.header_detection import (
    END_MARKER,
    HEADER_SEARCH_ROW_COUNT,
    apply_header,
    find_header_index,
)
from hslba.data.readers.limits import MAX_CELL_COUNT, check_table_size
from hslba.data.readers.messages import NoTableError
from hslba.data.readers.type_inference import (
    NUMBER_PATTERN,
    has_character,
    normalize_decimal_separators,
)
from hslba.errors import DataError

HEADER_SEARCH_CHARACTER_COUNT = 2**20


@dataclass(frozen=True)
class Dialect:
    """The layout of a text file, as detected from its first lines."""

    delimiter: str
    column_names: list[str]
    column_count: int
    header_line_index: int
    start_line_index: int
    is_ragged: bool


def parse_delimited_text(text: str) -> pd.DataFrame:
    """Parse `text`, whose newlines are LF, detecting its delimiter and header."""
    text, skipped_line_count = _remove_leading_comments(text)
    lines = _get_first_lines(text)
    dialect = _detect_dialect(lines)
    if dialect is None or dialect.delimiter == " ":
        # Runs of spaces align columns, unless the rows need them to delimit empty cells.
        aligned_lines = _collapse_spaces("\n".join(lines)).split("\n")
        aligned_dialect = _try_delimiter(aligned_lines, " ")
        if aligned_dialect and (
            dialect is None
            or dialect.is_ragged
            or "" in dialect.column_names[1:]
            or (not aligned_dialect.is_ragged and len(dialect.column_names) > dialect.column_count)
            or lines[dialect.header_line_index].startswith("  ")
        ):
            dialect = aligned_dialect
            lines = aligned_lines
            check_table_size(1, dialect.column_count)
            text = _collapse_spaces(text)
    if dialect is None:
        raise NoTableError
    # A cell takes at least a character, so only a long text needs its lines counted.
    row_count = text.count("\n") if len(text) > MAX_CELL_COUNT else 1
    check_table_size(row_count, max(dialect.column_count, len(dialect.column_names)))

    # Where all text is quoted, as R does it, a bare NA is missing and "NA" is text.
    has_quoted_text = all(
        f'"{name}"' in lines[dialect.header_line_index] for name in dialect.column_names if name
    )
    # Padding shows an unclosed quote in the last row as a newline, and keeps the body nonempty.
    if '"' in text or len(text) < HEADER_SEARCH_CHARACTER_COUNT:
        text += "\n\n"
    preamble = "".join(line + "\n" for line in lines[: dialect.start_line_index])
    cells = _parse_cells(text, preamble, dialect, has_quoted_text, skipped_line_count)
    if '"' in text:
        _check_unclosed_quotes(cells.to_pandas(use_threads=False), dialect)
    column_names = dialect.column_names
    if _has_row_names(dialect, cells, is_quoted=text.startswith('"', len(preamble))):
        column_names = ["", *column_names]
    table = apply_header(column_names, cells.columns)
    # Spreadsheets delimit with semicolons in locales whose decimal separator is the comma.
    return normalize_decimal_separators(table, "," if dialect.delimiter == ";" else ".")


def _get_first_lines(text: str) -> list[str]:
    """Return the lines in which the header is searched for."""
    lines = text[:HEADER_SEARCH_CHARACTER_COUNT].split("\n", HEADER_SEARCH_ROW_COUNT)
    is_truncated = len(text) > HEADER_SEARCH_CHARACTER_COUNT and len(lines) > 1
    return lines[:-1] if is_truncated else lines[:HEADER_SEARCH_ROW_COUNT]


def _remove_leading_comments(text: str) -> tuple[str, int]:
    """Return `text` without the `#` lines above its header, and their count."""
    match = re.match(r"(?:\n*+(#.*+)\n)++", text)
    if match is None:
        return text, 0
    start = match.end()
    next_line = text[start : start + HEADER_SEARCH_CHARACTER_COUNT].lstrip().partition("\n")[0]
    delimiter_pattern = r"[\t;,|]" if re.search(r"[\t;,|]", next_line) else " "
    next_cells = re.split(delimiter_pattern, next_line)
    if len(next_cells) > 1 and any(
        re.fullmatch(NUMBER_PATTERN, cell.strip(' "')[:64]) for cell in next_cells
    ):
        # A trial follows, so the header is the last comment, as NumPy writes it, or starts with #.
        start = match.start(1) + (2 if match[1].startswith("# ") else 0)
    return text[start:], text.count("\n", 0, start)


def _collapse_spaces(text: str) -> str:
    """Reduce unquoted runs of spaces to one space, and remove them at the ends of lines."""
    text = re.sub(r'("[^"\n]*+")| +(?= )', r"\1", text) if "  " in text else text
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def _detect_dialect(lines: list[str]) -> Dialect | None:
    """Return the dialect that fits `lines` best, or None if no delimiter gives a table."""
    if directive := re.fullmatch(r'"?sep=([\t !#-~])"?\W*', lines[0], re.IGNORECASE):
        return _try_delimiter(["", *lines[1:]], directive[1])
    candidates = [dialect for delimiter in "\t;,|" if (dialect := _try_delimiter(lines, delimiter))]
    # Prefer the delimiter that gives equal row lengths, then the fewest title rows.
    best = min(candidates, key=attrgetter("is_ragged", "header_line_index"), default=None)
    has_only_decimal_commas = not re.search(r"(?<![0-9]),|,(?![0-9])", "\n".join(lines))
    if best is None or (best.delimiter == "," and has_only_decimal_commas):
        # The space is a fallback, since it also pads cells and separates the words of a title.
        return _try_delimiter(lines, " ") or best
    return best


def _try_delimiter(lines: list[str], delimiter: str) -> Dialect | None:
    """Return the dialect of `lines` under `delimiter`, or None if it gives no table."""
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter)
    rows = []
    line_indices = [0]
    with suppress(csv.Error):  # a cell of over 128 kB ends the sample
        for row in reader:
            is_comment = len(row) > 0 and re.match(r"#+ ", lines[line_indices[-1]]) is not None
            rows.append([] if is_comment else row)
            line_indices.append(reader.line_num)
    if (header_index := find_header_index(rows)) is None:
        return None
    row_lengths = [len(row) for row in rows[header_index:] if "".join(row).strip()]
    column_count = mode(row_lengths[1:] or row_lengths)
    return Dialect(
        delimiter=delimiter,
        column_names=rows[header_index],
        column_count=column_count,
        header_line_index=line_indices[header_index],
        start_line_index=line_indices[header_index + 1],
        is_ragged=any(length != column_count for length in row_lengths[1:-1]),
    )


def _parse_cells(
    text: str, preamble: str, dialect: Dialect, has_quoted_text: bool, skipped_line_count: int
) -> pa.Table:
    """Parse the rows after `preamble`; each must be blank, a comment or of full length."""
    invalid_rows: list[arrow_csv.InvalidRow] = []

    def handle_invalid_row(row: arrow_csv.InvalidRow) -> str:
        is_comment = re.fullmatch(r"#+ .*" if row.actual_columns > 1 else "#.*", row.text)
        if is_comment or row.text.replace(dialect.delimiter, "").strip(' \t"') in ("", END_MARKER):
            return "skip"
        invalid_rows.append(row)
        return "error"

    # A row must fit in a block. Small blocks are faster, but a quoted cell may hold an image.
    block_size = 2**24 if '"' in text else 2**20
    names = [str(index) for index in range(dialect.column_count)]
    try:
        cells = arrow_csv.read_csv(
            pa.BufferReader(
                pa.scalar(text, pa.large_string()).as_buffer()[len(preamble.encode()) :]
            ),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
            arrow_csv.ParseOptions(
                delimiter=dialect.delimiter,
                newlines_in_values='"' in text,
                invalid_row_handler=handle_invalid_row,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,  # the text was just encoded
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=["NA"],
                strings_can_be_null=has_quoted_text,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if not invalid_rows:
            raise DataError(
                f"Cannot parse the rows; check for an unclosed quotation mark ({error})."
            ) from None
        row = invalid_rows[0].text.partition("\n")[0]
        row_offset = f"{text}\n".find(f"\n{row}\n", len(preamble) - 1) + 1
        line_number = skipped_line_count + text.count("\n", 0, row_offset) + 1
        raise DataError(
            f"Line {line_number} has "
            f"{invalid_rows[0].actual_columns} cell(s), expected {dialect.column_count}: "
            f"{row[:80]!r}. Fix its delimiters or quotes, or remove it if it is not a trial."
        ) from None

    if "#" in text:  # a comment may have as many delimiters as a trial
        pattern = "^#+$" if dialect.delimiter == " " else "^#+ "
        is_comment = pc.match_substring_regex(cells[0], pattern).fill_null(False)
        if pc.sum(is_comment, min_count=0).as_py() < cells.num_rows / 2:
            return cells.filter(pc.invert(is_comment))
    return cells


def _has_row_names(dialect: Dialect, cells: pa.Table, is_quoted: bool) -> bool:
    """Return whether the rows start with names that the header omits, as in R's write.table."""
    if len(dialect.column_names) != dialect.column_count - 1:
        return False
    if pc.all(pc.equal(cells[-1], ""), skip_nulls=False).as_py():  # a trailing delimiter
        return False
    row_names = cells[0].to_pandas()
    # Unquoted row names cannot be told apart from a decimal comma that splits a cell.
    is_index = is_quoted or (dialect.delimiter != "," and row_names.str.fullmatch("[0-9]+").all())
    return is_index and row_names.is_unique


def _check_unclosed_quotes(table: pd.DataFrame, dialect: Dialect) -> None:
    """Raise if an unclosed quote has merged several rows into one cell."""
    for _, column in table.items():
        if not has_character(column, "\n"):
            continue
        for cell in column[column.str.contains("\n", regex=False)].unique():
            if cell.lstrip().startswith(
                ("<", "{", "[")
            ):  # HTML and JSON span lines with any delimiters
                continue
            delimiter_counts = [line.count(dialect.delimiter) for line in cell.split("\n")]
            if dialect.column_count - 1 in (
                *delimiter_counts[1:],
                delimiter_counts[0] + delimiter_counts[-1],
            ):
                raise DataError(
                    f"Several rows are merged inside a quoted cell: {cell[:80]!r}. "
                    "Close or remove the quotation mark before it."
                )
