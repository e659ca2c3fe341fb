"""Helpers for races in which the correct accumulator has an `advantage`, which is 0 at chance."""

import numpy as np
from scipy.special import ndtri

from hslba.families.family import Responses
from hslba.kernels.emissions.race import Runner
from hslba.kernels.runtime.compilation import inline


@inline
def get_advantage_weight(runner: Runner) -> float:
    """Return the coefficient of `advantage` for the accumulator."""
    return 0.5 if runner.correct else -0.5


def get_chance_advantage(choice_count: int) -> float:
    """Return the `advantage` that gives chance accuracy, which is 0 for any `choice_count`."""
    return 0.0


def estimate_d_prime(responses: Responses) -> np.ndarray:
    """Approximate the d' that gives `responses.accuracy`; exact for two choices."""
    return np.sqrt(2) * (ndtri(responses.accuracy) - ndtri(1 / responses.choices))


def estimate_winner_offset(responses: Responses) -> np.ndarray:
    """Approximate the maximum of unit normals with means d'/2 (correct) and -d'/2 (each error)."""
    half_d_prime = estimate_d_prime(responses) / 2
    return np.maximum(half_d_prime, ndtri(0.5 ** (1 / responses.choices)) - half_d_prime)
