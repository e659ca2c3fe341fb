"""Timings of the public API, compared with Stan and plain PyMC. Run it on an idle machine."""

import ctypes
import functools
import itertools
import os
import secrets
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import hslba
from benchmarks.harness import run_parts, time_call
from benchmarks.peers import Peer, SamplingResult, build_pymc_peer, build_stan_peer
from hslba import Formula, Model
from hslba.engine.likelihood import Likelihood
from hslba.engine.posterior import LogPosterior
from hslba.families import FAMILIES
from hslba.inference.initialization.initial_points import generate_initial_points
from hslba.inference.initialization.participant_means import ParticipantMeanMap
from hslba.inference.whitening.whitener import Whitener
from hslba.kernels.posterior.nutpie_callbacks import write_log_posterior
from tests.support import public_models
from tests.support.fitting import fit_quietly, summarize_convergence
from tests.support.models import POOLED_FORMULA, build_baseline_model, simulate_study

SEED = secrets.randbits(20)  # each run simulates new inputs
INTERCEPT_FORMULA = "c(rt, correct) ~ 1"
FORMULA_VARIANTS = {
    "intercepts": [],
    "factors": ["alpha ~ condition + group + (condition|participant)"],
    "continuous on alpha": ["alpha ~ x + (1|participant)"],
    "continuous on rho": ["rho ~ x + (1|participant)"],
    "crossed items": ["alpha ~ (1|participant) + (1|item)"],
    "zero transition": ["rho[guessing] = 1"],
}
STUDY_SIZES = [(1, 200), (11, 700), (266, 96), (100, 1000), (1000, 1000)]


def build_gradient_call(model, thread_count=1):
    """Return a call of the sampler's C function for the log posterior and its gradient."""
    base_posterior = LogPosterior.from_likelihood(Likelihood(model.spec))
    initial_point = next(generate_initial_points(base_posterior, ParticipantMeanMap(model.spec)))
    point = Whitener(base_posterior).build_whitened_point(initial_point)
    position = point.position
    posterior_data = point.log_posterior.enable_threads(thread_count, 1).data
    output = np.empty(position.size + 1)
    addresses = [array.ctypes.data for array in (position, output, output[-1:])]
    function = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(write_log_posterior.address)
    call = functools.partial(function, position.size, *addresses, posterior_data.address)
    call.referenced_objects = posterior_data, position, output  # keeps the addresses valid
    assert call() == 0, "the log posterior is not finite at the initial point"
    return call


def time_interleaved(calls, round_count=40):
    """Return each call's median seconds; interleaving cancels drift in the machine's speed."""
    max_seconds = max(time_call(call)[1] for call in calls.values())
    repeat_count = int(np.clip(0.02 / max_seconds, 3, 200))
    seconds = {name: [] for name in calls}
    for _ in range(round_count):
        for name, call in calls.items():
            seconds[name] += [time_call(call)[1] for _ in range(repeat_count)]
    return pd.Series({name: np.median(values) for name, values in seconds.items()})


def time_gradient(model):
    return time_interleaved({"gradient": build_gradient_call(model)}).item()


def time_gradients_per_trial(models):
    """Return the nanoseconds per trial of the gradient of each of `models`, a dict by name."""
    seconds = time_interleaved({name: build_gradient_call(model) for name, model in models.items()})
    return 1e9 * seconds / [len(model.spec.trials) for model in models.values()]


def run_python(*arguments, **environment):
    """Run Python in a new process, and return its wall time in seconds and its standard output."""
    process, seconds = time_call(
        subprocess.run,
        [sys.executable, *arguments],
        env=os.environ | environment,
        check=True,
        capture_output=True,
        text=True,
    )
    return seconds, process.stdout


def time_command_line():
    """Return the seconds of `hslba fit`, with empty caches and then with warm ones."""
    with tempfile.TemporaryDirectory() as directory:
        caches = dict.fromkeys(
            ["NUMBA_CACHE_DIR", "PYTHONPYCACHEPREFIX", "MPLCONFIGDIR"], directory
        )
        arguments = ["-m", "hslba", "fit", "dutilh2010", "--out", f"{directory}/results"]
        return {name: run_python(*arguments, **caches)[0] for name in ("first run", "warm")}


def build_hslba_peer(model):
    def time_fit(seed):
        idata, seconds = time_call(fit_quietly, model, seed)
        statistics = summarize_convergence(model, idata)
        return SamplingResult(
            seconds, min(statistics["ESS, coefficients"], statistics["ESS, participants"])
        )

    def select_median_fit():
        results = [time_fit(seed) for seed in range(1, 6)]
        return sorted(results, key=lambda result: result.min_ess / result.seconds)[2]

    fit_quietly(model, 0, draws=10)  # compiles, or loads the cache
    return Peer(np.nan, lambda: time_gradient(model), select_median_fit)


