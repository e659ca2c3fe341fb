"""The log posterior and the coefficients, with the C signatures that nutpie calls."""

import math

from hslba.kernels.posterior.posterior import (
    PosteriorData,
    get_workspace_size,
    partition_workspace,
)
from hslba.kernels.runtime.compilation import CFunction
from hslba.kernels.runtime.pointers import (
    RawPointer,
    allocate_heap,
    attach_bounds,
    call_address,
    release_heap,
)
from hslba.kernels.runtime.vectors import copy_vector

# nutpie's status codes.
_SUCCESS = 0
_NONFINITE_VALUE = 4


@CFunction
def write_log_posterior(
    size: int, position: RawPointer, gradient: RawPointer, out: RawPointer, posterior: PosteriorData
) -> int:
    """Write the log posterior at `position` to `out`, and its `gradient`; return the status."""
    arguments = (posterior, attach_bounds(position, size), attach_bounds(gradient, size))
    out[0] = call_address(posterior.log_posterior_address, arguments)
    return _SUCCESS if math.isfinite(out[0]) else _NONFINITE_VALUE


@CFunction
def write_coefficients(
    size: int, output_size: int, position: RawPointer, out: RawPointer, posterior: PosteriorData
) -> int:
    """Write the coefficients at `position` to `out`; return the status."""
    memory, owner = allocate_heap(get_workspace_size(posterior))
    workspace = partition_workspace(memory, size)
    arguments = (posterior, attach_bounds(position, size), memory, workspace.d_coefficients)
    call_address(posterior.transform_address, arguments)
    copy_vector(attach_bounds(out, output_size), workspace.coefficients, size)
    release_heap(owner)
    return _SUCCESS
