"""The racing diffusion model of Tillman et al. (2020), without start-point variability.

Each accumulator is a Wiener process with unit noise that finishes on reaching alpha, so its
finishing time has a Wald distribution. Its drift v is `drift + advantage / 2` for the correct
response and `drift - advantage / 2` for each error. With a negative drift it may never finish.
"""

import math
from typing import Any

import numpy as np

from hslba.families.family import Family, Responses
from hslba.families.parameter import BIAS, TAU, Parameter, identity, log
from hslba.families.race_helpers import (
    estimate_d_prime,
    estimate_winner_offset,
    get_advantage_weight,
    get_chance_advantage,
)
from hslba.kernels.emissions.emission import Scaled
from hslba.kernels.emissions.race import Accumulator, FloatTuple, Runner, race
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.special_functions import INV_SQRT_2PI, exp, scaled_tail


@inline
def _get_drift_and_threshold(parameters: FloatTuple, runner: Runner) -> tuple[float, float]:
    """Return the accumulator's drift v and threshold alpha."""
    advantage, alpha, drift = parameters
    return drift + get_advantage_weight(runner) * advantage, alpha


@inline
def finishing(parameters: FloatTuple, runner: Runner) -> Scaled:
    """Return the Wald density alpha phi(x) / t^1.5, where x = (v t - alpha) / sqrt(t)."""
    v, alpha = _get_drift_and_threshold(parameters, runner)
    inverse_time = 1 / runner.time
    overshoot = v * runner.time - alpha
    d_time = (0.5 * overshoot * (overshoot * inverse_time - 2 * v) - 1.5) * inverse_time
    d_advantage = -get_advantage_weight(runner) * overshoot
    partials = d_advantage, 1 / alpha + overshoot * inverse_time, -overshoot, d_time
    factor = INV_SQRT_2PI * alpha * inverse_time * math.sqrt(inverse_time)
    return Scaled(-0.5 * overshoot * overshoot * inverse_time, factor, partials)


@inline
def running(parameters: FloatTuple, runner: Runner) -> Scaled:
    """Return Phi(-x) - exp(2 alpha v) Phi(-y), where y = (v t + alpha) / sqrt(t).

    Both terms contain exp(-x^2 / 2), which is factored out for x > 0.
    """
    v, alpha = _get_drift_and_threshold(parameters, runner)
    inverse_time = 1 / runner.time
    inverse_sqrt_time = math.sqrt(inverse_time)
    x = (v * runner.time - alpha) * inverse_sqrt_time
    y = (v * runner.time + alpha) * inverse_sqrt_time
    is_upper_tail = x > 0
    gaussian_factor = 1.0 if is_upper_tail else exp(-0.5 * x * x)
    direct_term = scaled_tail(abs(x)) * gaussian_factor
    reflected_term = scaled_tail(abs(y)) * gaussian_factor
    reflected_term = reflected_term if y > 0 else exp(2 * alpha * v) - reflected_term
    # Where the difference cancels, use a bound from Mills' ratio that is tight for large x.
    lower_bound = (
        2 * INV_SQRT_2PI * alpha * inverse_sqrt_time / (y * y + 3) if is_upper_tail else 1e-16
    )
    difference = (direct_term if is_upper_tail else 1 - direct_term) - reflected_term
    probability = max(difference, lower_bound)
    normal_density = INV_SQRT_2PI * gaussian_factor * inverse_sqrt_time
    inverse_probability = 1 / probability
    d_v = -2 * alpha * reflected_term * inverse_probability
    d_alpha = 2 * (normal_density - v * reflected_term) * inverse_probability
    d_advantage = get_advantage_weight(runner) * d_v
    d_time = -alpha * normal_density * inverse_time * inverse_probability
    exponent = -0.5 * x * x if is_upper_tail else 0.0
    return Scaled(exponent, probability, (d_advantage, d_alpha, d_v, d_time))


@inline
def draw_first_passage_time(rng: np.random.Generator, drift: float, distance: float) -> float:
    """Sample a Wald time for `drift` >= 0 (Michael, Schucany and Haas, 1976)."""
    chi_square = rng.standard_normal() ** 2
    scaled_drift = drift * distance
    # The smaller root of (drift t - distance)^2 / t = chi_square, in a form without cancellation.
    sqrt_discriminant = math.sqrt(chi_square * (chi_square + 4 * scaled_drift))
    time = 2 * distance**2 / (2 * scaled_drift + chi_square + sqrt_discriminant)
    if rng.random() * (distance + drift * time) <= distance:
        return time
    return (distance / drift) ** 2 / time


@inline
def draw(rng: np.random.Generator, parameters: FloatTuple, runner: Runner) -> float:
    """Sample the accumulator's finishing time, which is infinite if it never finishes."""
    v, alpha = _get_drift_and_threshold(parameters, runner)
    if v < 0 and rng.random() >= exp(2 * alpha * v):
        return math.inf
    return draw_first_passage_time(rng, abs(v), alpha)


def guess(responses: Responses) -> dict[str, Any]:
    """Return initial values that approximately reproduce `responses`."""
    # A Wald time has the mean alpha / v and the coefficient of variation 1 / sqrt(alpha v).
    sqrt_time = np.sqrt(responses.median - responses.delay)
    alpha = sqrt_time / responses.spread
    drift = np.maximum(1 / responses.spread - estimate_winner_offset(responses), 0.5) / sqrt_time
    advantage = estimate_d_prime(responses) / sqrt_time
    return {"advantage": advantage, "alpha": alpha, "drift": drift, "tau": responses.delay}


RDM = Family(
    name="rdm",
    parameters=(
        Parameter(
            "advantage",
            identity,
            "drift of the correct response minus that of an error",
            typical=(2.0, 0.0),
            spread=1.5,
            deviation=0.6,
            by_state=True,
            chance=get_chance_advantage,
            time_exponent=-0.5,
        ),
        Parameter(
            "alpha", log, "threshold", (1.6, 0.7), 0.6, 0.24, by_state=True, time_exponent=0.5
        ),
        Parameter(
            "drift",
            log,
            "average of the two drifts",
            3.0,
            0.6,
            0.24,
            by_state=True,
            time_exponent=-0.5,
        ),
        TAU,
        BIAS,
    ),
    kernel=race(Accumulator(finishing, running, draw)),
    guess=guess,
)
