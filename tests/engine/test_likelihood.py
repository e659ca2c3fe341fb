from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logsumexp

from hslba import Formula, Model
from hslba.engine.likelihood import Likelihood
from hslba.families import FAMILIES
from hslba.kernels.likelihood.structs import LikelihoodOutput
from hslba.specification.user_values import resolve_values
from tests.support.models import POOLED_FORMULA, simulate_study
from tests.support.oracles import (
    REFERENCE_VALUES,
    compute_lapse_density,
    compute_numerical_gradient,
    compute_slba_density,
    enumerate_paths,
    enumerate_single_switch_paths,
    make_drift_distribution,
    read_reference,
)

assert_allclose = partial(np.testing.assert_allclose, equal_nan=False)

INTERCEPT_FORMULA = "c(rt, correct) ~ 1"
# The emission parameters of `REFERENCE_VALUES`, by state.
EMISSION_VALUES = {
    "nu": np.array([0.62, 0.51]),
    "alpha": np.array([0.3, 0.12]),
    "sigma": 0.18,
    "tau": 0.04,
}


def build_likelihood(model, values):
    """The likelihood on the cells of `values`, and their `theta`."""
    resolved = resolve_values(model.spec, values, None)
    return Likelihood(model.spec, resolved), resolved.theta


def compute_reference_densities(data, lapse):
    """The (trial, state) lapse mixture densities at `EMISSION_VALUES`."""
    rt = data[["rt"]].to_numpy()
    correct = data[["correct"]].to_numpy()
    density = compute_slba_density(rt, correct, **EMISSION_VALUES)
    return (1 - lapse) * density + lapse * compute_lapse_density(rt, correct)


@pytest.mark.parametrize("column", ["plain", "lapse", "payoff", "unseen", "deadline"])
def test_loglik_matches_the_reference(dutilh, column):
    data = dutilh.copy()
    values = dict(REFERENCE_VALUES)
    options = {}
    if column == "lapse":
        values |= {"lapse": 0.01, "tau": 0.12}
    elif column == "payoff":
        values["rho[controlled]"] = expit(1 + 0.1 * data["payoff"].to_numpy())
        values["rho[guessing]"] = expit(3 - 0.1 * data["payoff"].to_numpy())
    elif column == "unseen":
        data["excluded"] = data["trial"] % 10 == 0
        options["exclude"] = "excluded"
    elif column == "deadline":
        data["rt"] = data["rt"].where(data["rt"] <= 0.6)
        options["deadline"] = 0.6
        values["lapse"] = 0.01
    loglik = Model(POOLED_FORMULA, data, **options).loglik(values)
    assert_allclose(loglik, read_reference("loglik")[column], rtol=0, atol=1e-6)


def test_expected_count_of_controlled_trials_matches_the_reference(dutilh):
    likelihood, theta = build_likelihood(Model(POOLED_FORMULA, dutilh), REFERENCE_VALUES)
    probabilities = pd.Series(likelihood.compute_state_probabilities(theta)[:, 0])
    counts = probabilities.groupby(dutilh["participant"]).sum(skipna=False)
    assert_allclose(counts, read_reference("loglik")["trials_controlled"], rtol=0, atol=1e-6)


def test_lognormal_family_matches_depmixs4(dutilh):
    fits = read_reference("depmixs4_lognormal")
    values = {f"{name.replace('_', '[')}]": fits[name] for name in fits.columns.drop("loglik")}
    loglik = Model(POOLED_FORMULA, dutilh, family="lognormal").loglik(values | {"lapse": 0})
    assert_allclose(loglik, fits["loglik"], rtol=0, atol=1e-5)


