import pickle
from dataclasses import dataclass

import numpy as np
import pytest

from hslba.kernels.runtime.compilation import CFunction
from hslba.kernels.runtime.pointers import IndexPointer, Pointer
from hslba.kernels.runtime.structs import FloatArray, NativeStruct


@dataclass(frozen=True, eq=False)
class Weights(NativeStruct):
    values: FloatArray


@dataclass(frozen=True, eq=False)
class OtherStruct(NativeStruct):
    count: int


def _sum_weighted(weights: Weights, values: Pointer, indices: IndexPointer, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += weights.values[i] * values[indices[i]]
    return total


sum_weighted = CFunction(_sum_weighted, use_cache=False)
WEIGHTS = Weights([1, 10])
VALUES = np.array([2.0, 3.0, 5.0, 7.0])
INDICES = np.array([3, 1], np.uint32)


def test_arrays_structs_and_raw_addresses_are_passed_by_address():
    assert sum_weighted(WEIGHTS, VALUES, INDICES, 2) == 37
    assert sum_weighted(WEIGHTS, VALUES.reshape(2, 2), INDICES, 2) == 37
    assert sum_weighted(WEIGHTS.address, VALUES.ctypes.data, INDICES, 2) == 37


@pytest.mark.parametrize(
    ("values", "received"),
    [
        (VALUES.astype(np.float32), "dtype float32"),
        (VALUES.astype(np.int64), "dtype int64"),
        (VALUES.astype(VALUES.dtype.newbyteorder()), "dtype [<>]f8"),
        (np.repeat(VALUES, 2)[::2], r".*strides \(16,\)"),
        (VALUES[::-1], r".*strides \(-8,\)"),
        (VALUES.reshape(2, 2).T, r".*strides \(8, 16\)"),
        (VALUES.tolist(), "list"),
        (None, "NoneType"),
    ],
)
def test_an_array_of_another_dtype_or_layout_is_rejected(values, received):
    expected = f"_sum_weighted: `values` must be a C-contiguous float64 array; got {received}"
    with pytest.raises(TypeError, match=expected):
        sum_weighted(WEIGHTS, values, INDICES, 2)


def test_an_index_array_must_have_its_own_dtype():
    with pytest.raises(TypeError, match="`indices` must be a C-contiguous uint32 array"):
        sum_weighted(WEIGHTS, VALUES, INDICES.astype(np.int64), 2)


def test_a_struct_of_another_class_is_rejected():
    with pytest.raises(TypeError, match="`weights` must be a Weights; got OtherStruct"):
        sum_weighted(OtherStruct(1), VALUES, INDICES, 2)


def test_a_wrong_argument_count_is_rejected():
    with pytest.raises(TypeError, match="takes 4 arguments; got 5"):
        sum_weighted(WEIGHTS, VALUES, INDICES, 2, 0)


def test_a_struct_rejects_an_array_with_another_number_of_dimensions():
    with pytest.raises(TypeError, match=r"Weights.values must have 1 .*; got shape \(2, 2\)"):
        Weights(np.eye(2))


def test_a_struct_cannot_be_pickled():
    with pytest.raises(TypeError, match="Cannot pickle Weights"):
        pickle.dumps(WEIGHTS)
