"""Expected numbers of trials in each state and of entries into it, with and without the data.

An entry is a transition from another state, or the first trial of a sequence.
"""

import functools
import math
from typing import Any

import numpy as np

from hslba.kernels.hmm.log_space import (
    compute_linear_sum,
    compute_weighted_sum,
    encode_probability,
    multiply_by_linear,
)
from hslba.kernels.hmm.transitions import SEQUENCE_START, fill_transition_matrix
from hslba.kernels.runtime.compilation import inline, jit_function
from hslba.kernels.runtime.pointers import Pointer, allocate_stack, offset_pointer

#: Indices of the two kinds of count.
TRIAL_COUNT = 0
ENTRY_COUNT = 1
_MIN_DOUBLING_LENGTH = 24  # a shorter run is faster one trial at a time


@jit_function
def compute_transition_matrices(
    theta: np.ndarray, transition_cells: np.ndarray, state_count: int
) -> np.ndarray:
    """Compute the transition matrix of each row of `transition_cells`, for each draw.

    Parameters
    ----------
    theta
        (draw, cell) natural-scale values, C-contiguous.
    transition_cells
        (row, column) flags and cells, as `transitions` describes; C-contiguous.
    state_count
        The number of states.

    Returns
    -------
    numpy.ndarray
        (row, from state, to state, draw) probabilities.
    """
    row_count, width = transition_cells.shape
    draw_count, cell_count = theta.shape
    matrices = np.empty((row_count, state_count, state_count, draw_count))
    matrix = np.empty(state_count * state_count)
    for row in range(row_count):
        transition = offset_pointer(transition_cells, row * width)
        for draw in range(draw_count):
            draw_theta = offset_pointer(theta, draw * cell_count)
            fill_transition_matrix(draw_theta, transition, state_count, offset_pointer(matrix, 0))
            for i in range(state_count):
                for j in range(state_count):
                    matrices[row, i, j, draw] = matrix[i * state_count + j]
    return matrices


@inline
def _add_vectors(out: Pointer, values: Pointer, count: int) -> None:
    for i in range(count):
        out[i] += values[i]


@inline
def _multiply_matrices(
    left: Pointer, right: Pointer, row_count: int, state_count: int, draw_count: int, out: Pointer
) -> None:
    """Write (row, state, draw) `left` times (state, state, draw) `right`, draw by draw."""
    for row in range(row_count):
        for j in range(state_count):
            product = offset_pointer(out, (row * state_count + j) * draw_count)
            for i in range(state_count):
                factor = offset_pointer(left, (row * state_count + i) * draw_count)
                other_factor = offset_pointer(right, (i * state_count + j) * draw_count)
                if i == 0:
                    for draw in range(draw_count):
                        product[draw] = factor[draw] * other_factor[draw]
                else:
                    for draw in range(draw_count):
                        product[draw] += factor[draw] * other_factor[draw]


@jit_function
def sum_previous_probabilities(
    matrices: np.ndarray, run_to_matrix: np.ndarray, run_lengths: np.ndarray
) -> np.ndarray:
    """Propagate the marginal state probabilities through runs of trials that share a matrix.

    Parameters
    ----------
    matrices
        (matrix, from state, to state, draw) probabilities, C-contiguous.
    run_to_matrix, run_lengths
        (run,) indices into `matrices` and numbers of trials. The first run starts a sequence.

    Returns
    -------
    numpy.ndarray
        (matrix, state, draw): the previous trial's state probabilities, summed over the trials
        that have each matrix.
    """
    matrix_count, state_count, _, draw_count = matrices.shape
    vector_size = state_count * draw_count
    matrix_size = state_count * vector_size
    # The result and the workspace share one array, since pointers do not keep an array alive.
    totals = np.zeros((matrix_count + 2 + 3 * state_count, state_count, draw_count))
    totals[matrix_count, 0] = 1
    probabilities = offset_pointer(totals, matrix_count * vector_size)
    updated = offset_pointer(totals, (matrix_count + 1) * vector_size)
    power = offset_pointer(totals, (matrix_count + 2) * vector_size)
    power_sum = offset_pointer(power, matrix_size)
    product = offset_pointer(power, 2 * matrix_size)
    for run in range(run_lengths.size):
        matrix = offset_pointer(matrices, run_to_matrix[run] * matrix_size)
        total = offset_pointer(totals, run_to_matrix[run] * vector_size)
        length = run_lengths[run]
        if length < _MIN_DOUBLING_LENGTH:
            for _ in range(length):
                _add_vectors(total, probabilities, vector_size)
                _multiply_matrices(probabilities, matrix, 1, state_count, draw_count, updated)
                probabilities, updated = updated, probabilities
            continue
        # Exponentiation by squaring: `power` is P^n, and `power_sum` is I + P + ... + P^(n - 1).
        for index in range(matrix_size):
            power[index] = matrix[index]
            power_sum[index] = 0.0
        for i in range(state_count):
            for draw in range(draw_count):
                power_sum[(i * state_count + i) * draw_count + draw] = 1.0
        while length:
            if length & 1:
                _multiply_matrices(probabilities, power_sum, 1, state_count, draw_count, updated)
                _add_vectors(total, updated, vector_size)
                _multiply_matrices(probabilities, power, 1, state_count, draw_count, updated)
                probabilities, updated = updated, probabilities
            _multiply_matrices(power, power_sum, state_count, state_count, draw_count, product)
            _add_vectors(power_sum, product, matrix_size)
            _multiply_matrices(power, power, state_count, state_count, draw_count, product)
            power, product = product, power
            length >>= 1
    return totals[:matrix_count]


