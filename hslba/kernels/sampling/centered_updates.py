"""Updates of the population that change no participant's parameters, and so not the likelihood.

The population's trajectory holds the whitened effects fixed. That is slow where a participant's
likelihood is far from normal. Interweaving it with these centered updates (Yu and Meng, 2011) mixes
at least as well as the better of the two, and they cost no pass over the trials.
"""

import math
from dataclasses import dataclass

from hslba.kernels.posterior.conditionals import ConditionalContext, partition_memory
from hslba.kernels.posterior.group_covariance import PRECISION, get_matrix, get_nonzero_columns
from hslba.kernels.posterior.posterior import PosteriorWorkspace, partition_workspace
from hslba.kernels.posterior.prior_densities import constrain_coefficients
from hslba.kernels.posterior.whitening import (
    WhiteningBlock,
    WhiteningWorkspace,
    partition_whitening_workspace,
)
from hslba.kernels.runtime.compilation import CFunction, inline
from hslba.kernels.runtime.pointers import (
    IntPointer,
    Pointer,
    allocate_heap,
    allocate_stack,
    call_address,
    offset_pointer,
    release_heap,
)
from hslba.kernels.runtime.structs import FloatArray2D, FloatArray3D, IntArray, NativeStruct
from hslba.kernels.runtime.vectors import add_scaled_vector, compute_dot_product, copy_vector
from hslba.kernels.sampling.random_numbers import draw_normals, draw_uniform

_SD_STEP_COUNT = 4


@dataclass(frozen=True, eq=False)
class CenteredMoves(NativeStruct):
    """The population's coefficients that can change while the linear predictors stay the same."""

    fixed_indices: IntArray  # (move,): fixed effects whose unconstrained value is the coefficient
    # (move, effect, participant): the decrease in the effects that offsets a unit increase
    compensations: FloatArray3D
    # (move + pooled effect, coordinate): the change in the position per unit of the unconstrained
    # value, for the fixed effects and then for the group SDs
    directions: FloatArray2D


@inline
def _compute_log_prior(
    context: ConditionalContext, workspace: PosteriorWorkspace, index: int, value: float
) -> float:
    """Set the unconstrained value at `index`, and its coefficient; return their log prior."""
    workspace.unconstrained[index] = value
    outputs = (workspace.coefficients, workspace.derivatives, workspace.scratch)
    priors = context.posterior.priors
    return constrain_coefficients(priors, index, index + 1, workspace.unconstrained, *outputs)


@inline
def _multiply_by_precision(
    block: WhiteningBlock, precision: Pointer, effect: int, left: Pointer, right: Pointer
) -> float:
    """Return the sum over participants of left[effect] * (precision @ right)[effect]."""
    pooled = block.pooled_effects
    count = block.coefficient_indices.shape[1]
    row = offset_pointer(left, pooled[effect] * count)
    total = 0.0
    for j in get_nonzero_columns(block.covariance, effect):
        product = compute_dot_product(row, offset_pointer(right, pooled[j] * count), count)
        total += precision[effect * pooled.size + j] * product
    return total


@inline
def _whiten_effects(
    block: WhiteningBlock, whitening: WhiteningWorkspace, effects: Pointer, position: Pointer
) -> None:
    """Write the coordinates that `unwhiten_group_effects` maps to `effects`."""
    effect_count, stride = block.coefficient_indices.shape
    linear_count = effect_count - block.expm1_origin.shape[0]
    for level in range(stride):
        for i in range(effect_count - 1, -1, -1):
            index = i * stride + level
            value = effects[index] / whitening.inverse_diagonal[index] - whitening.center[index]
            for j in range(i + 1, effect_count):
                entry = whitening.cholesky[(j * effect_count + i) * stride + level]
                value += entry * whitening.corrected[j * stride + level]
            position[block.coefficient_indices[i, level]] = value
            whitening.corrected[index] = effects[index]
            if i >= linear_count:
                distance = whitening.distance_offsets[index] + effects[index]
                whitening.corrected[index] += math.expm1(distance) - distance


