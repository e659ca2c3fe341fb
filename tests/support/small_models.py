"""A small data set, model builders, and a reference likelihood that uses only SciPy."""

import itertools

import numpy as np
import pandas as pd
from scipy.stats import lomax, truncnorm

import hslba

INTERCEPT_FORMULA = "c(rt, correct) ~ 1"
POOLED_FORMULA = "c(rt, correct) ~ 1 + (1|participant)"
VALUES = {
    "nu[controlled]": 0.7,
    "nu[guessing]": 0.5,
    "alpha[controlled]": 0.35,
    "alpha[guessing]": 0.12,
    "sigma": 0.25,
    "tau": 0.1,
    "pi[controlled]": 0.3,
    "rho[controlled]": 0.9,
    "rho[guessing]": 0.75,
    "lapse": 0.02,
}


def make_trials():
    """Return three participants, each with the twelve cells of `a`, `b` and `c` twice, shuffled."""
    rng = np.random.default_rng(0)
    cells = list(itertools.product(["p", "q"], ["u", "v", "w"], ["l", "m"])) * 2
    rows = [
        (participant, trial_index + 1, *cells[cell_index])
        for participant in ["A", "B", "C"]
        for trial_index, cell_index in enumerate(rng.permutation(len(cells)))
    ]
    data = pd.DataFrame(rows, columns=["participant", "trial", "a", "b", "c"])
    return data.assign(
        block=(data["trial"] - 1) // 8 + 1,
        x=rng.uniform(1, 3, len(data)).round(3),
        z=rng.normal(size=len(data)).round(3),
        flag=rng.random(len(data)) < 0.4,
        rt=rng.uniform(0.2, 0.9, len(data)).round(3),
        correct=(rng.random(len(data)) < 0.7).astype(int),
    )


def build_model(*lines, data=None, first=INTERCEPT_FORMULA, **options):
    """Return the model with the formula lines `first` and `lines`, by default of `make_trials`."""
    formula = hslba.Formula(first, *lines)
    return hslba.Model(formula, make_trials() if data is None else data, **options)


def get_design_table(spec, name="tau"):
    """Return the (row, coefficient) design matrix of the parameter `name`, in data order."""
    (state_parameter,) = spec.find_state_parameters(name)
    theta_indices = spec.cell_design.cell_index.get_trial_theta_indices(state_parameter)
    matrix = spec.cell_design.matrix.toarray()[theta_indices[spec.trials.row_to_trial]]
    names = pd.Index(spec.coefficient_layout.names)
    prefix = f"{state_parameter.prefix}_"
    is_selected = names.str.startswith(prefix) & ~names.str.contains("_sigma")
    table = pd.DataFrame(matrix, columns=names).loc[:, is_selected]
    return table.rename(columns=lambda column: column.removeprefix(prefix))


def make_indicators(data, *columns):
    """Return one indicator column for each observed combination of `columns`."""
    return pd.get_dummies(data[list(columns)].astype(str).agg(":".join, axis=1)).to_numpy(float)


def has_same_span(left, right):
    """Return whether two matrices have the same column space."""
    ranks = {np.linalg.matrix_rank(matrix) for matrix in (left, right, np.hstack([left, right]))}
    return len(ranks) == 1


def compute_sequence_loglik(data, values=VALUES, deadline=None, choices=2, excluded=None):
    """Run the forward algorithm on one sequence; each of `values` is a scalar or one per row."""
    row_values = {name: np.broadcast_to(value, len(data)) for name, value in values.items()}
    rt = data["rt"].to_numpy(float)
    correct = data["correct"].to_numpy(float) == 1
    is_censored = np.isnan(rt)
    elapsed_time = np.where(is_censored, deadline or 1.0, rt)

    def compute_emission_density(state):
        nu = row_values[f"nu[{state}]"]
        alpha = row_values[f"alpha[{state}]"]
        sigma = row_values["sigma"]
        decision_time = elapsed_time - row_values["tau"]
        required_drift = alpha / decision_time
        drift_means = nu, (1 - nu) / (choices - 1)
        drifts = [truncnorm(-mean / sigma, np.inf, mean, sigma) for mean in drift_means]
        survivors = [drift.cdf(required_drift) for drift in drifts]
        hazards = [
            drift.pdf(required_drift) * alpha / decision_time**2 / drift.cdf(required_drift)
            for drift in drifts
        ]
        survivor = survivors[0] * survivors[1] ** (choices - 1)
        race_density = survivor * np.where(correct, hazards[0], hazards[1] * (choices - 1))
        race_density = np.where(is_censored, survivor, race_density)
        lapse_time = lomax(2, scale=2)
        lapse_density = lapse_time.pdf(elapsed_time) * np.where(correct, 1, choices - 1) / choices
        lapse_density = np.where(is_censored, lapse_time.sf(elapsed_time), lapse_density)
        return (1 - row_values["lapse"]) * race_density + row_values["lapse"] * lapse_density

    density = np.column_stack(list(map(compute_emission_density, ["controlled", "guessing"])))
    if excluded is not None:
        density[np.asarray(excluded)] = 1
    initial_probability = row_values["pi[controlled]"][0]
    forward = np.array([initial_probability, 1 - initial_probability]) * density[0]
    for t in range(1, len(data)):
        rho_controlled = row_values["rho[controlled]"][t]
        rho_guessing = row_values["rho[guessing]"][t]
        transition = [[rho_controlled, 1 - rho_controlled], [1 - rho_guessing, rho_guessing]]
        forward = forward @ transition * density[t]
    loglik = np.log(forward.sum())
    assert np.isfinite(loglik)  # assert_allclose would accept NaN on both sides
    return loglik


def compute_participant_logliks(data, sequence=(), **options):
    """Return each participant's log-likelihood; the rows must be in chronological order."""
    sequences = data.groupby(["participant", *sequence])[["rt", "correct"]]
    logliks = sequences.apply(compute_sequence_loglik, **options)
    return logliks.groupby("participant").sum().to_numpy()
