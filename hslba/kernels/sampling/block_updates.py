"""The update of one block given all others: Hamiltonian moves, and jumps between modes.

Both moves first draw a mixture component k with its responsibility r_k(x). They then leave
p(x) r_k(x) invariant, whose marginal is the conditional posterior p(x). A poor mixture therefore
costs speed, never correctness.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

from hslba.kernels.posterior.conditionals import ConditionalContext
from hslba.kernels.runtime.compilation import CFunction, inline
from hslba.kernels.runtime.pointers import (
    IntPointer,
    Pointer,
    allocate_heap,
    offset_pointer,
    release_heap,
    slice_pointer,
)
from hslba.kernels.runtime.structs import (
    FloatArray,
    FloatArray2D,
    IndexArray2D,
    IntArray,
    IntArray2D,
    NativeStruct,
)
from hslba.kernels.runtime.vectors import copy_vector, gather_vector
from hslba.kernels.sampling.hamiltonian import (
    MAX_REFINED_STEP_COUNT,
    MOMENTUM,
    Metric,
    Target,
    compute_energy,
    count_halvings,
    evaluate_target,
    get_log_density,
    get_phase_size,
)
from hslba.kernels.sampling.mixture import (
    Mixtures,
    add_factor_product,
    compute_conditional_mean,
    compute_responsibilities,
    draw_standard_student_t,
    get_factor,
    standardize_point,
)
from hslba.kernels.sampling.random_numbers import draw_index, draw_normals, draw_uniform

MAX_COMPONENT_COUNT = 12  # in a block
_MAX_STEP_COUNT = 128
_MAX_STEP_SIZE = 1.2  # leapfrog is unstable from 2 on a standard normal
_TRANSPORT_PROBABILITY = 0.5

#: The columns of `BlockSet.move_counts`.
TRAJECTORIES, JUMPS = range(2)
#: The columns of `BlockSet.statistics`: sums, except for the last two, which are the latest values.
EVALUATIONS, DIVERGENCES, ENERGY, LOG_DENSITY, STATISTIC_COUNT = range(5)


@dataclass(frozen=True, eq=False)
class BlockSet(NativeStruct):
    """One chain's blocks of equal size that are independent given the other coordinates."""

    coordinate_indices: IndexArray2D  # (block, coordinate), into the position
    target_address: int
    mixtures: Mixtures
    path_lengths: FloatArray  # (component,)
    move_counts: IntArray2D  # (block, 2): per iteration
    # The kernel writes to the remaining fields.
    step_sizes: FloatArray  # (component,)
    adaptation_counts: FloatArray  # (component,)
    streams: IntArray  # (block,)
    statistics: FloatArray2D  # (block, STATISTIC_COUNT)

    def remove_blocks(self) -> BlockSet:
        """Return a set of no blocks."""
        return dataclasses.replace(
            self, coordinate_indices=self.coordinate_indices[:0], statistics=self.statistics[:0]
        )


class _Workspace(NamedTuple):
    current: Pointer  # phase points
    proposal: Pointer
    reversal: Pointer
    scratch: Pointer  # (coordinate,)
    means: Pointer  # (component, coordinate)
    responsibilities: Pointer  # (component,), at `current`
    proposal_responsibilities: Pointer
    statistics: Pointer
    stream: IntPointer


@inline
def _adapt_step_size(blocks: BlockSet, component: int, error: float) -> None:
    """Take one Robbins-Monro step on the log step size."""
    blocks.adaptation_counts[component] += 1
    gain = 3 / (blocks.adaptation_counts[component] + 4) ** 0.75
    step_size = blocks.step_sizes[component] * math.exp(gain * error)
    blocks.step_sizes[component] = min(step_size, _MAX_STEP_SIZE)


