"""Reference implementations that use only scipy and exhaustive enumeration of state paths."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference"

# The parameter values of reference/loglik.csv.
REFERENCE_VALUES = {
    "nu[controlled]": 0.62,
    "nu[guessing]": 0.51,
    "alpha[controlled]": 0.30,
    "alpha[guessing]": 0.12,
    "sigma": 0.18,
    "tau": 0.04,
    "pi[controlled]": 0.4,
    "rho[controlled]": 0.91,
    "rho[guessing]": 0.89,
    "lapse": 0.0,
}


def read_reference(name):
    return pd.read_csv(REFERENCE_DIRECTORY / f"{name}.csv", index_col=0)


def make_drift_distribution(mean, sigma):
    return stats.truncnorm(-mean / sigma, np.inf, mean, sigma)


def compute_slba_density(rt, correct, nu, alpha, sigma, tau, choices=2):
    """The density of a correct response, or of any error, at `rt`."""
    correct_drift = make_drift_distribution(nu, sigma)
    error_drift = make_drift_distribution((1 - nu) / (choices - 1), sigma)
    decision_time = np.maximum(rt - tau, 1e-9)
    required_drift = alpha / decision_time
    jacobian = alpha / decision_time**2
    error_survivor = error_drift.cdf(required_drift)
    correct_density = correct_drift.pdf(required_drift) * error_survivor ** (choices - 1)
    error_density = (
        (choices - 1)
        * error_drift.pdf(required_drift)
        * correct_drift.cdf(required_drift)
        * error_survivor ** (choices - 2)
    )
    return np.where(correct, correct_density, error_density) * jacobian


def compute_lapse_density(rt, correct, choices=2):
    return stats.lomax(2, scale=2).pdf(rt) * np.where(correct, 1, choices - 1) / choices


def enumerate_paths(density, initial, transitions):
    """Every state path, and its joint probability with the (trial, state) densities."""
    trial_count, state_count = density.shape
    paths = np.array(list(itertools.product(range(state_count), repeat=trial_count)))
    transition_terms = np.asarray(transitions)[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    emission_terms = density[np.arange(trial_count), paths].prod(axis=1)
    return paths, np.asarray(initial)[paths[:, 0]] * transition_terms * emission_terms


def enumerate_single_switch_paths(log_density, initial, transitions):
    """Every two-state path with an absorbing second state, and its log joint probability."""
    trials = np.arange(len(log_density))
    paths = (trials >= np.arange(trials.size + 1)[:, None]).astype(int)
    log_transitions = special.xlogy(1, np.asarray(transitions)[paths[:, :-1], paths[:, 1:]])
    log_initial = special.xlogy(1, np.asarray(initial)[paths[:, 0]])
    return paths, log_initial + log_transitions.sum(axis=1) + log_density[trials, paths].sum(axis=1)


def compute_numerical_gradient(function, point, step=1e-5):
    """Central differences, with one row for each coordinate of `point`."""
    offsets = step * np.eye(point.size)
    differences = [function(point + offset) - function(point - offset) for offset in offsets]
    return np.array(differences) / (2 * step)
