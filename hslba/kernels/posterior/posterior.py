"""The log posterior and its gradient, at a position in the sampler's coordinates.

position -> unconstrained -> coefficients -> theta -> likelihood, and back. The first three have one
order: fixed effects, then group SDs and partial correlations, then group effects.
"""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from numba import types

from hslba.kernels.likelihood.linear_predictors import CELL, SparseDesign
from hslba.kernels.likelihood.structs import LikelihoodData, LikelihoodOutput
from hslba.kernels.posterior.prior_densities import PriorData, constrain_coefficients
from hslba.kernels.posterior.whitening import (
    WhiteningBlock,
    backpropagate_group_effects,
    get_whitening_workspace_size,
    unwhiten_group_effects,
)
from hslba.kernels.runtime.compilation import CFunction, inline
from hslba.kernels.runtime.pointers import (
    Pointer,
    allocate_heap,
    call_address,
    offset_pointer,
    release_heap,
    slice_pointer,
)
from hslba.kernels.runtime.special_functions import log
from hslba.kernels.runtime.structs import (
    FloatArray,
    FloatArray2D,
    IndexArray,
    IndexArray2D,
    NativeStruct,
)
from hslba.kernels.runtime.vectors import (
    add_scaled_vector,
    compute_dot_product,
    copy_vector,
    fill_vector,
    gather_vector,
    sum_vector,
)

_PARTICIPANT_TOTALS = int(LikelihoodOutput.PARTICIPANT_TOTALS)
_CHUNK_CELL_COUNT = 2**14  # their values and gradients fit in one core's cache

_BlockArray = Annotated[
    tuple[WhiteningBlock, ...], types.Array(WhiteningBlock.get_numba_type(), 1, "C")
]


@dataclass(frozen=True, eq=False)
class PosteriorData(NativeStruct):
    """A model, its data and the sampler's coordinates."""

    coefficient_count: int
    fixed_effect_count: int
    priors: PriorData
    centering_indices: IndexArray2D  # (pair, 2): an intercept, and a slope that it is centered on
    centering_means: FloatArray  # (pair,): the mean of that slope's predictor
    design: SparseDesign
    likelihood_data: LikelihoodData
    # A position is skewed, its part `dense_indices` is multiplied by `dense_transform`, it is
    # scaled and shifted by `origin`, and then the blocks unwhiten their effects.
    skew: FloatArray
    origin: FloatArray
    scale: FloatArray
    dense_indices: IndexArray
    dense_transform: FloatArray2D
    blocks: _BlockArray
    theta_address: int  # `compute_theta`
    likelihood_address: int  # `compute_log_likelihood`, or its threaded version
    theta_gradient_address: int  # `backpropagate_theta`
    transform_address: int  # `transform_position`
    log_posterior_address: int  # `compute_log_posterior`


class PosteriorWorkspace(NamedTuple):
    """(coefficient,) arrays, then the blocks' workspaces."""

    unconstrained: Pointer
    coefficients: Pointer
    derivatives: Pointer  # of each coefficient with respect to its unconstrained value
    d_coefficients: Pointer
    scratch: Pointer
    blocks: Pointer


@inline
def get_workspace_size(posterior: PosteriorData) -> int:
    size = 5 * posterior.coefficient_count
    for block in posterior.blocks:
        size += get_whitening_workspace_size(block)
    return size


@inline
def partition_workspace(memory: Pointer, coefficient_count: int) -> PosteriorWorkspace:
    return PosteriorWorkspace(
        slice_pointer(memory, 0, coefficient_count),
        slice_pointer(memory, coefficient_count, coefficient_count),
        slice_pointer(memory, 2 * coefficient_count, coefficient_count),
        slice_pointer(memory, 3 * coefficient_count, coefficient_count),
        slice_pointer(memory, 4 * coefficient_count, coefficient_count),
        offset_pointer(memory, 5 * coefficient_count),
    )


