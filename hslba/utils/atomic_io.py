"""Atomic file writes, and the netCDF and CSV files that are written with them."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from hslba.errors import HslbaError

type PathLike = str | os.PathLike[str]

TEMPORARY_PREFIX = ".hslba-tmp-"


def check_replaceable(path: Path) -> None:
    """Raise `HslbaError` if `path` exists and is not a writable regular file.

    A rename would replace a read-only file or a device without an error.
    """
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        cause = "read-only" if path.is_file() else "not a regular file"
        raise HslbaError(f"Cannot write {str(path)!r}, which is {cause}.")


def copy_permissions(source: Path, destination: Path) -> None:
    """Give `destination` the mode and the group of `source`, if `source` exists."""
    if not source.exists():
        return
    source_status = source.stat()
    mode = stat.S_IMODE(source_status.st_mode)
    if source_status.st_gid != destination.stat().st_gid:
        try:
            shutil.chown(destination, group=source_status.st_gid)
        except OSError:  # the group's permissions must not pass to another group
            mode &= ~stat.S_IRWXG
    if mode != stat.S_IMODE(destination.stat().st_mode):  # some file systems reject every chmod
        destination.chmod(mode)


@contextlib.contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path`, with its permissions, if the block completes."""
    target = Path(path).expanduser().resolve()
    try:
        check_replaceable(target)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=TEMPORARY_PREFIX) as directory:
            temporary_path = Path(directory, target.name)
            yield temporary_path
            with temporary_path.open("r+b") as file:
                os.fsync(file)  # a network file system may report a full disk only here
            copy_permissions(target, temporary_path)
            temporary_path.replace(target)
    except OSError as error:
        raise HslbaError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from error


def write_netcdf(tree: Any, path: PathLike) -> None:
    """Write an xarray `DataTree` or `Dataset` to `path` atomically."""
    with write_atomically(path) as temporary_path:
        try:
            # In memory, because HDF5 crashes the process when one of its own writes fails.
            content = tree.to_netcdf(engine="h5netcdf")
        except (TypeError, ValueError, NotImplementedError) as error:
            raise HslbaError(
                f"Cannot write {os.fspath(path)!r}: netCDF's variables and attributes must be "
                f"numbers or strings, and its names must not contain '/' ({error})."
            ) from error
        temporary_path.write_bytes(content)


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Write `table` with its index, escaping text that a spreadsheet would read as a formula."""

    def escape_formula(value: object) -> object:
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if is_formula else value

    with write_atomically(path) as temporary_path:
        escaped = table.reset_index().map(escape_formula).rename(columns=escape_formula)
        # Excel decodes UTF-8 only after a byte order mark.
        escaped.to_csv(temporary_path, index=False, encoding="utf-8-sig")
