"""The paper's simulation study, and the same checks of the hierarchical model. All is simulated."""

import pandas as pd

import hslba
from benchmarks.harness import run_parts, time_call
from hslba import Formula, Model
from tests.support.models import POOLED_FORMULA, build_paper_model, make_design
from tests.support.simulation_studies import (
    build_miscalibrated_family,
    compute_pooling_errors,
    tabulate_prior_predictive,
)

_SUMMARY_COLUMNS = [
    "correlation",
    "contraction",
    "z_mean",
    "z_sd",
    "coverage_50",
    "coverage_80",
    "uniformity_p",
]


def simulate_prior():
    table = tabulate_prior_predictive(20_000).describe(percentiles=[0.025, 0.25, 0.5, 0.75, 0.975])
    yield "Prior predictives", table.T.drop(columns=["count", "min", "max"])


def run_calibration(title, model, study_count, **options):
    result, seconds = time_call(
        hslba.calibrate, model, study_count, random_seed=1, progressbar=False, **options
    )
    summary = hslba.calibration_summary(result)
    yield title, summary[summary.columns.intersection(_SUMMARY_COLUMNS)]
    counts = {
        "seconds": seconds,
        "fits": study_count,
        "failed": int(result["failed"].sum()),
        "switched": int(result["switched"].sum()),
    }
    if options.get("inference_method") != "map":
        counts["R-hat at most 1.01"] = int((result["r_hat"] <= 1.01).sum())
        counts["R-hat at most 1.05"] = int((result["r_hat"] <= 1.05).sum())
        counts["no divergence"] = int((result["divergences"] == 0).sum())
    yield f"{title}: counts", pd.Series(counts)


def calibrate_paper():
    yield from run_calibration("The paper's study", build_paper_model(make_design(1, 200)), 1000)


def calibrate_paper_map():
    model = build_paper_model(make_design(1, 200))
    yield from run_calibration("The paper's study, by MAP", model, 1000, inference_method="map")


def calibrate_hierarchical():
    model = Model(POOLED_FORMULA, make_design(10, 200))
    yield from run_calibration("The default model", model, 200, chains=2, draws=500)


def calibrate_with_predictors():
    formula = Formula(
        POOLED_FORMULA,
        "alpha[controlled] ~ condition + (1|participant)",
        "rho ~ x + (1|participant)",
    )
    model = Model(formula, make_design(10, 200), deadline=1.2)
    title = "A condition, a predictor on rho and a deadline"
    yield from run_calibration(title, model, 200, chains=2, draws=500)


def calibrate_wrong():
    model = Model(POOLED_FORMULA, make_design(10, 200), family=build_miscalibrated_family())
    yield from run_calibration("A deliberately wrong likelihood", model, 30, chains=2, draws=300)


def measure_pooling():
    yield "Error of participants' estimates", compute_pooling_errors(20)


if __name__ == "__main__":
    run_parts(
        __doc__,
        simulate_prior,
        calibrate_paper,
        calibrate_paper_map,
        calibrate_hierarchical,
        calibrate_with_predictors,
        calibrate_wrong,
        measure_pooling,
    )
