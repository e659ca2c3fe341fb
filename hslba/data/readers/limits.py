"""Limits on the size and nesting of trial files, checked before memory is allocated."""

from typing import IO, Any

from hslba.errors import DataError

MAX_BYTES = 10**9  # of all files in one call
MAX_DECOMPRESSED_BYTES = 250 * 10**6  # of one gzip, R or MATLAB file
MAX_CELL_COUNT = 10**8
MAX_SHEET_CELL_COUNT = 2 * 10**7  # lower, since a sheet's empty cells take memory too
MAX_COLUMN_COUNT = 5_000
MAX_NESTING_DEPTH = 32

SIZE_ADVICE = "Keep only the columns that the model uses, or pass a DataFrame to `Model`."


def check_table_size(row_count: int, column_count: int) -> None:
    """Raise if a table has too many columns or cells."""
    if column_count > MAX_COLUMN_COUNT:
        raise DataError(
            f"The table has {column_count:,} columns; the limit is {MAX_COLUMN_COUNT:,}. "
            f"It needs one row per trial. {SIZE_ADVICE}"
        )
    if row_count * column_count > MAX_CELL_COUNT:
        raise DataError(
            f"The table has {row_count:,} rows of {column_count:,} columns; the limit is "
            f"{MAX_CELL_COUNT:,} cells. {SIZE_ADVICE}"
        )


def check_nesting_depth(depth: int) -> None:
    """Raise if `depth` exceeds the nesting limit."""
    if depth > MAX_NESTING_DEPTH:
        raise DataError(
            f"The data are nested deeper than the limit of {MAX_NESTING_DEPTH} levels. "
            "Save one flat record per trial."
        )


def check_decompressed_size(byte_count: int) -> None:
    """Raise if a compressed file expands past the limit."""
    if byte_count > MAX_DECOMPRESSED_BYTES:
        raise DataError(
            f"The decompressed size exceeds the limit of {MAX_DECOMPRESSED_BYTES / 1e6:g} MB. "
            f"{SIZE_ADVICE}"
        )


def read_compressed_stream(stream: IO[bytes] | Any) -> bytes:
    """Read a decompressing stream, after measuring it in constant memory."""
    while stream.read(2**20):
        check_decompressed_size(stream.tell())
    stream.seek(0)
    return stream.read()
