"""Convergence on the public data at default settings, and exactness across modes."""

import pandas as pd

from benchmarks.harness import run_parts, time_call
from benchmarks.simulation_study import run_calibration
from tests.support.fitting import fit_quietly, summarize_convergence
from tests.support.multimodal_models import build_label_swap_model
from tests.support.public_models import STUDY_NAMES, build_public_model, read_public_data
from tests.support.references import compute_rat_shortfall

_MULTIMODAL_STUDY_NAMES = "size_congruity", "task_switching"


def tabulate_fits(cases):
    """Fit each (study, family, seed), and yield its row as soon as it is known."""
    for name, family, seed in cases:
        model = build_public_model(name, family)
        idata, seconds = time_call(fit_quietly, model, seed)
        row = summarize_convergence(model, idata)
        row |= {"thinning": idata["sample_stats"].attrs["thinning"], "seconds": seconds}
        yield f"{name}, {family}, seed {seed}", pd.DataFrame([row])


def fit_slba():
    yield from tabulate_fits((name, "slba", 1) for name in STUDY_NAMES)


def fit_ddm():
    yield from tabulate_fits((name, "ddm", 1) for name in STUDY_NAMES)


def fit_seeds():
    cases = ((name, "slba", seed) for seed in range(2, 6) for name in _MULTIMODAL_STUDY_NAMES)
    yield from tabulate_fits(cases)


def fit_rats():
    rats = read_public_data("senne2026/published_parameters.csv")["rat"].unique()
    rows = {rat: time_call(compute_rat_shortfall, rat) for rat in rats}
    table = pd.DataFrame(rows, ["shortfall", "seconds"]).T
    yield "The published log-likelihood minus that at the MAP", table


def calibrate_multimodal():
    model = build_label_swap_model(20, 60)
    yield from run_calibration(
        "Simulated participants with two modes", model, 300, chains=2, draws=500
    )


if __name__ == "__main__":
    run_parts(__doc__, fit_slba, fit_ddm, fit_seeds, fit_rats, calibrate_multimodal)
