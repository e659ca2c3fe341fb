"""Selection of a file's reader, and decoding of text files."""

import codecs
import gzip
import re
from collections.abc import Callable
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import pandas as pd
from bs4.dammit import UnicodeDammit

from hslba.data.readers.delimited_text import parse_delimited_text
from hslba.data.readers.limits import read_compressed_stream
from hslba.data.readers.matlab import read_matlab
from hslba.data.readers.messages import NO_TRIALS_MESSAGE, NoTableError
from hslba.data.readers.records import (
    EPRIME_HEADER_START,
    JSON_START_PATTERN,
    parse_eprime_log,
    parse_json,
)
from hslba.data.readers.typed_formats import read_parquet, read_r_data, read_spss
from hslba.data.readers.workbooks import read_workbook
from hslba.errors import DataError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".iqdat", *JSON_SUFFIXES)
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TYPED_READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    ".parquet": read_parquet,
    ".sav": read_spss,
    ".zsav": read_spss,
    ".rds": read_r_data,
    ".rda": read_r_data,
    ".rdata": read_r_data,
    ".mat": read_matlab,
}
TRIAL_FILE_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *TYPED_READERS)
DEFAULT_ENCODINGS = ["utf-8", "windows-1252"]


def remove_gzip_suffix(path: Path) -> Path:
    """Return `s1.csv` for `s1.csv.gz`, and any other path unchanged."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix that names the format, ignoring `.gz`."""
    return remove_gzip_suffix(path).suffix.lower()


def has_stored_types(path: Path) -> bool:
    """Return whether the file's columns are read with their types, and not as text."""
    return path.suffix.lower() in TYPED_READERS


def estimate_uncompressed_size(path: Path) -> int:
    """Estimate a file's uncompressed size in bytes from its metadata."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES and is_zipfile(path):
        with ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    return path.stat().st_size


def read_table(path: Path, encoding: str | None) -> pd.DataFrame:
    """Read one file with the reader that its suffix or, for text, its first line selects."""
    if has_stored_types(path):
        table = TYPED_READERS[path.suffix.lower()](path)
        if table.empty:
            raise DataError(NO_TRIALS_MESSAGE)
        return table
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return read_workbook(path)
    text = _read_text(path, encoding)
    if get_format_suffix(path) in JSON_SUFFIXES or JSON_START_PATTERN.match(text):
        return parse_json(text)
    if re.match(rf"\s*{re.escape(EPRIME_HEADER_START)}", text):
        return parse_eprime_log(text)
    return parse_delimited_text(text)


def _read_text(path: Path, encoding: str | None) -> str:
    """Return the file's text, with LF newlines."""
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as stream:
            data = read_compressed_stream(stream)
    else:
        data = path.read_bytes()
    if len(data) <= len(codecs.BOM_UTF32):
        raise NoTableError
    if encoding is None:
        # A byte-order mark decides; otherwise the first of the encodings that is valid does.
        decoded = UnicodeDammit(data, user_encodings=DEFAULT_ENCODINGS)
        is_exact = not decoded.contains_replacement_characters and re.match(
            "utf|windows-1252", decoded.original_encoding or ""
        )
        text = decoded.unicode_markup if is_exact else None
    else:
        text = data.decode(encoding).removeprefix("\ufeff")
    if text is None or "\0" in text:
        raise DataError(
            "This is not text in the expected encoding: it has invalid or NUL bytes. Pass its "
            'encoding, such as encoding="shift_jis" or encoding="utf-16-le", or save it as CSV.'
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