def make_short_sequence(seed, state_count, choice_count, has_zero_transition):
    """A model of six random trials, random values, and the equivalent arrays."""
    rng = np.random.default_rng(seed)
    states = list("abcd"[:state_count])
    rt = rng.uniform(0.05, 1.5, 6)
    correct = rng.random(6) < 0.6
    nu = rng.uniform(0.3, 0.8, state_count)
    alpha = rng.uniform(0.1, 0.5, state_count)
    initial = rng.dirichlet(np.ones(state_count))
    transitions = rng.dirichlet(np.ones(state_count), state_count)
    if has_zero_transition and state_count > 1:
        transitions[0] = [*rng.dirichlet(np.ones(state_count - 1)), 0]
    values = {"sigma": 0.3, "tau": 0.1, "lapse": 0.05}
    for i, state in enumerate(states):
        values |= {f"nu[{state}]": nu[i], f"alpha[{state}]": alpha[i]}
        values |= {f"pi[{state}]": initial[i]} if i < state_count - 1 else {}
        values |= {f"rho[{state}]": transitions[i, i]} if state_count > 1 else {}
        destinations = [j for j in range(state_count) if j != i]
        exit_probability = transitions[i, destinations].sum()
        for j in destinations[:-1]:
            values[f"switch[{state}>{states[j]}]"] = transitions[i, j] / exit_probability
    lapse_term = 0.05 * compute_lapse_density(rt, correct, choice_count)[:, None]
    race = compute_slba_density(rt[:, None], correct[:, None], nu, alpha, 0.3, 0.1, choice_count)
    data = pd.DataFrame({"rt": rt, "correct": correct})
    model = Model(INTERCEPT_FORMULA, data, participant=None, states=states, choices=choice_count)
    return model, values, 0.95 * race + lapse_term, lapse_term, (initial, transitions)


@pytest.mark.parametrize("has_zero_transition", [False, True])
@pytest.mark.parametrize("state_count", [1, 2, 3, 4])
@settings(max_examples=10)
@given(seed=st.integers(0, 10**6), choice_count=st.sampled_from([2, 5]))
def test_recursions_equal_the_sum_over_all_paths(
    state_count, has_zero_transition, seed, choice_count
):
    model, values, density, lapse_term, hmm = make_short_sequence(
        seed, state_count, choice_count, has_zero_transition
    )
    paths, joint = enumerate_paths(density, *hmm)
    likelihood, theta = build_likelihood(model, values)
    assert model.loglik(values).item() == pytest.approx(np.log(joint.sum()), abs=1e-9)
    state_totals = [joint @ (paths == state) for state in range(state_count)]
    smoothed = np.stack(state_totals, axis=1) / joint.sum()
    expected = np.c_[smoothed, (smoothed * lapse_term / density).sum(axis=1)]
    assert_allclose(likelihood.compute_state_probabilities(theta), expected, atol=1e-10)
    assert likelihood.compute_viterbi_path(theta).tolist() == paths[joint.argmax()].tolist()
    prefix_logliks = [np.log(enumerate_paths(density[:t], *hmm)[1].sum()) for t in range(1, 7)]
    terms = likelihood.compute_pointwise_log_likelihood(theta, LikelihoodOutput.ONE_STEP_AHEAD)
    assert_allclose(terms.cumsum(), prefix_logliks, atol=1e-9)


def simulate_guessing_then_controlled():
    """300 guesses, over which the controlled state's probability underflows, then 1,200 others."""
    data = simulate_study(1, 1500, seed=1)
    values = REFERENCE_VALUES | {"pi[controlled]": (data["trial"] >= 300).to_numpy(float)}
    return Model(POOLED_FORMULA, data, sequence="trial").simulate(values, random_seed=1)


