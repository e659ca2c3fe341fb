"""The diffusion decision model of Ratcliff (1978), without between-trial variability.

A Wiener process with unit noise drifts toward the correct response, between boundaries alpha apart.
`bias` is the log ratio of the start point's distances from the first response and the second.

The drift keeps its sign with probability `aim`, which is fixed at 1. A state at chance fixes it at
1/2, and so drifts toward a random response. (Zero drift also gives chance accuracy, but its times
vary far more than fast guesses do, and `tau` then has a posterior mode at each early response.)

`wiener_series` defines the standardized inputs `scaled_drift`, w and u. `boundary_sign` is 1 for
the correct response's boundary and -1 for the error's.
"""

import dataclasses
import math
from typing import Any

import numpy as np
from scipy.special import exprel

from hslba.families.family import Family, Responses
from hslba.families.parameter import BIAS, TAU, Parameter, identity, log, logit
from hslba.families.rdm import draw_first_passage_time
from hslba.families.wiener_series import compute_standard_survivor, compute_zero_drift_density
from hslba.kernels.emissions.emission import Kernel, Scaled, Trial
from hslba.kernels.emissions.race import MIN_DECISION_TIME, FloatTuple
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.special_functions import INV_SQRT_2PI, exp
from hslba.kernels.runtime.vectors import add_scaled_tuple

# Beyond this bias the start point would round to a boundary, where every series is 0.
_MAX_BIAS = 25.0
# Bounds only a mixture component of weight 0, to keep the partial of that weight finite.
_MAX_LOG_RATIO = 200.0


@inline
def _standardize_inputs(
    parameters: FloatTuple, trial: Trial, boundary_sign: float
) -> tuple[float, float, float]:
    """Return `scaled_drift`, w and u for the boundary that `boundary_sign` selects."""
    drift, alpha, _, tau, bias = parameters
    w = 1 / (1 + exp(-boundary_sign * trial.side * min(max(bias, -_MAX_BIAS), _MAX_BIAS)))
    scaled_drift = boundary_sign * drift * alpha
    return scaled_drift, w, max(trial.rt - tau, MIN_DECISION_TIME) * (1 / (alpha * alpha))


@inline
def _convert_partials(
    parameters: FloatTuple, trial: Trial, boundary_sign: float, partials: FloatTuple
) -> FloatTuple:
    """Convert partials of `scaled_drift`, w, u and `aim` to those of the family's parameters."""
    drift, alpha = parameters[:2]
    d_scaled_drift, d_w, d_u, d_aim = partials
    _, w, u = _standardize_inputs(parameters, trial, boundary_sign)
    d_alpha = boundary_sign * drift * d_scaled_drift - 2 * u * d_u * (1 / alpha)
    d_bias = boundary_sign * trial.side * w * (1 - w) * d_w
    d_drift = boundary_sign * alpha * d_scaled_drift
    return d_drift, d_alpha, d_aim, -d_u * (1 / (alpha * alpha)), d_bias


@inline
def _mix_drift_signs(aim: float, same_sign: Scaled, flipped_sign: Scaled) -> Scaled:
    """Return aim same_sign + (1 - aim) flipped_sign, with the partial of `aim` appended."""
    use_same_exponent = (aim == 1) | ((aim > 0) & (same_sign.exponent > flipped_sign.exponent))
    exponent = same_sign.exponent if use_same_exponent else flipped_sign.exponent
    same_term = same_sign.factor * exp(min(same_sign.exponent - exponent, _MAX_LOG_RATIO))
    flipped_term = flipped_sign.factor * exp(min(flipped_sign.exponent - exponent, _MAX_LOG_RATIO))
    total = aim * same_term + (1 - aim) * flipped_term
    partials = add_scaled_tuple((0.0, 0.0, 0.0), aim * same_term * (1 / total), same_sign.partials)
    flipped_weight = (1 - aim) * flipped_term * (1 / total)
    d_scaled_drift, d_w, d_u = add_scaled_tuple(partials, flipped_weight, flipped_sign.partials)
    d_aim = (same_term - flipped_term) * (1 / total)
    return Scaled(exponent, total, (d_scaled_drift, d_w, d_u, d_aim))


