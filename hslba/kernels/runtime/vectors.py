"""Operations on vectors of `count` floats and on tuples of floats, shared by several kernels."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from hslba.kernels.runtime.compilation import inline, inline_reduction
from hslba.kernels.runtime.pointers import IndexPointer, Pointer, get_element_address


@inline
def fill_vector(out: Pointer, value: float, count: int) -> None:
    """out[:] = value."""
    for i in range(count):
        out[i] = value


@inline
def copy_vector(out: Pointer, source: Pointer, count: int) -> None:
    """out[:] = source."""
    for i in range(count):
        out[i] = source[i]


@inline
def add_scaled_vector(out: Pointer, factor: float, source: Pointer, count: int) -> None:
    """out += factor * source."""
    for i in range(count):
        out[i] += factor * source[i]


@inline
def multiply_vector(out: Pointer, factors: Pointer, count: int) -> None:
    """out *= factors."""
    for i in range(count):
        out[i] *= factors[i]


@inline
def subtract_products(out: Pointer, left: Pointer, right: Pointer, count: int) -> None:
    """out -= left * right."""
    for i in range(count):
        out[i] -= left[i] * right[i]


@inline
def gather_vector(out: Pointer, source: Pointer, indices: IndexPointer, count: int) -> None:
    """out[:] = source[indices]."""
    for i in range(count):
        out[i] = source[indices[i]]


@inline
def scatter_products(
    out: Pointer, indices: IndexPointer, left: Pointer, right: Pointer, count: int
) -> None:
    """out[indices] += left * right, accumulating over repeated indices."""
    for i in range(count):
        out[indices[i]] += left[i] * right[i]


@inline_reduction
def compute_dot_product(left: Pointer, right: Pointer, count: int) -> float:
    """Return sum(left * right)."""
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@inline_reduction
def sum_vector(values: Pointer, count: int) -> float:
    """Return sum(values)."""
    total = 0.0
    for i in range(count):
        total += values[i]
    return total


@intrinsic
def add_scaled_tuple(typing_context: Any, left: Any, factor: Any, right: Any) -> Any:
    """Return left + factor * right, for two tuples of floats of equal length."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left_items = cgutils.unpack_tuple(builder, arguments[0])
        right_items = cgutils.unpack_tuple(builder, arguments[2])
        sums = [
            builder.fadd(left_item, builder.fmul(arguments[1], right_item))
            for left_item, right_item in zip(left_items, right_items, strict=True)
        ]
        return context.make_tuple(builder, left, sums)

    return left(left, left.dtype, left), generate_code


@intrinsic
def load_tuple(typing_context: Any, tuple_template: Any, pointer: Any, stride: Any) -> Any:
    """Return a tuple as long as `tuple_template`, from every `stride`th float at `pointer`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _get_strided_addresses(context, builder, arguments, len(tuple_template))
        items = [builder.load(address) for address in addresses]
        return context.make_tuple(builder, tuple_template, items)

    return tuple_template(tuple_template, pointer, stride), generate_code


@intrinsic
def store_tuple(
    typing_context: Any, tuple_template: Any, pointer: Any, stride: Any, items: Any
) -> Any:
    """Write `items` to every `stride`th float at `pointer`.

    `items` is cast to the type of `tuple_template`, so another length fails to compile.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _get_strided_addresses(context, builder, arguments, len(tuple_template))
        for i, address in enumerate(addresses):
            builder.store(builder.extract_value(arguments[3], i), address)
        return arguments[3]

    return tuple_template(tuple_template, pointer, stride, tuple_template), generate_code


def _get_strided_addresses(context: Any, builder: Any, arguments: Any, count: int) -> list[Any]:
    """Generate `count` element addresses from the arguments `(tuple_template, pointer, stride)`."""
    pointer, stride = arguments[1:3]
    indices = (builder.mul(stride, ir.IntType(64)(i)) for i in range(count))
    return [get_element_address(context, builder, pointer, index) for index in indices]
