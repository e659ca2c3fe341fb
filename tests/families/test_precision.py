"""Each density and survivor against its textbook formula in arbitrary precision."""

from pathlib import Path

import mpmath as mp
import numpy as np
import pytest

from hslba.families import FAMILIES
from hslba.kernels.emissions.emission import SegmentKind

DECISION_TIMES = [1e-3, 0.01, 0.05, 0.2, 0.45, 0.7, 1.5, 5.0, 60.0, 1200.0]
TAU = 0.125


def compute_normal_probability(lower, upper):
    return mp.ncdf(-lower) - mp.ncdf(-upper) if lower > 0 else mp.ncdf(upper) - mp.ncdf(lower)


def evaluate_ballistic(time, mean, sd, distance, start):
    """Return the density and survivor of Brown and Heathcote (2008), given a positive drift."""
    normalizer = mp.ncdf(mean / sd)
    if start == 0:
        density = distance / time**2 * mp.npdf(distance / time, mean, sd)
        survivor = compute_normal_probability(-mean / sd, (distance / time - mean) / sd)
        return density / normalizer, survivor / normalizer
    threshold = distance / (1 - start / 2)
    start_range = start * threshold
    lower = (threshold - start_range - time * mean) / (time * sd)
    upper = (threshold - time * mean) / (time * sd)
    probability = compute_normal_probability(lower, upper)
    density = (mean * probability + sd * (mp.npdf(lower) - mp.npdf(upper))) / start_range
    integral = upper * mp.ncdf(upper) + mp.npdf(upper) - lower * mp.ncdf(lower) - mp.npdf(lower)
    survivor = integral * time * sd / start_range - mp.ncdf(-mean / sd)
    return density / normalizer, survivor / normalizer


def evaluate_wald(time, drift, threshold):
    sqrt_time = mp.sqrt(time)
    direct_term = mp.ncdf((threshold - drift * time) / sqrt_time)
    reflected_term = mp.exp(2 * threshold * drift) * mp.ncdf(
        -(threshold + drift * time) / sqrt_time
    )
    density = threshold / time * mp.npdf(threshold, drift * time, sqrt_time)
    return density, direct_term - reflected_term


def evaluate_lognormal_time(time, meanlog, sdlog):
    return mp.npdf(mp.log(time), meanlog, sdlog) / time, mp.ncdf((meanlog - mp.log(time)) / sdlog)


def build_race(evaluate_accumulator):
    """Return a function that gives the correct and error densities and the survivor function."""

    def evaluate_race(values, rt, choice_count, side):
        time = rt - values["tau"]
        threshold_multiplier = mp.exp(side * values["bias"] / 2)
        correct_density, correct_survivor = evaluate_accumulator(
            values, time, +1, values["alpha"] * threshold_multiplier, choice_count
        )
        error_density, error_survivor = evaluate_accumulator(
            values, time, -1, values["alpha"] / threshold_multiplier, choice_count
        )
        error_count = choice_count - 1
        return (
            correct_density * error_survivor**error_count,
            error_count * error_density * correct_survivor * error_survivor ** (error_count - 1),
            correct_survivor * error_survivor**error_count,
        )

    return evaluate_race


@build_race
def evaluate_slba(values, time, sign, alpha, choice_count):
    mean = values["nu"] if sign > 0 else (1 - values["nu"]) / (choice_count - 1)
    return evaluate_ballistic(time, mean, values["sigma"], alpha, 0)


@build_race
def evaluate_lba(values, time, sign, alpha, choice_count):
    mean = values["drift"] + sign * values["advantage"] / 2
    return evaluate_ballistic(time, mean, 1, alpha, values["start"])


@build_race
def evaluate_rdm(values, time, sign, alpha, choice_count):
    return evaluate_wald(time, values["drift"] + sign * values["advantage"] / 2, alpha)


@build_race
def evaluate_lnr(values, time, sign, alpha, choice_count):
    meanlog = mp.log(alpha) - sign * values["advantage"] / 2
    return evaluate_lognormal_time(time, meanlog, values["sdlog"])


