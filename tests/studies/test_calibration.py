"""Simulation-based calibration, power analysis, executors and checkpoints."""

import dataclasses
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hslba
from hslba import Formula, HslbaError, HslbaWarning, Model, Prior
from hslba.families import FAMILIES, inline
from hslba.studies.calibration import replication
from tests.support.models import POOLED_FORMULA, TYPICAL_VALUES, build_paper_model, make_design
from tests.support.simulation_studies import build_miscalibrated_family, compute_pooling_errors

pytestmark = pytest.mark.sampling

FAST_OPTIONS = {"chains": 1, "draws": 300, "tune": 150, "random_seed": 1, "progressbar": False}


def calibrate_in_thread(model, study_count, **options):
    with ThreadPoolExecutor(1) as executor:
        return hslba.calibrate(model, study_count, executor=executor, **FAST_OPTIONS | options)


@pytest.fixture(scope="module")
def paper_model():
    return build_paper_model(make_design(1, 200))


@pytest.fixture(scope="module")
def reference_result(paper_model):
    """Twelve studies, fitted in this process without a checkpoint."""
    result = calibrate_in_thread(paper_model, 12)
    assert np.isfinite(result["estimate"]).all()  # `identical` treats NaN as equal to NaN
    return result


def test_paper_model_is_calibrated(paper_model):
    summary = hslba.calibration_summary(calibrate_in_thread(paper_model, 100))
    summary = summary.loc[["population", "log-likelihood"]]
    assert (summary["uniformity_p"] > 0.001).all()
    assert summary["coverage_80"].between(0.66, 0.94).all()
    assert (summary["failed"] == 0).all()
    assert summary.loc[("population", "tau"), "correlation"] > 0.95


def test_misspecified_likelihood_fails_the_uniformity_test():
    family = build_miscalibrated_family()
    model = Model("c(rt, correct) ~ 1", make_design(1, 1000), family=family, states=["one"])
    summary = hslba.calibration_summary(calibrate_in_thread(model, 25))
    assert summary.loc[("population", "sigma"), "uniformity_p"] < 0.001


def test_power_is_high_for_a_large_effect_and_low_for_a_null_effect():
    formula = Formula(
        POOLED_FORMULA,
        "alpha[controlled] ~ condition + (1|participant)",
        "alpha[guessing] ~ condition + (1|participant)",
    )
    values = TYPICAL_VALUES | {"alpha_controlled_condition": 0.3, "alpha_guessing_condition": 0}
    result = calibrate_in_thread(Model(formula, make_design(3, 100)), 10, values=values)
    power = hslba.calibration_summary(result).loc["coefficients", "power"].dropna()
    assert len(power) == 2
    assert power["alpha_controlled_condition[hard]"] == 1
    assert power["alpha_guessing_condition[hard]"] <= 0.3


def test_partial_pooling_reduces_the_error_for_short_sessions():
    errors = compute_pooling_errors(1, participant_count=12)
    assert errors["ratio"].mean(skipna=False) < 1


def test_local_processes_give_the_same_result(paper_model, reference_result):
    assert hslba.calibrate(paper_model, 12, **FAST_OPTIONS).identical(reference_result)


def test_cluster_that_loses_a_worker_gives_the_same_result(paper_model, reference_result, tmp_path):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    )
    finished_counts = []

    def count_finished_studies():
        return len(list(tmp_path.glob("study-*")))

    def kill_worker_after_first_study(worker_pid):
        deadline = time.monotonic() + 120
        while count_finished_studies() == 0 and time.monotonic() < deadline:
            time.sleep(0.005)
        os.kill(worker_pid, signal.SIGKILL)
        finished_counts.append(count_finished_studies())

    with cluster, distributed.Client(cluster) as client:
        worker_pid = next(iter(client.run(os.getpid).values()))
        thread = threading.Thread(target=kill_worker_after_first_study, args=[worker_pid])
        thread.start()
        result = hslba.calibrate(
            paper_model, 12, executor=client, checkpoint=tmp_path, **FAST_OPTIONS
        )
        thread.join()
    assert 0 < finished_counts[0] < 12
    assert result.identical(reference_result)


def test_interrupted_run_resumes_without_repeating_a_fit(
    paper_model, reference_result, tmp_path, monkeypatch
):
    run_inference = replication.run_inference
    call_count = 0

    def interrupt_sixth_call(*arguments):
        nonlocal call_count
        call_count += 1
        if call_count == 6:
            raise KeyboardInterrupt
        return run_inference(*arguments)

    monkeypatch.setattr(replication, "run_inference", interrupt_sixth_call)
    with pytest.raises(KeyboardInterrupt):
        calibrate_in_thread(paper_model, 9, checkpoint=tmp_path)
    resumed = calibrate_in_thread(paper_model, 12, checkpoint=tmp_path, random_seed=None)
    assert resumed.identical(reference_result)
    assert call_count == 13


def test_checkpoint_of_a_different_run_is_rejected(paper_model, tmp_path):
    calibrate_in_thread(paper_model, 1, checkpoint=tmp_path)
    runs_by_difference = {
        "model": (Model("c(rt, correct) ~ 1", make_design(1, 200)), {}),
        "design": (build_paper_model(make_design(1, 100)), {}),
        "`values`": (paper_model, {"values": {"tau": 0.1}}),
        "sampler settings": (paper_model, {"draws": 50}),
        "`random_seed`": (paper_model, {"random_seed": 2}),
    }
    for difference, (model, options) in runs_by_difference.items():
        with pytest.raises(HslbaError, match=f"different {difference}"):
            calibrate_in_thread(model, 1, checkpoint=tmp_path, **options)


def test_checkpoint_is_rejected_after_the_code_of_a_custom_family_changes(tmp_path):
    slba = FAMILIES["slba"]
    draw_slba = slba.kernel.draw

    @inline
    def draw_original(rng, parameters, trial):
        return draw_slba(rng, parameters, trial)

    @inline
    def draw_edited(rng, parameters, trial):
        nu, alpha, sigma, tau, bias = parameters
        return draw_slba(rng, (nu, alpha, 2 * sigma, tau, bias), trial)

    def calibrate_family(draw, study_count):
        kernel = dataclasses.replace(slba.kernel, draw=draw)
        family = dataclasses.replace(slba, name="custom", kernel=kernel)
        model = Model("c(rt, correct) ~ 1", make_design(1, 50), family=family, states=["one"])
        return calibrate_in_thread(model, study_count, checkpoint=tmp_path)

    result = calibrate_family(draw_original, 1)
    with pytest.raises(HslbaError, match="different definition of a custom family"):
        calibrate_family(draw_edited, 2)
    # A new Family object with the original code resumes.
    assert calibrate_family(draw_original, 1).identical(result)


def test_failed_fits_are_counted_and_reported():
    priors = {"tau": Prior("Uniform", lower=2, upper=3)}
    model = Model(Formula("c(rt, correct) ~ 1", "lapse = 0"), make_design(1, 50), priors=priors)
    with pytest.warns(HslbaWarning, match="3 of 3 fits failed: .*impossible"):
        result = calibrate_in_thread(model, 3, values={"tau": 0.1})
    assert np.isnan(result["estimate"]).all()
    assert (hslba.calibration_summary(result)["failed"] == 3).all()
