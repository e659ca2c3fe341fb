"""Parameter recovery from simulated studies whose true values are far from the prior medians."""

import numpy as np
import pandas as pd
import pytest

from hslba import Formula, Model
from hslba.families import FAMILIES
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, TYPICAL_VALUES, make_design

pytestmark = pytest.mark.sampling

DISPLACEMENT = 1.5  # of a true intercept from its prior median, in prior SDs


def assert_recovered(model, true_values, seed=1, **options):
    """Fit a study simulated from `true_values`, and return its summary of coefficients."""
    fitted_model = Model(model.formula, model.simulate(true_values, random_seed=seed), **options)
    summary = fitted_model.summary(fit_quietly(fitted_model, seed), "coefficients")
    estimates = summary.loc[list(true_values)]
    z_scores = (estimates["mean"] - pd.Series(true_values)) / estimates["sd"]
    assert z_scores.abs().max(skipna=False) < 4
    assert summary["r_hat"].max(skipna=False) <= 1.01
    return summary


def get_intercept_priors(model):
    """The `mu` and `sigma` of each intercept's normal prior, by coefficient name."""
    arguments = {}
    for name, priors in model.priors.items():
        prefix = name.replace("[", "_").replace(">", "_to_").rstrip("]")
        arguments[f"{prefix}_Intercept"] = dict(priors["Intercept"].args)
    return pd.DataFrame.from_dict(arguments, orient="index")


def assert_intercepts_recovered(model, intercepts, **options):
    """Check the z-scores, and that the estimates are closer to `intercepts` than to the priors.

    The z-scores alone would accept the prior itself, unless a true value were 4 prior SDs away.
    """
    group_sds = {name.replace("Intercept", "1|participant_sigma"): 0.1 for name in intercepts.index}
    summary = assert_recovered(model, intercepts.to_dict() | group_sds, **options)
    priors = get_intercept_priors(model)
    errors = (summary.loc[priors.index, "mean"] - intercepts).abs() / priors["sigma"]
    prior_errors = (priors["mu"] - intercepts).abs() / priors["sigma"]
    assert errors.mean(skipna=False) < prior_errors.mean() / 2


@pytest.mark.parametrize(
    "options",
    [
        *({"family": name} for name in FAMILIES if name != "guess"),
        {"family": {"controlled": "lba", "guessing": "guess"}},
        {"choices": 4},
        {"states": ["controlled"]},
    ],
    ids=str,
)
def test_each_family_recovers_a_hierarchical_study(options):
    model = Model(POOLED_FORMULA, make_design(6, 300), **options)
    priors = get_intercept_priors(model)
    assert_intercepts_recovered(model, priors["mu"] + DISPLACEMENT * priors["sigma"], **options)


def test_three_states_are_recovered():
    options = {"states": ["careful", "hasty", "guessing"]}
    model = Model(POOLED_FORMULA, make_design(6, 400), **options)
    priors = get_intercept_priors(model)
    intercepts = priors["mu"] + DISPLACEMENT * priors["sigma"]
    # Well-separated thresholds and a small drift SD make the three states identifiable.
    intercepts["alpha_careful_Intercept"] = -0.5
    intercepts["alpha_hasty_Intercept"] = -1.4
    intercepts["alpha_guessing_Intercept"] = -2.5
    intercepts["sigma_Intercept"] = -1.9
    assert_intercepts_recovered(model, intercepts, **options)


def test_effects_are_recovered_and_a_null_effect_is_estimated_near_zero():
    formula = Formula(
        "c(rt, key) ~ 1 + (1|participant)",
        "alpha[controlled] ~ condition + (1|participant)",
        "alpha[guessing] ~ condition + (1|participant)",
        "tau ~ group + (1|participant)",
        "rho[guessing] ~ x + (1|participant)",
        "nu[controlled] ~ (1|participant) + (1|item)",
        "bias ~ 1 + (1|participant)",
    )
    effects = {
        "alpha_controlled_condition[hard]": 0.15,
        "tau_group[b]": 0.5,
        "rho_guessing_x": -0.8,
        "nu_controlled_1|item_sigma": 0.25,
        "bias_Intercept": 0.25,
    }
    design = make_design(16, 250).assign(target=np.random.default_rng(0).choice(["f", "j"], 4000))
    options = {"correct_response": "target", "choices": ["f", "j"]}
    null_effect = "alpha_guessing_condition[hard]"
    summary = assert_recovered(
        Model(formula, design, **options), TYPICAL_VALUES | effects | {null_effect: 0}, **options
    )
    assert ((summary["mean"] / summary["sd"]).abs()[list(effects)] > 3).all()
    assert abs(summary.loc[null_effect, "mean"]) < 3 * summary.loc[null_effect, "sd"] < 0.1


def test_correlation_is_recovered():
    fixed_lines = ["nu = 0.63", "sigma = 0.2", "tau = 0.1", "pi = 0.5", "rho = 0.9", "lapse = 0.01"]
    model = Model(Formula(POOLED_FORMULA, *fixed_lines), make_design(50, 60), correlated=True)
    pair = "participant_correlation[alpha_controlled_1|participant, alpha_guessing_1|participant]"
    values = {name: value for name, value in TYPICAL_VALUES.items() if name.startswith("alpha")}
    summary = assert_recovered(model, values | {pair: 0.8}, correlated=True)
    assert summary.loc[pair, "q5"] > 0.3


def test_mode_search_finds_a_participant_whose_guessing_state_is_slower():
    """From initial points ordered by speed, all chains would converge to the wrong mode."""
    values = {
        "nu[controlled]": 0.8,
        "alpha[controlled]": 0.3,
        "alpha[guessing]": pd.Series([0.1, 0.1, 0.1, 0.12, 0.35]),
        "sigma": 0.15,
        "tau": 0.1,
        "rho": 0.9,
        "pi": 0.5,
        "lapse": 0.005,
    }
    data = Model(POOLED_FORMULA, make_design(5, 300)).simulate(values, random_seed=1)
    model = Model(POOLED_FORMULA, data)
    idata = fit_quietly(model, 1, draws=200)
    is_decoded_correctly = model.decode(idata)["state"] == data["state"]
    assert is_decoded_correctly.groupby(data["participant"]).mean().min() > 0.9
    findings = model.diagnose(idata).set_index("check")
    assert "participant 4," in findings.loc["switched labels", "where"]
