"""Pointers in compiled code: offsets, stack and heap memory, and calls by address.

A pointer is a plain address. In debug mode it also carries the bounds of its buffer.
"""

from typing import Annotated, Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hslba.kernels.runtime.bounds_checks import (
    CheckedPointerType,
    build_checked_pointer,
    get_checked_address,
    narrow_checked_pointer,
    offset_checked_pointer,
)
from hslba.kernels.runtime.compilation import IS_DEBUG

_PointerType: Any = CheckedPointerType if IS_DEBUG else types.CPointer

# numba reads these aliases at run time, so they are not `type` statements.
Pointer = Annotated[Any, _PointerType(numba.float64)]
# Unsigned, so that indexing with an element needs no test for a negative index.
IndexPointer = Annotated[Any, _PointerType(numba.uint32)]
IntPointer = Annotated[Any, _PointerType(numba.int64)]
#: A plain address in either mode, for a C signature that another library dictates.
RawPointer = Annotated[Any, types.CPointer(numba.float64)]

_INT64 = ir.IntType(64)
_FLOAT_BYTES = 8
_CACHE_LINE_BYTES = 64


def _build_pointer(builder: Any, data: Any, count: Any) -> Any:
    """Generate a pointer to the `count` elements at the raw pointer `data`."""
    return build_checked_pointer(builder, data, count) if IS_DEBUG else data


def _convert_array(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    """Generate a pointer to an array's elements; return any other value unchanged."""
    if not isinstance(numba_type, types.Array):
        return value
    array = context.make_array(numba_type)(context, builder, value)
    return _build_pointer(builder, array.data, array.nitems)


def _add_offset(builder: Any, pointer: Any, offset: Any) -> Any:
    if IS_DEBUG:
        return offset_checked_pointer(builder, pointer, offset)
    return builder.gep(pointer, [offset])


def get_element_address(context: Any, builder: Any, pointer: Any, index: Any) -> Any:
    """Generate the address of `pointer[index]`, for an intrinsic that reads or writes it."""
    if IS_DEBUG:
        return get_checked_address(context, builder, pointer, index)
    return builder.gep(pointer, [index], inbounds=True)


@intrinsic
def offset_pointer(typing_context: Any, memory: Any, offset: Any) -> Any:
    """Return a pointer to element `offset` of a C-contiguous array or of a pointer."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _convert_array(context, builder, memory, arguments[0])
        return _add_offset(builder, pointer, arguments[1])

    return _PointerType(memory.dtype)(memory, numba.int64), generate_code


@intrinsic
def slice_pointer(typing_context: Any, memory: Any, offset: Any, count: Any) -> Any:
    """As `offset_pointer`, for a buffer of `count` elements; debug mode enforces that length."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _convert_array(context, builder, memory, arguments[0])
        pointer = _add_offset(builder, pointer, arguments[1])
        return narrow_checked_pointer(builder, pointer, arguments[2]) if IS_DEBUG else pointer

    return _PointerType(memory.dtype)(memory, numba.int64, numba.int64), generate_code


@intrinsic
def attach_bounds(typing_context: Any, raw_pointer: Any, count: Any) -> Any:
    """Convert a `RawPointer` to a `Pointer`, trusting the caller's `count` of elements."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _build_pointer(builder, *arguments)

    return _PointerType(raw_pointer.dtype)(raw_pointer, numba.int64), generate_code


@intrinsic(prefer_literal=True)
def allocate_stack(typing_context: Any, count: Any) -> Any:
    """Allocate a constant `count` of floats, which the compiler can keep in registers."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = cgutils.alloca_once(builder, ir.DoubleType(), count.literal_value)
        return _build_pointer(builder, data, _INT64(count.literal_value))

    return _PointerType(numba.float64)(count), generate_code


@intrinsic
def allocate_heap(typing_context: Any, count: Any) -> Any:
    """Allocate `count` floats, aligned to a cache line; return their pointer and their owner."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte_count = builder.mul(arguments[0], _INT64(_FLOAT_BYTES))
        alignment = ir.IntType(32)(_CACHE_LINE_BYTES)
        owner = context.nrt.meminfo_alloc_aligned(builder, byte_count, alignment)
        data = builder.bitcast(
            context.nrt.meminfo_data(builder, owner), ir.DoubleType().as_pointer()
        )
        pointer = _build_pointer(builder, data, arguments[0])
        return context.make_tuple(builder, signature.return_type, [pointer, owner])

    owner_type = types.MemInfoPointer(types.voidptr)
    return types.Tuple([_PointerType(numba.float64), owner_type])(numba.int64), generate_code


@intrinsic
def release_heap(typing_context: Any, owner: Any) -> Any:
    """Mark the last use of memory from `allocate_heap`; numba frees it after this call."""
    return types.none(owner), lambda context, *_: context.get_dummy_value()


@intrinsic
def call_address(typing_context: Any, address: Any, argument_tuple: Any) -> Any:
    """Call the `CFunction` at `address`, which must return a float, with a tuple of arguments."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[1])
        c_arguments = [
            _convert_array(context, builder, numba_type, value)
            for numba_type, value in zip(argument_tuple, values, strict=True)
        ]
        function_type = ir.FunctionType(ir.DoubleType(), [value.type for value in c_arguments])
        return builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), c_arguments)

    return numba.float64(address, argument_tuple), generate_code