@CFunction
def transform_position(
    posterior: PosteriorData, position: Pointer, memory: Pointer, d_unconstrained: Pointer
) -> float:
    """Fill `unconstrained` and `coefficients` of the workspace in `memory`.

    Returns the log prior less the constant Jacobian, and writes its gradient to `d_unconstrained`.
    """
    workspace = partition_workspace(memory, posterior.coefficient_count)
    coefficient_count = posterior.coefficient_count
    dense_count = posterior.dense_indices.size
    fixed_count = posterior.fixed_effect_count
    non_group_count = posterior.priors.codes.shape[0]
    unconstrained = workspace.unconstrained
    coefficients = workspace.coefficients
    scratch = workspace.scratch
    skew = offset_pointer(posterior.skew, 0)
    for i in range(coefficient_count):
        hypotenuse = math.sqrt(1 + position[i] * position[i])
        unconstrained[i] = position[i] - skew[i] * (hypotenuse - 1)
        scratch[i] = log(1 - skew[i] * position[i] / hypotenuse)
    total = sum_vector(scratch, coefficient_count)
    gather_vector(scratch, unconstrained, offset_pointer(posterior.dense_indices, 0), dense_count)
    for i in range(dense_count):
        row = offset_pointer(posterior.dense_transform, i * dense_count)
        unconstrained[posterior.dense_indices[i]] = compute_dot_product(row, scratch, dense_count)
    for i in range(coefficient_count):
        unconstrained[i] = posterior.origin[i] + posterior.scale[i] * unconstrained[i]

    # The blocks need the group SDs, so those are constrained first.
    fill_vector(d_unconstrained, 0.0, coefficient_count)
    buffers = (unconstrained, coefficients, workspace.derivatives, d_unconstrained)
    total += constrain_coefficients(posterior.priors, fixed_count, non_group_count, *buffers)
    block_memory = workspace.blocks
    for block in posterior.blocks:
        total += unwhiten_group_effects(block, unconstrained, coefficients, block_memory)
        block_memory = offset_pointer(block_memory, get_whitening_workspace_size(block))
    total += constrain_coefficients(posterior.priors, np.int64(0), fixed_count, *buffers)
    copy_vector(
        offset_pointer(coefficients, non_group_count),
        offset_pointer(unconstrained, non_group_count),
        coefficient_count - non_group_count,
    )
    for k in range(posterior.centering_means.size):
        intercept = posterior.centering_indices[k, 0]
        slope = posterior.centering_indices[k, 1]
        coefficients[intercept] -= posterior.centering_means[k] * coefficients[slope]
    return total


@inline
def _backpropagate_position(
    posterior: PosteriorData, position: Pointer, workspace: PosteriorWorkspace, gradient: Pointer
) -> None:
    """Backpropagate `d_coefficients` and the prior's `gradient` through `transform_position`."""
    coefficient_count = posterior.coefficient_count
    dense_count = posterior.dense_indices.size
    fixed_count = posterior.fixed_effect_count
    non_group_count = posterior.priors.codes.shape[0]
    d_coefficients = workspace.d_coefficients
    for k in range(posterior.centering_means.size):
        intercept = posterior.centering_indices[k, 0]
        slope = posterior.centering_indices[k, 1]
        d_coefficients[slope] -= posterior.centering_means[k] * d_coefficients[intercept]
    for i in range(fixed_count):
        gradient[i] += d_coefficients[i] * workspace.derivatives[i]
    add_scaled_vector(
        offset_pointer(gradient, non_group_count),
        1.0,
        offset_pointer(d_coefficients, non_group_count),
        coefficient_count - non_group_count,
    )
    memory = workspace.blocks
    for block in posterior.blocks:
        backpropagate_group_effects(block, workspace.coefficients, memory, gradient, d_coefficients)
        memory = offset_pointer(memory, get_whitening_workspace_size(block))
    for i in range(fixed_count, non_group_count):
        gradient[i] += d_coefficients[i] * workspace.derivatives[i]

    for i in range(coefficient_count):
        gradient[i] *= posterior.scale[i]
    fill_vector(workspace.scratch, 0.0, dense_count)
    for i in range(dense_count):
        row = offset_pointer(posterior.dense_transform, i * dense_count)
        add_scaled_vector(workspace.scratch, gradient[posterior.dense_indices[i]], row, dense_count)
    for i in range(dense_count):
        gradient[posterior.dense_indices[i]] = workspace.scratch[i]
    skew = offset_pointer(posterior.skew, 0)
    for i in range(coefficient_count):
        inverse_hypotenuse = 1 / math.sqrt(1 + position[i] * position[i])
        derivative = 1 - skew[i] * position[i] * inverse_hypotenuse
        gradient[i] = gradient[i] * derivative - skew[i] * inverse_hypotenuse**3 / derivative


