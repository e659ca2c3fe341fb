"""Guessing: one ballistic accumulator determines the time, and the response is uniformly random.

Its drift is Normal(1, sigma) truncated at zero, where 1 is the sum of the sLBA's mean drifts, and
its start point is the LBA's. So it shares `sigma` and `tau` with "slba", and `start` and `tau`
with "lba".
"""

import math
from typing import Any

import numpy as np

from hslba.families.ballistic_accumulator import (
    START,
    compute_density,
    compute_survivor,
    draw_finishing_time,
)
from hslba.families.family import Family, Responses
from hslba.families.parameter import TAU, Parameter, log
from hslba.families.slba import SIGMA
from hslba.kernels.emissions.emission import Kernel, Scaled, Trial
from hslba.kernels.emissions.race import MIN_DECISION_TIME, FloatTuple
from hslba.kernels.runtime.compilation import inline


@inline
def _standardize_inputs(parameters: FloatTuple, trial: Trial) -> tuple[float, float, float, float]:
    """Return the mean drift and distance in units of `sigma`, `start` and the decision time."""
    alpha, sigma, start, tau = parameters
    return 1 / sigma, alpha * (1 / sigma), start, max(trial.rt - tau, MIN_DECISION_TIME)


@inline
def _convert_partials(parameters: FloatTuple, partials: FloatTuple) -> FloatTuple:
    """Convert partials of the standardized inputs to those of the family's parameters."""
    alpha, sigma, _, _ = parameters
    d_mean, d_distance, d_start, d_time = partials
    inverse_sigma = 1 / sigma
    d_alpha = d_distance * inverse_sigma
    d_sigma = -(d_mean + d_distance * alpha) * inverse_sigma * inverse_sigma
    return d_alpha, d_sigma, d_start, -d_time


@inline
def density(parameters: FloatTuple, trial: Trial) -> Scaled:
    """Return the finishing-time density times the chance probability of the response."""
    _, _, _, tau = parameters
    exponent, factor, partials = compute_density(*_standardize_inputs(parameters, trial))
    response_probability = 1 / trial.choices if trial.correct else 1 - 1 / trial.choices
    exponent = exponent if trial.rt > tau else -math.inf
    return Scaled(exponent, factor * response_probability, _convert_partials(parameters, partials))


@inline
def survivor(parameters: FloatTuple, trial: Trial) -> Scaled:
    """Return the probability of no response by `trial.rt`."""
    exponent, factor, partials = compute_survivor(*_standardize_inputs(parameters, trial))
    return Scaled(exponent, factor, _convert_partials(parameters, partials))


@inline
def draw(rng: np.random.Generator, parameters: FloatTuple, trial: Trial) -> tuple[float, bool]:
    """Sample a response time and whether the response is correct."""
    _, _, _, tau = parameters
    mean, distance, start, _ = _standardize_inputs(parameters, trial)
    decision_time = draw_finishing_time(rng, mean, distance, start)
    return tau + decision_time, rng.random() * trial.choices < 1


def guess(responses: Responses) -> dict[str, Any]:
    """Return initial values that approximately reproduce the times in `responses`."""
    sigma = np.clip(0.7 * responses.spread, 0.1, 0.5)
    return {"alpha": responses.median - responses.delay, "sigma": sigma, "tau": responses.delay}


GUESS = Family(
    name="guess",
    parameters=(
        Parameter(
            "alpha",
            log,
            "mean distance to the threshold",
            (0.5, 0.18),
            0.7,
            0.24,
            by_state=True,
            time_exponent=1,
        ),
        SIGMA,
        START,
        TAU,
    ),
    kernel=Kernel(density, survivor, draw),
    guess=guess,
)
