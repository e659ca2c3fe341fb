"""Each level's effects, in coordinates that are nearly standard normal for any group SDs.

Near its mode, the likelihood of one level's effects u is about exp(-u'Hu/2 + u'b), where H is the
negative Hessian and b = linear_term - cross_hessian * global coefficients. With the group's
precision P and LL' = H + P, the map u = L'^-1 (z + L^-1 b) makes z standard normal. It is centered
where the likelihood dominates the group prior and non-centered where it does not, and it depends
on the group SDs, so there is no funnel. A poor H costs speed, never correctness: the map is
triangular, with Jacobian 1 / det L.

Thresholds trade off against non-decision time, not against its logarithm. So the last effects, the
*nonlinear* ones, enter the others through exp(d) - 1 instead of their distance d from the mode.

Levels are the last axis of every array, so that each step vectorizes over them.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from hslba.kernels.posterior.batched_cholesky import (
    backpropagate_factorization,
    factorize_matrices,
    get_levels,
)
from hslba.kernels.posterior.group_covariance import (
    D_PRECISION,
    MATRIX_COUNT,
    PRECISION,
    GroupCovariance,
    backpropagate_precision,
    compute_precision,
    get_matrix,
    get_nonzero_columns,
)
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.pointers import Pointer, offset_pointer, slice_pointer
from hslba.kernels.runtime.special_functions import exp, log
from hslba.kernels.runtime.structs import (
    FloatArray2D,
    FloatArray3D,
    IndexArray,
    IndexArray2D,
    IntArray,
    NativeStruct,
)
from hslba.kernels.runtime.vectors import (
    add_scaled_vector,
    compute_dot_product,
    copy_vector,
    fill_vector,
    gather_vector,
    multiply_vector,
    subtract_products,
    sum_vector,
)


@dataclass(frozen=True, eq=False)
class WhiteningBlock(NativeStruct):
    """The coefficients that belong to single levels of one grouping factor."""

    coefficient_indices: IndexArray2D  # (effect, level)
    pooled_effects: IntArray  # the effects that `covariance` describes, in its order
    covariance: GroupCovariance
    global_indices: IndexArray  # the population-level coefficients that these depend on
    negative_hessian: FloatArray3D  # (effect, effect, level)
    linear_term: FloatArray2D  # (effect, level)
    cross_hessian: FloatArray3D  # (global, effect, level)
    # (nonlinear effect, level): d = effect + expm1_weights * global - expm1_origin
    expm1_origin: FloatArray2D
    expm1_weights: FloatArray3D  # (global, nonlinear effect, level)


class WhiteningWorkspace(NamedTuple):
    """(effect, level) arrays, except for the last three."""

    inverse_diagonal: Pointer  # 1 / diag(L)
    center: Pointer  # L^-1 b
    effects: Pointer
    corrected: Pointer  # the effects with the expm1 correction, as they enter earlier effects
    correction_derivative: Pointer
    d_effects: Pointer
    d_corrected: Pointer
    d_center: Pointer
    distance_offsets: Pointer  # d less the effect itself; 0 for a linear effect
    cholesky: Pointer  # (effect, effect, level): L below the diagonal
    d_cholesky: Pointer
    covariance: Pointer  # the workspace of `group_covariance`


@inline
def get_whitening_workspace_size(block: WhiteningBlock) -> int:
    """Return the number of floats of working memory that `block` needs."""
    effect_count, level_count = block.coefficient_indices.shape
    covariance_size = MATRIX_COUNT * effect_count * effect_count
    return (9 + 2 * effect_count) * effect_count * level_count + covariance_size


@inline
def partition_whitening_workspace(block: WhiteningBlock, memory: Pointer) -> WhiteningWorkspace:
    size = block.coefficient_indices.size
    effect_count = block.coefficient_indices.shape[0]
    covariance_size = MATRIX_COUNT * effect_count * effect_count
    return WhiteningWorkspace(
        slice_pointer(memory, 0, size),
        slice_pointer(memory, size, size),
        slice_pointer(memory, 2 * size, size),
        slice_pointer(memory, 3 * size, size),
        slice_pointer(memory, 4 * size, size),
        slice_pointer(memory, 5 * size, size),
        slice_pointer(memory, 6 * size, size),
        slice_pointer(memory, 7 * size, size),
        slice_pointer(memory, 8 * size, size),
        slice_pointer(memory, 9 * size, effect_count * size),
        slice_pointer(memory, (9 + effect_count) * size, effect_count * size),
        slice_pointer(memory, (9 + 2 * effect_count) * size, covariance_size),
    )


@inline
def _factorize_posterior_precision(block: WhiteningBlock, workspace: WhiteningWorkspace) -> None:
    """Compute L, the Cholesky factor of H + P, for every level."""
    effect_count, level_count = block.coefficient_indices.shape
    pooled = block.pooled_effects
    precision = get_matrix(block.covariance, workspace.covariance, PRECISION)
    negative_hessian = offset_pointer(block.negative_hessian, 0)
    copy_vector(workspace.cholesky, negative_hessian, block.negative_hessian.size)
    for i in range(pooled.size):
        for j in get_nonzero_columns(block.covariance, i):
            entry = get_levels(
                workspace.cholesky, pooled[i] * effect_count + pooled[j], level_count
            )
            value = precision[i * pooled.size + j]
            for level in range(level_count):
                entry[level] += value
    factorize_matrices(workspace.cholesky, workspace.inverse_diagonal, effect_count, level_count)


@inline
def unwhiten_group_effects(
    block: WhiteningBlock, unconstrained: Pointer, coefficients: Pointer, memory: Pointer
) -> float:
    """Replace the block's z in `unconstrained` by its effects u.

    `coefficients` must hold the group SDs and partial correlations. `memory` keeps the values that
    `backpropagate_group_effects` reads. Returns the effects' log prior plus the log Jacobian.
    """
    effect_count, level_count = block.coefficient_indices.shape
    size = block.coefficient_indices.size
    workspace = partition_whitening_workspace(block, memory)
    pooled = block.pooled_effects
    linear_count = effect_count - block.expm1_origin.shape[0]
    nonlinear_size = block.expm1_origin.size
    total = level_count * compute_precision(block.covariance, coefficients, workspace.covariance)
    total -= 0.5 * math.log(2 * math.pi) * pooled.size * level_count
    _factorize_posterior_precision(block, workspace)

    distance_offset = offset_pointer(workspace.distance_offsets, linear_count * level_count)
    fill_vector(workspace.distance_offsets, 0.0, size)
    fill_vector(workspace.correction_derivative, 0.0, size)
    add_scaled_vector(distance_offset, -1.0, offset_pointer(block.expm1_origin, 0), nonlinear_size)
    copy_vector(workspace.center, offset_pointer(block.linear_term, 0), size)
    for k in range(block.global_indices.size):
        value = unconstrained[block.global_indices[k]]
        cross_hessian = offset_pointer(block.cross_hessian, k * size)
        weights = offset_pointer(block.expm1_weights, k * nonlinear_size)
        add_scaled_vector(workspace.center, -value, cross_hessian, size)
        add_scaled_vector(distance_offset, value, weights, nonlinear_size)
    for i in range(effect_count):  # forward substitution
        center = get_levels(workspace.center, i, level_count)
        for j in range(i):
            entry = get_levels(workspace.cholesky, i * effect_count + j, level_count)
            solved = get_levels(workspace.center, j, level_count)
            subtract_products(center, entry, solved, level_count)
        multiply_vector(center, get_levels(workspace.inverse_diagonal, i, level_count), level_count)

    indices = offset_pointer(block.coefficient_indices, 0)
    gather_vector(workspace.effects, unconstrained, indices, size)
    add_scaled_vector(workspace.effects, 1.0, workspace.center, size)
    for i in range(effect_count - 1, -1, -1):  # back substitution
        effect = get_levels(workspace.effects, i, level_count)
        corrected = get_levels(workspace.corrected, i, level_count)
        for j in range(i + 1, effect_count):
            entry = get_levels(workspace.cholesky, j * effect_count + i, level_count)
            solved = get_levels(workspace.corrected, j, level_count)
            subtract_products(effect, entry, solved, level_count)
        multiply_vector(effect, get_levels(workspace.inverse_diagonal, i, level_count), level_count)
        copy_vector(corrected, effect, level_count)
        if i >= linear_count:
            derivative = get_levels(workspace.correction_derivative, i, level_count)
            offsets = get_levels(workspace.distance_offsets, i, level_count)
            for level in range(level_count):
                distance = offsets[level] + effect[level]
                derivative[level] = exp(distance) - 1
                corrected[level] += derivative[level] - distance
    for k in range(size):
        unconstrained[indices[k]] = workspace.effects[k]
    log_jacobian = workspace.d_center  # unused until the backward pass
    for k in range(size):
        log_jacobian[k] = log(workspace.inverse_diagonal[k])
    total += sum_vector(log_jacobian, size)

    # The prior's quadratic form, whose gradients initialize `d_effects` and `d_precision`.
    precision = get_matrix(block.covariance, workspace.covariance, PRECISION)
    d_precision = get_matrix(block.covariance, workspace.covariance, D_PRECISION)
    fill_vector(workspace.d_effects, 0.0, size)
    for i in range(pooled.size):
        for j in get_nonzero_columns(block.covariance, i):
            index = i * pooled.size + j
            left = get_levels(workspace.effects, pooled[i], level_count)
            d_left = get_levels(workspace.d_effects, pooled[i], level_count)
            right = get_levels(workspace.effects, pooled[j], level_count)
            d_precision[index] = -0.5 * compute_dot_product(left, right, level_count)
            total += d_precision[index] * precision[index]
            add_scaled_vector(d_left, -precision[index], right, level_count)
    return total


@inline
def backpropagate_group_effects(
    block: WhiteningBlock,
    coefficients: Pointer,
    memory: Pointer,
    d_unconstrained: Pointer,
    d_coefficients: Pointer,
) -> None:
    """Backpropagate through `unwhiten_group_effects`, from the same `memory`.

    The effects' gradient in `d_unconstrained` becomes that of z. The gradient of the group SDs and
    partial correlations is added to `d_coefficients`.
    """
    effect_count, level_count = block.coefficient_indices.shape
    size = block.coefficient_indices.size
    workspace = partition_whitening_workspace(block, memory)
    pooled = block.pooled_effects
    linear_count = effect_count - block.expm1_origin.shape[0]
    nonlinear_size = block.expm1_origin.size
    indices = offset_pointer(block.coefficient_indices, 0)
    for k in range(size):
        workspace.d_effects[k] += d_unconstrained[indices[k]]
    fill_vector(workspace.d_corrected, 0.0, size)
    fill_vector(workspace.d_cholesky, 0.0, effect_count * size)
    for i in range(effect_count):  # the back substitution, reversed
        d_z = get_levels(workspace.d_effects, i, level_count)
        d_corrected = get_levels(workspace.d_corrected, i, level_count)
        derivative = get_levels(workspace.correction_derivative, i, level_count)
        inverse = get_levels(workspace.inverse_diagonal, i, level_count)
        effect = get_levels(workspace.effects, i, level_count)
        d_diagonal = get_levels(workspace.d_cholesky, i * effect_count + i, level_count)
        for level in range(level_count):
            d_distance = d_corrected[level] * derivative[level]
            d_z[level] = (d_z[level] + d_corrected[level] + d_distance) * inverse[level]
            d_diagonal[level] = -d_z[level] * effect[level] - inverse[level]
            d_corrected[level] = d_distance
        for j in range(i + 1, effect_count):
            entry = get_levels(workspace.cholesky, j * effect_count + i, level_count)
            d_entry = get_levels(workspace.d_cholesky, j * effect_count + i, level_count)
            solved = get_levels(workspace.corrected, j, level_count)
            d_solved = get_levels(workspace.d_corrected, j, level_count)
            subtract_products(d_solved, d_z, entry, level_count)
            subtract_products(d_entry, d_z, solved, level_count)
    for k in range(size):
        d_unconstrained[indices[k]] = workspace.d_center[k] = workspace.d_effects[k]

    for i in range(effect_count - 1, -1, -1):  # the forward substitution, reversed
        d_b = get_levels(workspace.d_center, i, level_count)
        multiply_vector(d_b, get_levels(workspace.inverse_diagonal, i, level_count), level_count)
        for j in range(i + 1):
            d_entry = get_levels(workspace.d_cholesky, i * effect_count + j, level_count)
            solved = get_levels(workspace.center, j, level_count)
            subtract_products(d_entry, d_b, solved, level_count)
            if j < i:
                entry = get_levels(workspace.cholesky, i * effect_count + j, level_count)
                d_solved = get_levels(workspace.d_center, j, level_count)
                subtract_products(d_solved, d_b, entry, level_count)
    d_distances = offset_pointer(workspace.d_corrected, linear_count * level_count)
    for k in range(block.global_indices.size):
        weights = offset_pointer(block.expm1_weights, k * nonlinear_size)
        cross_hessian = offset_pointer(block.cross_hessian, k * size)
        through_distance = compute_dot_product(d_distances, weights, nonlinear_size)
        through_center = compute_dot_product(workspace.d_center, cross_hessian, size)
        d_unconstrained[block.global_indices[k]] += through_distance - through_center

    if pooled.size:
        d_cholesky = workspace.d_cholesky
        backpropagate_factorization(
            workspace.cholesky, workspace.inverse_diagonal, d_cholesky, effect_count, level_count
        )
        d_precision = get_matrix(block.covariance, workspace.covariance, D_PRECISION)
        for i in range(pooled.size):
            for j in get_nonzero_columns(block.covariance, i):
                index = max(pooled[i], pooled[j]) * effect_count + min(pooled[i], pooled[j])
                d_sum = sum_vector(get_levels(d_cholesky, index, level_count), level_count)
                d_precision[i * pooled.size + j] += d_sum if i == j else 0.5 * d_sum
        backpropagate_precision(
            block.covariance, coefficients, workspace.covariance, level_count, d_coefficients
        )