def measure_peers():
    data = hslba.load_data("dutilh2010")
    with tempfile.TemporaryDirectory() as directory:
        peers = {
            "hslba": build_hslba_peer(build_baseline_model(data)),
            "PyMC with scan": build_pymc_peer(data),
            "Stan": build_stan_peer(data, directory),
        }
        rounds = pd.DataFrame(
            [{name: peer.time_gradient() for name, peer in peers.items()} for _ in range(15)]
        )
        speedups = rounds.rdiv(rounds["Stan"], axis=0).median()
        yield (
            "A gradient on A-K with the baseline model: the median of 15 rounds",
            pd.DataFrame({"ns per trial": 1e9 * rounds.median() / len(data), "x Stan": speedups}),
        )
        command_seconds = pd.Series(time_command_line())
        table = pd.DataFrame([peer.run_sampler() for peer in peers.values()], list(peers))
    table["compiling"] = [peer.compile_seconds for peer in peers.values()]
    table["ESS per second"] = table["min_ess"] / table["seconds"]
    table["x Stan"] = table["ESS per second"] / table.loc["Stan", "ESS per second"]
    table["x gradient speedup"] = table["x Stan"] / speedups
    yield "Sampling; for hslba, the whole of `fit`, at the median of five seeds", table
    stan_seconds = table.loc["Stan", ["compiling", "seconds"]].sum()
    yield (
        "hslba fit dutilh2010",
        pd.DataFrame({"seconds": command_seconds, "x Stan": stan_seconds / command_seconds}),
    )


def measure_samplers():
    model = Model(POOLED_FORMULA, hslba.load_data("dutilh2010"))
    rows = {}
    for method in ("gibbs", "nutpie"):  # load the kernels and the libraries
        fit_quietly(model, 0, draws=10, tune=10, inference_method=method)
    for seed, method in itertools.product(range(1, 4), ("gibbs", "nutpie")):
        idata, seconds = time_call(fit_quietly, model, seed, inference_method=method)
        statistics = summarize_convergence(model, idata)
        ess = min(statistics["ESS, coefficients"], statistics["ESS, participants"])
        rows[method, seed] = {
            "seconds": seconds,
            "minimum ESS": ess,
            "ESS per second": ess / seconds,
        }
    yield "A-K: medians of three seeds", pd.DataFrame(rows).T.groupby(level=0).median()


def measure_gradients():
    rows = {}
    for participant_count, trial_count in STUDY_SIZES:
        data = simulate_study(participant_count, trial_count, SEED)
        first_line = POOLED_FORMULA if participant_count > 1 else INTERCEPT_FORMULA
        variants = FORMULA_VARIANTS if participant_count > 1 else {"intercepts": []}
        rows[f"{participant_count} x {trial_count}"] = time_gradients_per_trial(
            {name: Model(Formula(first_line, *lines), data) for name, lines in variants.items()}
        )
    table = pd.DataFrame(rows).T
    ratios = table.drop(columns="intercepts").div(table["intercepts"], axis=0)
    yield (
        "A gradient: ns per trial with intercepts, then as a multiple of that",
        table[["intercepts"]].join(ratios),
    )


def measure_families():
    data = hslba.load_data("dutilh2010_simulated")
    models = {name: Model(POOLED_FORMULA, data, family=name) for name in FAMILIES}
    costs = time_gradients_per_trial(models)
    yield (
        "A gradient by family",
        pd.DataFrame({"ns per trial": costs, "x slba": costs / costs["slba"]}),
    )


def measure_hardware():
    script = """
from benchmarks.speed import *
print(time_gradient(Model(POOLED_FORMULA, simulate_study(11, 700, 1))))
"""
    with tempfile.TemporaryDirectory() as directory:
        avx2_environment = {
            "NUMBA_CPU_NAME": "haswell",
            "NUMBA_CPU_FEATURES": "+avx2,+fma",
            "NUMBA_CACHE_DIR": directory,
        }
        avx2_seconds = float(run_python("-c", script, **avx2_environment)[1])
        native_seconds = float(run_python("-c", script)[1])
    model = Model(POOLED_FORMULA, simulate_study(100, 1000, SEED))
    seconds = time_interleaved({count: build_gradient_call(model, count) for count in (1, 2)})
    ratios = {"AVX2 only": avx2_seconds / native_seconds, "two threads": seconds[2] / seconds[1]}
    yield "A gradient's time, as a multiple of the default", pd.Series(ratios)


def build_post_fit_steps(model, idata, output_directory):
    path = Path(output_directory, "fit.nc")
    return {
        "summary": lambda: model.summary(idata),
        "decode": lambda: model.decode(idata),
        "predict": lambda: model.predict(idata.copy()),
        "compute_log_likelihood": lambda: model.compute_log_likelihood(idata.copy()),
        "report": lambda: model.report(idata, Path(output_directory, "report.html")),
        "save": lambda: model.save(idata, path),
        "load": lambda: hslba.load(path),
    }


