"""The default sampler draws from the stated posterior, across its modes."""

import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hslba
from hslba import Formula, Model, Prior
from hslba.inference.samplers import gibbs_sampler
from hslba.results.posterior_draws import PosteriorDraws
from hslba.studies.comparison.bridge_sampling import estimate_marginal_likelihood
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, UNPOOLED_FORMULA, simulate_study
from tests.support.multimodal_models import (
    build_bimodal_model,
    build_label_swap_model,
    integrate_bimodal_model,
)
from tests.support.public_models import build_public_model

pytestmark = pytest.mark.sampling


@pytest.mark.parametrize(
    "slow_counts",
    [[7], [6, 7, 8, 9]],
    ids=["one participant", "a far mode that inflates the group SD"],
)
def test_mode_weights_and_marginal_likelihood_match_quadrature(slow_counts):
    model = build_bimodal_model(slow_counts)
    expected_log_marginal, expected = integrate_bimodal_model(model)
    assert ((expected > 0.05) & (expected < 0.95)).any()

    idata = fit_quietly(model, 1, draws=4000)
    alpha = model.draws(idata, "alpha[free]").to_numpy().reshape(4, 4000, -1)
    is_slow = (alpha > 0.3).astype(float)
    assert np.mean((alpha > 0.2) & (alpha < 0.25)) < 1e-3  # the barrier between the modes
    ess = np.array([az.ess(is_slow[..., index], method="mean") for index in range(len(expected))])
    standard_errors = np.sqrt(expected * (1 - expected) / ess)
    assert standard_errors.max() < 0.02
    assert (abs(is_slow.mean(axis=(0, 1)) - expected) < 4 * standard_errors + 1e-4).all()

    posterior = PosteriorDraws.from_inference_data(model.spec, idata)
    estimate = estimate_marginal_likelihood("bimodal", posterior, np.random.default_rng(0))
    assert estimate.mcse < 0.1
    assert abs(estimate.log_marginal - expected_log_marginal) < 0.01 + 4 * estimate.mcse


def test_ranks_are_uniform_with_many_multimodal_participants():
    model = build_label_swap_model(8, 40)
    result = hslba.calibrate(model, 60, chains=2, draws=300, random_seed=1, progressbar=False)
    summary = hslba.calibration_summary(result)
    assert not result["failed"].any()
    assert summary["uniformity_p"].min(skipna=False) > 0.001


UNIMODAL_MODELS = {
    "hierarchical": ([POOLED_FORMULA, "alpha ~ x + (x|participant)"], {"correlated": True}),
    "unpooled": ([UNPOOLED_FORMULA], {"states": ["only"]}),
    "crossed": ([POOLED_FORMULA, "alpha ~ (1|participant) + (1|item)"], {}),
    "completely pooled": (["c(rt, correct) ~ condition"], {}),
}


@pytest.mark.parametrize("model_name", UNIMODAL_MODELS)
def test_means_and_variances_match_nutpie(model_name):
    lines, options = UNIMODAL_MODELS[model_name]
    model = Model(Formula(*lines), simulate_study(4, 120, seed=2), **options)
    gibbs, nutpie = (
        PosteriorDraws.from_inference_data(
            model.spec, fit_quietly(model, 1, chains=2, draws=1500, inference_method=method)
        ).coefficients
        for method in ("gibbs", "nutpie")
    )
    center = nutpie.mean(axis=(0, 1))
    for transform in (np.positive, np.abs):
        samples = [transform(draws - center) for draws in (gibbs, nutpie)]
        errors = [az.mcse(draws, chain_axis=0, draw_axis=1) for draws in samples]
        z_scores = np.subtract(*np.mean(samples, axis=(1, 2))) / np.hypot(*errors)
        assert abs(z_scores).max() < 4.5


def test_refined_steps_sample_a_posterior_with_a_hard_boundary_exactly():
    """Without lapses the density falls to 0 at the fastest response, over a range of step sizes."""
    data = simulate_study(1, 4, seed=3)
    lines = ["nu = 0.6", "alpha = 0.05", "sigma = 0.3", "lapse = 0"]
    priors = {"tau": Prior("Uniform", lower=0, upper=1)}
    model = Model(Formula("c(rt, correct) ~ 1", *lines), data, states=["only"], priors=priors)
    grid = np.linspace(0, data["rt"].min(), 400)[1:]
    density = np.exp([model.loglik({"tau": tau}).sum() for tau in grid])
    cdf = (np.cumsum(density) - density / 2) / density.sum()
    # A low target gives steps that are too long near the boundary.
    idata = fit_quietly(model, 1, draws=20_000, chains=2, target_accept=0.3)
    tau = idata["posterior"]["tau"].to_numpy().ravel()[::10]
    assert stats.kstest(np.interp(tau, grid, cdf), "uniform").pvalue > 0.001
    assert not idata["sample_stats"]["diverging"].any()


@pytest.mark.parametrize(
    ("shortfalls", "expected_thinning"),
    [([0.5], 1), ([1.5, 0.5], 2), ([3, 1.5, 0.5], 6), ([99] * 9, 16), ([1.5] * 9, 32)],
)
def test_sampling_continues_until_converged_or_the_limit(
    monkeypatch, shortfalls, expected_thinning
):
    shortfalls = iter(shortfalls)
    monkeypatch.setattr(gibbs_sampler, "compute_shortfall", lambda *_: next(shortfalls))
    idata = fit_quietly(
        Model(POOLED_FORMULA, simulate_study(3, 50, seed=1)), 1, draws=100, chains=2
    )
    assert idata["sample_stats"].attrs["thinning"] == expected_thinning
    assert dict(idata["sample_stats"].sizes) == {"chain": 2, "draw": 100}
    assert idata["sample_stats"]["n_steps"].min() >= 4 * expected_thinning


def test_chains_start_from_different_modes(monkeypatch):
    initial_alphas = []
    initialize_state = gibbs_sampler._initialize_state

    def record_initial_state(search, *arguments):
        blocks, state = initialize_state(search, *arguments)
        initial_alphas.extend(
            np.exp(blocks.log_posterior.compute_coefficients(state.positions)[:, 0])
        )
        return blocks, state

    monkeypatch.setattr(gibbs_sampler, "_initialize_state", record_initial_state)
    fit_quietly(build_bimodal_model([7]), 1, draws=10)
    assert {alpha > 0.3 for alpha in initial_alphas} == {False, True}


@pytest.mark.usefixtures("data_directory")
def test_size_congruity_converges_at_default_settings():
    model = build_public_model("size_congruity")
    idata = fit_quietly(model, 1)
    coefficients = model.summary(idata, "coefficients")
    assert coefficients["r_hat"].max(skipna=False) <= 1.01
    assert coefficients["ess_bulk"].min(skipna=False) >= 400
    assert_allclose(idata["sample_stats"]["diverging"].mean(), 0, atol=0.001)
    assert not {"R-hat", "effective sample size", "several modes"} & set(
        model.diagnose(idata)["check"]
    )