@pytest.mark.parametrize(("pi", "rho"), [(0.4, 0.9), (0.4, 1), (1, 0.9), (1, 1), (0, 1)])
def test_state_that_cannot_be_reentered_does_not_underflow(pi, rho):
    data = simulate_guessing_then_controlled()
    log_density = np.log(compute_reference_densities(data, lapse=0.001))
    assert np.diff(log_density[:300].sum(axis=0)) > 750
    assert np.diff(log_density.sum(axis=0)) < 0
    hmm = [pi, 1 - pi], [[rho, 1 - rho], [0, 1]]
    paths, log_joint = enumerate_single_switch_paths(log_density, *hmm)
    loglik = logsumexp(log_joint)

    values = REFERENCE_VALUES | {
        "pi[controlled]": pi,
        "rho[controlled]": rho,
        "rho[guessing]": 1,
        "lapse": 0.001,
    }
    model = Model(POOLED_FORMULA, data)
    likelihood, theta = build_likelihood(model, values)
    assert model.loglik(values).item() == pytest.approx(loglik, abs=1e-7)
    p_guessing = np.exp(log_joint - loglik) @ paths
    assert_allclose(likelihood.compute_state_probabilities(theta)[:, 1], p_guessing, atol=1e-9)
    assert likelihood.compute_viterbi_path(theta).tolist() == paths[log_joint.argmax()].tolist()
    ahead = likelihood.compute_pointwise_log_likelihood(theta, LikelihoodOutput.ONE_STEP_AHEAD)
    left_out = likelihood.compute_pointwise_log_likelihood(theta, LikelihoodOutput.LEAVE_ONE_OUT)
    for trial in (1, 290, 1499):
        prefix_loglik = logsumexp(enumerate_single_switch_paths(log_density[: trial + 1], *hmm)[1])
        excluded_loglik = logsumexp(log_joint - log_density[trial, paths[:, trial]])
        assert ahead[: trial + 1].sum() == pytest.approx(prefix_loglik, abs=1e-7)
        assert left_out[trial] == pytest.approx(loglik - excluded_loglik, abs=1e-7)


