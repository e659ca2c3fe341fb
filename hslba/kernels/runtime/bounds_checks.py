"""The debug mode's pointers, which carry their bounds, and its fatal errors.

A failed check aborts the process. An exception would not do: a C function cannot propagate one, so
numba would print it, return 0, and the caller would go on with an invalid result.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

_INT64 = ir.IntType(64)
_MESSAGE_BYTES = 512


class CheckedPointerType(types.Type):
    """A pointer with the half-open range of addresses that it may access.

    Only a read or a write is checked, so the pointer itself may lie outside that range.
    """

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"checked_pointer({dtype})")


@register_model(CheckedPointerType)
class _CheckedPointerModel(models.StructModel):
    """Three words, which a C function takes as three consecutive arguments."""

    def __init__(self, manager: Any, pointer_type: CheckedPointerType) -> None:
        raw_type = types.CPointer(pointer_type.dtype)
        members = [(name, raw_type) for name in ("data", "lower", "upper")]
        super().__init__(manager, pointer_type, members)


def build_checked_pointer(builder: Any, data: Any, count: Any) -> Any:
    """Generate a checked pointer to the `count` elements at the raw pointer `data`."""
    return cgutils.make_anonymous_struct(builder, [data, data, builder.gep(data, [count])])


def offset_checked_pointer(builder: Any, pointer: Any, offset: Any) -> Any:
    """Generate `pointer + offset`, with the same bounds."""
    return builder.insert_value(
        pointer, builder.gep(builder.extract_value(pointer, 0), [offset]), 0
    )


def narrow_checked_pointer(builder: Any, pointer: Any, count: Any) -> Any:
    """Generate `pointer` with its bounds intersected with its next `count` elements."""
    data, lower, upper = cgutils.unpack_tuple(builder, pointer, 3)
    end = builder.gep(data, [count])
    lower = builder.select(builder.icmp_unsigned(">", data, lower), data, lower)
    upper = builder.select(builder.icmp_unsigned("<", end, upper), end, upper)
    return cgutils.make_anonymous_struct(builder, [data, lower, upper])


def get_checked_address(context: Any, builder: Any, pointer: Any, index: Any) -> Any:
    """Generate the address of `pointer[index]`, and the abort if that is out of bounds."""
    data, lower, upper = cgutils.unpack_tuple(builder, pointer, 3)
    address = builder.gep(data, [index])
    is_below = builder.icmp_unsigned("<", address, lower)
    is_above = builder.icmp_unsigned(">=", address, upper)
    with builder.if_then(builder.or_(is_below, is_above), likely=False):
        itemsize = _INT64(context.get_abi_sizeof(data.type.pointee))

        def count_elements(end: Any) -> Any:
            byte_count = builder.sub(builder.ptrtoint(end, _INT64), builder.ptrtoint(lower, _INT64))
            return builder.sdiv(byte_count, itemsize)

        template = (
            f"hslba: out-of-bounds access in {context.fndesc.qualname}: "
            "index %lld of a buffer of %lld elements"
        )
        values = (count_elements(address), count_elements(upper))
        _generate_abort(
            builder, cgutils.snprintf_stackbuffer(builder, _MESSAGE_BYTES, template, *values)
        )
        builder.unreachable()
    return address


def _generate_abort(builder: Any, message: Any) -> None:
    """Generate the call that prints `message` with the Python traceback, and aborts."""
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
    builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, "Py_FatalError"), [message]
    )


@infer_global(operator.getitem)
class _GetItemTemplate(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        pointer, index = arguments
        if isinstance(pointer, CheckedPointerType) and isinstance(index, types.Integer):
            return pointer.dtype(pointer, numba.int64)
        return None


@infer_global(operator.setitem)
class _SetItemTemplate(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        pointer, index, _ = arguments
        if isinstance(pointer, CheckedPointerType) and isinstance(index, types.Integer):
            return types.none(pointer, numba.int64, pointer.dtype)
        return None


@lower_builtin(operator.getitem, CheckedPointerType, types.Integer)
def _load_element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(get_checked_address(context, builder, *arguments))


@lower_builtin(operator.setitem, CheckedPointerType, types.Integer, types.Any)
def _store_element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer, index, value = arguments
    builder.store(value, get_checked_address(context, builder, pointer, index))
    return context.get_dummy_value()


def build_exception_guard(dispatcher: Any, argument_types: tuple[Any, ...]) -> Callable[[Any], Any]:
    """Wrap a compiled function so that an exception aborts the process.

    Parameters
    ----------
    dispatcher
        The function. With `boundscheck`, it raises `IndexError` for an invalid array index.
    argument_types
        The numba types of its arguments.

    Returns
    -------
    callable
        The source of a function that takes those arguments as one tuple. LLVM passes a tuple
        member by member, so its C signature is that of the separate arguments.
    """
    name = dispatcher.py_func.__name__
    message = f"hslba: out-of-bounds array index, or another exception, in {name}"

    @intrinsic
    def call_or_abort(typing_context: Any, argument_tuple: Any) -> Any:
        dispatcher.compile(argument_types)
        compiled = dispatcher.overloads[argument_types]

        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            context.add_linking_libs([compiled.library])
            values = cgutils.unpack_tuple(builder, arguments[0])
            status, result = context.call_internal_no_propagate(
                builder, compiled.fndesc, compiled.signature, values
            )
            with builder.if_then(status.is_error, likely=False):
                _generate_abort(builder, context.insert_const_string(builder.module, message))
            return result

        return compiled.signature.return_type(argument_tuple), generate_code

    def call_guarded(arguments: Any) -> Any:
        return call_or_abort(arguments)

    return call_guarded
