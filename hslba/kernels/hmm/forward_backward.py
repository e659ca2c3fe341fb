"""The forward-backward recursion: an HMM's log-likelihood and its gradient."""

import functools
import math

from hslba.kernels.hmm.log_space import (
    compute_linear_sum,
    compute_weighted_sum,
    decode_probability,
    decode_product,
    encode_probability,
    multiply_by_linear,
)
from hslba.kernels.hmm.transitions import (
    REPEATED_TRANSITION,
    backpropagate_transitions,
    fill_transition_matrix,
    get_transition_width,
)
from hslba.kernels.runtime.compilation import CFunction, inline
from hslba.kernels.runtime.pointers import IndexPointer, Pointer, allocate_stack, offset_pointer
from hslba.kernels.runtime.vectors import copy_vector, fill_vector

# Rescaling costs a logarithm and a division, so it is deferred until the sum leaves this range.
_MIN_FORWARD_SUM = 1e-60
_MAX_FORWARD_SUM = 1e60


@inline
def _multiply_by_emissions(
    matrix: Pointer, density: Pointer, row_stride: int, state_count: int, out: Pointer
) -> None:
    """Write matrix[from, to] * density[to], a product that is off the loop-carried dependency."""
    for i in range(state_count):
        for j in range(state_count):
            out[i * state_count + j] = matrix[i * state_count + j] * density[j * row_stride]


@functools.cache
def build_forward_backward(state_count: int, use_log_space: bool) -> CFunction:
    """Build the recursion for one number of states.

    Parameters
    ----------
    state_count
        The number of states; as a compile-time constant it unrolls every inner loop.
    use_log_space
        Whether to hold probabilities as logarithms, which is slower. It is needed if a transition
        has probability 0: a state that cannot be re-entered may underflow and yet dominate later.

    Returns
    -------
    CFunction
        Returns one participant's log-likelihood, and adds its gradient to `d_density` and
        `d_theta`.
    """
    entry_count = state_count * state_count
    transition_width = get_transition_width(state_count)
    filtered_stride = state_count + 1

    def run_forward_backward(
        theta: Pointer,
        transition_cells: IndexPointer,  # (trial, column)
        trial_to_observation: IndexPointer,  # (trial,)
        density: Pointer,  # (state, observation)
        row_stride: int,  # of `density` and of `d_density`
        trial_count: int,
        filtered: Pointer,  # out: (1 + trial, state + 1), forward variables and their rescaling
        trial_to_column: IndexPointer,  # (trial,): the column of `d_density` that a trial adds to
        d_density: Pointer,
        d_theta: Pointer,
    ) -> float:
        matrix = allocate_stack(entry_count)
        joint = allocate_stack(entry_count)
        forward = allocate_stack(state_count)
        updated = allocate_stack(state_count)
        for j in range(state_count):
            filtered[j] = forward[j] = encode_probability(1.0 if j == 0 else 0.0, use_log_space)
        filtered[state_count] = 1.0
        log_likelihood = 0.0
        for t in range(trial_count):
            transition = offset_pointer(transition_cells, t * transition_width)
            if not transition[0] & REPEATED_TRANSITION:
                fill_transition_matrix(theta, transition, state_count, matrix)
            emissions = offset_pointer(density, trial_to_observation[t])
            _multiply_by_emissions(matrix, emissions, row_stride, state_count, joint)
            for j in range(state_count):
                updated[j] = compute_weighted_sum(
                    forward, offset_pointer(joint, j), state_count, state_count, use_log_space
                )
            total = compute_linear_sum(updated, state_count, use_log_space)
            scale = 1.0
            if not (total > _MIN_FORWARD_SUM and total < _MAX_FORWARD_SUM):
                if not total > 0:
                    return -math.inf
                log_likelihood += math.log(total)
                scale = 1 / total
                for j in range(state_count):
                    updated[j] = multiply_by_linear(updated[j], scale, use_log_space)
            for j in range(state_count):
                filtered[(t + 1) * filtered_stride + j] = forward[j] = updated[j]
            filtered[(t + 1) * filtered_stride + state_count] = scale

        total = compute_linear_sum(forward, state_count, use_log_space)
        backward = allocate_stack(state_count)
        d_matrix = allocate_stack(entry_count)
        final_scale = filtered[trial_count * filtered_stride + state_count]
        fill_vector(backward, encode_probability(final_scale / total, use_log_space), state_count)
        fill_vector(d_matrix, 0.0, entry_count)
        for t in range(trial_count - 1, -1, -1):
            copy_vector(forward, offset_pointer(filtered, t * filtered_stride), state_count)
            emissions = offset_pointer(density, trial_to_observation[t])
            column = trial_to_column[t]
            _multiply_by_emissions(matrix, emissions, row_stride, state_count, joint)
            for j in range(state_count):
                message = multiply_by_linear(backward[j], emissions[j * row_stride], use_log_space)
                for i in range(state_count):
                    entry = i * state_count + j
                    # The derivative at a transition of probability 0 could overflow.
                    if not use_log_space or matrix[entry] > 0:
                        d_matrix[entry] += decode_product(forward[i], message, use_log_space)
            for j in range(state_count):
                predicted_probability = compute_weighted_sum(
                    forward, offset_pointer(matrix, j), state_count, state_count, use_log_space
                )
                d_density[j * row_stride + column] += decode_product(
                    predicted_probability, backward[j], use_log_space
                )
                updated[j] = compute_weighted_sum(
                    backward, offset_pointer(joint, j * state_count), 1, state_count, use_log_space
                )
            copy_vector(backward, updated, state_count)
            scale = filtered[t * filtered_stride + state_count]
            transition = offset_pointer(transition_cells, t * transition_width)
            if scale != 1 or not transition[0] & REPEATED_TRANSITION:
                for j in range(state_count):
                    backward[j] = multiply_by_linear(backward[j], scale, use_log_space)
                backpropagate_transitions(theta, transition, state_count, d_matrix, d_theta)
                fill_vector(d_matrix, 0.0, entry_count)
                previous = offset_pointer(transition_cells, max(t - 1, 0) * transition_width)
                fill_transition_matrix(theta, previous, state_count, matrix)

        for t in range(trial_count + 1 if use_log_space else 0):
            for j in range(t * filtered_stride, t * filtered_stride + state_count):
                filtered[j] = decode_probability(filtered[j], use_log_space)
        return log_likelihood + math.log(total)

    variant = f"{state_count}_log_space" if use_log_space else str(state_count)
    return CFunction(run_forward_backward, variant)
