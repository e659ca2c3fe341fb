"""Structs that Python builds and compiled code reads.

nutpie passes the log density a single address. A `NativeStruct` is a frozen dataclass that compiled
code reads through such an address, by the same attribute names as in Python.
"""

import functools
import inspect
from typing import Annotated, Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

from hslba.kernels.runtime.compilation import get_numba_type

# numba reads these aliases at run time, so they are not `type` statements.
IndexArray = Annotated[np.ndarray, numba.uint32[::1]]
IndexArray2D = Annotated[np.ndarray, numba.uint32[:, ::1]]
IntArray = Annotated[np.ndarray, numba.int64[::1]]
IntArray2D = Annotated[np.ndarray, numba.int64[:, ::1]]
FloatArray = Annotated[np.ndarray, numba.float64[::1]]
FloatArray2D = Annotated[np.ndarray, numba.float64[:, ::1]]
FloatArray3D = Annotated[np.ndarray, numba.float64[:, :, ::1]]

_WORD = ir.IntType(64)
_WORDS_PER_FIELD = 4  # an integer or an address, then up to three axis lengths


class NativeStruct:
    """Base of frozen dataclasses whose fields are ints, arrays, structs or tuples of structs.

    Arrays are converted to the annotated dtype and to C order on construction.
    """

    def __post_init__(self) -> None:
        for name, field_type in self.get_numba_type().fields.items():
            if isinstance(field_type, types.Array) and not isinstance(
                field_type.dtype, _StructType
            ):
                array = np.ascontiguousarray(getattr(self, name), dtype=field_type.dtype.name)
                if array.ndim != field_type.ndim:
                    raise TypeError(
                        f"{type(self).__name__}.{name} must have {field_type.ndim} dimensions; "
                        f"got shape {array.shape}."
                    )
                object.__setattr__(self, name, array)

    @classmethod
    @functools.cache
    def get_numba_type(cls) -> Any:
        """Return the type by which compiled code reads this struct's fields."""
        hints = inspect.get_annotations(cls)
        fields = {name: get_numba_type(hint) for name, hint in hints.items()}
        return _StructType(cls.__name__, fields)

    @functools.cached_property
    def _buffers(self) -> list[np.ndarray]:
        """The (field, word) array that compiled code reads, then the arrays it must keep alive."""
        fields = self.get_numba_type().fields
        buffers = [np.zeros((len(fields), _WORDS_PER_FIELD), np.int64)]
        for words, name in zip(buffers[0], fields, strict=True):
            value = getattr(self, name)
            if isinstance(value, tuple):
                value = np.array([struct.address for struct in value], np.int64)
                buffers.append(value)
            if isinstance(value, np.ndarray):
                words[: 1 + value.ndim] = value.ctypes.data, *value.shape
            else:
                words[0] = getattr(value, "address", value)
        return buffers

    @functools.cached_property
    def address(self) -> int:
        """The address that compiled code takes; valid while this object is alive."""
        return self._buffers[0].ctypes.data

    def __getstate__(self) -> None:
        raise TypeError(
            f"Cannot pickle {type(self).__name__}: its addresses are invalid in another process."
        )


class _StructType(types.Type):
    """The numba type of a `NativeStruct`: an opaque pointer with named fields."""

    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


register_model(_StructType)(models.OpaqueModel)


@infer_getattr
class _FieldTemplate(AttributeTemplate):
    """Resolves the type of a struct's field."""

    key = _StructType

    def generic_resolve(self, struct_type: _StructType, name: str) -> Any:
        return struct_type.fields.get(name)


@lower_getattr_generic(_StructType)
def _load_field(context: Any, builder: Any, struct_type: Any, address: Any, name: str) -> Any:
    """Generate the code that reads the field `name` of the struct at `address`."""
    field_offset = list(struct_type.fields).index(name) * _WORDS_PER_FIELD

    def load_word(index: int) -> Any:
        words = builder.bitcast(address, _WORD.as_pointer())
        word = builder.load(builder.gep(words, [_WORD(field_offset + index)]))
        # An invariant load can be hoisted out of loops.
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word

    field_type = struct_type.fields[name]
    if isinstance(field_type, _StructType):
        return builder.inttoptr(load_word(0), cgutils.voidptr_t)
    if not isinstance(field_type, types.Array):
        return load_word(0)
    array = context.make_array(field_type)(context, builder)
    shape = [load_word(1 + axis) for axis in range(field_type.ndim)]
    itemsize = _WORD(context.get_abi_sizeof(context.get_data_type(field_type.dtype)))
    stride = itemsize
    strides: list[Any] = []
    for length in reversed(shape):
        strides.insert(0, stride)
        stride = builder.mul(stride, length)
    data = builder.inttoptr(load_word(0), array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None
    )
    return array._getvalue()
