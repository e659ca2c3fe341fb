"""Fitting without output, and the convergence statistics of a fit."""

import warnings

import hslba


def fit_quietly(model, seed, **options):
    """Fit without a progress bar or warnings, for callers that check the diagnostics."""
    with warnings.catch_warnings(action="ignore", category=hslba.HslbaWarning):
        return model.fit(random_seed=seed, progressbar=False, **options)


def summarize_convergence(model, idata):
    """The worst R-hat and bulk ESS of all that varies; NaN if any of them is undefined."""
    statistics = {}
    for level, rows in [("coefficients", "coefficients"), ("participant", "participants")]:
        summary = model.summary(idata, level).query("sd != 0")
        statistics[f"R-hat, {rows}"] = summary["r_hat"].max(skipna=False)
        statistics[f"ESS, {rows}"] = summary["ess_bulk"].min(skipna=False)
    return statistics | {"divergences": int(idata["sample_stats"]["diverging"].sum())}
