from functools import partial

import arviz as az
import numpy as np
import pytest

from hslba import Formula, HslbaError, Model
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, build_paper_model, make_design

pytestmark = pytest.mark.sampling

# Both sides of most comparisons are computed from the same draws, so NaN must not equal NaN.
assert_allclose = partial(np.testing.assert_allclose, equal_nan=False)


def compute_thresholds(idata, include_group_effects=True):
    """Compute alpha[controlled] in the easy and the hard condition from the coefficients."""
    draws = idata["posterior"]
    log_easy = draws["alpha_controlled_Intercept"]
    if include_group_effects:
        log_easy = log_easy + draws["alpha_controlled_1|participant"]
    log_hard = log_easy + draws["alpha_controlled_condition"].squeeze(drop=True)
    return np.exp(log_easy), np.exp(log_hard)


def test_a_participant_row_is_the_average_over_their_trials(fitted_study):
    model, idata = fitted_study
    easy, hard = (threshold.sel(participant=2) for threshold in compute_thresholds(idata))
    hard_proportion = (model.data.query("participant == 2")["condition"] == "hard").mean()
    expected_draws = ((1 - hard_proportion) * easy + hard_proportion * hard).to_numpy()
    row = model.summary(idata).loc[(2, "alpha[controlled]")]
    expected_statistics = [
        expected_draws.mean(),
        np.median(expected_draws),
        expected_draws.std(ddof=1),
        *np.quantile(expected_draws, [0.05, 0.95]),
    ]
    assert_allclose(row[["mean", "median", "sd", "q5", "q95"]], expected_statistics)
    stored_draws = idata["posterior"]["alpha"].sel(participant=2, state="controlled")
    assert_allclose(stored_draws, expected_draws)
    # Folded R-hat ties the two middle draws, so it needs draws that are equal to the last bit.
    draws = model.draws(idata, "alpha[controlled]").sel(participant=2).to_numpy()
    assert_allclose(draws, expected_draws)
    assert_allclose(row[["r_hat", "ess_bulk"]], [az.rhat(draws), az.ess(draws)])


def test_the_population_level_omits_group_effects_and_by_splits_it(fitted_study):
    model, idata = fitted_study
    easy, hard = compute_thresholds(idata, include_group_effects=False)
    table = model.summary(idata, "population", by="condition")
    assert_allclose(table.loc["alpha[controlled]", "mean"], [easy.mean(), hard.mean()])
    row = model.contrast(idata, "alpha[controlled]", "condition").loc["hard - easy"]
    assert_allclose(row[["mean", "p_positive"]], [(hard - easy).mean(), (hard > easy).mean()])


def test_a_participant_level_contrast_includes_group_effects(fitted_study):
    model, idata = fitted_study
    easy, hard = compute_thresholds(idata)
    table = model.contrast(idata, "alpha[controlled]", "condition", level="participant")
    assert_allclose(table["mean"], (hard - easy).mean(["chain", "draw"]))


def test_a_fixed_parameter_has_its_value_and_no_diagnostics(fitted_study):
    model, idata = fitted_study
    row = model.summary(idata).loc[(0, "nu[guessing]")]
    assert row["mean"] == row["q95"] == 0.5
    assert row[["r_hat", "ess_bulk", "ess_tail", "contraction"]].isna().all()


def test_occupancy_is_the_mean_of_the_decoded_probabilities(fitted_study):
    model, idata = fitted_study
    decoded = model.data.join(model.decode(idata)["p_guessing"])
    by_participant = decoded.groupby("participant")["p_guessing"].mean()
    by_condition = decoded.groupby(["participant", "condition"])["p_guessing"].mean().unstack()
    draws = model.draws(idata, "occupancy[guessing]", by="condition")
    assert_allclose(draws.mean(["chain", "draw"]), by_condition)
    summary = model.summary(idata).xs("occupancy[guessing]", level="parameter")
    assert_allclose(summary["mean"], by_participant)


def test_decode_keeps_the_data_index_and_recovers_the_simulated_states(fitted_study):
    model, idata = fitted_study
    decoded = model.decode(idata)
    assert decoded.index.equals(model.data.index)
    assert (decoded["state"] == model.data["state"]).mean() > 0.95
    assert_allclose(decoded["p_controlled"] + decoded["p_guessing"], 1)


def test_predictor_values_in_by_use_the_fitted_transform(fitted_study):
    data = fitted_study[0].data
    model = Model(Formula("c(rt, correct) ~ 1", "sigma ~ scale(x)"), data, trial="trial")
    idata = fit_quietly(model, 1, draws=50)
    draws = idata["posterior"]
    scaled_values = (np.array([-1, 2]) - data["x"].mean()) / data["x"].std(ddof=0)
    low, high = (
        np.exp(draws["sigma_Intercept"] + draws["sigma_scale(x)"] * value)
        for value in scaled_values
    )
    assert_allclose(model.draws(idata, "sigma", "population", by={"x": [-1, 2]}).sel(x=2), high)
    contrast = model.contrast(idata, "sigma", "x", values=[-1, 2])
    assert_allclose(contrast["mean"], (high - low).mean())


def test_contraction_of_a_link_scale_prior_is_on_the_link_scale(fitted_study):
    model, idata = fitted_study
    prior = model.prior_predictive(20_000, 1)["prior"]
    prior_variance = np.log(prior["tau"]).var(["chain", "draw"])
    posterior_variance = np.log(idata["posterior"]["tau"]).var(["chain", "draw"])
    actual = model.summary(idata).xs("tau", level="parameter")["contraction"]
    assert_allclose(actual, 1 - posterior_variance / prior_variance, atol=0.005)


def test_contraction_of_a_natural_scale_prior_is_on_the_natural_scale():
    model = build_paper_model(build_paper_model(make_design(1, 50)).simulate(random_seed=1))
    row = model.summary(fit_quietly(model, 1, draws=100)).loc[(0, "tau")]
    assert row["contraction"] == pytest.approx(1 - row["sd"] ** 2 / 0.2**2, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, idata: model.summary(idata, "populaton"), "Did you mean 'population'"),
        (lambda model, idata: model.summary(idata, by="x"), "1200 distinct values.*at most 200"),
        (lambda model, idata: model.summary(idata, by={"x": [0, 1]}), "values of a predictor"),
        (lambda model, idata: model.summary(idata, by="participant"), "`by` cannot include"),
        (lambda model, idata: model.summary(idata, "coefficients", "group"), "`by` must be None"),
        (lambda model, idata: model.summary(idata.isel(chain=0)), "no dimension 'chain'"),
        (lambda model, idata: model.draws(idata, "alpha[guesing]"), "Did you mean 'guessing'"),
        (lambda model, idata: model.draws(idata, "dwell[guesing]"), "Did you mean 'guessing'"),
        (lambda model, idata: model.summary(idata, prob=95), "`prob` must be a number between"),
        (
            lambda model, idata: Model(POOLED_FORMULA, model.data, trial="trial").summary(idata),
            "These draws are of",
        ),
        (
            lambda model, idata: Model(
                model.formula, model.data.query("participant > 0"), trial="trial"
            ).summary(idata),
            "not from this model",
        ),
    ],
)
def test_invalid_arguments_raise_a_specific_error(fitted_study, call, message):
    with pytest.raises(HslbaError, match=message):
        call(*fitted_study)
