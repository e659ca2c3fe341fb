"""Expansion of directories and wildcards into trial files, and the files' labels."""

import glob
import os
import re
from pathlib import Path

import pandas as pd

from hslba.data.readers.bids import list_events_files
from hslba.data.readers.formats import TRIAL_FILE_SUFFIXES, get_format_suffix, remove_gzip_suffix
from hslba.data.readers.messages import emit_warning
from hslba.errors import DataError
from hslba.utils.formatting import format_list

DOCUMENTATION_NAME_PATTERN = r"read_?me|licen[cs]e|changes$|changelog|code_?book|data_?dictionary"


def list_trial_files(input_path: Path) -> list[Path]:
    """Return a file's own path, or a directory's or wildcard's files in natural order."""
    if input_path.is_dir():
        if events_files := list_events_files(input_path):
            return sorted(events_files, key=_get_natural_sort_key)
        entries = list(input_path.iterdir())
    elif input_path.exists():
        return [input_path]
    else:
        # `Path.glob` takes no absolute pattern.
        entries = [Path(match) for match in glob.glob(str(input_path), recursive=True)]  # noqa: PTH207
        if not entries:
            raise DataError(f"There is no file or directory matching {str(input_path)!r}.")

    # Hidden files and Excel's lock files are not the user's.
    entries = [path for path in entries if not path.name.startswith((".", "~$"))]
    entries.sort(key=_get_natural_sort_key)
    files = [path for path in entries if _is_trial_file(path)]
    if not files:
        raise DataError(
            f"{str(input_path)!r} has no CSV or other trial file ({', '.join(TRIAL_FILE_SUFFIXES)})"
            ". To search subdirectories, pass a wildcard such as 'data/**/*.csv'."
        )
    if skipped_names := [path.name for path in entries if not _is_trial_file(path)]:
        emit_warning(
            f"{input_path}: Skipped {format_list(skipped_names)}: subdirectories, documentation or "
            "unknown formats. To choose the files, pass a list or a wildcard such as 'data/*.csv'."
        )
    return files


def _is_trial_file(path: Path) -> bool:
    """Return whether a directory entry has a known format and is not named as documentation."""
    return (
        get_format_suffix(path) in TRIAL_FILE_SUFFIXES
        and not re.match(DOCUMENTATION_NAME_PATTERN, path.stem, re.IGNORECASE)
        and not path.is_dir()
    )


def _get_natural_sort_key(path: Path) -> tuple[list[str | int], str]:
    """Return a key that sorts subject-2 before subject-10."""
    parts = re.split(r"(\d+)", (path.parent / remove_gzip_suffix(path).stem).as_posix().casefold())
    return [int(part) if part.isdecimal() else part for part in parts], path.name


def make_file_labels(paths: list[Path]) -> list[str]:
    """Return the files' stems or, if any are equal, paths relative to their common directory."""
    absolute_paths = pd.Index([path.parent.resolve() / path.name for path in paths])
    if absolute_paths.has_duplicates:
        duplicates = absolute_paths[absolute_paths.duplicated()]
        raise DataError(f"`path` includes files more than once: {format_list(duplicates)}.")
    stems = [remove_gzip_suffix(path).stem for path in paths]
    if len(set(stems)) == len(stems):
        return stems
    common_directory = os.path.commonpath(list(absolute_paths))
    return [path.relative_to(common_directory).as_posix() for path in absolute_paths]
