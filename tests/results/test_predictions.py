import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose

from hslba import Model
from hslba.results.posterior_draws import PosteriorDraws
from hslba.results.predictions import transfer_to_new_data
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, make_design, simulate_study
from tests.support.simulation_studies import tabulate_prior_predictive

pytestmark = pytest.mark.sampling


def test_prior_predictive_quartiles_match_the_published_tables():
    table = tabulate_prior_predictive(4000)
    # Quartiles of 1,000 data sets, whose standard error is about 0.03 of the interquartile range.
    published_quartiles = {
        "time, controlled, correct": (0.73, 0.87, 1.03),
        "time, controlled, error": (0.87, 1.03, 1.26),
        "time, guessing, correct": (0.44, 0.55, 0.70),
        "share controlled": (0.35, 0.51, 0.67),
        "run length": (4.35, 6.25, 9.52),
    }
    for name, expected in published_quartiles.items():
        actual = table[name].quantile([0.25, 0.5, 0.75])
        assert_allclose(actual, expected, atol=0.15 * np.ptp(expected), err_msg=name)


def test_predictions_are_aligned_with_the_rows_of_the_data(fitted_study):
    model, idata = fitted_study
    predicted = model.predict(idata.isel(draw=slice(100)), random_seed=1)
    assert_allclose(predicted["observed_data"]["rt"], model.data["rt"], equal_nan=False)
    upper_quartiles = predicted["posterior_predictive"]["rt"].quantile(0.75, ["chain", "draw"])
    data = model.data.assign(upper_quartile=upper_quartiles.to_numpy())
    cells = data.groupby(["participant", "condition"])
    assert np.corrcoef(cells["upper_quartile"].mean(), cells["rt"].quantile(0.75))[0, 1] > 0.8


def test_new_participants_are_sampled_and_fitted_participants_keep_their_draws(fitted_study):
    model, idata = fitted_study
    new_design = make_design(2, 30).assign(participant=np.repeat([3, 99], 30), condition="hard")
    posterior = PosteriorDraws.from_inference_data(model.spec, idata)
    transferred = transfer_to_new_data(posterior, new_design, seed=1)
    blocks = {block.name: block for block in transferred.spec.coefficient_layout.blocks}
    effects = transferred.coefficients[..., blocks["tau_1|participant"].indices]
    fitted_effects, new_effects = np.moveaxis(effects, -1, 0)
    expected = idata["posterior"]["tau_1|participant"].sel(participant=3)
    assert_allclose(fitted_effects, expected, equal_nan=False)
    standardized_effects = new_effects / idata["posterior"]["tau_1|participant_sigma"].to_numpy()
    assert standardized_effects.std() == pytest.approx(1, abs=0.05)
    predicted_rt = model.predict(idata.copy(), new_design)["predictions"]["rt"]
    assert predicted_rt.shape == (4, 1000, 60)
    assert (predicted_rt > 0).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_arviz_accepts_a_fit_with_censored_and_excluded_trials():
    data = simulate_study(2, 100, seed=1)
    data = data.assign(rt=data["rt"].where(data["rt"] < 0.6), is_excluded=data["trial"] < 5)
    model = Model(POOLED_FORMULA, data, deadline=0.6, exclude="is_excluded")
    idata = model.compute_log_likelihood(model.predict(fit_quietly(model, 1, draws=100)))
    assert idata["log_likelihood"]["log_rt"].shape == (4, 100, 190)
    assert idata["posterior_predictive"]["rt"].shape == (4, 100, 190)
    loo = az.loo(idata)
    assert loo.n_data_points == 190
    assert np.isfinite(loo.elpd)
    posterior_plot = az.plot_ppc_dist(idata, num_samples=5)
    assert posterior_plot.viz["figure"].item().axes
    prior = model.prior_predictive(20, random_seed=1)
    prior_plot = az.plot_ppc_dist(prior, group="prior_predictive", num_samples=5)
    assert prior_plot.viz["figure"].item().axes


def test_one_step_ahead_terms_sum_to_the_log_likelihood(fitted_study):
    model, idata = fitted_study
    single_draw = model.compute_log_likelihood(idata.isel(chain=[1], draw=[7]), kind="ahead")
    values = {
        block.name: single_draw["posterior"][block.name].to_numpy()[0, 0]
        for block in model.spec.coefficient_layout.blocks
    }
    expected = model.loglik(values).sum(skipna=False)
    assert single_draw["log_likelihood"]["log_rt"].to_numpy().sum() == pytest.approx(expected)
