"""Compilation and caching of the kernels.

Each large component (a family, the HMM recursion, the likelihood, the posterior) is one C function
that the others call by address. So each compiles once, whatever the formula and the data.

With the environment variable `HSLBA_DEBUG=1`, every array and pointer access is bounds-checked.
"""

import ctypes
import functools
import hashlib
import inspect
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.ccallback import CFunc

from hslba.kernels.runtime.bounds_checks import CheckedPointerType, build_exception_guard
from hslba.kernels.runtime.disk_cache import lock_cache, open_cache

PACKAGE = Path(__file__).parents[2]
IS_DEBUG = os.environ.get("HSLBA_DEBUG") == "1"

# Not "nnan" or "ninf": an impossible trial must keep its log density of -inf.
_FASTMATH_FLAGS = {"contract", "arcp", "nsz"}
_OPTIONS = {"fastmath": _FASTMATH_FLAGS, "error_model": "numpy", "boundscheck": IS_DEBUG}
_INLINE_OPTIONS = {
    **_OPTIONS,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,
    "forceinline": True,
}

#: Decorates a helper of compiled code. It has no reference counting, so it cannot allocate. It is
#: inlined into its caller, whose loops can then be vectorized, and which rounds identically whether
#: freshly compiled or loaded from the cache.
inline: Callable[[Callable[..., Any]], Any] = numba.njit(**_INLINE_OPTIONS)
#: As `inline`, but sums may be reassociated, which vectorizes a reduction.
inline_reduction: Callable[[Callable[..., Any]], Any] = numba.njit(
    **{**_INLINE_OPTIONS, "fastmath": _FASTMATH_FLAGS | {"reassoc"}}
)

_COMPILATION_LOCK = threading.RLock()
_MAX_ADDRESS = 2**64 - 1
_SCALAR_CTYPES: dict[Any, Any] = {numba.float64: ctypes.c_double, numba.int64: ctypes.c_int64}


