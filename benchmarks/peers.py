"""The baseline model in Stan and in plain PyMC, each checked against hslba's log-likelihood."""

import dataclasses
import functools
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import arviz as az
import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.harness import time_call
from tests.support.models import BASELINE_PRIORS, build_baseline_model

# Both peers start near the dominant mode, and use a centered parameterization for the parameters
# about which each participant's data are informative. The order is that of BASELINE_PRIORS.
INITIAL_MEANS = np.array([0.45, 0, *np.log([0.3, 0.12, 0.18, 0.03]), 0, 2.2, 2.2])
IS_CENTERED = np.array([0, 0, 1, 1, 1, 0, 0, 0, 0.0])
HAS_LOG_LINK = np.array([0, 0, 1, 1, 1, 1, 0, 0, 0], bool)
PRIOR_LOCATIONS, PRIOR_SCALES, GROUP_SD_SCALES = BASELINE_PRIORS.to_numpy().T
INITIAL_SDS = GROUP_SD_SCALES / 2
PARAMETER_COUNT = len(BASELINE_PRIORS)


class SamplingResult(NamedTuple):
    seconds: float  # including warm-up
    min_ess: float


class Peer(NamedTuple):
    compile_seconds: float
    time_gradient: Callable[[], float]  # returns the seconds of one value and gradient, on one core
    run_sampler: Callable[[], SamplingResult]


def check_loglik(data, peer_loglik):
    """Assert that `peer_loglik` equals hslba's log-likelihood at INITIAL_MEANS."""
    values = np.where(HAS_LOG_LINK, np.exp(INITIAL_MEANS), special.expit(INITIAL_MEANS))
    values_by_name = dict(zip(BASELINE_PRIORS.index, values, strict=True))
    expected = build_baseline_model(data).loglik(values_by_name).sum()
    np.testing.assert_allclose(peer_loglik, expected, rtol=1e-9, equal_nan=False)


def compute_min_ess(idata, variable_names):
    return min(float(ess.min()) for ess in az.ess(idata, var_names=variable_names).values())


def build_stan_peer(data, build_directory):
    """Compile the Stan model, for one chain on each of two cores. Needs cmdstanpy and $CMDSTAN."""
    import cmdstanpy

    trial_counts = data.groupby("participant").size()
    participant_count = len(trial_counts)
    stan_data = {
        "P": participant_count,
        "N": len(data),
        "offset_": np.cumsum([0, *trial_counts]),
        "rt": data["rt"].to_numpy(),
        "correct": data["correct"].to_numpy(float),
        "mean_location": PRIOR_LOCATIONS,
        "mean_scale": PRIOR_SCALES,
        "sd_scale": GROUP_SD_SCALES,
        "centered": IS_CENTERED,
    }
    initial_point = {
        "mu": INITIAL_MEANS,
        "sd_": INITIAL_SDS,
        "z": np.tile(IS_CENTERED * INITIAL_MEANS, (participant_count, 1)),
    }
    stan_file = shutil.copy(Path(__file__).with_name("hierarchical.stan"), build_directory)
    model, compile_seconds = time_call(
        cmdstanpy.CmdStanModel, stan_file=stan_file, stanc_options={"O1": True}
    )
    # The log prior at the initial point, without the constants that Stan omits.
    log_prior = -(((INITIAL_MEANS - PRIOR_LOCATIONS) / PRIOR_SCALES) ** 2).sum() / 2
    log_prior -= ((INITIAL_SDS / GROUP_SD_SCALES) ** 2).sum() / 2
    log_prior -= participant_count * (IS_CENTERED * np.log(INITIAL_SDS)).sum()
    log_density = model.log_prob(initial_point, stan_data, jacobian=False, sig_figs=15)["lp__"]
    check_loglik(data, log_density.item() - log_prior)
    sample_posterior = functools.partial(
        model.sample, stan_data, inits=initial_point, seed=1, show_progress=False
    )

    def time_gradient():
        """Read Stan's own timer, over leapfrog steps too small to leave the initial point."""
        options = {"iter_warmup": 0, "adapt_engaged": False, "step_size": 1e-6, "max_treedepth": 8}
        fit = sample_posterior(chains=1, iter_sampling=1, **options)
        match = re.search(r"([\d.]+) seconds \(Sampling\)", Path(fit.csv_files[0]).read_text())
        return float(match[1]) / (fit.method_variables()["n_leapfrog__"].sum() + 1)

    def run_sampler():
        fit, seconds = time_call(sample_posterior, chains=2, iter_sampling=1000)
        min_ess = compute_min_ess(az.from_cmdstanpy(fit), ["eta", "mu", "sd_"])
        return SamplingResult(seconds, min_ess)

    return Peer(compile_seconds, time_gradient, run_sampler)


