"""The simplified Linear Ballistic Accumulator of Kucharský et al. (2021).

Each accumulator samples a drift from Normal(mean, sigma) truncated at zero, and finishes at
alpha / drift. The correct response has the mean drift `nu`, and the errors divide `1 - nu` equally.

In units of sigma, z is the drift required to finish at the given time minus the mean drift.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from hslba.families.family import Family, Responses
from hslba.families.parameter import BIAS, TAU, Parameter, log, logit
from hslba.kernels.emissions.emission import Scaled
from hslba.kernels.emissions.race import Accumulator, FloatTuple, Runner, race
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.special_functions import (
    INV_SQRT_2PI,
    exp,
    normal_cdf,
    normal_pdf,
    scaled_tail,
)


@inline
def _compute_mean_drift(nu: float, runner: Runner) -> tuple[float, float]:
    """Return the accumulator's mean drift and its derivative with respect to `nu`."""
    error_weight = 1 / (runner.choices - 1)
    return (nu, 1.0) if runner.correct else ((1 - nu) * error_weight, -error_weight)


@inline
def _standardize_drifts(parameters: FloatTuple, runner: Runner) -> tuple[float, float]:
    """Return the mean drift and the drift required to finish at `runner.time`, over `sigma`."""
    nu, alpha, sigma = parameters
    return _compute_mean_drift(nu, runner)[0] * (1 / sigma), alpha * (1 / sigma) * (1 / runner.time)


@inline
def _convert_partials(
    parameters: FloatTuple, runner: Runner, d_mean: float, d_log_required: float
) -> FloatTuple:
    """Convert partials of the standardized drifts to those of nu, alpha, sigma and time."""
    nu, alpha, sigma = parameters
    drift, drift_derivative = _compute_mean_drift(nu, runner)
    d_drift = d_mean * (1 / sigma)
    d_sigma = -(d_log_required + d_drift * drift) * (1 / sigma)
    d_nu = d_drift * drift_derivative
    return d_nu, d_log_required * (1 / alpha), d_sigma, -d_log_required * (1 / runner.time)


@inline
def finishing(parameters: FloatTuple, runner: Runner) -> Scaled:
    """Return the finishing-time density, required_drift phi(z) / (t Phi(mean))."""
    mean, required_drift = _standardize_drifts(parameters, runner)
    z = required_drift - mean
    inverse_normalizer = 1 / normal_cdf(mean)
    d_nu, d_alpha, d_sigma, d_time = _convert_partials(
        parameters, runner, z - normal_pdf(mean) * inverse_normalizer, 1 - required_drift * z
    )
    factor = INV_SQRT_2PI * inverse_normalizer * required_drift * (1 / runner.time)
    return Scaled(-0.5 * z * z, factor, (d_nu, d_alpha, d_sigma, d_time - 1 / runner.time))


@inline
def running(parameters: FloatTuple, runner: Runner) -> Scaled:
    """Return (Phi(z) - Phi(-mean)) / Phi(mean), with exp(-z^2 / 2) factored out for z < 0."""
    mean, required_drift = _standardize_drifts(parameters, runner)
    z = required_drift - mean
    inverse_normalizer = 1 / normal_cdf(mean)
    is_below_mean = z < 0
    gaussian_factor = exp(0.5 * required_drift * (z - mean) if is_below_mean else -0.5 * z * z)
    gaussian_at_zero = gaussian_factor if is_below_mean else exp(-0.5 * mean * mean)
    gaussian_at_required = 1.0 if is_below_mean else gaussian_factor
    tail = scaled_tail(abs(z)) * gaussian_at_required
    probability = (tail if is_below_mean else 1 - tail) - scaled_tail(abs(mean)) * gaussian_at_zero
    if required_drift * (1 + mean) < 1e-5:  # the difference cancels; the trapezoid rule is accurate
        gaussian_sum = gaussian_at_zero + gaussian_at_required
        probability = 0.5 * INV_SQRT_2PI * required_drift * gaussian_sum
    partial_scale = INV_SQRT_2PI / probability
    gaussian_difference = gaussian_at_zero - gaussian_at_required
    d_mean = gaussian_difference * partial_scale - normal_pdf(mean) * inverse_normalizer
    d_log_required = required_drift * gaussian_at_required * partial_scale
    partials = _convert_partials(parameters, runner, d_mean, d_log_required)
    exponent = -0.5 * z * z if is_below_mean else 0.0
    return Scaled(exponent, probability * inverse_normalizer, partials)


@inline
def draw(rng: np.random.Generator, parameters: FloatTuple, runner: Runner) -> float:
    """Sample a finishing time, rejecting drifts that are not positive."""
    nu, alpha, sigma = parameters
    drift = 0.0
    while drift <= 0:
        drift = _compute_mean_drift(nu, runner)[0] + sigma * rng.standard_normal()
    return alpha / drift


def guess(responses: Responses) -> dict[str, Any]:
    """Return initial values that approximately reproduce `responses`."""
    sigma = np.clip(0.7 * responses.spread, 0.1, 0.5)
    chance = 1 / responses.choices
    advantage = np.sqrt(2) * sigma * (ndtri(responses.accuracy) - ndtri(chance))
    nu = np.clip(chance + advantage * (1 - chance), 0.5 * chance, 0.9)
    alpha = (responses.median - responses.delay) * np.maximum(nu, chance + 0.55 * sigma)
    return {"nu": nu, "alpha": alpha, "sigma": sigma, "tau": responses.delay}


SIGMA = Parameter("sigma", log, "drift variability", 0.25, 0.5, 0.24)

SLBA = Family(
    name="slba",
    parameters=(
        Parameter(
            "nu",
            logit,
            "mean drift of the correct response",
            typical=(0.67, 0.5),
            spread=0.6,
            deviation=0.24,
            by_state=True,
            chance=lambda choice_count: 1 / choice_count,
            ceiling=0.9,
        ),
        Parameter("alpha", log, "threshold", (0.4, 0.13), 0.5, 0.2, by_state=True, time_exponent=1),
        SIGMA,
        TAU,
        BIAS,
    ),
    kernel=race(Accumulator(finishing, running, draw)),
    guess=guess,
)