def measure_interfaces():
    single_participant = simulate_study(1, 200, SEED)
    dutilh = hslba.load_data("dutilh2010")
    builders = {
        "1 x 200": lambda: Model(INTERCEPT_FORMULA, single_participant),
        "A-K": lambda: Model(POOLED_FORMULA, dutilh),
        "size_congruity": public_models.build_size_congruity_model,
        "speed_acc": public_models.build_speed_acc_model,
        "task_switching": public_models.build_task_switching_model,
    }
    rows = {}
    for name, build_model in builders.items():
        model, build_seconds = time_call(build_model)
        idata, fit_seconds = time_call(fit_quietly, model, 1)
        seconds = {"Model": build_seconds}
        with tempfile.TemporaryDirectory() as directory:
            steps = build_post_fit_steps(model, idata, directory)
            seconds |= {step: time_call(call)[1] for step, call in steps.items()}
        if name in ("1 x 200", "A-K"):
            fits = dict.fromkeys("ab", (model, idata))
            with warnings.catch_warnings(action="ignore"):
                seconds["compare, two by loo"] = time_call(hslba.compare, fits)[1]
            _, calibration_seconds = time_call(hslba.calibrate, model, 10, progressbar=False)
            seconds["calibrate, 10 studies"] = calibration_seconds
        ratios = {step: value / fit_seconds for step, value in seconds.items()}
        rows[name] = {"fit, seconds": fit_seconds, **ratios}
    yield "Each step as a multiple of its `fit`", pd.DataFrame(rows)
    yield "Seconds in a new process, on A-K", time_startup()


def time_startup():
    script = """
import time
timestamps = [time.perf_counter()]
import hslba
timestamps.append(time.perf_counter())
model = hslba.Model("c(rt, correct) ~ 1 + (1|participant)", hslba.load_data("dutilh2010"))
for _ in range(2):
    timestamps.append(time.perf_counter())
    model.fit(progressbar=False)
print(*timestamps, time.perf_counter())
"""
    timestamps = list(map(float, run_python("-c", script)[1].split()))
    steps = ["import", "the first Model, with its imports", "first fit", "second fit"]
    seconds = pd.Series(np.diff(timestamps), steps)
    seconds["hslba --help"] = run_python("-m", "hslba", "--help")[0]
    return seconds


def trace_peak_bytes(call):
    tracemalloc.start()
    call()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def measure_scaling():
    rows = {}
    for participant_count, trial_count in [(10, 1000), (100, 1000), (10, 10_000)]:
        model = Model(POOLED_FORMULA, simulate_study(participant_count, trial_count, SEED))
        idata = fit_quietly(model, 1, chains=2, draws=200, tune=60)
        with tempfile.TemporaryDirectory() as directory:
            steps = build_post_fit_steps(model, idata, directory)
            costs = {
                (step, "time"): min(time_call(call)[1] for _ in range(5))
                for step, call in steps.items()
            }
            costs |= {
                (step, "memory"): trace_peak_bytes(call)
                for step, call in steps.items()
                if step != "report"
            }
        gradient_cost = {("gradient", "time"): time_gradient(model)}
        rows[f"{participant_count} x {trial_count}"] = gradient_cost | costs
    table = pd.DataFrame(rows)
    yield "As a multiple of 10 x 1000", table.iloc[:, 1:].div(table.iloc[:, 0], axis=0).unstack()


def read_peak_gigabytes():
    """Return this process's peak resident memory on Linux; `getrusage` includes its parent's."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e9


def measure_memory():
    """Run each step after a fit of task_switching in a separate process."""
    script = """
from benchmarks.speed import *
directory, step = sys.argv[1:]
build_post_fit_steps(*hslba.load(Path(directory, "fit.nc")), directory)[step]()
print(read_peak_gigabytes())
"""
    model = public_models.build_task_switching_model()
    steps = ["summary", "decode", "predict", "report"]
    with tempfile.TemporaryDirectory() as directory:
        model.save(fit_quietly(model, 1), Path(directory, "fit.nc"))
        peaks = {step: float(run_python("-c", script, directory, step)[1]) for step in steps}
    yield "task_switching: peak GB of the whole process", pd.Series(peaks)


def measure_million():
    model = Model(POOLED_FORMULA, simulate_study(1000, 1000, SEED))
    idata, fit_seconds = time_call(fit_quietly, model, 1)
    measurements = {
        "fit, s": fit_seconds,
        "summary, s": time_call(model.summary, idata)[1],
        "decode, s": time_call(model.decode, idata)[1],
        "peak GB of this process": read_peak_gigabytes(),
    }
    yield (
        "1,000 participants x 1,000 trials",
        pd.Series(measurements | summarize_convergence(model, idata)),
    )


if __name__ == "__main__":
    run_parts(
        __doc__,
        measure_million,
        measure_memory,
        measure_gradients,
        measure_families,
        measure_hardware,
        measure_scaling,
        measure_interfaces,
        measure_peers,
        measure_samplers,
    )
