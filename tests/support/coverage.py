"""Simulated group studies, and whether their population-level intervals cover the true values.

The true values come from the generating coefficients by NumPy alone.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from hslba import Formula, Model
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, TYPICAL_VALUES

FORMULA = Formula(
    POOLED_FORMULA,
    "alpha[controlled] ~ group*condition + age + (1|participant)",
    "rho ~ group*condition + (1|participant)",
)
STATES = ("controlled", "guessing")
# In every study, age affects alpha and participants differ in rho.
_SHARED_VALUES = TYPICAL_VALUES | {
    "alpha_controlled_age": 0.1,
    "rho_controlled_1|participant_sigma": 0.5,
    "rho_guessing_1|participant_sigma": 0.5,
}
_EFFECTS = {
    "alpha_controlled_group": 0.15,
    "alpha_controlled_condition": 0.1,
    "alpha_controlled_group:condition": -0.1,
    "rho_controlled_group": -0.6,
    "rho_controlled_condition": 0.5,
    "rho_controlled_group:condition": 0.3,
    "rho_guessing_group": 0.3,
    "rho_guessing_condition": -0.4,
    "rho_guessing_group:condition": 0.0,
}
# The data hardly inform these, so an interval is calibrated only on average over the prior.
_PRIOR_DRAWN_NAMES = ("pi_controlled_Intercept", "lapse_Intercept")
_CONTRASTED_NAMES = ("alpha", "rho", "occupancy", "dwell")
_COLUMNS = ["mean", "sd", "q5", "q95", "r_hat"]
_BLOCK_LENGTH = 25


def make_group_design(participant_count, trial_count, rng):
    """Two groups that differ in age (in decades from 40), and a condition in alternating blocks."""
    participant = np.repeat(np.arange(participant_count), trial_count)
    block = np.tile(np.arange(trial_count) // _BLOCK_LENGTH, participant_count)
    ages = rng.normal(np.where(np.arange(participant_count) % 2, 1, -1), 0.8)
    return pd.DataFrame(
        {
            "participant": participant,
            "group": np.where(participant % 2, "b", "a"),
            "age": ages[participant],
            "condition": np.where((block + participant // 2) % 2, "hard", "easy"),
        }
    )


def compute_true_values(coefficients, design):
    """Return each label's population value on `design`, whose sequences have equal lengths."""
    is_b = (design["group"] == "b").to_numpy()
    is_hard = (design["condition"] == "hard").to_numpy()
    columns = {
        "Intercept": 1,
        "group": is_b,
        "condition": is_hard,
        "group:condition": is_b & is_hard,
        "age": design["age"].to_numpy(),
    }

    def compute_predictor(label):
        prefix = label.replace("[", "_").removesuffix("]")
        terms = [coefficients.get(f"{prefix}_{name}", 0) * x for name, x in columns.items()]
        return sum(terms).reshape(design["participant"].nunique(), -1)

    positive_labels = ["alpha[controlled]", "alpha[guessing]", "sigma", "tau"]
    unit_labels = ["nu[controlled]", "pi[controlled]", "rho[controlled]", "rho[guessing]", "lapse"]
    by_trial = {label: np.exp(compute_predictor(label)) for label in positive_labels}
    by_trial |= {label: expit(compute_predictor(label)) for label in unit_labels}

    initial = by_trial["pi[controlled]"][:, 0]
    stay = np.array([by_trial[f"rho[{state}]"] for state in STATES])  # (state, participant, trial)
    probabilities = np.array([initial, 1 - initial])
    trial_counts = probabilities.sum(axis=1)
    entry_counts = probabilities.sum(axis=1)
    for t in range(1, stay.shape[-1]):
        entries = (probabilities * (1 - stay[..., t]))[::-1]
        probabilities = probabilities * stay[..., t] + entries
        trial_counts += probabilities.sum(axis=1)
        entry_counts += entries.sum(axis=1)
    values = {label: by_trial[label].mean() for label in by_trial}
    for state, trial_count, entry_count in zip(STATES, trial_counts, entry_counts, strict=True):
        values[f"occupancy[{state}]"] = trial_count / len(design)
        values[f"dwell[{state}]"] = trial_count / entry_count
    return pd.Series(values)


def compute_true_contrasts(coefficients, design):
    """Return the true differences of every label, by the compared column or columns."""

    def compute_at(**levels):
        return compute_true_values(coefficients, design.assign(**levels))

    def compute_condition_effect(**levels):
        return compute_at(condition="hard", **levels) - compute_at(condition="easy", **levels)

    interaction = compute_condition_effect(group="b") - compute_condition_effect(group="a")
    return {
        "group": compute_at(group="b") - compute_at(group="a"),
        "condition": compute_condition_effect(),
        "group:condition": interaction,
        "age": compute_at(age=1) - compute_at(age=-1),
    }


def run_study(has_effect, study_index, participant_count=16, trial_count=150, draws=400):
    """Simulate and fit one study; return each estimand's truth and 90% interval."""
    rng = np.random.default_rng([has_effect, study_index])
    design = make_group_design(participant_count, trial_count, rng)
    design_model = Model(FORMULA, design)
    prior = design_model.prior_predictive(1, rng)["prior"]
    coefficients = (
        _SHARED_VALUES
        | {name: effect * has_effect for name, effect in _EFFECTS.items()}
        | {name: prior[name].item() for name in _PRIOR_DRAWN_NAMES}
    )
    model = Model(FORMULA, design_model.simulate(coefficients, rng))
    idata = fit_quietly(model, rng, draws=draws, chains=2, cores=1)

    truth = compute_true_values(coefficients, design)
    summary = model.summary(idata, "population")
    rows = {
        ("value", label): [truth[label], *summary.loc[label, _COLUMNS]] for label in truth.index
    }
    for term, differences in compute_true_contrasts(coefficients, design).items():
        for name in ["alpha"] if term == "age" else _CONTRASTED_NAMES:
            values = [-1, 1] if term == "age" else None
            table = model.contrast(idata, name, term.split(":"), values=values)
            for (state, *_), row in table[_COLUMNS].iterrows():
                label = f"{name}[{state}]"
                rows[term, label] = [differences[label], *row]
    return pd.DataFrame(rows, ["truth", *_COLUMNS]).T.rename_axis(["estimand", "label"])


def summarize_coverage(studies):
    """Reduce the tables of `run_study` to one row for each estimand."""
    table = pd.concat(studies)
    outcomes = pd.DataFrame(
        {
            "truth": table["truth"],
            "bias": table["mean"] - table["truth"],
            "sd": table["sd"],
            "coverage": table["truth"].between(table["q5"], table["q95"]),
            "excludes_0": (table["q5"] > 0) | (table["q95"] < 0),
            "r_hat_over_1.05": table["r_hat"] > 1.05,
        }
    )
    return outcomes.groupby(level=["estimand", "label"], sort=False).mean()