@CFunction
def update_centered(
    moves: CenteredMoves, context: ConditionalContext, prepare_address: int, stream: IntPointer
) -> float:
    """Update the fixed effects of `moves` and the participants' group SDs, in `context.position`.

    Parameters
    ----------
    moves
        The fixed effects that the participants' effects can offset.
    context
        The posterior and the chain's position.
    prepare_address
        The address of `prepare_participant_conditionals`.
    stream
        The random stream.

    Returns
    -------
    float
        Always 0.
    """
    block = context.posterior.blocks[0]
    pooled = block.pooled_effects
    size = block.coefficient_indices.size
    count = block.coefficient_indices.shape[1]
    memory = partition_memory(context).workspace
    workspace = partition_workspace(memory, context.posterior.coefficient_count)
    whitening = partition_whitening_workspace(block, workspace.blocks)
    precision = get_matrix(block.covariance, whitening.covariance, PRECISION)
    position = offset_pointer(context.position, 0)
    direction_size = moves.directions.shape[1]
    noise = allocate_stack(_SD_STEP_COUNT)
    call_address(prepare_address, (context,))
    effects, owner = allocate_heap(size)
    copy_vector(effects, whitening.effects, size)

    # The group's density is normal along a fixed effect. It proposes, and the prior accepts.
    for move in range(moves.fixed_indices.size):
        compensation = offset_pointer(moves.compensations, move * size)
        derivative = curvature = 0.0
        for i in range(pooled.size):
            derivative += _multiply_by_precision(block, precision, i, compensation, effects)
            curvature += _multiply_by_precision(block, precision, i, compensation, compensation)
        draw_normals(stream, noise, 1)
        step = derivative / curvature + noise[0] / math.sqrt(curvature)
        index = moves.fixed_indices[move]
        value = workspace.unconstrained[index]
        log_ratio = -_compute_log_prior(context, workspace, index, value)
        log_ratio += _compute_log_prior(context, workspace, index, value + step)
        if math.log(draw_uniform(stream)) < log_ratio:
            add_scaled_vector(effects, -step, compensation, size)
            direction = offset_pointer(moves.directions, move * direction_size)
            add_scaled_vector(position, step, direction, direction_size)

    # Dividing an SD by f multiplies its row and its column of the precision by f.
    for i in range(pooled.size):
        index = block.covariance.sd_indices[i]
        if index < 0:
            continue
        row = offset_pointer(effects, pooled[i] * count)
        square_term = precision[i * pooled.size + i] * compute_dot_product(row, row, count)
        cross_term = _multiply_by_precision(block, precision, i, effects, effects) - square_term
        value = initial_value = workspace.unconstrained[index]
        log_density = _compute_log_prior(context, workspace, index, value)
        log_density -= 0.5 * square_term + cross_term
        initial_sd = workspace.coefficients[index]
        accepted_factor = 1.0
        draw_normals(stream, noise, _SD_STEP_COUNT)
        for k in range(_SD_STEP_COUNT):
            proposal = value + noise[k] * 2.4 / math.sqrt(2 * count + 2)
            proposed = _compute_log_prior(context, workspace, index, proposal)
            factor = initial_sd / workspace.coefficients[index]
            proposed += count * math.log(factor) - factor * (
                0.5 * factor * square_term + cross_term
            )
            if math.log(draw_uniform(stream)) < proposed - log_density:
                value = proposal
                log_density = proposed
                accepted_factor = factor
        for j in range(pooled.size):
            precision[i * pooled.size + j] *= accepted_factor
            precision[j * pooled.size + i] *= accepted_factor
        direction = offset_pointer(
            moves.directions, (moves.fixed_indices.size + i) * direction_size
        )
        add_scaled_vector(position, value - initial_value, direction, direction_size)

    call_address(prepare_address, (context,))
    _whiten_effects(block, whitening, effects, position)
    release_heap(owner)
    return 0.0
