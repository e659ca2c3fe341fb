"""A race between independent accumulators, built from the functions of a single accumulator."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hslba.kernels.emissions.emission import Kernel, Scaled, Trial
from hslba.kernels.emissions.partial_counts import build_accumulator_check
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.special_functions import exp, log
from hslba.kernels.runtime.vectors import add_scaled_tuple

#: Decision times are clamped to at least this many seconds, so that partials stay finite.
MIN_DECISION_TIME = 1e-12

type FloatTuple = tuple[float, ...]


class Runner(NamedTuple):
    """The inputs of an accumulator's functions, other than its parameters.

    Attributes
    ----------
    time
        The decision time in seconds.
    correct
        Whether this accumulator is that of the correct response.
    choices
        The number of response alternatives.
    """

    time: float
    correct: bool
    choices: float


class Accumulator(NamedTuple):
    """Compiled functions of `(parameters, runner)`, where the second parameter is the threshold.

    Attributes
    ----------
    finishing
        The density of the finishing time, as a `Scaled` whose partial derivatives are with
        respect to each parameter and then to time.
    running
        The probability that the accumulator has not finished, likewise.
    draw
        Takes a `numpy.random.Generator` first, and returns a finishing time.
    """

    finishing: Callable[..., Scaled]
    running: Callable[..., Scaled]
    draw: Callable[..., float]


@inline
def _get_accumulator_inputs(
    parameters: FloatTuple, trial: Trial, is_correct: bool
) -> tuple[FloatTuple, Runner, float, float]:
    """Return an accumulator's parameters, runner, threshold multiplier and weight of `bias`."""
    bias_weight = 0.5 * trial.side if is_correct else -0.5 * trial.side
    threshold_multiplier = exp(bias_weight * parameters[-1])
    time = trial.rt - parameters[-2]
    clamped_time = time if time > MIN_DECISION_TIME else MIN_DECISION_TIME
    runner = Runner(clamped_time, is_correct, trial.choices)
    threshold = parameters[1] * threshold_multiplier
    accumulator_parameters = (parameters[0], threshold) + parameters[2:-2]  # noqa: RUF005
    return accumulator_parameters, runner, threshold_multiplier, bias_weight


@inline
def _multiply_scaled(left: Scaled, right: Scaled) -> Scaled:
    partials = add_scaled_tuple(left.partials, 1.0, right.partials)
    return Scaled(left.exponent + right.exponent, left.factor * right.factor, partials)


@inline
def _multiply_by_power(left: Scaled, right: Scaled, power: float) -> Scaled:
    """Return left * right^power."""
    exponent = left.exponent + power * (right.exponent + log(right.factor))
    return Scaled(exponent, left.factor, add_scaled_tuple(left.partials, power, right.partials))


def _build_race_term(function_name: str, function: Callable[..., Scaled]) -> Callable[..., Scaled]:
    """Wrap an accumulator's function so that its partials are those of the race's parameters."""
    check_partial_count = build_accumulator_check(function_name)

    @inline
    def evaluate_term(parameters: FloatTuple, trial: Trial, is_correct: bool) -> Scaled:
        accumulator_parameters, runner, threshold_multiplier, bias_weight = _get_accumulator_inputs(
            parameters, trial, is_correct
        )
        exponent, factor, partials = function(accumulator_parameters, runner)
        check_partial_count(partials, accumulator_parameters)
        d_threshold = partials[1] * threshold_multiplier
        d_tau = -partials[-1]
        d_bias = partials[1] * accumulator_parameters[1] * bias_weight
        race_partials = (partials[0], d_threshold) + partials[2:-1] + (d_tau, d_bias)  # noqa: RUF005
        return Scaled(exponent, factor, race_partials)

    return evaluate_term


def race(accumulator: Accumulator) -> Kernel:
    """Build the kernel of a race with one accumulator per response.

    Parameters
    ----------
    accumulator
        The functions of a single accumulator.

    Returns
    -------
    Kernel
        For a family whose parameters are the accumulator's, then `tau` and `bias`.
    """
    evaluate_finishing = _build_race_term("finishing", accumulator.finishing)
    evaluate_running = _build_race_term("running", accumulator.running)
    draw_finishing_time = accumulator.draw

    @inline
    def multiply_remaining_survivors(pair: Scaled, parameters: FloatTuple, trial: Trial) -> Scaled:
        """Every accumulator after the first two is that of an error, and has not finished."""
        if trial.choices == 2:
            return pair
        error_survivor = evaluate_running(parameters, trial, False)
        return _multiply_by_power(pair, error_survivor, trial.choices - 2)

    @inline
    def compute_density(parameters: FloatTuple, trial: Trial) -> Scaled:
        winner = evaluate_finishing(parameters, trial, trial.correct)
        loser = evaluate_running(parameters, trial, not trial.correct)
        pair = _multiply_scaled(winner, loser)
        exponent, factor, partials = multiply_remaining_survivors(pair, parameters, trial)
        response_count = 1.0 if trial.correct else trial.choices - 1
        is_possible = trial.rt > parameters[-2]
        return Scaled(exponent if is_possible else -math.inf, factor * response_count, partials)

    @inline
    def compute_survivor(parameters: FloatTuple, trial: Trial) -> Scaled:
        correct_survivor = evaluate_running(parameters, trial, True)
        error_survivor = evaluate_running(parameters, trial, False)
        pair = _multiply_scaled(correct_survivor, error_survivor)
        return multiply_remaining_survivors(pair, parameters, trial)

    @inline
    def draw_response(
        rng: np.random.Generator, parameters: FloatTuple, trial: Trial
    ) -> tuple[float, bool]:
        accumulator_parameters, runner, _, _ = _get_accumulator_inputs(parameters, trial, True)
        correct_time = draw_finishing_time(rng, accumulator_parameters, runner)
        error_time = math.inf
        accumulator_parameters, runner, _, _ = _get_accumulator_inputs(parameters, trial, False)
        for _ in range(int(trial.choices) - 1):
            error_time = min(error_time, draw_finishing_time(rng, accumulator_parameters, runner))
        return parameters[-2] + min(correct_time, error_time), correct_time < error_time

    return Kernel(compute_density, compute_survivor, draw_response)
