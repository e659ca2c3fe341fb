"""Reading trial files into one table."""

import codecs
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from hslba.data.readers.bids import add_entity_columns
from hslba.data.readers.exports import detect_export
from hslba.data.readers.file_listing import list_trial_files, make_file_labels
from hslba.data.readers.formats import (
    JSON_SUFFIXES,
    estimate_uncompressed_size,
    get_format_suffix,
    has_stored_types,
    read_table,
)
from hslba.data.readers.limits import MAX_BYTES, SIZE_ADVICE, check_table_size
from hslba.data.readers.messages import NoTableError, emit_warning
from hslba.data.readers.mixed_rows import check_mixed_rows
from hslba.data.readers.row_selection import Where, parse_where, select_rows
from hslba.data.readers.type_inference import convert_column_type
from hslba.errors import DataError
from hslba.utils.atomic_io import PathLike
from hslba.utils.formatting import format_list

# Formats that also hold notes and settings, which a directory may have beside its trials.
GENERAL_PURPOSE_SUFFIXES = (".txt", ".dat", ".mat", ".rda", ".rdata", ".rds", *JSON_SUFFIXES)


def read_trials(
    path: PathLike | Iterable[PathLike], where: Where | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """Read trials from text, JSON, Excel, OpenDocument, Parquet, SPSS, R or MATLAB files.

    Raw exports of PsychoPy, jsPsych, Gorilla, Inquisit and E-Prime, and BIDS data sets, are read
    as they are. Rows keep their order. Numeric and True/False columns are converted to those
    types. All other columns, and identifiers such as `001`, remain text.

    Parameters
    ----------
    path : path-like or iterable of path-like
        Files, directories or wildcards, up to 1 GB in total.
    where : str, dict or list of those, optional
        The rows that are trials. A column name keeps the rows where it has a value, and
        `{column: value or list}` those that match. All conditions must hold, and `{}` keeps all
        rows. By default, an export that mixes trials with other rows is refused.
    encoding : str, optional
        The encoding of text files. By default UTF-8, UTF-16 with a byte-order mark, or
        Windows-1252.

    Returns
    -------
    pandas.DataFrame
        One row per trial. Unless `path` is one file, the added column `file` identifies each
        trial's file.

    Raises
    ------
    DataError
        If a file is unreadable, ambiguous or too large. The message names the cause and the fix.
    """
    conditions = None if where is None else parse_where(where)
    _check_encoding(encoding)
    input_paths = _parse_paths(path)
    paths = [file for input_path in input_paths for file in list_trial_files(input_path)]
    labels_by_path = dict(zip(paths, make_file_labels(paths), strict=True))
    tables_by_path = _read_tables(paths, input_paths, encoding)
    paths = list(tables_by_path)
    labels = [labels_by_path[file] for file in paths]
    is_typed = all(map(has_stored_types, paths))

    tables = [table if is_typed else table.astype("str") for table in tables_by_path.values()]
    trials = _concatenate_tables(add_entity_columns(paths, tables), labels)
    file_indices = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    has_file_column = len(input_paths) > 1 or input_paths != paths
    if has_file_column:
        trials = _rename_file_column(trials).assign(file=pd.Index(labels).take(file_indices))
    if export := detect_export(trials):
        trials = export.normalize_cells(trials)
    if conditions:
        is_selected = select_rows(trials, conditions).to_numpy()
        trials = trials[is_selected].reset_index(drop=True)
        file_indices = file_indices[is_selected]
    elif export and conditions is None:
        check_mixed_rows(trials, export)

    row_counts = dict(zip(paths, np.bincount(file_indices, minlength=len(paths)), strict=True))
    if unused_labels := [labels_by_path[file] for file in paths if not row_counts[file]]:
        emit_warning(f"`where` keeps no row of the files {format_list(unused_labels)}.")
    _check_duplicate_files({file: tables_by_path[file] for file in paths if row_counts[file]})
    if is_typed:
        return trials
    # Types are inferred last, so `001` in one file keeps `100` in another as text, and the rows
    # that are not trials have no influence.
    columns = {
        name: column if name == "file" and has_file_column else convert_column_type(column)
        for name, column in trials.items()
    }
    return pd.DataFrame(columns, copy=False)


def _check_encoding(encoding: str | None) -> None:
    """Raise if `encoding` is not the name of a codec."""
    try:
        codecs.lookup("utf-8" if encoding is None else encoding)
    except LookupError, TypeError:
        raise DataError(f"`encoding` must be a name such as 'cp1251'; got {encoding!r}.") from None


def _parse_paths(path: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return the argument `path` as a nonempty list."""
    items = list(path) if isinstance(path, Iterable) and not isinstance(path, str) else [path]
    if isinstance(path, pd.DataFrame) or not all(
        isinstance(item, str | os.PathLike) for item in items
    ):
        raise DataError(f"`path` must be a path or a list of paths; got {type(path).__name__}.")
    if not items:
        raise DataError("`path` must contain at least one path; got none.")
    return [Path(item).expanduser() for item in items]


@contextmanager
def _attribute_errors(path: Path) -> Iterator[None]:
    """Raise any failure to read `path` as a `DataError` that names it."""
    try:
        yield
    except DataError as error:
        raise type(error)(f"{path}: {error}") from None
    except KeyboardInterrupt, SystemExit:
        raise
    # The libraries report a corrupt file with many exception types, and a panic in calamine's
    # Rust code is not even an `Exception`.
    except BaseException as error:
        raise DataError(
            f"{path}: Cannot be read as a {path.suffix or 'text'} file ({error!s:.200})."
        ) from error


def _read_tables(
    paths: list[Path], input_paths: list[Path], encoding: str | None
) -> dict[Path, pd.DataFrame]:
    """Check the files' total size, then read each, skipping a directory's notes with a warning."""
    total_bytes = 0
    for path in paths:
        with _attribute_errors(path):
            total_bytes += estimate_uncompressed_size(path)
            if total_bytes > MAX_BYTES:
                raise DataError(
                    f"With this file, the total size exceeds the limit of {MAX_BYTES / 1e9:g} GB. "
                    f"{SIZE_ADVICE}"
                )
    tables = {}
    errors = {}
    row_count = 0
    for path in paths:
        try:
            with _attribute_errors(path):
                tables[path] = read_table(path, encoding)
                row_count += len(tables[path])
                check_table_size(row_count, tables[path].shape[1])
        except NoTableError as error:
            if path in input_paths or get_format_suffix(path) not in GENERAL_PURPOSE_SUFFIXES:
                raise
            errors[path] = error
    if not tables:
        raise errors[paths[0]]
    if errors:
        emit_warning(f"Skipped files that contain no table: {format_list(map(str, errors))}.")
    return tables


def _check_duplicate_files(tables: dict[Path, pd.DataFrame]) -> None:
    """Raise if several files have the same cells, which would count their trials twice."""
    # Hashing all cells is slow, so it is limited to the files that end in the same row.
    last_rows = {path: str(table.iloc[-1].tolist()) for path, table in tables.items()}
    last_row_counts = Counter(last_rows.values())
    paths_by_digest = defaultdict(list)
    for path, table in tables.items():
        if last_row_counts[last_rows[path]] > 1:
            text = table.to_csv(index=False, header=False)
            paths_by_digest[hashlib.sha256(text.encode()).digest()].append(str(path))
    for paths in paths_by_digest.values():
        if len(paths) > 1:
            raise DataError(
                f"The files {format_list(paths)} are identical, so their trials would count "
                "twice. Remove the copies, or choose the files with a list or a wildcard."
            )


def _concatenate_tables(tables: list[pd.DataFrame], labels: list[str]) -> pd.DataFrame:
    """Concatenate tables, matching column names case-insensitively and keeping the first name."""
    canonical_names: dict[str, str] = {}
    for table in tables:
        normalized_names = table.columns.str.casefold()
        # `RT` and `rt` in the same file are distinct columns.
        table.columns = [
            name if is_duplicate else canonical_names.setdefault(key, name)
            for name, key, is_duplicate in zip(
                table, normalized_names, normalized_names.duplicated(keep=False), strict=True
            )
        ]
    column_count = len({name for table in tables for name in table})
    check_table_size(sum(map(len, tables)), column_count)
    trials = pd.concat(tables, ignore_index=True)
    missing_column_notes = [
        f"{label} lacks {format_list(trials.columns.difference(table.columns))}"
        for label, table in zip(labels, tables, strict=True)
        if table.shape[1] < trials.shape[1]
    ]
    if missing_column_notes:
        message = (
            "The files' columns differ, and absent columns are filled with missing values: "
            f"{format_list(missing_column_notes, 3)}."
        )
        emit_warning(message)
    return trials


def _rename_file_column(trials: pd.DataFrame) -> pd.DataFrame:
    """Rename, with a warning, any input column that conflicts with the added column `file`."""
    for name in trials.columns[trials.columns.str.casefold() == "file"]:
        new_name = name
        while new_name in trials:
            new_name += "_original"
        message = (
            f"Column 'file' identifies each trial's file, so {name!r} is renamed to {new_name!r}."
        )
        emit_warning(message)
        trials = trials.rename(columns={name: new_name})
    return trials
