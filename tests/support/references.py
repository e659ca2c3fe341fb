"""Differences from published estimates."""

from pathlib import Path

import pandas as pd

from tests.support.fitting import fit_quietly
from tests.support.models import build_baseline_model, build_paper_model
from tests.support.public_models import build_rat_model, read_public_data

ROOT = Path(__file__).parents[2]


def compute_appendix_b_errors(data):
    """Our mean and contraction minus the paper's, for each of its 99 rows."""
    table = pd.read_csv(ROOT / "datasets/appendix_b.csv", index_col=[0, 1])
    expected = table[["mean", "contraction"]]
    model = build_paper_model(data)
    return model.summary(fit_quietly(model, 1)).loc[expected.index, expected.columns] - expected


def compute_stan_errors(data):
    """Our posterior means minus Stan's, in its posterior standard deviations."""
    expected = pd.read_csv(ROOT / "tests/reference/stan_hierarchical.csv", index_col=[0, 1])
    model = build_baseline_model(data)
    idata = fit_quietly(model, 1)
    population = pd.concat({"population": model.summary(idata, "population")})
    actual = pd.concat([model.summary(idata), population])
    return (actual["mean"].loc[expected.index] - expected["mean"]) / expected["sd"]


def compute_rat_shortfall(rat):
    """The log-likelihood that Senne et al. (2026) published, minus that at our MAP."""
    published = read_public_data("senne2026/published_parameters.csv").groupby("rat")["logL"]
    model = build_rat_model(rat)
    idata = model.compute_log_likelihood(fit_quietly(model, 1, inference_method="map"), "ahead")
    return published.first()[rat] - float(idata["log_likelihood"]["log_rt"].sum())
