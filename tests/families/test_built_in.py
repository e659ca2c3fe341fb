"""Properties of every built-in family, and relations between families."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hslba.families import BIAS, FAMILIES, TAU, Responses, check_family
from hslba.kernels.emissions.emission import SegmentKind

EACH_FAMILY = pytest.mark.parametrize("name", FAMILIES)
EACH_FAMILY_AND_CHOICE_COUNT = pytest.mark.parametrize(
    ("name", "choice_count"),
    [
        (name, choice_count)
        for name, family in FAMILIES.items()
        for choice_count in (2, 3, 12)
        if choice_count <= family.most_choices
    ],
)
FAMILIES_WITH_BIAS = [name for name, family in FAMILIES.items() if BIAS in family.parameters]


def get_prior_medians(family, state_index=0):
    return {
        parameter.name: np.broadcast_to(parameter.typical, 2)[state_index]
        for parameter in family.parameters
    }


def get_values_at_z_scores(family, z_scores):
    """Return values that are `z_scores` prior standard deviations from the prior medians."""
    medians = get_prior_medians(family)
    return {
        parameter.name: parameter.link.inverse(
            parameter.link.forward(medians[parameter.name]) + parameter.spread * z_score
        )
        for parameter, z_score in zip(family.parameters, z_scores, strict=False)
    }


@EACH_FAMILY_AND_CHOICE_COUNT
def test_density_survivor_partials_and_sampler_agree(name, choice_count):
    check_family(
        FAMILIES[name], {"bias": 0.5} if name in FAMILIES_WITH_BIAS else None, choice_count
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("lba", {"start": 0.0}),
        ("lba", {"start": 1.0}),
        ("lba", {"advantage": 3.0, "drift": 0.5}),
        ("lba", {"advantage": 100.0, "drift": 0.5, "alpha": 0.1}),
        ("rdm", {"advantage": 2.0, "drift": 1.0}),
        ("rdm", {"advantage": -3.0, "drift": 0.5, "alpha": 0.5}),
        ("ddm", {"drift": 0.0, "bias": 4.0}),
        ("ddm", {"drift": -7.0, "alpha": 5.0, "bias": -1.0}),
        ("ddm", {"drift": 5.0, "aim": 0.5, "bias": 0.7}),
        ("ddm", {"aim": 0.0, "bias": 0.7}),
        ("lognormal", {"accuracy": 1.0}),
        ("guess", {"start": 0.0, "tau": 0.0}),
    ],
)
def test_check_family_passes_at_bounds_and_with_negative_drifts(name, values):
    check_family(FAMILIES[name], values)


@EACH_FAMILY
@settings(max_examples=8)
@given(z_scores=st.lists(st.floats(-2.5, 2.5), min_size=6, max_size=6))
def test_check_family_passes_across_the_prior(name, z_scores):
    check_family(FAMILIES[name], get_values_at_z_scores(FAMILIES[name], z_scores))


@EACH_FAMILY_AND_CHOICE_COUNT
def test_nothing_overflows_far_outside_the_prior(name, choice_count):
    family = FAMILIES[name]
    rng = np.random.default_rng(0)
    values = get_values_at_z_scores(family, rng.uniform(-10, 10, (6, 50_000)))
    rt = np.exp(rng.uniform(np.log(1e-4), np.log(1200), 50_000))
    correct = rng.integers(2, size=rt.size)
    side = rng.integers(-1, 2, rt.size) * (choice_count == 2)
    for kind in (SegmentKind.VARYING, SegmentKind.CENSORED):
        emission = family.get_emission(choice_count)
        log_values, partials = emission.evaluate(
            kind, list(values.values()), rt, correct, side, choice_count
        )
        is_possible = (rt > values.get("tau", 0)) | (kind is SegmentKind.CENSORED)
        assert np.isfinite(partials).all()
        assert np.isfinite(log_values[is_possible]).all()
        assert np.isneginf(log_values[~is_possible]).all()


@EACH_FAMILY
def test_shared_and_varying_segments_give_equal_results(name):
    family = FAMILIES[name]
    rt = np.geomspace(0.01, 100, 300)
    arguments = list(get_values_at_z_scores(family, [0.5] * 6).values()), rt, 0, 1, 2
    shared = family.get_emission(2).evaluate(SegmentKind.SHARED, *arguments)
    varying = family.get_emission(2).evaluate(SegmentKind.VARYING, *arguments)
    for actual, expected in zip(shared, varying, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-8, equal_nan=False)


@EACH_FAMILY_AND_CHOICE_COUNT
def test_guessing_accuracy_is_at_chance_for_every_rt(name, choice_count):
    family = FAMILIES[name]
    rt = np.geomspace(0.15, 20, 30)
    values = get_prior_medians(family, 1) | {
        parameter.name: parameter.chance(choice_count)
        for parameter in family.parameters
        if parameter.chance
    }
    log_correct, log_error = (
        family.log_density(values, rt, correct, choice_count) for correct in (1, 0)
    )
    np.testing.assert_allclose(log_error - log_correct, np.log(choice_count - 1), atol=1e-9)


@EACH_FAMILY
def test_the_first_state_is_slower_by_default(name):
    family = FAMILIES[name]
    assert (
        1.5 * family.median(get_prior_medians(family, 1))
        < family.median(get_prior_medians(family, 0))
        < 1
    )


@pytest.mark.parametrize("name", FAMILIES_WITH_BIAS)
def test_positive_bias_makes_the_first_response_less_probable(name):
    family = FAMILIES[name]
    rt = np.geomspace(0.01, 100, 4000)
    values = get_prior_medians(family) | {"bias": 0.5}
    sides = np.array([[1], [0], [-1]])
    first, unknown, second = np.trapezoid(np.exp(family.log_density(values, rt, 1, 2, sides)), rt)
    assert first + 0.01 < unknown < second - 0.01


@EACH_FAMILY_AND_CHOICE_COUNT
def test_initial_values_approximately_reproduce_the_summary_statistics(name, choice_count):
    family = FAMILIES[name]
    responses = Responses(*np.array([0.6, 0.4, 0.8, 0.15]), choice_count)
    values = get_prior_medians(family) | family.guess(responses)
    rt, correct = family.draw(values, 20_000, np.random.default_rng(0), choice_count)
    assert np.median(rt) == pytest.approx(0.6, rel=0.25)
    has_accuracy_parameter = any(parameter.chance for parameter in family.parameters)
    assert correct.mean() == pytest.approx(
        0.8 if has_accuracy_parameter else 1 / choice_count, abs=0.2
    )


@pytest.mark.parametrize("choice_count", [2, 12])
def test_lba_converges_to_slba_as_start_tends_to_zero(choice_count):
    nu = 0.7
    alpha = 0.3
    sigma = 0.2
    correct_drift = nu / sigma
    error_drift = (1 - nu) / (choice_count - 1) / sigma
    slba_values = {"nu": nu, "alpha": alpha, "sigma": sigma, "tau": 0.1}
    lba_values = {
        "advantage": correct_drift - error_drift,
        "drift": (correct_drift + error_drift) / 2,
        "alpha": alpha / sigma,
    }
    rt = 0.1 + np.geomspace(1e-3, 1200, 60)
    correct = [[0], [1]]

    def compute_error(start):
        log_values = FAMILIES["lba"].log_density(
            {**lba_values, "tau": 0.1, "start": start}, rt, correct, choice_count
        )
        expected = FAMILIES["slba"].log_density(slba_values, rt, correct, choice_count)
        return np.max(abs(log_values - expected) / (1 + abs(expected)))

    errors = [compute_error(start) for start in (0.1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8)]
    assert np.all(np.diff(errors) <= 0)
    assert np.max([errors[-1], compute_error(1e-300), compute_error(0.0)]) < 1e-10


@pytest.mark.parametrize(("name", "shared_name"), [("slba", "sigma"), ("lba", "start")])
def test_guess_shares_parameters_with_the_ballistic_races(name, shared_name):
    shared_parameters = set(FAMILIES["guess"].parameters) & set(FAMILIES[name].parameters)
    assert {parameter.name for parameter in shared_parameters if not parameter.by_state} == {
        shared_name,
        TAU.name,
    }


@EACH_FAMILY
def test_built_in_families_are_cached_on_disk(name):
    assert FAMILIES[name].get_emission(2).use_cache
