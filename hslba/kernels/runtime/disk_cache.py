"""The disk cache of machine code. An unwritable, full or damaged cache only costs a compilation."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
from numba.core import serialize
from numba.core.caching import FunctionCache, NullCache


class _SourceCache(FunctionCache):
    """numba's disk cache, with `source_key` in its key and a checksum in each entry.

    numba's own key misses a change in a callee. It also writes the index before the entry, so after
    a failed write the index can refer to the machine code of another key.
    """

    def __init__(self, function: Callable[..., Any], source_key: str) -> None:
        super().__init__(function)
        self._source_key = source_key

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return str(signature), codegen.magic_tuple(), self._source_key

    def _load_overload(self, signature: Any, target_context: Any) -> Any:
        key = self._index_key(signature, target_context.codegen())
        try:
            checksum, payload = self._cache_file.load(key) or (None, b"")
            is_intact = checksum == _compute_checksum(key, payload)
        except Exception:  # a damaged file raises many unrelated exception types
            with contextlib.suppress(OSError):
                self.flush()  # saving reads the index, so it must be valid again
            return None
        return self._impl.rebuild(target_context, pickle.loads(payload)) if is_intact else None

    def _save_overload(self, signature: Any, result: Any) -> None:
        if not self._impl.check_cachable(result):
            return
        key = self._index_key(signature, result.codegen)
        payload = serialize.dumps(self._impl.reduce(result))
        with contextlib.suppress(Exception):  # unwritable, full, or an index that is still damaged
            self._impl.locator.ensure_cache_path()
            self._cache_file.save(key, (_compute_checksum(key, payload), payload))


def _compute_checksum(key: tuple[Any, ...], payload: bytes) -> bytes:
    """Return a hash that ties `payload` to `key`."""
    return hashlib.sha256(repr(key).encode() + payload).digest()


def open_cache(function: Callable[..., Any], source_key: str) -> Any:
    """Return the cache of `function`, or a null cache if no cache directory is writable."""
    try:
        return _SourceCache(function, source_key)
    except RuntimeError:
        return NullCache()


@contextlib.contextmanager
def lock_cache(cache: Any, name: str) -> Iterator[None]:
    """Hold a lock if possible, so that processes that start together share one compilation."""
    with contextlib.ExitStack() as stack:
        if cache.cache_path is not None:
            with contextlib.suppress(OSError):
                stack.enter_context(filelock.FileLock(Path(cache.cache_path, f"{name}.lock")))
        yield
