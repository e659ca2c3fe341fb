"""A hash of values and of the code that they reference, equal in every process."""

import dataclasses
import dis
import functools
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from enum import Enum
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numba
import numpy as np

# Functions of these packages are identified by name: their bodies are not the user's code.
_LIBRARIES = frozenset({"hslba", "numba", "numpy", "scipy"})


def compute_code_digest(value: Any) -> str:
    """Hash `value`, following functions into the values and functions that they reference.

    File names, line numbers, comments and the names of local variables are ignored.

    Parameters
    ----------
    value : object
        Any nesting of scalars, arrays, containers, dataclasses, and Python or numba functions.
        Any other object contributes only its name or that of its type.

    Returns
    -------
    str
        The hexadecimal SHA-256 digest.
    """
    return hashlib.sha256(repr(_Canonicalizer().convert_value(value)).encode()).hexdigest()


class _Canonicalizer:
    """Converts values to nested builtins whose `repr` has no addresses or hash-dependent order."""

    def __init__(self) -> None:
        self._function_indices: dict[FunctionType, int] = {}

    def convert_value(self, value: Any) -> Any:
        """Return the canonical form of `value`."""
        match value:
            case Enum():
                return self.convert_value(value.value)
            case np.ndarray() | np.generic() if not value.dtype.hasobject:
                return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
            case None | int() | float() | complex() | str() | bytes() | range() | slice():
                return value
            case tuple() | list():
                return getattr(value, "_fields", ()), [self.convert_value(item) for item in value]
            case set() | frozenset():
                return sorted(repr(self.convert_value(item)) for item in value)
            case numba.types.Type():
                return str(value)
            case Mapping():
                return self.convert_value(list(value.items()))
            case type():
                return value.__name__, getattr(value, "_fields", ())
            case CodeType():
                return self._convert_code(value)
            case FunctionType():
                return self._convert_function(value)
            case MethodType():
                return self.convert_value((value.__func__, value.__self__))
            case functools.partial():
                return self.convert_value((value.func, value.args, value.keywords))
        if dataclasses.is_dataclass(value):
            fields = dataclasses.fields(value)
            return self.convert_value({field.name: getattr(value, field.name) for field in fields})
        if hasattr(value, "__wrapped__"):  # numba's dispatchers, ufuncs, C functions and intrinsics
            return self.convert_value(value.__wrapped__)
        return getattr(value, "__name__", type(value).__name__)

    def _convert_code(self, code: CodeType) -> Any:
        """Return the parts of a code object that determine its behavior."""
        constants = self.convert_value(code.co_consts)
        return code.co_argcount, code.co_code, code.co_exceptiontable, code.co_names, constants

    def _convert_function(self, function: FunctionType) -> Any:
        """Return a function's code and references, or its index if it was already visited."""
        if function in self._function_indices:
            return "function", self._function_indices[function]
        self._function_indices[function] = len(self._function_indices)
        closure = inspect.getclosurevars(function).nonlocals
        if (function.__module__ or "").partition(".")[0] in _LIBRARIES:
            # The closures that `race` returns contain the user's accumulator functions.
            closure_values = self.convert_value(list(closure.values()))
            return function.__module__, function.__name__, closure_values
        references = list(_find_references(function.__code__, function.__globals__, closure))
        return self.convert_value(
            (function.__code__, function.__defaults__, function.__kwdefaults__, references)
        )


def _find_references(
    code: CodeType, global_values: Mapping[str, Any], closure: Mapping[str, Any]
) -> Iterator[Any]:
    """Yield the globals and closure values that `code` loads, with `module.name` resolved."""
    # `co_names` also lists attributes, so `trial.rt` would match an unrelated global `rt`.
    namespaces = {"LOAD_GLOBAL": global_values, "LOAD_DEREF": closure}
    instructions = [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        namespace = namespaces.get(instruction.opname)
        if namespace is None or instruction.argval not in namespace:
            continue
        value = namespace[instruction.argval]
        for successor in instructions[index + 1 :]:
            if successor.opname != "LOAD_ATTR" or not isinstance(value, ModuleType | type):
                break
            value = getattr(value, successor.argval, None)
        yield value
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _find_references(constant, global_values, closure)
