"""The posterior of one block of the sampler's coordinates, given all the others.

A participant's block costs only that participant's trials. Its whitening depends on the population
alone, so `prepare_participant_conditionals` factorizes it once for all participants.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from hslba.kernels.posterior.group_covariance import PRECISION, get_matrix, get_nonzero_columns
from hslba.kernels.posterior.posterior import (
    PosteriorData,
    evaluate_participants,
    get_workspace_size,
    partition_workspace,
)
from hslba.kernels.posterior.prior_densities import constrain_coefficients
from hslba.kernels.posterior.whitening import (
    WhiteningBlock,
    WhiteningWorkspace,
    partition_whitening_workspace,
)
from hslba.kernels.runtime.compilation import CFunction, inline
from hslba.kernels.runtime.pointers import Pointer, call_address, offset_pointer, slice_pointer
from hslba.kernels.runtime.special_functions import exp
from hslba.kernels.runtime.structs import FloatArray, IndexArray, IntArray, NativeStruct
from hslba.kernels.runtime.vectors import compute_dot_product, gather_vector


@dataclass(frozen=True, eq=False)
class ConditionalContext(NativeStruct):
    """A posterior, the position to condition on, and one thread's working memory."""

    posterior: PosteriorData  # without skew; its first whitening block is the participants'
    position: FloatArray
    population_indices: IndexArray  # the coordinates of the population's block
    centering_pairs: IntArray  # rows of `posterior.centering_indices`, sorted by participant
    centering_offsets: IntArray  # (participant + 1,), into `centering_pairs`
    memory: FloatArray  # of the length that `get_conditional_memory_size` gives


class _Buffers(NamedTuple):
    gradient: Pointer  # (coefficient,)
    participant_totals: Pointer
    cells: Pointer
    workspace: Pointer


@inline
def partition_memory(context: ConditionalContext) -> _Buffers:
    posterior = context.posterior
    size = posterior.coefficient_count
    participant_count = posterior.design.participant_offsets.shape[0] - 1
    cell_size = 2 * posterior.design.max_cell_count
    return _Buffers(
        slice_pointer(context.memory, 0, size),
        slice_pointer(context.memory, size, participant_count),
        slice_pointer(context.memory, size + participant_count, cell_size),
        offset_pointer(context.memory, size + participant_count + cell_size),
    )


@CFunction
def get_conditional_memory_size(posterior: PosteriorData) -> int:
    """Return the length of `ConditionalContext.memory`."""
    design = posterior.design
    buffer_size = design.participant_offsets.shape[0] + 2 * design.max_cell_count
    return posterior.coefficient_count + buffer_size + get_workspace_size(posterior)


@CFunction
def compute_population_conditional(
    context: ConditionalContext, block: int, values: Pointer, gradient: Pointer
) -> float:
    """Write `values` into the position; return the log posterior, and write its `gradient`."""
    indices = context.population_indices
    for i in range(indices.size):
        context.position[indices[i]] = values[i]
    full_gradient = partition_memory(context).gradient
    arguments = (context.posterior, context.position, full_gradient)
    log_density = call_address(context.posterior.log_posterior_address, arguments)
    gather_vector(gradient, full_gradient, offset_pointer(indices, 0), indices.size)
    return log_density


@CFunction
def prepare_participant_conditionals(context: ConditionalContext) -> float:
    """Condition on the population's coordinates of the position, as they are now."""
    buffers = partition_memory(context)
    arguments = (context.posterior, context.position, buffers.workspace, buffers.gradient)
    return call_address(context.posterior.transform_address, arguments)