def evaluate_lognormal(values, rt, choice_count, side):
    density, survivor = evaluate_lognormal_time(rt, values["meanlog"], values["sdlog"])
    return density * values["accuracy"], density * (1 - values["accuracy"]), survivor


def evaluate_guess(values, rt, choice_count, side):
    density, survivor = evaluate_ballistic(
        rt - values["tau"], 1, values["sigma"], values["alpha"], values["start"]
    )
    return density / choice_count, density * (choice_count - 1) / choice_count, survivor


def evaluate_boundary(t, v, a, z):
    """Return the density at one boundary and its tail integral, by other series than the kernel's.

    t is the decision time, v the drift, a the boundary separation and z the boundary's distance.
    """
    if t < a * a / 20:
        distances = [z + 2 * k * a for k in range(-4, 5)]
        sqrt_time = mp.sqrt(t)
        density = sum(distance / t * mp.npdf(distance, 0, sqrt_time) for distance in distances)
        cdf = 0
        for distance in distances:  # each small-time term is a Wald density
            direct_term = mp.ncdf((v * t - abs(distance)) / sqrt_time)
            direct_term *= mp.exp(v * (z - abs(distance)))
            reflected_term = mp.ncdf(-(v * t + abs(distance)) / sqrt_time)
            reflected_term *= mp.exp(v * (z + abs(distance)))
            cdf += mp.sign(distance) * (direct_term + reflected_term)
        probability = mp.expm1(-2 * v * (a - z)) / mp.expm1(-2 * v * a) if v else 1 - z / a
        return density * mp.exp(v * z - v * v * t / 2), probability - cdf
    rates = {k: (v * v + (k * mp.pi / a) ** 2) / 2 for k in range(1, 25)}
    terms = {k: k * mp.sinpi(k * z / a) * mp.exp(v * z - rates[k] * t) for k in rates}
    scale = mp.pi / a**2
    return scale * sum(terms.values()), scale * sum(terms[k] / rates[k] for k in rates)


def evaluate_ddm(values, rt, choice_count, side):
    time = rt - values["tau"]
    alpha = values["alpha"]
    distance = alpha / (1 + mp.exp(-side * values["bias"]))
    components = [(values["aim"], values["drift"]), (1 - values["aim"], -values["drift"])]
    correct_density, correct_tail = sum(
        weight * np.array(evaluate_boundary(time, drift, alpha, distance))
        for weight, drift in components
    )
    error_density, error_tail = sum(
        weight * np.array(evaluate_boundary(time, -drift, alpha, alpha - distance))
        for weight, drift in components
    )
    return correct_density, error_density, correct_tail + error_tail


REFERENCE_FUNCTIONS = {
    "slba": evaluate_slba,
    "lba": evaluate_lba,
    "rdm": evaluate_rdm,
    "lnr": evaluate_lnr,
    "ddm": evaluate_ddm,
    "lognormal": evaluate_lognormal,
    "guess": evaluate_guess,
}
RACE_VALUES = {"tau": TAU, "bias": 0.4}
CASES = [
    ("slba", {"nu": 0.7, "alpha": 0.3, "sigma": 0.2, **RACE_VALUES}),
    *[
        ("lba", {"advantage": 1.5, "alpha": 1.5, "drift": 2.5, "start": start, **RACE_VALUES})
        for start in (1e-9, 1e-4, 0.03, 0.09, 0.5, 0.999)
    ],
    ("lba", {"advantage": 14.0, "alpha": 3.0, "drift": 2.0, "start": 0.6, **RACE_VALUES}),
    ("lba", {"advantage": 0.0, "alpha": 0.002, "drift": 0.3, "start": 0.4, **RACE_VALUES}),
    ("rdm", {"advantage": 2.0, "alpha": 1.6, "drift": 2.5, **RACE_VALUES}),
    ("rdm", {"advantage": 5.0, "alpha": 0.4, "drift": 1.0, **RACE_VALUES}),
    ("rdm", {"advantage": 0.0, "alpha": 4.0, "drift": 12.0, **RACE_VALUES}),
    ("lnr", {"advantage": 0.6, "alpha": 0.6, "sdlog": 0.4, **RACE_VALUES}),
    ("lnr", {"advantage": -0.2, "alpha": 0.1, "sdlog": 0.1, **RACE_VALUES}),
    ("ddm", {"drift": 1.5, "alpha": 1.4, "aim": 1.0, **RACE_VALUES}),
    ("ddm", {"drift": 0.0, "alpha": 0.9, "aim": 1.0, "tau": TAU, "bias": -3.0}),
    ("ddm", {"drift": -7.0, "alpha": 3.0, "aim": 1.0, **RACE_VALUES}),
    ("ddm", {"drift": 9.0, "alpha": 5.0, "aim": 0.5, **RACE_VALUES}),
    ("lognormal", {"meanlog": -0.5, "sdlog": 0.15, "accuracy": 0.9}),
    ("guess", {"alpha": 0.15, "sigma": 0.25, "start": 0.4, "tau": TAU}),
]
EACH_CASE = pytest.mark.parametrize(
    ("family_name", "values"), CASES, ids=[name for name, _ in CASES]
)


