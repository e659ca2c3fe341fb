"""Models and simulated designs that the tests and the benchmarks share."""

import numpy as np
import pandas as pd

from hslba import Formula, Model, Prior

POOLED_FORMULA = "c(rt, correct) ~ 1 + (1|participant)"
UNPOOLED_FORMULA = "c(rt, correct) ~ 0 + participant"

# The Stan baseline's link-scale priors.
BASELINE_PRIORS = pd.DataFrame.from_dict(
    {
        "nu[controlled]": (0.7, 0.5, 0.3),
        "nu[guessing]": (0.0, 0.2, 0.1),
        "alpha[controlled]": (np.log(0.4), 0.6, 0.3),
        "alpha[guessing]": (np.log(0.15), 0.6, 0.3),
        "sigma": (np.log(0.25), 0.5, 0.3),
        "tau": (np.log(0.1), 0.8, 0.5),
        "pi[controlled]": (0.0, 0.7, 0.5),
        "rho[controlled]": (1.7, 0.8, 0.5),
        "rho[guessing]": (1.7, 0.8, 0.5),
    },
    orient="index",
    columns=["location", "scale", "group_sd_scale"],
)

# A population like Dutilh's participants, by coefficient.
TYPICAL_VALUES = {
    "nu_controlled_Intercept": 0.55,
    "alpha_controlled_Intercept": np.log(0.3),
    "alpha_guessing_Intercept": np.log(0.1),
    "sigma_Intercept": np.log(0.2),
    "tau_Intercept": np.log(0.1),
    "rho_controlled_Intercept": 2.3,
    "rho_guessing_Intercept": 2.0,
    "lapse_Intercept": -5.5,
    **{
        f"{name}_1|participant_sigma": 0.12
        for name in ("nu_controlled", "alpha_controlled", "alpha_guessing", "sigma", "tau")
    },
}


def build_baseline_model(data):
    """The hierarchical model with the priors of `benchmarks/hierarchical.stan`."""
    priors = {
        label: {
            "Intercept": Prior("Normal", mu=location, sigma=scale),
            "1|participant": Prior("Normal", mu=0, sigma=Prior("HalfNormal", sigma=group_sd_scale)),
        }
        for label, location, scale, group_sd_scale in BASELINE_PRIORS.itertuples()
    }
    return Model(Formula(POOLED_FORMULA, "lapse = 0"), data, priors=priors)


def build_paper_model(data):
    """The model of Kucharský et al. (2021): no pooling and no lapses."""
    return Model(Formula(UNPOOLED_FORMULA, "lapse = 0"), data, priors="kucharsky2021")


def make_design(participant_count, trial_count, seed=0):
    """Simulated predictors: a condition, a group, a continuous predictor and items."""
    rng = np.random.default_rng(seed)
    row_count = participant_count * trial_count
    participant = np.repeat(np.arange(participant_count), trial_count)
    return pd.DataFrame(
        {
            "participant": participant,
            "trial": np.tile(np.arange(trial_count), participant_count),
            "group": np.where(participant % 2, "b", "a"),
            "condition": rng.choice(["easy", "hard"], row_count),
            "x": rng.normal(size=row_count),
            "item": rng.integers(0, min(max(trial_count // 4, 2), 200), row_count),
        }
    )


def simulate_study(participant_count, trial_count, seed):
    """Trials simulated from `TYPICAL_VALUES` on the design of `make_design`."""
    model = Model(POOLED_FORMULA, make_design(participant_count, trial_count, seed))
    return model.simulate(TYPICAL_VALUES, random_seed=seed)
