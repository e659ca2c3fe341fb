"""The Linear Ballistic Accumulator of Brown and Heathcote (2008), with positive drifts.

Each accumulator samples a drift from Normal(mean, 1) truncated at zero, which fixes the scale. The
mean is `drift + advantage / 2` for the correct response and `drift - advantage / 2` for each error.
It starts uniformly between 0 and A and finishes at b, where alpha = b - A / 2 and start = A / b.
With `start` at 0 it is the sLBA, in units of that model's sigma.
"""

from typing import Any

import numpy as np

from hslba.families.ballistic_accumulator import (
    START,
    compute_density,
    compute_survivor,
    draw_finishing_time,
)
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


@inline
def _convert_partials(result: Scaled, runner: Runner) -> Scaled:
    """Replace the partial of the mean drift with those of `advantage` and `drift`."""
    d_mean, d_alpha, d_start, d_time = result.partials
    partials = get_advantage_weight(runner) * d_mean, d_alpha, d_mean, d_start, d_time
    return Scaled(result.exponent, result.factor, partials)


@inline
def finishing(parameters: FloatTuple, runner: Runner) -> Scaled:
    """Return the accumulator's finishing-time density."""
    advantage, alpha, drift, start = parameters
    mean = drift + get_advantage_weight(runner) * advantage
    return _convert_partials(compute_density(mean, alpha, start, runner.time), runner)


@inline
def running(parameters: FloatTuple, runner: Runner) -> Scaled:
    """Return the probability that the accumulator has not finished."""
    advantage, alpha, drift, start = parameters
    mean = drift + get_advantage_weight(runner) * advantage
    return _convert_partials(compute_survivor(mean, alpha, start, runner.time), runner)


@inline
def draw(rng: np.random.Generator, parameters: FloatTuple, runner: Runner) -> float:
    """Sample the accumulator's finishing time."""
    advantage, alpha, drift, start = parameters
    return draw_finishing_time(rng, drift + get_advantage_weight(runner) * advantage, alpha, start)


def guess(responses: Responses) -> dict[str, Any]:
    """Return initial values that approximately reproduce `responses`."""
    # The winning drift has an SD near 1, so its mean is near 1 / SD of the log decision time.
    winner_offset = estimate_winner_offset(responses)
    drift = np.maximum(1 / responses.spread - winner_offset, 1.0)
    alpha = (responses.median - responses.delay) * (drift + winner_offset)
    advantage = estimate_d_prime(responses)
    return {"advantage": advantage, "alpha": alpha, "drift": drift, "tau": responses.delay}


LBA = Family(
    name="lba",
    parameters=(
        Parameter(
            "advantage",
            identity,
            "mean drift of the correct response minus that of an error",
            typical=(1.5, 0.0),
            spread=1.2,
            deviation=0.5,
            by_state=True,
            chance=get_chance_advantage,
        ),
        Parameter(
            "alpha",
            log,
            "mean distance to the threshold",
            (1.5, 0.35),
            0.7,
            0.24,
            by_state=True,
            time_exponent=1,
        ),
        Parameter(
            "drift", log, "average of the two mean drifts", (2.5, 2.0), 0.5, 0.24, by_state=True
        ),
        START,
        TAU,
        BIAS,
    ),
    kernel=race(Accumulator(finishing, running, draw)),
    guess=guess,
)
