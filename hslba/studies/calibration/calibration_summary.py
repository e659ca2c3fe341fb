"""Summarizes the result of `calibrate` in one table."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
import xarray as xr

from hslba.diagnostics.sampler_checks import MAX_R_HAT
from hslba.errors import HslbaError
from hslba.inference.samplers import INFERENCE_METHODS
from hslba.results.summary_statistics import count_ranks
from hslba.utils.formatting import format_list

_COVERAGE_PROBABILITIES = (0.5, 0.8)
_MIN_EXPECTED_BIN_COUNT = 5
_MAX_BIN_COUNT = 10


def calibration_summary(result: xr.Dataset, interval: float = 0.95) -> pd.DataFrame:
    """Tabulate recovery, coverage, rank uniformity and power for each parameter and coefficient.

    Parameters
    ----------
    result : xarray.Dataset
        The result of `calibrate`.
    interval : {0.5, 0.8, 0.9, 0.95}
        The probability of the credible interval that must exclude zero to detect an effect.

    Returns
    -------
    pandas.DataFrame
        One row for each level and parameter, with participants pooled. It has `uniformity_p` if
        the true values were drawn from the prior, and `power` if `values` or `pilot` was passed.
        Coverage and power have 95% Jeffreys intervals. `failed` counts the fits without an
        estimate, which `power` treats as detecting no effect. `switched`, `high_r_hat` and
        `divergent` also count fits.
    """
    if not isinstance(result, xr.Dataset) or "ranked_draws" not in result.attrs:
        raise HslbaError(f"Expected the result of `calibrate`; got {type(result).__name__}.")
    if interval not in result["interval"]:
        allowed = format_list(result["interval"].to_numpy())
        raise HslbaError(f"`interval` must be one of {allowed}; got {interval!r}.")
    quantities = result[["level", "label"]].to_dataframe().reset_index()
    groups = quantities.groupby(["level", "label"], sort=False).groups
    rows = {
        key: _summarize_parameter(result.isel(parameter=list(indices)), interval)
        for key, indices in groups.items()
    }
    index = pd.MultiIndex.from_tuples(rows, names=["level", "parameter"])
    return pd.DataFrame(rows.values(), index)


def _summarize_parameter(studies: xr.Dataset, interval: float) -> dict[str, Any]:
    """Return one row of the summary from the results for one level and parameter."""
    succeeded = studies.isel(study=~studies["failed"].to_numpy())

    def flatten_variable(name: str) -> pd.Series:
        return pd.Series(succeeded[name].to_numpy().ravel())

    true_values = flatten_variable("truth")
    estimates = flatten_variable("estimate")
    errors = estimates - true_values
    row = {
        "fits": succeeded.sizes["study"],
        "failed": int(studies["failed"].sum()),
        "switched": int(studies["switched"].sum()),
        "correlation": true_values.corr(estimates) if true_values.std() > 1e-12 else np.nan,
        "bias": errors.mean(),
        "rmse": np.sqrt((errors**2).mean()),
    }
    if INFERENCE_METHODS[studies.attrs["inference_method"]].is_point_estimate:
        return row

    z_scores = flatten_variable("z_score")
    row |= {
        "z_mean": z_scores.mean(),
        "z_sd": z_scores.std(),
        "contraction": flatten_variable("contraction").mean(),
        "high_r_hat": int((studies["r_hat"] > MAX_R_HAT).sum()),
        "divergent": int((studies["divergences"] > 0).sum()),
    }
    for probability in _COVERAGE_PROBABILITIES:
        bounds = succeeded.sel(interval=probability)
        is_covered = (bounds["lower"] <= bounds["truth"]) & (bounds["truth"] <= bounds["upper"])
        row |= _estimate_proportion(
            f"coverage_{probability * 100:.0f}", is_covered.where(bounds["truth"].notnull())
        )
    if studies.attrs["simulated_from"] == "prior":
        ranks = succeeded["rank"].to_numpy()
        return row | {"uniformity_p": _compute_uniformity_p(ranks, studies.attrs["ranked_draws"])}
    bounds = studies.sel(interval=interval)
    excludes_zero = (bounds["lower"] > 0) | (bounds["upper"] < 0)
    return row | _estimate_proportion("power", excludes_zero.where(studies["is_effect"]))


def _estimate_proportion(column_name: str, indicators: xr.DataArray) -> dict[str, float]:
    """Return the mean of (study, participant) indicators and its 95% Jeffreys interval."""
    # The sample size is the study count, since participants within a study are not independent.
    study_means = indicators.to_pandas().mean(axis=1)
    proportion = study_means.mean()
    study_count = study_means.count()
    lower, upper = scipy.stats.beta.ppf(
        [0.025, 0.975], proportion * study_count + 0.5, (1 - proportion) * study_count + 0.5
    )
    return {
        column_name: proportion,
        f"{column_name}_low": min(lower, proportion),
        f"{column_name}_high": max(upper, proportion),
    }


def _compute_uniformity_p(ranks: np.ndarray, draw_count: int) -> float:
    """Return the p-value of a chi-squared test that (study, participant) ranks are uniform."""
    study_count = len(ranks)
    rank_count = draw_count + 1
    bin_count = min(study_count // _MIN_EXPECTED_BIN_COUNT, _MAX_BIN_COUNT, rank_count)
    if bin_count < 2:
        return np.nan
    rank_to_bin = np.arange(rank_count) * bin_count // rank_count
    expected = np.bincount(rank_to_bin) * study_count / rank_count
    observed = np.bincount(rank_to_bin, count_ranks(ranks, draw_count))
    return float(scipy.stats.chisquare(observed, expected).pvalue)
