"""The lognormal race of Heathcote and Love (2012).

An accumulator's log finishing time is Normal(log(alpha) -+ advantage / 2, sdlog), with the minus
sign for the correct response.
"""

from typing import Any

import numpy as np

from hslba.families.family import Family, Responses
from hslba.families.lognormal import compute_lognormal_density, compute_lognormal_survivor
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
from hslba.kernels.runtime.special_functions import exp
from hslba.kernels.runtime.special_functions import log as ln


@inline
def _compute_meanlog(parameters: FloatTuple, runner: Runner) -> float:
    """Return the mean of the accumulator's log finishing time."""
    advantage, alpha, _ = parameters
    return ln(alpha) - get_advantage_weight(runner) * advantage


@inline
def _convert_partials(result: Scaled, parameters: FloatTuple, runner: Runner) -> Scaled:
    """Replace the partial of meanlog with those of `advantage` and `alpha`."""
    _, alpha, _ = parameters
    d_meanlog, d_sdlog, d_time = result.partials
    partials = -get_advantage_weight(runner) * d_meanlog, d_meanlog * (1 / alpha), d_sdlog, d_time
    return Scaled(result.exponent, result.factor, partials)


@inline
def finishing(parameters: FloatTuple, runner: Runner) -> Scaled:
    """Return the accumulator's finishing-time density."""
    _, _, sdlog = parameters
    result = compute_lognormal_density(_compute_meanlog(parameters, runner), sdlog, runner.time)
    return _convert_partials(result, parameters, runner)


@inline
def running(parameters: FloatTuple, runner: Runner) -> Scaled:
    """Return the probability that the accumulator has not finished."""
    _, _, sdlog = parameters
    result = compute_lognormal_survivor(_compute_meanlog(parameters, runner), sdlog, runner.time)
    return _convert_partials(result, parameters, runner)


@inline
def draw(rng: np.random.Generator, parameters: FloatTuple, runner: Runner) -> float:
    """Sample the accumulator's finishing time."""
    _, _, sdlog = parameters
    return exp(_compute_meanlog(parameters, runner) + sdlog * rng.standard_normal())


def guess(responses: Responses) -> dict[str, Any]:
    """Return initial values that approximately reproduce `responses`."""
    sdlog = 1.2 * responses.spread  # the minimum of several times has a smaller SD than each
    alpha = (responses.median - responses.delay) * np.exp(sdlog * estimate_winner_offset(responses))
    advantage = sdlog * estimate_d_prime(responses)
    return {"advantage": advantage, "alpha": alpha, "sdlog": sdlog, "tau": responses.delay}


LNR = Family(
    name="lnr",
    parameters=(
        Parameter(
            "advantage",
            identity,
            "log ratio of an error's median time to the correct one's",
            typical=(0.6, 0.0),
            spread=0.5,
            deviation=0.2,
            by_state=True,
            chance=get_chance_advantage,
        ),
        Parameter(
            "alpha", log, "median finishing time", (0.7, 0.22), 0.7, 0.24, by_state=True, unit="s"
        ),
        Parameter("sdlog", log, "standard deviation of log finishing time", 0.45, 0.5, 0.24),
        TAU,
        BIAS,
    ),
    kernel=race(Accumulator(finishing, running, draw)),
    guess=guess,
)