@pytest.mark.parametrize(
    ("states", "lines"),
    [
        (["controlled", "guessing"], ["rho[guessing] = 1"]),
        (["controlled", "guessing"], ["rho = 1", "pi = 1"]),
        (["a", "b", "c"], ["switch[a>b] = 1", "switch[b>a] = 1", "rho[c] = 1"]),
        (["a", "b", "c"], ["switch[b>a] = 0", "switch[c>a] = 0"]),
    ],
)
def test_gradient_matches_finite_differences_with_zero_transitions(states, lines):
    formula = Formula(INTERCEPT_FORMULA, *lines)
    model = Model(formula, simulate_guessing_then_controlled(), states=states)
    coefficients = resolve_values(model.spec, None, np.random.default_rng(0)).coefficients
    evaluate = Likelihood(model.spec).compute_value_and_gradient
    expected = compute_numerical_gradient(lambda point: evaluate(point)[0], coefficients)
    assert_allclose(evaluate(coefficients)[1], expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("lapse", [0, 0.02])
def test_leave_one_out_term_equals_the_effect_of_excluding_the_trial(lapse):
    data = simulate_study(2, 600, seed=1).query("rt > 0.05")
    values = REFERENCE_VALUES | {"lapse": lapse}
    model = Model(POOLED_FORMULA, data)
    likelihood, theta = build_likelihood(model, values)
    terms = likelihood.compute_pointwise_log_likelihood(theta, LikelihoodOutput.LEAVE_ONE_OUT)
    for trial in (0, 1, 333, len(data) - 1):
        flagged = data.assign(excluded=np.arange(len(data)) == trial)
        reduced_model = Model(POOLED_FORMULA, flagged, exclude="excluded")
        expected = (model.loglik(values) - reduced_model.loglik(values)).sum(skipna=False)
        assert terms[trial] == pytest.approx(expected, abs=1e-8)


def test_trial_that_underflows_in_every_state_has_an_exact_loglik():
    data = pd.DataFrame({"rt": [0.042], "correct": [1]})
    expected = logsumexp(FAMILIES["slba"].log_density(EMISSION_VALUES, 0.042, True), b=[0.4, 0.6])
    assert -np.inf < expected < -50_000
    model = Model(INTERCEPT_FORMULA, data, participant=None)
    assert model.loglik(REFERENCE_VALUES).item() == pytest.approx(expected)


@pytest.mark.parametrize("family_name", FAMILIES)
def test_lapse_rate_can_be_zero_in_only_one_state(family_name):
    family = FAMILIES[family_name]
    rt = np.array([0.2, 0.3, 0.6, 3.0])
    emission_values = {
        parameter.name: np.mean(parameter.typical)
        for parameter in family.parameters
        if parameter.held is None
    }
    if any(parameter.name == "aim" for parameter in family.parameters):
        emission_values["aim"] = 1.0
    data = pd.DataFrame({"participant": range(4), "rt": rt, "correct": 1})
    model = Model(INTERCEPT_FORMULA, data, family=family_name, by_state=[*emission_values, "lapse"])
    values = {
        f"{name}[{state}]": value
        for name, value in emission_values.items()
        for state in model.spec.states
    }
    loglik = model.loglik(values | {"pi": 0.4, "lapse[controlled]": 0, "lapse[guessing]": 0.5})
    density = np.exp(family.log_density(emission_values, rt, True))
    assert_allclose(np.exp(loglik), 0.7 * density + 0.3 * compute_lapse_density(rt, True))


def test_response_faster_than_tau_is_a_lapse_or_impossible():
    model = Model(INTERCEPT_FORMULA, pd.DataFrame({"rt": [0.03], "correct": [1]}), participant=None)
    assert model.loglik(REFERENCE_VALUES).item() == -np.inf
    expected = np.log(0.01 * compute_lapse_density(0.03, True))
    assert model.loglik(REFERENCE_VALUES | {"lapse": 0.01}).item() == pytest.approx(expected)


def compute_response_coded_densities(extra_values, **options):
    """The single-state densities of the response "a" at 0.6 s: if correct, and if an error."""
    data = pd.DataFrame({"participant": [0, 1], "rt": 0.6, "key": "a", "target": ["a", "b"]})
    model = Model("c(rt, key) ~ 1", data, correct_response="target", states=["one"], **options)
    values = {"nu": 0.7, "alpha": 0.3, "sigma": 0.25, "tau": 0.1, "lapse": 0}
    return np.exp(model.loglik(values | extra_values))


def test_bias_raises_the_threshold_of_the_first_response():
    decision_time = 0.5
    required_a, required_b = 0.3 * np.exp([0.2, -0.2]) / decision_time
    drift_a = make_drift_distribution(np.array([0.7, 0.3]), 0.25)
    drift_b = make_drift_distribution(np.array([0.3, 0.7]), 0.25)
    expected = drift_a.pdf(required_a) * required_a / decision_time * drift_b.cdf(required_b)
    assert_allclose(compute_response_coded_densities({"bias": 0.4}), expected)


def test_response_coded_error_has_the_density_of_one_error_response():
    density = compute_slba_density(0.6, np.array([True, False]), 0.7, 0.3, 0.25, 0.1, choices=4)
    assert_allclose(compute_response_coded_densities({}, choices=list("abcd")), density / [1, 3])


@settings(max_examples=10)
@given(seed=st.integers(0, 10**6), trial_count=st.integers(2, 1200))
def test_participant_loglik_is_independent_of_other_participants(seed, trial_count):
    data = simulate_study(3, trial_count, seed)
    values = REFERENCE_VALUES | {"lapse": 0.01}
    expected = [
        Model(POOLED_FORMULA, participant_data).loglik(values).item()
        for _, participant_data in data.groupby("participant")
    ]
    assert np.isfinite(expected).all()
    shuffled = data.sample(frac=1, random_state=seed)
    assert_allclose(Model(POOLED_FORMULA, shuffled, trial="trial").loglik(values), expected)


def test_sequences_are_independent_and_single_trial_sequences_are_a_mixture():
    data = simulate_study(1, 300, seed=3)
    data["block"] = data["trial"] // 100
    values = REFERENCE_VALUES | {"lapse": 0.01}
    expected = sum(
        Model(POOLED_FORMULA, block).loglik(values) for _, block in data.groupby("block")
    )
    assert_allclose(Model(POOLED_FORMULA, data, sequence="block").loglik(values), expected)
    mixture = compute_reference_densities(data, lapse=0.01) @ [0.4, 0.6]
    loglik = Model(POOLED_FORMULA, data, sequence="trial").loglik(values)
    assert_allclose(loglik, np.log(mixture).sum())
