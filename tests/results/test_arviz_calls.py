"""ArviZ's functions, called with their default arguments on the groups that `Model` adds."""

import arviz as az
import numpy as np
import pytest
from scipy import stats

from hslba import Formula, Model, Prior
from hslba.results.inference_data import build_observed_dataset
from tests.support.fitting import fit_quietly
from tests.support.models import make_design

pytestmark = pytest.mark.sampling

FORMULA = Formula("c(rt, correct) ~ 1", "lapse = 0.02")
VALUES = {"nu": 0.65, "alpha": 0.35, "sigma": 0.2, "tau": 0.15}


def fit_simulated_study(**options):
    options["states"] = ["only"]
    data = Model(FORMULA, make_design(1, 400), **options).simulate(VALUES, random_seed=1)
    model = Model(FORMULA, data, **options)
    idata = model.predict(fit_quietly(model, 1, draws=300, chains=2), random_seed=1)
    return model, model.compute_log_prior(model.compute_log_likelihood(idata))


@pytest.fixture(scope="module")
def idata():
    return fit_simulated_study()[1]


@pytest.mark.filterwarnings("ignore:Input contains infinite")  # constant likelihood tails
def test_loo_pit_is_uniform_under_the_true_model_with_timeouts():
    model, idata = fit_simulated_study(deadline=750, rt_unit="ms")
    is_timeout = model.data["rt"].isna().to_numpy()
    assert 0.1 < is_timeout.mean() < 0.5
    pit = az.loo_pit(idata)["log_rt"].to_numpy()
    assert stats.kstest(pit, "uniform").pvalue > 0.001
    assert pit[is_timeout].min() > 0.5
    observed = build_observed_dataset(model.spec)
    np.testing.assert_allclose(observed["rt"], model.data["rt"])
    np.testing.assert_allclose(np.exp(observed["log_rt"]), model.data["rt"].fillna(750), rtol=1e-5)


def test_bulk_of_the_data_fills_a_visible_part_of_the_predictive_plot(idata):
    assert idata["posterior_predictive"]["rt"].max() > 20
    (axes,) = az.plot_ppc_dist(idata).viz["figure"].item().axes
    bulk = idata["observed_data"]["log_rt"].quantile([0.025, 0.975]).to_numpy()
    assert np.ptp(bulk) > 0.05 * np.ptp(axes.get_xlim())


def test_power_scaling_detects_a_conflicting_prior_and_not_a_wide_one():
    formula = Formula("c(rt, correct) ~ 1", "sdlog = 0.3", "accuracy = 0.8", "lapse = 0")
    options = {"family": "lognormal", "states": ["only"]}
    data = Model(formula, make_design(1, 100), **options).simulate({"meanlog": -1}, random_seed=1)
    diagnoses = []
    for prior in Prior("Normal", mu=-1, sigma=2), Prior("Normal", mu=-0.7, sigma=0.03):
        model = Model(formula, data, priors={"meanlog": prior}, **options)
        idata = fit_quietly(model, 1, draws=300, chains=2)
        summary = az.psense_summary(model.compute_log_prior(model.compute_log_likelihood(idata)))
        diagnoses.append(summary["diagnosis"].filter(like="Intercept").item())
    assert diagnoses == ["✓", "potential prior-data conflict"]