@inline
def _propose_trajectory(
    blocks: BlockSet, target: Target, component: int, target_accept: float, workspace: _Workspace
) -> float:
    """Write a Hamiltonian proposal; return the decrease in energy, or -inf if there is none."""
    size = target.size
    mixtures = blocks.mixtures
    scales = offset_pointer(mixtures.scales, 0)
    dense_size = mixtures.means.shape[1]
    metric = Metric(get_factor(mixtures, component), dense_size, scales, workspace.scratch)
    draw_normals(workspace.stream, offset_pointer(workspace.current, MOMENTUM * size), size)
    step_size = blocks.step_sizes[component] * (0.8 + 0.4 * draw_uniform(workspace.stream))
    path_length = blocks.path_lengths[component] * (0.7 + 0.6 * draw_uniform(workspace.stream))
    step_count = int(path_length / step_size + draw_uniform(workspace.stream))
    step_count = max(1, min(step_count, _MAX_STEP_COUNT))

    attempt_count = 1 + int(math.log2(MAX_REFINED_STEP_COUNT / step_count))
    halving_count = count_halvings(
        target, metric, workspace.current, workspace.proposal, step_size, step_count, attempt_count
    )
    energy = workspace.statistics[ENERGY] = compute_energy(workspace.current, size)
    decrease = energy - compute_energy(workspace.proposal, size)
    unrefined_acceptance = 0.0 if halving_count else math.exp(min(decrease, 0.0))
    if target_accept > 0:
        _adapt_step_size(blocks, component, unrefined_acceptance - target_accept)
    if halving_count == attempt_count:
        workspace.statistics[DIVERGENCES] += 1
        return -math.inf
    reversed_count = count_halvings(
        target,
        metric,
        workspace.proposal,
        workspace.reversal,
        -step_size,
        step_count,
        halving_count,
    )
    return decrease if reversed_count == halving_count else -math.inf


@inline
def _propose_jump(
    mixtures: Mixtures, target: Target, source: int, destination: int, workspace: _Workspace
) -> float:
    """Write a point of the component `destination`; return the increase in log density.

    The point is a fresh draw, or the current one carried over from the component `source`, which
    keeps whatever departure from normality the two modes share.
    """
    size = target.size
    first = mixtures.component_offsets[target.block]
    standardized = workspace.scratch
    if source != destination and draw_uniform(workspace.stream) < _TRANSPORT_PROBABILITY:
        source_mean = offset_pointer(workspace.means, source * size)
        source_factor = get_factor(mixtures, first + source)
        standardize_point(source_factor, source_mean, workspace.current, standardized, size)
    else:
        draw_standard_student_t(workspace.stream, standardized, size)
    copy_vector(workspace.proposal, offset_pointer(workspace.means, destination * size), size)
    factor = get_factor(mixtures, first + destination)
    add_factor_product(workspace.proposal, 1.0, factor, standardized, size)
    evaluate_target(target, workspace.proposal)
    return get_log_density(workspace.proposal, size) - get_log_density(workspace.current, size)


@inline
def _evaluate_mixture(mixtures: Mixtures, block: int, point: Pointer, work: _Workspace) -> float:
    """Write `proposal_responsibilities`, and return the mixture's log density at `point`."""
    return compute_responsibilities(
        mixtures, block, work.means, point, work.scratch, work.proposal_responsibilities
    )