@functools.cache
def compute_source_digest(subpackage: str) -> str:
    """Return a hash of the Python files in `hslba/<subpackage>` and in all its subdirectories."""
    paths = sorted((PACKAGE / subpackage).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def _open_kernel_cache(function: Callable[..., Any]) -> Any:
    """Return the disk cache of `function`, keyed by all kernel sources and the debug mode."""
    return open_cache(function, f"{compute_source_digest('kernels')}-{IS_DEBUG}")


def _set_qualified_name(function: Callable[..., Any], variant: str) -> Callable[..., Any]:
    """Append `variant` to the name, since closures would share a symbol and a cache file."""
    parts = [function.__name__, variant, "debug" if IS_DEBUG else ""]
    function.__qualname__ = "_".join(filter(None, parts))
    return function


def jit_function(function: Callable[..., Any], variant: str = "", use_cache: bool = True) -> Any:
    """Compile, on its first call, a function that Python calls with arrays.

    Parameters
    ----------
    function
        The Python source.
    variant
        A suffix that distinguishes closures of the same source.
    use_cache
        Whether to cache the machine code on disk.

    Returns
    -------
    numba.core.dispatcher.Dispatcher
        A callable that releases the GIL.
    """
    dispatcher = numba.njit(_set_qualified_name(function, variant), nogil=True, **_OPTIONS)
    if use_cache:
        dispatcher._cache = _open_kernel_cache(function)
    return dispatcher


class CFunction:
    """A C function, compiled on first use, whose signature is its source's annotations.

    Parameters
    ----------
    function
        The Python source, with annotations that `get_numba_type` accepts.
    variant
        A suffix that distinguishes closures of the same source.
    use_cache
        Whether to cache the machine code on disk.
    **options
        Further numba options, such as `parallel`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        variant: str = "",
        use_cache: bool = True,
        **options: Any,
    ) -> None:
        self._function = _set_qualified_name(function, variant)
        self._use_cache = use_cache
        self._options = _OPTIONS | options
        self.__doc__ = function.__doc__

    @functools.cached_property
    def _annotations(self) -> dict[str, Any]:
        return inspect.get_annotations(self._function)

    @functools.cached_property
    def _signature(self) -> tuple[tuple[Any, ...], Any]:
        numba_types = {name: get_numba_type(hint) for name, hint in self._annotations.items()}
        return_type = numba_types.pop("return")
        return tuple(numba_types.values()), return_type

    def _build_guarded_cfunc(self) -> Any:
        """Return the debug mode's C function, in which an exception aborts the process."""
        argument_types, return_type = self._signature
        dispatcher = numba.njit(self._function, no_cpython_wrapper=True, **self._options)
        guard = build_exception_guard(dispatcher, argument_types)
        guard.__qualname__ = f"{self._function.__qualname__}_guard"
        return CFunc(guard, ((numba.types.Tuple(argument_types),), return_type), {}, _OPTIONS)

    @functools.cached_property
    def _compiled(self) -> Any:
        if IS_DEBUG:
            compiled = self._build_guarded_cfunc()
        else:
            compiled = CFunc(self._function, self._signature, {}, self._options)
        if self._use_cache:
            compiled._cache = _open_kernel_cache(self._function)
        with lock_cache(compiled._cache, self._function.__qualname__):
            compiled.compile()
        return compiled

    @functools.cached_property
    def address(self) -> int:
        """The address of the machine code; the first access compiles or loads it."""
        with _COMPILATION_LOCK:  # a second copy, from another thread, would free the first
            return int(self._compiled.address)

    @functools.cached_property
    def _ctypes_function(self) -> Any:
        argument_types, return_type = self._signature
        c_types = []
        for numba_type in argument_types:
            word_count = 3 if isinstance(numba_type, CheckedPointerType) else 1
            c_types += [_SCALAR_CTYPES.get(numba_type, ctypes.c_void_p)] * word_count
        return ctypes.CFUNCTYPE(_SCALAR_CTYPES[return_type], *c_types)(self.address)

    @functools.cached_property
    def _converters(self) -> list[tuple[int, Callable[[Any], Any]]]:
        """The index and the converter of each argument that is passed by address."""
        return [
            (index, _build_converter(f"{self._function.__name__}: `{name}`", hint))
            for index, (name, hint) in enumerate(self._annotations.items())
            if name != "return" and hint not in (int, float)
        ]

    def __call__(self, *arguments: Any) -> Any:
        """Call the function without the GIL.

        Raises
        ------
        TypeError
            If the argument count is wrong, an array is not C-contiguous or has another dtype
            than its annotation, or a struct has another class.
        """
        expected_count = len(self._signature[0])
        if len(arguments) != expected_count:
            raise TypeError(
                f"{self._function.__name__} takes {expected_count} arguments; got {len(arguments)}."
            )
        c_arguments = list(arguments)
        for index, convert in self._converters:
            c_arguments[index] = convert(arguments[index])
        if IS_DEBUG:
            c_arguments = self._insert_bounds(arguments, c_arguments)
        return self._ctypes_function(*c_arguments)

    def _insert_bounds(self, arguments: tuple[Any, ...], c_arguments: list[Any]) -> list[Any]:
        """Follow each checked pointer by its array's bounds; a raw address is unbounded."""
        words = []
        for numba_type, value, word in zip(self._signature[0], arguments, c_arguments, strict=True):
            words.append(word)
            if isinstance(numba_type, CheckedPointerType):
                is_array = isinstance(value, np.ndarray)
                words += [word, word + value.nbytes] if is_array else [0, _MAX_ADDRESS]
        return words


def _build_converter(description: str, hint: Any) -> Callable[[Any], Any]:
    """Return a function that validates an array or a struct and returns its address.

    An `int` is accepted as a raw address.
    """
    if hasattr(hint, "__dataclass_fields__"):

        def convert_struct(value: Any) -> int:
            if isinstance(value, hint):
                return value.address
            if type(value) is int:
                return value
            raise TypeError(f"{description} must be a {hint.__name__}; got {type(value).__name__}.")

        return convert_struct

    dtype = np.dtype(get_numba_type(hint).dtype.name)

    def convert_array(value: Any) -> int:
        if isinstance(value, np.ndarray):
            if value.dtype == dtype and value.flags.c_contiguous:
                return value.ctypes.data
            received = f"dtype {value.dtype}, shape {value.shape} and strides {value.strides}"
        elif type(value) is int:
            return value
        else:
            received = type(value).__name__
        raise TypeError(f"{description} must be a C-contiguous {dtype} array; got {received}.")

    return convert_array


def get_numba_type(hint: Any) -> Any:
    """Return the numba type of `int`, `float`, a `NativeStruct`, or a pointer or array alias."""
    if hint in (int, float):
        return numba.int64 if hint is int else numba.float64
    return hint.__metadata__[0] if hasattr(hint, "__metadata__") else hint.get_numba_type()
