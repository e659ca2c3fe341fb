"""A Hamiltonian proposal that refines its own step size where the posterior is stiff.

The trajectory is integrated with the step size halved, and the step count doubled, until the
energy stays within `MAX_ENERGY_RANGE`. The proposal stands only if the reversed trajectory needs
the same number of halvings. That makes it an involution, so the Metropolis rule is exact.
"""

import math
from typing import NamedTuple

from hslba.kernels.posterior.conditionals import ConditionalContext
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.pointers import Pointer, call_address, offset_pointer
from hslba.kernels.runtime.vectors import (
    add_scaled_vector,
    compute_dot_product,
    copy_vector,
    fill_vector,
)
from hslba.kernels.sampling.mixture import add_factor_product

MAX_ENERGY_RANGE = 4.0
MAX_REFINED_STEP_COUNT = 2048

#: A phase point is one buffer: `PHASE_VECTOR_COUNT` vectors in this order, then its log density.
VALUES, GRADIENT, MOMENTUM, PHASE_VECTOR_COUNT = range(4)


class Target(NamedTuple):
    """The conditional posterior of one block."""

    address: int  # of a function (context, block, values, gradient) -> log density
    context: ConditionalContext
    block: int
    size: int
    evaluation_count: Pointer


class Metric(NamedTuple):
    """The factor C of the inverse mass matrix; diagonal beyond `size` coordinates."""

    factor: Pointer
    size: int
    scales: Pointer  # the diagonal
    scratch: Pointer  # (coordinate,)


@inline
def get_phase_size(size: int) -> int:
    """Return the length of a phase point's buffer, for `size` coordinates."""
    return PHASE_VECTOR_COUNT * size + 1


@inline
def get_log_density(phase: Pointer, size: int) -> float:
    return phase[PHASE_VECTOR_COUNT * size]


@inline
def evaluate_target(target: Target, phase: Pointer) -> None:
    """Update the gradient and the log density of `phase` from its values."""
    gradient = offset_pointer(phase, GRADIENT * target.size)
    log_density = call_address(target.address, (target.context, target.block, phase, gradient))
    phase[PHASE_VECTOR_COUNT * target.size] = log_density
    target.evaluation_count[0] += 1


@inline
def compute_energy(phase: Pointer, size: int) -> float:
    momentum = offset_pointer(phase, MOMENTUM * size)
    return 0.5 * compute_dot_product(momentum, momentum, size) - get_log_density(phase, size)


@inline
def _whiten_gradient(metric: Metric, gradient: Pointer, size: int) -> None:
    """Write C' * `gradient` to `metric.scratch`."""
    for i in range(metric.size, size):
        metric.scratch[i] = metric.scales[i - metric.size] * gradient[i]
    fill_vector(metric.scratch, 0.0, metric.size)
    for i in range(metric.size):
        row = offset_pointer(metric.factor, i * metric.size)
        add_scaled_vector(metric.scratch, gradient[i], row, i + 1)


@inline
def _integrate(
    target: Target, metric: Metric, phase: Pointer, step_size: float, step_count: int
) -> bool:
    """Take leapfrog steps in place; return False as soon as the energy range is exceeded."""
    size = target.size
    gradient = offset_pointer(phase, GRADIENT * size)
    momentum = offset_pointer(phase, MOMENTUM * size)
    min_energy = max_energy = compute_energy(phase, size)
    for step in range(step_count + 1):
        if step:
            add_scaled_vector(momentum, 0.5 * step_size, metric.scratch, size)
            add_factor_product(phase, step_size, metric.factor, momentum, metric.size)
            for i in range(metric.size, size):
                phase[i] += step_size * metric.scales[i - metric.size] * momentum[i]
            evaluate_target(target, phase)
        _whiten_gradient(metric, gradient, size)
        if step:
            add_scaled_vector(momentum, 0.5 * step_size, metric.scratch, size)
            energy = compute_energy(phase, size)
            min_energy = min(min_energy, energy)
            max_energy = max(max_energy, energy)
            if not (math.isfinite(energy) and max_energy - min_energy <= MAX_ENERGY_RANGE):
                return False
    return True


@inline
def count_halvings(
    target: Target,
    metric: Metric,
    start: Pointer,
    end: Pointer,
    step_size: float,
    step_count: int,
    attempt_count: int,
) -> int:
    """Return the fewest halvings that keep the energy in range, and write that trajectory's `end`.

    Returns `attempt_count` if none of the first `attempt_count` does. A negative `step_size`
    reverses the trajectory.
    """
    for halving_count in range(attempt_count):
        copy_vector(end, start, get_phase_size(target.size))
        refinement = 1 << halving_count
        if _integrate(target, metric, end, step_size / refinement, step_count * refinement):
            return halving_count
    return attempt_count