@inline
def evaluate_participants(
    posterior: PosteriorData,
    likelihood_address: int,
    start: int,
    stop: int,
    cell_memory: Pointer,
    participant_totals: Pointer,
    workspace: PosteriorWorkspace,
) -> None:
    """Write these participants' log-likelihoods, and add their gradient to `d_coefficients`."""
    design = posterior.design
    first_cell = design.participant_offsets[start, CELL]
    cell_count = design.participant_offsets[stop, CELL] - first_cell
    # All calls reuse `cell_memory`, so the pointers are shifted to accept global cell indices.
    theta = offset_pointer(slice_pointer(cell_memory, 0, cell_count), -first_cell)
    d_cells = slice_pointer(cell_memory, cell_count, cell_count)
    d_theta = offset_pointer(d_cells, -first_cell)
    call_address(posterior.theta_address, (design, workspace.coefficients, theta, start, stop))
    fill_vector(d_cells, 0.0, cell_count)
    data = posterior.likelihood_data
    arguments = (data, theta, d_theta, _PARTICIPANT_TOTALS, participant_totals, start, stop)
    call_address(likelihood_address, arguments)
    gradient_arguments = (design, theta, d_theta, workspace.d_coefficients, start, stop)
    call_address(posterior.theta_gradient_address, gradient_arguments)


@CFunction
def compute_log_posterior(posterior: PosteriorData, position: Pointer, gradient: Pointer) -> float:
    """Compute the log posterior and its gradient.

    Parameters
    ----------
    posterior
        The model, its data and the coordinates.
    position
        (coefficient,) point in the sampler's coordinates.
    gradient
        (coefficient,) output.

    Returns
    -------
    float
        The log density, or -inf if it or its gradient is not finite.
    """
    coefficient_count = posterior.coefficient_count
    offsets = posterior.design.participant_offsets
    participant_count = offsets.shape[0] - 1
    max_cell_count = max(posterior.design.max_cell_count, _CHUNK_CELL_COUNT)
    max_cell_count *= posterior.likelihood_data.thread_count
    max_cell_count = min(max_cell_count, offsets[participant_count, CELL])
    workspace_start = 2 * max_cell_count + participant_count
    memory, owner = allocate_heap(workspace_start + get_workspace_size(posterior))
    cell_memory = slice_pointer(memory, 0, 2 * max_cell_count)
    totals = slice_pointer(memory, 2 * max_cell_count, participant_count)
    workspace_memory = offset_pointer(memory, workspace_start)
    workspace = partition_workspace(workspace_memory, coefficient_count)

    total = call_address(
        posterior.transform_address, (posterior, position, workspace_memory, gradient)
    )
    fill_vector(workspace.d_coefficients, 0.0, coefficient_count)
    address = posterior.likelihood_address
    start = 0
    for stop in range(1, participant_count + 1):
        is_last = stop == participant_count
        if is_last or offsets[stop + 1, CELL] - offsets[start, CELL] > max_cell_count:
            evaluate_participants(posterior, address, start, stop, cell_memory, totals, workspace)
            start = stop
    total += sum_vector(totals, participant_count)  # in one order, for any thread count
    _backpropagate_position(posterior, position, workspace, gradient)
    release_heap(owner)
    is_finite = math.isfinite(total + compute_dot_product(gradient, gradient, coefficient_count))
    return total if is_finite else -math.inf


@CFunction
def expand_positions(
    posterior: PosteriorData, positions: Pointer, count: int, coefficients: Pointer, out: Pointer
) -> float:
    """Transform `count` positions; write their `coefficients`, and the last one's unconstrained
    values to `out`. `coefficients` may be `positions` itself. Returns 0."""
    size = posterior.coefficient_count
    memory, owner = allocate_heap(get_workspace_size(posterior))
    workspace = partition_workspace(memory, size)
    for i in range(count):
        position = offset_pointer(positions, i * size)
        arguments = (posterior, position, memory, workspace.d_coefficients)
        call_address(posterior.transform_address, arguments)
        copy_vector(offset_pointer(coefficients, i * size), workspace.coefficients, size)
        copy_vector(out, workspace.unconstrained, size)
    release_heap(owner)
    return 0.0
