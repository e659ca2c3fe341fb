"""Simulation studies that the benchmarks run at full size and the tests at a small one."""

import dataclasses

import numpy as np
import pandas as pd

from hslba import Model
from hslba.families import FAMILIES, inline
from tests.support.fitting import fit_quietly
from tests.support.models import (
    POOLED_FORMULA,
    TYPICAL_VALUES,
    UNPOOLED_FORMULA,
    build_paper_model,
    make_design,
)


def tabulate_prior_predictive(dataset_count, seed=1):
    """The quantities of the paper's Tables 1 and 2 and its run lengths, by simulated data set."""
    model = build_paper_model(make_design(1, 200))
    draws = model.prior_predictive(dataset_count, seed)["prior_predictive"]
    rt, correct, state = (
        draws[name][0].to_numpy() for name in ("rt", "correct", "simulated_state_index")
    )

    def compute_masked_mean(values, mask):
        return pd.DataFrame(values).where(mask).mean(axis=1)

    table = {}
    for index, name in enumerate(["controlled", "guessing"]):
        is_in_state = state == index
        table[f"accuracy, {name}"] = compute_masked_mean(correct, is_in_state)
        table[f"time, {name}, correct"] = compute_masked_mean(rt, is_in_state & (correct == 1))
        table[f"time, {name}, error"] = compute_masked_mean(rt, is_in_state & (correct == 0))
    table["run length"] = 200 / (1 + (np.diff(state) != 0).sum(axis=1))
    table["share controlled"] = (state == 0).mean(axis=1)
    return pd.DataFrame(table)


def build_miscalibrated_family():
    """The sLBA with a simulator whose drift SD is a third larger than that of its density."""
    slba = FAMILIES["slba"]
    draw = slba.kernel.draw

    @inline
    def draw_overdispersed(rng, parameters, trial):
        nu, alpha, sigma, tau, bias = parameters
        return draw(rng, (nu, alpha, sigma * 4 / 3, tau, bias), trial)

    kernel = dataclasses.replace(slba.kernel, draw=draw_overdispersed)
    return dataclasses.replace(slba, name="wrong", kernel=kernel)


def _sample_participant_values(model, seed):
    """Natural-scale values by participant: group effects from the prior, around TYPICAL_VALUES."""
    prior = model.prior_predictive(1, seed)["prior"]
    values = {}
    for state_parameter in model.spec.designs:
        intercept = TYPICAL_VALUES.get(f"{state_parameter.prefix}_Intercept", 0)
        effects = prior[f"{state_parameter.prefix}_1|participant"].to_numpy()[0, 0]
        natural = state_parameter.parameter.link.inverse(intercept + effects)
        values[str(state_parameter)] = pd.Series(natural)
    return values


def compute_pooling_errors(study_count, participant_count=20):
    """Root mean squared errors of participants' posterior means, with 100 trials each."""
    errors = {POOLED_FORMULA: [], UNPOOLED_FORMULA: []}
    for seed in range(study_count):
        generator = Model(POOLED_FORMULA, make_design(participant_count, 100, seed))
        true_values = _sample_participant_values(generator, seed)
        data = generator.simulate(true_values, random_seed=seed)
        for formula, tables in errors.items():
            model = Model(formula, data)
            means = model.summary(fit_quietly(model, seed, chains=2, draws=500))["mean"].unstack()
            tables.append(means[list(true_values)] - pd.DataFrame(true_values))
    pooled, unpooled = (np.sqrt((pd.concat(tables) ** 2).mean()) for tables in errors.values())
    return pd.DataFrame({"pooled": pooled, "unpooled": unpooled, "ratio": pooled / unpooled})
