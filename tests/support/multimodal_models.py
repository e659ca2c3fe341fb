"""Simulated studies in which each participant's posterior has two separate modes."""

import numpy as np
import pandas as pd
from scipy import special, stats

from hslba import Formula, Model, Prior
from tests.support.models import make_design

_FIXED_LINES = ["nu = 0.7", "sigma = 0.08", "tau = 0.1", "pi = 0.5", "rho = 0.8"]
_LOG_ALPHA_PRIOR = stats.norm(np.log(0.3), 0.5)
_GROUP_SD_PRIOR = stats.gamma(4, scale=0.2)


def build_bimodal_model(slow_counts):
    """One free threshold, which explains either a fast or a slow cluster of trials.

    The other state is fixed at the middle cluster, and lapses take the cluster that is left.
    `slow_counts` has the size of each participant's slow cluster; near 7 the modes weigh alike.
    """
    clusters = []
    for participant, slow_count in enumerate(slow_counts):
        for median, count in [(0.3, 5), (0.53, 12), (1.1, slow_count)]:
            rt = 0.1 + (median - 0.1) * np.exp(np.linspace(-0.1, 0.1, count))
            clusters.append(pd.DataFrame({"participant": participant, "rt": rt, "correct": 1}))
    data = pd.concat(clusters, ignore_index=True).sample(frac=1, random_state=0)
    priors = {
        "Intercept": Prior("Normal", mu=_LOG_ALPHA_PRIOR.mean(), sigma=_LOG_ALPHA_PRIOR.std())
    }
    terms = "1"
    if len(slow_counts) > 1:
        terms = "1 + (1|participant)"
        priors["1|participant"] = Prior("Normal", mu=0, sigma=Prior("Gamma", alpha=4, beta=5))
    formula = Formula(
        f"c(rt, correct) ~ {terms}", "alpha[fixed] = 0.3", "lapse = 0.1", *_FIXED_LINES
    )
    return Model(formula, data, states=["fixed", "free"], priors={"alpha[free]": priors})


def integrate_bimodal_model(model):
    """By quadrature: the log marginal likelihood, and each participant's P(alpha[free] > 0.3)."""
    log_alpha, step = np.linspace(-3.2, 0.8, 400, retstep=True)
    log_likelihoods = np.array([model.loglik({"alpha[free]": np.exp(x)}) for x in log_alpha])
    is_slow = log_alpha > np.log(0.3)
    if log_likelihoods.shape[1] == 1:
        log_terms = log_likelihoods[:, 0] + _LOG_ALPHA_PRIOR.logpdf(log_alpha) + np.log(step)
        return special.logsumexp(log_terms), special.softmax(log_terms)[is_slow].sum(keepdims=True)

    # The SD's grid is logarithmic, since participants in one mode leave much mass at small SDs.
    log_sd, log_sd_step = np.linspace(np.log(0.005), np.log(5), 70, retstep=True)
    mean, sd = (grid.ravel() for grid in np.meshgrid(log_alpha, np.exp(log_sd)))
    prior = _LOG_ALPHA_PRIOR.pdf(mean) * _GROUP_SD_PRIOR.pdf(sd) * sd * step * log_sd_step
    weights = stats.norm.pdf(log_alpha, mean[:, None], sd[:, None]) * step
    likelihoods = np.exp(log_likelihoods)
    marginals = weights @ likelihoods
    joint = prior * marginals.prod(axis=1)
    slow_probabilities = weights[:, is_slow] @ likelihoods[is_slow] / marginals
    return np.log(joint.sum()), joint @ slow_probabilities / joint.sum()


def build_label_swap_model(participant_count, trial_count):
    """A design whose participants differ so much that their two states can be named either way."""
    group_prior = Prior("Normal", mu=0, sigma=Prior("Gamma", alpha=25, beta=50))
    priors = {
        f"alpha[{state}]": {
            "Intercept": Prior("Normal", mu=np.log(median), sigma=0.1),
            "1|participant": group_prior,
        }
        for state, median in [("first", 0.36), ("second", 0.26)]
    }
    formula = Formula("c(rt, correct) ~ 1 + (1|participant)", "lapse = 0.01", *_FIXED_LINES)
    design = make_design(participant_count, trial_count)
    return Model(formula, design, states=["first", "second"], priors=priors)
