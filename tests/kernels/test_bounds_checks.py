"""Debug mode aborts on an out-of-bounds access, so each case runs in its own process."""

import pytest

from tests.kernels.subprocesses import get_script_output, run_script

# Each statement is in bounds for `count` = 4, and out of bounds by one element for 5.
SCRIPT = """
from dataclasses import dataclass
import numpy as np
from hslba.kernels.runtime.compilation import CFunction, inline
from hslba.kernels.runtime.pointers import *
from hslba.kernels.runtime.structs import FloatArray, NativeStruct
from hslba.kernels.runtime.vectors import fill_vector, store_tuple, sum_vector

@dataclass(frozen=True, eq=False)
class Data(NativeStruct):
    values: FloatArray
    callee_address: int

@inline
def read_element(data, index):
    return data.values[index]

def sum_values(values: Pointer, count: int) -> float:
    return sum_vector(values, count)

def access(data: Data, values: Pointer, raw: RawPointer, count: int) -> float:
    {statement}
    return 0.0

data = Data(np.zeros(4), {callee_address})
function = CFunction(access, use_cache=False)
for count in (4, 5):
    function(data, np.zeros(4), np.zeros(8), count)
    print("returned", count, flush=True)
"""
POINTER_OVERRUN = "index 4 of a buffer of 4 elements"
OVERRUNS = {
    "write": ("fill_vector(values, 1.0, count)", f"in fill_vector: {POINTER_OVERRUN}"),
    "read": ("return values[count - 1]", f"in access_debug: {POINTER_OVERRUN}"),
    "underrun": ("offset_pointer(values, 4)[-count] = 1.0", "index -1 of a buffer of 4 elements"),
    "stack": ("fill_vector(allocate_stack(4), 1.0, count)", POINTER_OVERRUN),
    "heap": (
        "memory, owner = allocate_heap(4); fill_vector(memory, 1.0, count); release_heap(owner)",
        POINTER_OVERRUN,
    ),
    "slice of an allocation": (
        "fill_vector(slice_pointer(allocate_stack(16), 2, 4), 1.0, count)",
        POINTER_OVERRUN,
    ),
    "slice beyond its allocation": (
        "fill_vector(slice_pointer(values, 0, 16), 1.0, count)",
        POINTER_OVERRUN,
    ),
    "raw pointer": ("fill_vector(attach_bounds(raw, 4), 1.0, count)", POINTER_OVERRUN),
    "strided tuple": ("store_tuple((0.0, 0.0), values, count - 1, (1.0, 2.0))", POINTER_OVERRUN),
    "call by address": (
        "return call_address(data.callee_address, (data.values, count))",
        f"in sum_vector: {POINTER_OVERRUN}",
    ),
    "array field": ("return read_element(data, count - 1)", "out-of-bounds array index"),
}

THETA_SCRIPT = """
import numpy as np
from hslba.kernels.likelihood.linear_predictors import SparseDesign, compute_theta
no_segments = np.empty((0, 4))
design = SparseDesign([[0, 0, 0], [4, 0, 0]], 4, np.ones(4), no_segments, [], [], no_segments)
buffer = np.zeros(4)
compute_theta(design, np.zeros(1), buffer[:3], 0, 1)
print(buffer[3])
"""


@pytest.mark.parametrize("name", OVERRUNS)
def test_debug_mode_aborts_on_an_access_one_element_out_of_bounds(name):
    statement, expected_message = OVERRUNS[name]
    callee = "(callee := CFunction(sum_values, use_cache=False)).address"
    script = SCRIPT.format(
        statement=statement, callee_address=callee if "call_address" in statement else 0
    )
    process = run_script(script, HSLBA_DEBUG="1")
    assert process.stdout == "returned 4\n", process.stderr
    assert process.returncode != 0
    assert expected_message in process.stderr


def test_debug_mode_and_normal_mode_never_share_cached_code(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    for _ in ("compiled", "cached"):
        # `buffer` owns the overrun element, so the unchecked write is harmless.
        assert float(get_script_output(THETA_SCRIPT, HSLBA_DEBUG="0", **cache)) == 1
        process = run_script(THETA_SCRIPT, HSLBA_DEBUG="1", **cache)
        assert process.returncode != 0
        assert "index 3 of a buffer of 3 elements" in process.stderr
        assert len(list(tmp_path.rglob("*.nbc"))) == 2
