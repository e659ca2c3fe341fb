"""The group `log_prior`, against densities from SciPy and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hslba import Formula, Model, Prior
from hslba.results.coefficient_datasets import build_coefficient_dataset
from hslba.results.log_prior import build_log_prior_dataset
from hslba.results.predictions import sample_prior

DESIGN = pd.DataFrame({"participant": np.repeat([1, 2, 3], 4), "x": np.arange(12.0)})


def evaluate_prior_draws(model):
    draws = sample_prior(model.spec, 20, seed=1)
    coefficients = build_coefficient_dataset(model.spec.coefficient_layout, draws.coefficients)
    return coefficients, build_log_prior_dataset(draws)


def test_each_density_is_normalized_on_the_scale_of_its_prior():
    group_prior = Prior("Normal", mu=0, sigma=Prior("HalfNormal", sigma=0.3))
    priors = {
        "tau": Prior("Gamma", alpha=3, beta=12),
        "sigma": {"x": Prior("StudentT", nu=4, sigma=0.1), "1|participant": group_prior},
    }
    formula = Formula("c(rt, correct) ~ 1", "tau ~ x", "sigma ~ x + (1|participant)")
    draws, log_prior = evaluate_prior_draws(Model(formula, DESIGN, priors=priors))
    centered_tau = np.exp(draws["tau_Intercept"] + DESIGN["x"].mean() * draws["tau_x"])
    sd_name = "sigma_1|participant_sigma"
    expected = {
        "tau_Intercept": stats.gamma(3, scale=1 / 12).logpdf(centered_tau),
        "sigma_x": stats.t(4, scale=0.1).logpdf(draws["sigma_x"]),
        sd_name: stats.halfnorm(scale=0.3).logpdf(draws[sd_name]),
    }
    for name, log_density in expected.items():
        np.testing.assert_allclose(log_prior[name], log_density)
    assert set(draws) - set(log_prior) == {"sigma_1|participant"}


@pytest.mark.parametrize(("eta", "normalizer"), [(1, np.pi**2 / 2), (2, 3 * np.pi**2 / 16)])
def test_correlations_have_the_lkj_density_of_their_matrix(eta, normalizer):
    lines = [f"{name} ~ (1|participant)" for name in ("tau", "sigma", "alpha[controlled]")]
    priors = {"correlation": Prior("LKJ", eta=eta)}
    model = Model(Formula("c(rt, correct) ~ 1", *lines), DESIGN, priors=priors, correlated=True)
    draws, log_prior = evaluate_prior_draws(model)
    a, b, c = np.moveaxis(draws["participant_correlation"].to_numpy(), -1, 0)
    determinant = 1 + 2 * a * b * c - a**2 - b**2 - c**2
    expected = np.log(determinant ** (eta - 1) / normalizer)
    np.testing.assert_allclose(log_prior["participant_correlation"], expected)
