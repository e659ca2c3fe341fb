"""Agreement with published estimates, and fits of Dutilh's participants A-K."""

import pandas as pd

import hslba
from benchmarks.harness import run_parts
from hslba import Formula, Model
from hslba.families import FAMILIES
from tests.support.fitting import fit_quietly, summarize_convergence
from tests.support.models import POOLED_FORMULA
from tests.support.public_models import build_speed_acc_model
from tests.support.references import compute_appendix_b_errors, compute_stan_errors


def compare_references():
    data = hslba.load_data("dutilh2010")
    errors = compute_appendix_b_errors(data).abs()
    contraction_errors = errors["contraction"].unstack().drop(columns="pi[controlled]")
    max_errors = {
        "Appendix B, mean": errors["mean"].max(),
        "Appendix B, contraction except for pi": contraction_errors.max(axis=None),
        "Stan, mean in its SD": compute_stan_errors(data).abs().max(),
    }
    yield "Largest differences", pd.Series(max_errors)


def fit_seeds():
    model = Model(POOLED_FORMULA, hslba.load_data("dutilh2010"))
    rows = {}
    for seed in range(1, 11):
        idata = fit_quietly(model, seed)
        findings = ", ".join(model.diagnose(idata)["check"])
        rows[seed] = summarize_convergence(model, idata) | {"findings": findings}
    yield "The default fit of A-K, by seed", pd.DataFrame(rows).T


def fit_dutilh():
    data = hslba.load_data("dutilh2010")
    lines = ["rho ~ payoff + (payoff|participant)", "alpha ~ experiment + (1|participant)"]
    options = {
        "sigma and tau by state": {"by_state": ["nu", "alpha", "sigma", "tau"]},
        "correlated": {"correlated": True},
        **{name: {"family": name} for name in FAMILIES if name not in ("slba", "guess")},
        "lba with guess": {"family": {"controlled": "lba", "guessing": "guess"}},
    }
    models = {line: Model(Formula(POOLED_FORMULA, line), data) for line in lines}
    models |= {name: Model(POOLED_FORMULA, data, **own) for name, own in options.items()}
    rows = {
        name: summarize_convergence(model, fit_quietly(model, 1)) for name, model in models.items()
    }
    yield "A-K", pd.DataFrame(rows).T


def run_comparison():
    data = hslba.load_data("dutilh2010")
    models = {
        "one state": Model(POOLED_FORMULA, data, states=["controlled"]),
        "mixture with no memory": Model(POOLED_FORMULA, data, sequence="trial"),
        "sLBA HMM": Model(POOLED_FORMULA, data),
        "sLBA HMM, sigma by state": Model(POOLED_FORMULA, data, by_state=["nu", "alpha", "sigma"]),
        "lognormal HMM": Model(POOLED_FORMULA, data, family="lognormal"),
    }
    fits = {name: (model, fit_quietly(model, 1)) for name, model in models.items()}
    for method in ("loo", "bridge"):
        yield f"A-K, compared by {method}", hslba.compare(fits, method, random_seed=1)


def measure_outliers():
    full, trimmed = (
        model.summary(fit_quietly(model, seed), "population")
        for seed, model in enumerate([build_speed_acc_model(), build_speed_acc_model(True)], 1)
    )
    shifts = ((trimmed["mean"] - full["mean"]) / full["sd"]).dropna()
    yield "speed_acc: shift of each mean, in SD, without the fastest and the slowest trial", shifts


if __name__ == "__main__":
    run_parts(__doc__, compare_references, fit_seeds, fit_dutilh, run_comparison, measure_outliers)
