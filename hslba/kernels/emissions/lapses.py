"""The lapse distribution: a uniform choice at a Lomax response time, in every state."""

import numpy as np

from hslba.kernels.runtime.compilation import jit_function

SHAPE = 2.0
SCALE = 2.0  # seconds


def compute_survivor(rt: np.ndarray) -> np.ndarray:
    """Return the probability that a lapse is slower than `rt`, in seconds."""
    return (1 + rt / SCALE) ** -SHAPE


def compute_density(rt: np.ndarray, correct: np.ndarray, choice_count: int) -> np.ndarray:
    """Return the joint density of a lapse's response time and accuracy.

    Parameters
    ----------
    rt
        (observation,) response times in seconds.
    correct
        (observation,) true for the correct response, false for any error.
    choice_count
        The number of response alternatives.

    Returns
    -------
    numpy.ndarray
        (observation,) densities.
    """
    response_count = np.where(correct, 1, choice_count - 1)
    return SHAPE / (SCALE + rt) * compute_survivor(rt) * response_count / choice_count


@jit_function
def simulate_lapses(
    rng: np.random.Generator,
    theta: np.ndarray,
    cell_indices: np.ndarray,
    choice_count: float,
    emission_state: np.ndarray,
    rt: np.ndarray,
    correct: np.ndarray,
) -> None:
    """Draw which trials are lapses, and their responses.

    Parameters
    ----------
    rng
        The random generator.
    theta
        (draw, cell) natural-scale values.
    cell_indices
        (state, trial) cells of the lapse rate.
    choice_count
        The number of response alternatives.
    emission_state
        (draw, trial) states; a lapse's entry is overwritten with -1.
    rt, correct
        (draw, trial) outputs, written for lapses only.
    """
    for draw in range(emission_state.shape[0]):
        for t in range(emission_state.shape[1]):
            if rng.random() < theta[draw, cell_indices[emission_state[draw, t], t]]:
                emission_state[draw, t] = -1
                rt[draw, t] = SCALE * ((1 - rng.random()) ** (-1 / SHAPE) - 1)
                correct[draw, t] = rng.random() * choice_count < 1
