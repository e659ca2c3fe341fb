"""The most probable state sequence."""

import math

import numpy as np

from hslba.kernels.hmm.transitions import fill_transition_matrix
from hslba.kernels.runtime.compilation import jit_function
from hslba.kernels.runtime.pointers import offset_pointer


@jit_function
def compute_viterbi_path(
    theta: np.ndarray, transition_cells: np.ndarray, density: np.ndarray
) -> np.ndarray:
    """Return the most probable state sequence, by the Viterbi algorithm.

    Parameters
    ----------
    theta
        (cell,) natural-scale values, contiguous.
    transition_cells
        (trial, column) flags and cells, as `transitions` describes; C-contiguous.
    density
        (trial, state) emission densities, up to a factor per trial.

    Returns
    -------
    numpy.ndarray
        (trial,) state indices.
    """
    trial_count, state_count = density.shape
    matrix = np.empty(state_count * state_count)
    scores = np.zeros(state_count)
    next_scores = np.empty(state_count)
    backpointers = np.zeros((trial_count, state_count), np.int8)
    path = np.empty(trial_count, np.int8)
    best_state = 0
    for t in range(trial_count):
        transition = offset_pointer(transition_cells, t * transition_cells.shape[1])
        fill_transition_matrix(
            offset_pointer(theta, 0), transition, state_count, offset_pointer(matrix, 0)
        )
        best_state = 0
        for j in range(state_count):
            next_scores[j] = -math.inf
            for i in range(state_count):
                score = scores[i] + math.log(matrix[i * state_count + j] * density[t, j])
                if score > next_scores[j]:
                    next_scores[j] = score
                    backpointers[t, j] = i
            best_state = j if next_scores[j] > next_scores[best_state] else best_state
        for j in range(state_count):
            scores[j] = next_scores[j] - next_scores[best_state]
    for t in range(trial_count - 1, -1, -1):
        path[t] = best_state
        best_state = backpointers[t, best_state]
    return path