@inline
def density(parameters: FloatTuple, trial: Trial) -> Scaled:
    """Return the zero-drift density times exp(scaled_drift w - scaled_drift^2 u / 2)."""
    _, alpha, aim, tau, _ = parameters
    boundary_sign = 1.0 if trial.correct else -1.0
    scaled_drift, w, u = _standardize_inputs(parameters, trial, boundary_sign)
    zero_drift = compute_zero_drift_density(w, u)
    same_sign = Scaled(scaled_drift * w, 1.0, (w, scaled_drift, 0.0))
    flipped_sign = Scaled(-scaled_drift * w, 1.0, (-w, -scaled_drift, 0.0))
    drift_term = _mix_drift_signs(aim, same_sign, flipped_sign)
    d_w, d_u = zero_drift.partials
    standard_partials = add_scaled_tuple(
        drift_term.partials,
        1.0,
        (-scaled_drift * u, d_w, d_u - 0.5 * scaled_drift * scaled_drift, 0.0),
    )
    partials = _convert_partials(parameters, trial, boundary_sign, standard_partials)
    # The Jacobian du / dt = 1 / alpha^2 contributes to the partial of alpha.
    partials = add_scaled_tuple(partials, -2 / alpha, (0.0, 1.0, 0.0, 0.0, 0.0))
    exponent = zero_drift.exponent + drift_term.exponent - 0.5 * scaled_drift * scaled_drift * u
    factor = zero_drift.factor * drift_term.factor * (1 / (alpha * alpha))
    return Scaled(exponent if trial.rt > tau else -math.inf, factor, partials)


@inline
def survivor(parameters: FloatTuple, trial: Trial) -> Scaled:
    """Return the probability of no response by `trial.rt`."""
    drift, _, aim, _, _ = parameters
    boundary_sign = -1.0 if drift < 0 else 1.0  # both series require scaled_drift >= 0
    scaled_drift, w, u = _standardize_inputs(parameters, trial, boundary_sign)
    # Flipping the drift's sign is equivalent to swapping the boundaries.
    swapped = compute_standard_survivor(scaled_drift, 1 - w, u)
    d_scaled_drift, d_w, d_u = swapped.partials
    flipped_sign = Scaled(swapped.exponent, swapped.factor, (d_scaled_drift, -d_w, d_u))
    same_sign = compute_standard_survivor(scaled_drift, w, u)
    exponent, factor, partials = _mix_drift_signs(aim, same_sign, flipped_sign)
    return Scaled(exponent, factor, _convert_partials(parameters, trial, boundary_sign, partials))


@inline
def draw(rng: np.random.Generator, parameters: FloatTuple, trial: Trial) -> tuple[float, bool]:
    """Sample the boundary, then its time by rejection, in at most two proposals on average.

    Given the boundary, the time does not depend on the drift's sign. The proposal is the
    single-boundary first-passage time, accepted with the probability that such a path does not
    cross the other boundary.
    """
    drift, alpha, aim, tau, _ = parameters
    boundary_sign = -1.0 if drift < 0 else 1.0
    scaled_drift, w, _ = _standardize_inputs(parameters, trial, boundary_sign)
    if rng.random() >= aim:
        boundary_sign = -boundary_sign
        w = 1 - w
    absorption_probability = (
        math.expm1(-2 * scaled_drift * (1 - w)) / math.expm1(-2 * scaled_drift)
        if scaled_drift > 1e-100
        else 1 - w
    )
    if rng.random() >= absorption_probability:
        boundary_sign = -boundary_sign
        w = 1 - w
    while True:
        u = draw_first_passage_time(rng, scaled_drift, w)
        exponent, factor, _ = compute_zero_drift_density(w, u)
        acceptance_probability = (
            factor * exp(exponent + 0.5 * w * w / u) * u * math.sqrt(u) / (INV_SQRT_2PI * w)
        )
        if not rng.random() > acceptance_probability:  # negated so that NaN exits
            return tau + u * alpha**2, boundary_sign > 0


def guess(responses: Responses) -> dict[str, Any]:
    """Return initial values that approximately reproduce `responses`."""
    # Without bias, logit(accuracy) = scaled_drift and E[u] = tanh(scaled_drift / 2) /
    # (2 scaled_drift). The lower bound is for the guessing state, which has drift at chance too.
    scaled_drift = np.maximum(logit.forward(responses.accuracy), 2.5)
    mean_u = exprel(scaled_drift) / (2 * (1 + np.exp(scaled_drift)))
    alpha = np.sqrt((responses.median - responses.delay) / mean_u)
    return {"drift": scaled_drift / alpha, "alpha": alpha, "tau": responses.delay}


DDM = Family(
    name="ddm",
    parameters=(
        Parameter(
            "drift", identity, "drift rate", (1.8, 4.0), 1.2, 0.6, by_state=True, time_exponent=-0.5
        ),
        Parameter(
            "alpha",
            log,
            "boundary separation",
            (1.3, 0.9),
            0.5,
            0.2,
            by_state=True,
            time_exponent=0.5,
        ),
        Parameter(
            "aim",
            logit,
            "probability that the drift is towards the correct response",
            typical=(0.9, 0.5),
            spread=1.0,
            deviation=0.5,
            by_state=True,
            held=1.0,
            chance=lambda choice_count: 1 / choice_count,
        ),
        # At low accuracy the density rises sharply after tau, so a slow state needs a larger tau.
        dataclasses.replace(TAU, typical=(0.28, 0.14), spread=0.5, deviation=0.2, by_state=True),
        BIAS,
    ),
    kernel=Kernel(density, survivor, draw),
    guess=guess,
    most_choices=2,
)