def _build_scan_loglik(data, values):
    """Run the forward algorithm with `scan` on all participants, padded to the longest sequence."""
    import pytensor
    import pytensor.tensor as pt

    def compute_normal_cdf(x):
        return pt.erfc(-x / np.sqrt(2)) / 2

    participant_index = pd.factorize(data["participant"])[0]
    trial_index = data.groupby("participant").cumcount().to_numpy()
    is_correct = data["correct"].to_numpy(float)[:, None]
    decision_time = data["rt"].to_numpy() - values[participant_index, 5]
    # Drifts are in units of sigma, with one column for each state.
    sigma = values[:, 4:5]
    correct_drift = values[:, :2] / sigma
    error_drift = (1 - values[:, :2]) / sigma
    required_drift = (values[:, 2:4] / sigma)[participant_index] / decision_time[:, None]
    winner_drift = pt.where(
        is_correct, correct_drift[participant_index], error_drift[participant_index]
    )
    loser_truncated_mass = pt.where(
        is_correct,
        compute_normal_cdf(-error_drift)[participant_index],
        compute_normal_cdf(-correct_drift)[participant_index],
    )
    drift_sum = (correct_drift + error_drift)[participant_index]
    loser_survivor = compute_normal_cdf(required_drift - drift_sum + winner_drift)
    normalizer = compute_normal_cdf(correct_drift) * compute_normal_cdf(error_drift)
    drift_density = stats.norm.pdf(0) * pt.exp(-((required_drift - winner_drift) ** 2) / 2)
    density = drift_density * required_drift / decision_time[:, None]
    density *= (loser_survivor - loser_truncated_mass) / normalizer[participant_index]
    padded_shape = trial_index.max() + 1, participant_index.max() + 1, 2
    padded_density = pt.ones(padded_shape)[trial_index, participant_index].set(density)

    def update_forward(emission, controlled_probability, rho_controlled, rho_guessing):
        controlled = controlled_probability * emission[:, 0]
        guessing = (1 - controlled_probability) * emission[:, 1]
        total = controlled + guessing
        return (controlled * rho_controlled + guessing * (1 - rho_guessing)) / total, total

    _, totals = pytensor.scan(
        update_forward,
        [padded_density],
        [values[:, 6], None],
        [values[:, 7], values[:, 8]],
        return_updates=False,
    )
    return pt.switch(pt.all(decision_time > 0), pt.log(totals).sum(), -np.inf)


def build_scan_model(data):
    """Return the `pm.Model`, and an initial point in its transformed coordinates."""
    import pymc as pm
    import pytensor.tensor as pt

    participant_count = data["participant"].nunique()
    shape = participant_count, PARAMETER_COUNT
    with pm.Model() as model:
        mu = pm.Normal("mu", PRIOR_LOCATIONS, PRIOR_SCALES)
        sd = pm.HalfNormal("sd", GROUP_SD_SCALES)
        effects = pm.Normal("z", IS_CENTERED * mu, sd**IS_CENTERED, shape=shape)
        eta = pm.Deterministic("eta", mu + (effects - IS_CENTERED * mu) * sd ** (1 - IS_CENTERED))
        values = pt.where(HAS_LOG_LINK, pt.exp(eta), pt.sigmoid(eta))
        pm.Potential("likelihood", _build_scan_loglik(data, values))
    initial_point = {
        "mu": INITIAL_MEANS,
        "sd_log__": np.log(INITIAL_SDS),
        "z": np.tile(IS_CENTERED * INITIAL_MEANS, (participant_count, 1)),
    }
    compute_loglik = model.compile_fn(model.potentiallogp, inputs=model.value_vars)
    check_loglik(data, compute_loglik(initial_point))
    return model, np.concatenate([value.ravel() for value in initial_point.values()])


def build_pymc_peer(data):
    """Compile the `scan` model for nutpie on PyTensor's numba backend, the default of PyMC."""
    import nutpie

    model, initial_point = build_scan_model(data)

    def jitter_initial_point(seed):
        return initial_point + np.random.default_rng(seed).uniform(-0.05, 0.05, initial_point.size)

    compiled, compile_seconds = time_call(nutpie.compile_pymc_model, model)
    compiled = dataclasses.replace(compiled, initial_point_func=jitter_initial_point)

    def time_gradient():
        return np.median([time_call(compiled.logp_func, initial_point)[1] for _ in range(200)])

    def run_sampler():
        options = {"draws": 400, "chains": 2, "seed": 1, "progress_bar": False}
        idata, seconds = time_call(nutpie.sample, compiled, **options)
        return SamplingResult(seconds, compute_min_ess(idata, ["eta", "mu", "sd"]))

    return Peer(compile_seconds, time_gradient, run_sampler)