@inline
def _update_block(
    blocks: BlockSet, target: Target, target_accept: float, workspace: _Workspace
) -> None:
    """Alternate the block's trajectories and jumps, from and to `workspace.current`."""
    mixtures = blocks.mixtures
    first = mixtures.component_offsets[target.block]
    component_count = mixtures.component_offsets[target.block + 1] - first
    jump_count = blocks.move_counts[target.block, JUMPS]
    move_count = blocks.move_counts[target.block, TRAJECTORIES] + jump_count
    uses_mixture = component_count > 1 or jump_count > 0
    log_mixture = proposal_log_mixture = 0.0
    workspace.proposal_responsibilities[0] = 1.0
    if uses_mixture:
        for k in range(component_count):
            mean = offset_pointer(workspace.means, k * target.size)
            compute_conditional_mean(
                mixtures, first + k, offset_pointer(target.context.position, 0), mean
            )
        log_mixture = _evaluate_mixture(mixtures, target.block, workspace.current, workspace)
    copy_vector(workspace.responsibilities, workspace.proposal_responsibilities, component_count)

    for move in range(move_count):
        source = destination = draw_index(
            workspace.stream, workspace.responsibilities, component_count
        )
        is_jump = (move + 1) * jump_count // move_count > move * jump_count // move_count
        if is_jump:
            weights = offset_pointer(mixtures.weights, first)
            destination = draw_index(workspace.stream, weights, component_count)
            log_ratio = _propose_jump(mixtures, target, source, destination, workspace)
        else:
            log_ratio = _propose_trajectory(
                blocks, target, first + source, target_accept, workspace
            )
        if not log_ratio > -math.inf:
            continue
        if uses_mixture:
            proposal_log_mixture = _evaluate_mixture(
                mixtures, target.block, workspace.proposal, workspace
            )
            if is_jump:
                log_ratio += log_mixture - proposal_log_mixture
            else:
                log_ratio += math.log(
                    workspace.proposal_responsibilities[source] / workspace.responsibilities[source]
                )
        if math.log(draw_uniform(workspace.stream)) < log_ratio:
            copy_vector(workspace.current, workspace.proposal, get_phase_size(target.size))
            copy_vector(
                workspace.responsibilities, workspace.proposal_responsibilities, component_count
            )
            log_mixture = proposal_log_mixture


@CFunction
def update_blocks(
    blocks: BlockSet, context: ConditionalContext, target_accept: float, start: int, stop: int
) -> float:
    """Update a range of blocks once each, in `context.position`.

    Parameters
    ----------
    blocks
        The blocks, with their tuning and their random streams.
    context
        The posterior and the chain's position.
    target_accept
        The acceptance rate that the step sizes adapt to; 0 keeps them fixed.
    start, stop
        The half-open range of block indices.

    Returns
    -------
    float
        Always 0.
    """
    size = blocks.coordinate_indices.shape[1]
    phase_size = get_phase_size(size)
    means_size = MAX_COMPONENT_COUNT * blocks.mixtures.means.shape[1]
    memory, owner = allocate_heap(3 * phase_size + size + means_size + 2 * MAX_COMPONENT_COUNT)
    means_start = 3 * phase_size + size
    position = offset_pointer(context.position, 0)
    for block in range(start, stop):
        workspace = _Workspace(
            slice_pointer(memory, 0, phase_size),
            slice_pointer(memory, phase_size, phase_size),
            slice_pointer(memory, 2 * phase_size, phase_size),
            slice_pointer(memory, 3 * phase_size, size),
            slice_pointer(memory, means_start, means_size),
            slice_pointer(memory, means_start + means_size, MAX_COMPONENT_COUNT),
            slice_pointer(
                memory, means_start + means_size + MAX_COMPONENT_COUNT, MAX_COMPONENT_COUNT
            ),
            slice_pointer(blocks.statistics, block * STATISTIC_COUNT, STATISTIC_COUNT),
            slice_pointer(blocks.streams, block, 1),
        )
        evaluation_count = offset_pointer(workspace.statistics, EVALUATIONS)
        target = Target(blocks.target_address, context, block, size, evaluation_count)
        indices = offset_pointer(blocks.coordinate_indices, block * size)
        gather_vector(workspace.current, position, indices, size)
        evaluate_target(target, workspace.current)
        _update_block(blocks, target, target_accept, workspace)
        for i in range(size):
            position[indices[i]] = workspace.current[i]
        workspace.statistics[LOG_DENSITY] = get_log_density(workspace.current, size)
    release_heap(owner)
    return 0.0
