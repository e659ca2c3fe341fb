"""Evaluation and maximization of conditional posteriors, from many points in one call."""

import math

from hslba.kernels.posterior.conditionals import ConditionalContext
from hslba.kernels.runtime.compilation import CFunction, inline
from hslba.kernels.runtime.pointers import (
    IndexPointer,
    Pointer,
    allocate_heap,
    offset_pointer,
    release_heap,
    slice_pointer,
)
from hslba.kernels.runtime.vectors import (
    add_scaled_vector,
    compute_dot_product,
    copy_vector,
    fill_vector,
)
from hslba.kernels.sampling.hamiltonian import (
    GRADIENT,
    MOMENTUM,
    Target,
    evaluate_target,
    get_log_density,
    get_phase_size,
)

# In whitened coordinates, where the posterior SD is about 1.
_MAX_STEP_LENGTH = 3.0
_GRADIENT_TOLERANCE = 0.03
_SUFFICIENT_INCREASE = 1e-4
_MAX_BACKTRACK_COUNT = 12


@inline
def _search_line(target: Target, current: Pointer, trial: Pointer) -> bool:
    """Backtrack along the momentum of `current` until the log density at `trial` is higher."""
    size = target.size
    direction = offset_pointer(current, MOMENTUM * size)
    derivative = compute_dot_product(direction, offset_pointer(current, GRADIENT * size), size)
    step = min(1.0, _MAX_STEP_LENGTH / math.sqrt(compute_dot_product(direction, direction, size)))
    for _ in range(_MAX_BACKTRACK_COUNT):
        copy_vector(trial, current, size)
        add_scaled_vector(trial, step, direction, size)
        evaluate_target(target, trial)
        increase = get_log_density(trial, size) - get_log_density(current, size)
        if increase >= _SUFFICIENT_INCREASE * step * derivative:
            return True
        step *= 0.3
    return False


@inline
def _update_inverse_hessian(
    inverse_hessian: Pointer, previous: Pointer, current: Pointer, size: int
) -> None:
    """Apply the BFGS update for the step from `previous`, which is overwritten."""
    step = previous
    gradient_change = offset_pointer(previous, GRADIENT * size)
    product = offset_pointer(previous, MOMENTUM * size)
    for i in range(size):
        step[i] = current[i] - step[i]
        gradient_change[i] -= current[GRADIENT * size + i]
    curvature = compute_dot_product(step, gradient_change, size)
    if curvature > 1e-10:  # otherwise the update would not be positive definite
        for i in range(size):
            row = offset_pointer(inverse_hessian, i * size)
            product[i] = compute_dot_product(row, gradient_change, size) / curvature
        weight = (1 + compute_dot_product(gradient_change, product, size)) / curvature
        for i in range(size):
            row = offset_pointer(inverse_hessian, i * size)
            add_scaled_vector(row, weight * step[i] - product[i], step, size)
            add_scaled_vector(row, -step[i], product, size)


@inline
def _maximize_target(
    target: Target, max_iterations: int, current: Pointer, trial: Pointer, inverse_hessian: Pointer
) -> None:
    size = target.size
    gradient = offset_pointer(current, GRADIENT * size)
    fill_vector(inverse_hessian, 0.0, size * size)
    for i in range(size):
        inverse_hessian[i * size + i] = 1.0
    for _ in range(max_iterations):
        if compute_dot_product(gradient, gradient, size) < _GRADIENT_TOLERANCE**2:
            break
        for i in range(size):
            row = offset_pointer(inverse_hessian, i * size)
            current[MOMENTUM * size + i] = compute_dot_product(row, gradient, size)
        if not _search_line(target, current, trial):
            break
        _update_inverse_hessian(inverse_hessian, current, trial, size)
        copy_vector(current, trial, get_phase_size(size))


@CFunction
def maximize_conditionals(
    target_address: int,
    context: ConditionalContext,
    blocks: IndexPointer,
    point_count: int,
    size: int,
    max_iterations: int,
    values: Pointer,
    gradients: Pointer,
    log_densities: Pointer,
) -> float:
    """Maximize a conditional posterior by BFGS from each of several points.

    Parameters
    ----------
    target_address, context
        The conditional posterior, and the position that it is conditioned on.
    blocks
        (point,) block index of each point.
    point_count, size
        The shape of `values`.
    max_iterations
        The limit for each point; 0 only evaluates.
    values
        (point, coordinate) initial points, which are replaced by the last iterates.
    gradients, log_densities
        (point, coordinate) and (point,) outputs, at the last iterates.

    Returns
    -------
    float
        The number of evaluations.
    """
    phase_size = get_phase_size(size)
    matrix_size = size * size if max_iterations else 0
    memory, owner = allocate_heap(2 * phase_size + matrix_size + 1)
    current = slice_pointer(memory, 0, phase_size)
    trial = slice_pointer(memory, phase_size, phase_size)
    inverse_hessian = slice_pointer(memory, 2 * phase_size, matrix_size)
    evaluation_count = slice_pointer(memory, 2 * phase_size + matrix_size, 1)
    evaluation_count[0] = 0.0
    for point in range(point_count):
        target = Target(target_address, context, int(blocks[point]), size, evaluation_count)
        copy_vector(current, offset_pointer(values, point * size), size)
        evaluate_target(target, current)
        if max_iterations and math.isfinite(get_log_density(current, size)):
            _maximize_target(target, max_iterations, current, trial, inverse_hessian)
        gradient = offset_pointer(current, GRADIENT * size)
        copy_vector(offset_pointer(values, point * size), current, size)
        copy_vector(offset_pointer(gradients, point * size), gradient, size)
        log_densities[point] = get_log_density(current, size)
    total = evaluation_count[0]
    release_heap(owner)
    return total