def evaluate_kernel(family, values, rt, choice_count, side):
    """Return `(function, time)` log values and `(function, parameter, time)` partials."""
    ordered_values = [values[parameter.name] for parameter in family.parameters]
    results = [
        family.get_emission(choice_count).evaluate(
            kind, ordered_values, rt, correct, side, choice_count
        )
        for kind, correct in [
            (SegmentKind.VARYING, 1),
            (SegmentKind.VARYING, 0),
            (SegmentKind.CENSORED, 1),
        ]
    ]
    return [np.array(part) for part in zip(*results, strict=True)]


def compute_reference_logs(family_name, values, rt, choice_count, side):
    values = {name: mp.mpf(value) for name, value in values.items()}
    evaluate_reference = REFERENCE_FUNCTIONS[family_name]
    results = [evaluate_reference(values, mp.mpf(time), choice_count, side) for time in rt]
    return np.array([[mp.log(value) for value in result] for result in results]).T


@EACH_CASE
def test_densities_and_survivors_are_exact_far_into_both_tails(family_name, values):
    family = FAMILIES[family_name]
    rt = values.get("tau", 0) + np.array(DECISION_TIMES)
    for choice_count, side in [(2, 1), (2, -1), (12, 0)][: 2 + (family.most_choices > 2)]:
        with mp.workdps(70):
            expected = compute_reference_logs(family_name, values, rt, choice_count, side).astype(
                float
            )
        log_values, _ = evaluate_kernel(family, values, rt, choice_count, side)
        np.testing.assert_allclose(log_values, expected, rtol=1e-8, atol=1e-8, equal_nan=False)


@EACH_CASE
def test_partials_are_exact_far_into_both_tails(family_name, values):
    family = FAMILIES[family_name]
    rt = values.get("tau", 0) + np.array(DECISION_TIMES)
    _, partials = evaluate_kernel(family, values, rt, 2, 1)
    with mp.workdps(70):
        baseline = compute_reference_logs(family_name, values, rt, 2, 1)
        step = mp.mpf("1e-22")
        for index, parameter in enumerate(family.parameters):
            perturbed = {**values, parameter.name: values[parameter.name] + step}
            expected = (
                (compute_reference_logs(family_name, perturbed, rt, 2, 1) - baseline) / step
            ).astype(float)
            np.testing.assert_allclose(
                partials[:, index],
                expected,
                rtol=1e-6,
                atol=1e-6,
                equal_nan=False,
                err_msg=parameter.name,
            )


def test_slba_matches_every_row_of_the_reference_table():
    path = Path(__file__).parents[1] / "reference" / "slba_density.csv"
    table = np.genfromtxt(path, delimiter=",", names=True)
    values = {name: table[name] for name in ("nu", "alpha", "sigma", "tau")}
    log_values = FAMILIES["slba"].log_density(values, table["rt"], table["correct"])
    assert log_values.size == 36
    np.testing.assert_allclose(log_values, table["log_density"], rtol=1e-8)
