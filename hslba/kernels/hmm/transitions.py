"""Transition matrices from `theta`, their gradient, and simulated state sequences.

A trial's row of `transition_cells` describes the transition into it: its flags, and then each
state's cell of `rho` with those of its switch probabilities. At the start of a sequence, the cells
of `pi` follow the flags instead.
"""

import numpy as np

from hslba.kernels.runtime.compilation import inline, jit_function
from hslba.kernels.runtime.pointers import IndexPointer, Pointer, offset_pointer

SEQUENCE_START = 1
REPEATED_TRANSITION = 2  # the row equals the previous trial's, so its matrix can be reused


def get_transition_width(state_count: int) -> int:
    """Return the number of columns of `transition_cells`."""
    return 1 + state_count * (state_count - 1)


@inline
def _get_other_state(state: int, index: int) -> int:
    """Return element `index` of the states other than `state`."""
    return index if index < state else index + 1


@inline
def fill_transition_matrix(
    theta: Pointer, transition: IndexPointer, state_count: int, matrix: Pointer
) -> None:
    """Write the (from, to) `matrix` of one row of `transition_cells`.

    At the start of a sequence, every row of the matrix is `pi`.
    """
    matrix[0] = 1.0
    for i in range(state_count if state_count > 1 else 0):
        cells = offset_pointer(transition, 1 + i * (state_count - 1))
        matrix[i * state_count + i] = theta[cells[0]]
        exit_probability = 1 - theta[cells[0]]
        remainder = exit_probability
        for k in range(state_count - 2):
            destination = _get_other_state(i, k)
            matrix[i * state_count + destination] = exit_probability * theta[cells[1 + k]]
            remainder -= exit_probability * theta[cells[1 + k]]
        matrix[i * state_count + _get_other_state(i, state_count - 2)] = remainder
    if transition[0] & SEQUENCE_START:
        for i in range(state_count):
            remainder = 1.0
            for j in range(state_count - 1):
                matrix[i * state_count + j] = theta[transition[1 + j]]
                remainder -= theta[transition[1 + j]]
            matrix[i * state_count + state_count - 1] = remainder


@inline
def backpropagate_transitions(
    theta: Pointer, transition: IndexPointer, state_count: int, d_matrix: Pointer, d_theta: Pointer
) -> None:
    """Backpropagate `d_matrix` through `fill_transition_matrix`, adding to `d_theta`."""
    if transition[0] & SEQUENCE_START:
        for j in range(state_count - 1):
            d_initial = 0.0
            for i in range(state_count):
                row_start = i * state_count
                d_initial += d_matrix[row_start + j] - d_matrix[row_start + state_count - 1]
            d_theta[transition[1 + j]] += d_initial
    elif state_count > 1:
        for i in range(state_count):
            cells = offset_pointer(transition, 1 + i * (state_count - 1))
            d_row = offset_pointer(d_matrix, i * state_count)
            d_remainder = d_row[_get_other_state(i, state_count - 2)]
            d_exit = d_remainder
            for k in range(state_count - 2):
                d_switch = d_row[_get_other_state(i, k)] - d_remainder
                d_exit += theta[cells[1 + k]] * d_switch
                d_theta[cells[1 + k]] += (1 - theta[cells[0]]) * d_switch
            d_theta[cells[0]] += d_row[i] - d_exit


@jit_function
def simulate_states(
    rng: np.random.Generator,
    theta: np.ndarray,
    transition_cells: np.ndarray,
    state_count: int,
    out: np.ndarray,
) -> None:
    """Simulate one state sequence for each row of `theta`, unconditionally on the responses.

    Parameters
    ----------
    rng
        The random generator.
    theta
        (draw, cell) natural-scale values, C-contiguous.
    transition_cells
        (trial, column) flags and cells, C-contiguous.
    state_count
        The number of states.
    out
        (draw, trial) output of state indices.
    """
    matrix = np.empty(state_count * state_count)
    for draw in range(out.shape[0]):
        draw_theta = offset_pointer(theta, draw * theta.shape[1])
        state = 0
        for t in range(out.shape[1]):
            transition = offset_pointer(transition_cells, t * transition_cells.shape[1])
            fill_transition_matrix(draw_theta, transition, state_count, offset_pointer(matrix, 0))
            remainder = rng.random()
            probabilities = offset_pointer(matrix, state * state_count)
            state = 0
            for j in range(state_count - 1):
                remainder -= probabilities[j]
                state += remainder >= 0
            out[draw, t] = state
