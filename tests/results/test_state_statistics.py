"""Occupancy, dwell time and transition matrices, against simulation and enumeration."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from hslba import Formula, Model
from hslba.engine.likelihood import Likelihood
from hslba.results.posterior_draws import PosteriorDraws
from tests.support.known_draws import make_known_draws
from tests.support.models import POOLED_FORMULA, TYPICAL_VALUES, make_design

assert_allclose = partial(np.testing.assert_allclose, equal_nan=False)

STATES = {2: ["controlled", "guessing"], 3: ["controlled", "hasty", "guessing"]}


def build_model(design, state_count, *lines, first_line="c(rt, correct) ~ 1", **options):
    formula = Formula(first_line, *lines)
    options["states"] = STATES[state_count]
    return Model(formula, Model(formula, design, **options).simulate(random_seed=1), **options)


def compute_true_probabilities(model, idata, include_group_effects):
    """Return `pi` and (trial, from, to) matrices from the named coefficients of the one draw."""
    draw = idata["posterior"].to_dataset().isel(chain=0, draw=0)
    data = model.data
    states = model.spec.states

    def compute_probability(prefix):
        predictor = np.full(len(data), draw[f"{prefix}_Intercept"].item())
        if f"{prefix}_x" in draw:
            predictor += draw[f"{prefix}_x"].item() * data["x"]
        if include_group_effects and f"{prefix}_1|participant" in draw:
            predictor += draw[f"{prefix}_1|participant"].to_numpy()[data["participant"]]
        return expit(predictor)

    matrices = np.zeros((len(data), len(states), len(states)))
    for i, state in enumerate(states):
        first, *rest = (j for j in range(len(states)) if j != i)
        matrices[:, i, i] = compute_probability(f"rho_{state}")
        share = compute_probability(f"switch_{state}_to_{states[first]}") if rest else 1
        matrices[:, i, first] = (1 - matrices[:, i, i]) * share
        for j in rest:
            matrices[:, i, j] = (1 - matrices[:, i, i]) * (1 - share)
    odds = np.exp([*(draw[f"pi_{state}_Intercept"].item() for state in states[:-1]), 0])
    return odds / odds.sum(), matrices


def count_trials_and_entries(paths, is_start, state_count):
    """Return (path, trial, state) indicators of being in each state, and of entering it."""
    is_in_state = paths[..., None] == np.arange(state_count)
    is_entry = (paths != np.roll(paths, 1, axis=1)) | is_start
    return is_in_state, is_in_state & is_entry[..., None]


@pytest.mark.parametrize("state_count", [2, 3])
@pytest.mark.parametrize("predictor", ["none", "continuous", "blocked"])
def test_population_values_equal_those_of_a_long_simulation(state_count, predictor):
    design = make_design(2, 150).assign(session=lambda frame: frame["trial"] // 110)
    if predictor == "blocked":  # long runs of one matrix
        design["x"] = design["trial"] // 37 % 2 * 2 - 1.0
    design["half"] = design["x"] > 0
    terms = "1" if predictor == "none" else "x"
    lines = [f"rho ~ {terms} + (1|participant)"] + [f"switch ~ {terms}"] * (state_count > 2)
    model = build_model(design, state_count, *lines, sequence="session")
    values = {f"rho_{state}_Intercept": 2.2 - 0.6 * i for i, state in enumerate(model.spec.states)}
    if predictor != "none":
        values |= {"rho_controlled_x": 1.0, "rho_guessing_x": -0.8}
    idata = make_known_draws(model, values)
    initial, matrices = compute_true_probabilities(model, idata, include_group_effects=False)

    rng = np.random.default_rng(0)
    is_start = design["trial"].isin([0, 110]).to_numpy()
    paths = np.zeros((20_000, len(design)), np.int8)
    for t in range(len(design)):
        probabilities = initial[None] if is_start[t] else matrices[t, paths[:, t - 1]]
        paths[:, t] = (rng.random((len(paths), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    trials, entries = (
        item.mean(axis=0) for item in count_trials_and_entries(paths, is_start, state_count)
    )
    get_draws = partial(model.draws, idata, level="population")
    assert_allclose(get_draws("occupancy").squeeze(), trials.mean(axis=0), atol=0.003)
    assert_allclose(get_draws("dwell").squeeze(), trials.sum(0) / entries.sum(0), rtol=0.01)
    is_high = design["half"].to_numpy()
    split = get_draws("dwell", by="half").sel(half=True).squeeze()
    assert_allclose(split, trials[is_high].sum(0) / entries[is_high].sum(0), rtol=0.02)


@pytest.mark.parametrize("state_count", [2, 3])
def test_participant_values_equal_the_sum_over_all_paths(state_count):
    design = make_design(2, 8).assign(session=lambda frame: frame["trial"] // 5)
    design["skip"] = design["trial"] == 2
    line = "rho ~ x + (1|participant)"
    model = build_model(design, state_count, line, sequence="session", exclude="skip")
    idata = make_known_draws(model, seed=3)
    initial, matrices = compute_true_probabilities(model, idata, include_group_effects=True)
    theta = PosteriorDraws.from_inference_data(model.spec, idata).mean_theta
    densities = Likelihood(model.spec).compute_emission_densities(theta)
    is_start = design["trial"].isin([0, 5]).to_numpy()
    matrices[is_start] = initial

    rows = np.arange(8, 16)
    paths = np.array(list(itertools.product(range(state_count), repeat=8)))
    weights = (matrices[rows, np.roll(paths, 1, 1), paths] * densities[rows, paths]).prod(axis=1)
    trials, entries = (
        np.average(item, axis=0, weights=weights)
        for item in count_trials_and_entries(paths, is_start[rows], state_count)
    )

    def get_values(label, **options):
        return model.draws(idata, label, **options).sel(participant=1, chain=0, draw=0)

    assert_allclose(get_values("occupancy"), trials.mean(axis=0))
    assert_allclose(get_values("dwell"), trials.sum(axis=0) / entries.sum(axis=0))
    split = get_values("dwell", by="session").sel(session=1)
    assert_allclose(split, trials[5:].sum(axis=0) / entries[5:].sum(axis=0))


def test_an_absorbing_state_is_counted_although_the_other_state_underflows():
    """The guesses come first, so the data contradict the model for 400 trials and then fit it."""
    rng = np.random.default_rng(0)
    rt = np.exp(rng.normal(np.repeat([-1.5, 0.0], [400, 800]), 0.2))
    data = pd.DataFrame({"participant": 0, "rt": rt, "correct": rng.random(rt.size) < 0.7})
    model = Model(
        Formula("c(rt, correct) ~ 1", "rho[guessing] = 1", "lapse = 0"), data, family="lognormal"
    )
    values = {"meanlog_controlled_Intercept": 0.0, "meanlog_guessing_Intercept": -1.5} | {
        name: np.log(0.2) for name in model.spec.coefficient_layout.names if "sdlog" in name
    }
    idata = make_known_draws(model, values)
    expected = model.decode(idata)["p_controlled"].sum()
    assert expected > 1190
    assert_allclose(model.draws(idata, "dwell[controlled]").item(), expected)


def test_without_predictors_a_long_sequence_has_the_stationary_values():
    model = Model("c(rt, correct) ~ 1", make_design(1, 100_000))
    values = {"rho_controlled_Intercept": np.log(9), "rho_guessing_Intercept": np.log(4)}
    table = model.summary(make_known_draws(model, values), "population")["mean"]
    labels = ["occupancy[controlled]", "dwell[controlled]", "dwell[guessing]"]
    assert_allclose(table[labels], [2 / 3, 10, 5], rtol=1e-3)


def test_in_a_mixture_occupancy_is_pi_and_each_visit_lasts_one_trial():
    model = build_model(make_design(2, 20), 2, sequence="trial")
    table = model.summary(make_known_draws(model), "population")["mean"]
    assert_allclose(table["occupancy[controlled]"], table["pi[controlled]"])
    assert_allclose(table[["dwell[controlled]", "dwell[guessing]"]], 1)


@pytest.mark.parametrize("state_count", [2, 3])
def test_the_transition_matrix_is_the_mean_over_trials(state_count):
    design = make_design(2, 30)
    model = build_model(design, state_count, "rho ~ x + (1|participant)")
    idata = make_known_draws(model)
    matrix = model.transition_matrix(idata)
    assert matrix.dims == ("chain", "draw", "from_state", "to_state")
    assert matrix["to_state"].to_numpy().tolist() == STATES[state_count]
    assert_allclose(matrix[0, 0], compute_true_probabilities(model, idata, False)[1].mean(axis=0))
    split = model.transition_matrix(idata, "participant", "condition")
    rows = design.query("participant == 1 and condition == 'hard'").index
    expected = compute_true_probabilities(model, idata, True)[1][rows].mean(axis=0)
    assert_allclose(split.sel(participant=1, condition="hard")[0, 0], expected)


def test_excluded_trials_without_a_level_are_in_no_subset():
    data = Model(POOLED_FORMULA, make_design(2, 40)).simulate(TYPICAL_VALUES, random_seed=1)
    data["skip"] = data["trial"] < 10
    data["condition"] = data["condition"].mask(data["skip"])
    model = Model(POOLED_FORMULA, data, exclude="skip")
    idata = make_known_draws(model, TYPICAL_VALUES)
    decoded = data.assign(p_guessing=model.decode(idata)["p_guessing"])
    expected = decoded.groupby(["participant", "condition"])["p_guessing"].mean().unstack()
    assert_allclose(model.draws(idata, "occupancy[guessing]", by="condition")[0, 0], expected)
