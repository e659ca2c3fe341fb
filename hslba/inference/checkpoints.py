"""A fit's progress, as named arrays in one `.npz` file that is replaced atomically."""

import threading
import time
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from hslba.errors import HslbaError
from hslba.utils.atomic_io import PathLike, write_atomically

SAVE_INTERVAL_SECONDS = 20.0
_IDENTITY_PREFIX = "identity/"

type Arrays = dict[str, np.ndarray]


class Checkpoint:
    """Groups of arrays, which are saved at intervals if there is a path.

    Parameters
    ----------
    path
        The file, which is read if it exists. `None` keeps everything in memory.
    """

    def __init__(self, path: PathLike | None = None) -> None:
        self.path = None if path is None else Path(path).expanduser()
        self._arrays = _read_arrays(self.path) if self.path and self.path.exists() else {}
        self._lock = threading.Lock()
        self._save_time = time.monotonic()

    def require_identity(self, identity: Mapping[str, object]) -> None:
        """Raise `HslbaError` if the file is of another fit, or cannot be written."""
        stored = {name: str(value) for name, value in self.get_group("identity").items()}
        for name, value in identity.items():
            if stored and stored.get(name) != str(value):
                difference = f"is of a fit with {name} {stored.get(name)}, not {value}"
                if name == "model":
                    difference = "is of another model, or of other data"
                raise HslbaError(
                    f"The checkpoint {str(self.path)!r} {difference}. Delete it, or pass "
                    "another path as `checkpoint`."
                )
        if not stored:
            self.set_group("identity", {name: np.array(str(x)) for name, x in identity.items()})
            self.save_file()

    def get_group(self, group: str) -> Arrays:
        prefix = f"{group}/"
        with self._lock:
            names = [name for name in self._arrays if name.startswith(prefix)]
            return {name.removeprefix(prefix): self._arrays[name] for name in names}

    def set_group(self, group: str, arrays: Arrays, is_exclusive: bool = False) -> None:
        """Store `arrays` by reference; `is_exclusive` drops all other groups but the identity."""
        with self._lock:
            if is_exclusive:
                self._arrays = {
                    name: array
                    for name, array in self._arrays.items()
                    if name.startswith(_IDENTITY_PREFIX)
                }
            self._arrays |= {f"{group}/{name}": array for name, array in arrays.items()}

    def get_or_compute(self, group: str, compute: Callable[[], Arrays]) -> Arrays:
        """Return the stored `group`, or compute and store it."""
        if not (arrays := self.get_group(group)):
            arrays = compute()
            self.set_group(group, arrays)
            self.save_if_due()
        return arrays

    def save_if_due(self) -> None:
        if time.monotonic() - self._save_time >= SAVE_INTERVAL_SECONDS:
            self.save_file()

    def save_file(self) -> None:
        if self.path is None:
            return
        with self._lock:
            arrays = dict(self._arrays)
        self._save_time = time.monotonic()
        with write_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)


def read_checkpoint_seed(path: Path) -> int | None:
    """Return the `random_seed` of the checkpoint at `path`, or `None` if there is none yet."""
    if not path.exists():
        return None
    return int(_read_arrays(path, _IDENTITY_PREFIX)[f"{_IDENTITY_PREFIX}random_seed"].item())


def _read_arrays(path: Path, prefix: str = "") -> Arrays:
    """Read the arrays whose names start with `prefix`, which verifies their CRCs."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = {name: archive[name] for name in archive if name.startswith(prefix)}
        if f"{_IDENTITY_PREFIX}model" not in arrays:
            raise ValueError("it names no model")
    except (
        OSError,
        ValueError,
        EOFError,
        NotImplementedError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise HslbaError(
            f"The checkpoint {str(path)!r} is damaged, or is not a checkpoint ({error}). "
            "Delete it, or pass another path as `checkpoint`."
        ) from None
    return arrays