@inline
def _unwhiten_level(
    block: WhiteningBlock, whitening: WhiteningWorkspace, level: int, values: Pointer
) -> float:
    """Write one level's `effects`; return their log prior kernel, with its gradient in `d_effects`.

    This is the part of `unwhiten_group_effects` that depends on the level's own `values`.
    """
    effect_count, stride = block.coefficient_indices.shape
    linear_count = effect_count - block.expm1_origin.shape[0]
    for i in range(effect_count - 1, -1, -1):
        index = i * stride + level
        effect = values[i] + whitening.center[index]
        for j in range(i + 1, effect_count):
            entry = whitening.cholesky[(j * effect_count + i) * stride + level]
            effect -= entry * whitening.corrected[j * stride + level]
        effect *= whitening.inverse_diagonal[index]
        whitening.effects[index] = whitening.corrected[index] = effect
        whitening.d_effects[index] = 0.0
        if i >= linear_count:
            distance = whitening.distance_offsets[index] + effect
            whitening.correction_derivative[index] = exp(distance) - 1
            whitening.corrected[index] += whitening.correction_derivative[index] - distance
    pooled = block.pooled_effects
    precision = get_matrix(block.covariance, whitening.covariance, PRECISION)
    total = 0.0
    for i in range(pooled.size):
        product = 0.0
        for j in get_nonzero_columns(block.covariance, i):
            product += (
                precision[i * pooled.size + j] * whitening.effects[pooled[j] * stride + level]
            )
        whitening.d_effects[pooled[i] * stride + level] = -product
        total -= 0.5 * product * whitening.effects[pooled[i] * stride + level]
    return total


@inline
def _backpropagate_level(
    block: WhiteningBlock, whitening: WhiteningWorkspace, level: int, gradient: Pointer
) -> None:
    """Write the `gradient` of the level's values, from its `d_effects`."""
    effect_count, stride = block.coefficient_indices.shape
    for i in range(effect_count):
        index = i * stride + level
        d_corrected = 0.0
        for j in range(i):
            d_corrected -= whitening.cholesky[(i * effect_count + j) * stride + level] * gradient[j]
        d_corrected *= 1 + whitening.correction_derivative[index]
        gradient[i] = (whitening.d_effects[index] + d_corrected) * whitening.inverse_diagonal[index]


@CFunction
def compute_participant_conditional(
    context: ConditionalContext, participant: int, values: Pointer, gradient: Pointer
) -> float:
    """Compute the terms of the log posterior that depend on one participant's coordinates.

    Parameters
    ----------
    context
        After `prepare_participant_conditionals`.
    participant
        The participant's index.
    values, gradient
        (effect,) coordinates, and the output for their gradient.

    Returns
    -------
    float
        The log density, or -inf if it or its gradient is not finite.
    """
    posterior = context.posterior
    block = posterior.blocks[0]
    effect_count, stride = block.coefficient_indices.shape
    buffers = partition_memory(context)
    workspace = partition_workspace(buffers.workspace, posterior.coefficient_count)
    whitening = partition_whitening_workspace(block, workspace.blocks)
    coefficients = workspace.coefficients
    d_coefficients = workspace.d_coefficients

    total = _unwhiten_level(block, whitening, participant, values)
    for i in range(effect_count):
        index = int(block.coefficient_indices[i, participant])
        effect = whitening.effects[i * stride + participant]
        workspace.unconstrained[index] = coefficients[index] = effect
        workspace.derivatives[index] = 1.0
        buffers.gradient[index] = d_coefficients[index] = 0.0
        if index < posterior.fixed_effect_count:  # unpooled, with a prior of its own
            outputs = (coefficients, workspace.derivatives, buffers.gradient)
            total += constrain_coefficients(
                posterior.priors, index, index + 1, workspace.unconstrained, *outputs
            )
    pair_start = context.centering_offsets[participant]
    pair_stop = context.centering_offsets[participant + 1]
    for k in range(pair_start, pair_stop):
        pair = context.centering_pairs[k]
        shift = posterior.centering_means[pair] * coefficients[posterior.centering_indices[pair, 1]]
        coefficients[posterior.centering_indices[pair, 0]] -= shift

    address = posterior.likelihood_data.likelihood_address
    totals = buffers.participant_totals
    evaluate_participants(
        posterior, address, participant, participant + 1, buffers.cells, totals, workspace
    )
    total += totals[participant]

    for k in range(pair_start, pair_stop):
        pair = context.centering_pairs[k]
        shift = (
            posterior.centering_means[pair] * d_coefficients[posterior.centering_indices[pair, 0]]
        )
        d_coefficients[posterior.centering_indices[pair, 1]] -= shift
    for i in range(effect_count):
        index = int(block.coefficient_indices[i, participant])
        d_effect = buffers.gradient[index] + d_coefficients[index] * workspace.derivatives[index]
        whitening.d_effects[i * stride + participant] += d_effect
    _backpropagate_level(block, whitening, participant, gradient)
    is_finite = math.isfinite(total + compute_dot_product(gradient, gradient, effect_count))
    return total if is_finite else -math.inf