@inline
def _divide_probabilities(numerator: float, denominator: float, use_log_space: bool) -> float:
    """Return the linear ratio of two encoded probabilities, or 0 if `denominator` encodes 0."""
    if use_log_space:
        return math.exp(numerator - denominator) if denominator > -math.inf else 0.0
    return numerator / denominator if denominator > 0 else 0.0


@functools.cache
def build_smoothed_counter(state_count: int, use_log_space: bool) -> Any:
    """Build the function that adds one draw's expected counts, given the data, to `out`.

    Parameters
    ----------
    state_count, use_log_space
        As in `build_forward_backward`.

    Returns
    -------
    numba.core.dispatcher.Dispatcher
    """
    entry_count = state_count * state_count

    def add_smoothed_counts(
        theta: np.ndarray,  # (cell,)
        transition_cells: np.ndarray,  # (trial, column)
        density: np.ndarray,  # (trial, state), up to a factor per trial
        trial_to_subset: np.ndarray,  # (trial,)
        out: np.ndarray,  # (kind of count, state, subset)
    ) -> None:
        trial_count, width = transition_cells.shape
        # (trial, from, to): the probability of the previous state, given this one and the data.
        reverse = np.empty((trial_count, state_count, state_count))
        matrix = allocate_stack(entry_count)
        forward = allocate_stack(state_count)
        updated = allocate_stack(state_count)
        for j in range(state_count):
            forward[j] = encode_probability(1.0 if j == 0 else 0.0, use_log_space)
        for t in range(trial_count):
            transition = offset_pointer(transition_cells, t * width)
            fill_transition_matrix(offset_pointer(theta, 0), transition, state_count, matrix)
            for entry in range(entry_count):
                matrix[entry] = max(matrix[entry], 0.0)  # a remainder can round to below 0
            for j in range(state_count):
                predicted = compute_weighted_sum(
                    forward, offset_pointer(matrix, j), state_count, state_count, use_log_space
                )
                for i in range(state_count):
                    probability = matrix[i * state_count + j]
                    joint = multiply_by_linear(forward[i], probability, use_log_space)
                    reverse[t, i, j] = _divide_probabilities(joint, predicted, use_log_space)
                updated[j] = multiply_by_linear(predicted, density[t, j], use_log_space)
            scale = 1 / compute_linear_sum(updated, state_count, use_log_space)
            for j in range(state_count):
                forward[j] = multiply_by_linear(updated[j], scale, use_log_space)

        smoothed = allocate_stack(state_count)
        one = encode_probability(1.0, use_log_space)
        for j in range(state_count):
            smoothed[j] = _divide_probabilities(forward[j], one, use_log_space)
        for t in range(trial_count - 1, -1, -1):
            subset = trial_to_subset[t]
            is_start = transition_cells[t, 0] & SEQUENCE_START
            for i in range(state_count):
                updated[i] = 0.0
            for j in range(state_count):
                entry_probability = 0.0
                for i in range(state_count):
                    pair_probability = reverse[t, i, j] * smoothed[j]
                    updated[i] += pair_probability
                    if is_start or i != j:
                        entry_probability += pair_probability
                out[TRIAL_COUNT, j, subset] += smoothed[j]
                out[ENTRY_COUNT, j, subset] += entry_probability
            for j in range(state_count):
                smoothed[j] = updated[j]

    variant = f"{state_count}_log_space" if use_log_space else str(state_count)
    return jit_function(add_smoothed_counts, variant)
