"""A lognormal response time and an independent choice, as in Dutilh et al. (2011).

log(rt) ~ Normal(meanlog, sdlog), and the response is correct with probability `accuracy`.
Below, z = (log(time) - meanlog) / sdlog.
"""

import math
from typing import Any

import numpy as np

from hslba.families.family import Family, Responses
from hslba.families.parameter import Parameter, identity, log, logit
from hslba.kernels.emissions.emission import Kernel, Scaled, Trial
from hslba.kernels.emissions.race import MIN_DECISION_TIME, FloatTuple
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.special_functions import INV_SQRT_2PI, exp, scaled_tail
from hslba.kernels.runtime.special_functions import log as ln


@inline
def compute_lognormal_density(meanlog: float, sdlog: float, time: float) -> Scaled:
    """Compute the lognormal density, with partials with respect to the three arguments."""
    inverse_sd = 1 / sdlog
    inverse_time = 1 / time
    z = (ln(time) - meanlog) * inverse_sd
    partials = z * inverse_sd, (z * z - 1) * inverse_sd, -(z * inverse_sd + 1) * inverse_time
    return Scaled(-0.5 * z * z, INV_SQRT_2PI * inverse_sd * inverse_time, partials)


@inline
def compute_lognormal_survivor(meanlog: float, sdlog: float, time: float) -> Scaled:
    """Compute Phi(-z), with partials with respect to the three arguments.

    For z > 0, exp(-z^2 / 2) is factored out.
    """
    z = (ln(time) - meanlog) * (1 / sdlog)
    gaussian_factor = 1.0 if z > 0 else exp(-0.5 * z * z)
    tail = scaled_tail(abs(z))
    probability = tail if z > 0 else 1 - tail * gaussian_factor
    d_meanlog = INV_SQRT_2PI * gaussian_factor / (probability * sdlog)
    exponent = -0.5 * z * z if z > 0 else 0.0
    return Scaled(exponent, probability, (d_meanlog, d_meanlog * z, -d_meanlog * (1 / time)))


@inline
def density(parameters: FloatTuple, trial: Trial) -> Scaled:
    """Return the lognormal density times the probability of the response."""
    meanlog, sdlog, accuracy = parameters
    time = max(trial.rt, MIN_DECISION_TIME)
    exponent, factor, partials = compute_lognormal_density(meanlog, sdlog, time)
    response_probability = accuracy if trial.correct else 1 - accuracy
    # The lower bound keeps the partial finite when `accuracy` is fixed at 0 or 1.
    d_accuracy = (1.0 if trial.correct else -1.0) / max(response_probability, 1e-100)
    exponent = exponent + ln(response_probability) if trial.rt > 0 else -math.inf
    return Scaled(exponent, factor, (partials[0], partials[1], d_accuracy))


@inline
def survivor(parameters: FloatTuple, trial: Trial) -> Scaled:
    """Return the probability of no response by `trial.rt`."""
    meanlog, sdlog, _ = parameters
    time = max(trial.rt, MIN_DECISION_TIME)
    exponent, factor, partials = compute_lognormal_survivor(meanlog, sdlog, time)
    return Scaled(exponent, factor, (partials[0], partials[1], 0.0))


@inline
def draw(rng: np.random.Generator, parameters: FloatTuple, trial: Trial) -> tuple[float, bool]:
    """Sample a response time and whether the response is correct."""
    meanlog, sdlog, accuracy = parameters
    return exp(meanlog + sdlog * rng.standard_normal()), rng.random() < accuracy


def guess(responses: Responses) -> dict[str, Any]:
    """Return initial values that approximately reproduce `responses`."""
    sdlog = responses.spread * (1 - responses.delay / responses.median)
    return {"meanlog": np.log(responses.median), "sdlog": sdlog, "accuracy": responses.accuracy}


LOGNORMAL = Family(
    name="lognormal",
    parameters=(
        Parameter(
            "meanlog",
            identity,
            "mean of log seconds",
            (-0.5, -1.3),
            0.6,
            0.2,
            by_state=True,
            time_exponent=1,
            is_logarithm=True,
        ),
        Parameter("sdlog", log, "standard deviation of log seconds", 0.3, 0.5, 0.24, by_state=True),
        Parameter(
            "accuracy",
            logit,
            "probability of the correct response",
            typical=(0.85, 0.5),
            spread=1.0,
            deviation=0.5,
            by_state=True,
            chance=lambda choice_count: 1 / choice_count,
        ),
    ),
    kernel=Kernel(density, survivor, draw),
    guess=guess,
)
