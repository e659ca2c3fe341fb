"""Ranks models of the same trials by predictive density or marginal likelihood."""

import warnings
from collections.abc import Mapping
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import scipy.special
import scipy.stats
import xarray as xr

from hslba.errors import HslbaError, HslbaWarning
from hslba.results.decoding import build_log_likelihood_dataset
from hslba.results.posterior_draws import ModelLike, PosteriorDraws
from hslba.specification.specification import Specification
from hslba.studies.arguments import is_fit_pair
from hslba.studies.comparison.bridge_sampling import estimate_marginal_likelihood
from hslba.studies.comparison.clusters import TrialClusters, find_trial_clusters
from hslba.studies.comparison.kfold import assign_folds, cross_validate
from hslba.utils.arguments import require_count, resolve_seed
from hslba.utils.chain_statistics import compute_r_hat_and_ess
from hslba.utils.formatting import suggest_name

#: What each method predicts.
_PREDICTION_UNITS = {
    "loo": "a trial, given earlier trials",
    "kfold": "a trial of the held-out blocks, given earlier trials",
    "bridge": "all trials, from the prior",
}


def compare(
    fits: Mapping[str, tuple[ModelLike, xr.DataTree]],
    method: str = "loo",
    folds: int = 5,
    executor: Any = None,
    random_seed: int | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Rank models of the same trials, best first.

    Parameters
    ----------
    fits : mapping of str to (Model, xarray.DataTree)
        At least two fits, as `{name: (model, idata)}`.
    method : {"loo", "kfold", "bridge"}
        "loo" is PSIS-LOO by trial. "kfold" refits with one block of consecutive trials held out
        of every sequence. Both score each trial given the earlier trials only. "bridge" estimates
        marginal likelihoods by bridge sampling.
    folds : int
        The number of folds for "kfold".
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the refits for "kfold", as in `calibrate`.
    random_seed : int, optional
        The seed for "kfold" and "bridge".
    progressbar : bool
        Whether to show a progress bar for "kfold".

    Returns
    -------
    pandas.DataFrame
        One row for each model. "loo" and "kfold" give the columns of `arviz.compare`; "bridge"
        gives `rank`, `log_marginal`, `mcse`, `log_bayes_factor` and `weight`. The column `unit`
        states what was predicted. `se`, `dse` and `p_worse` treat participants as the independent
        units, or sequences or blocks of trials if there are fewer than 5; `se_unit` states which.
    """
    if method not in _PREDICTION_UNITS:
        raise HslbaError(f"No method {method!r}. {suggest_name(method, _PREDICTION_UNITS)}")
    if not isinstance(fits, Mapping) or len(fits) < 2 or not all(map(is_fit_pair, fits.values())):
        raise HslbaError("`compare` takes two or more fits, as {name: (model, idata)}.")
    posteriors = {
        name: PosteriorDraws.from_inference_data(model.spec, idata)
        for name, (model, idata) in fits.items()
    }
    _require_comparable_fits(posteriors)
    seed = resolve_seed(random_seed)
    unit = _PREDICTION_UNITS[method]
    if method == "bridge":
        rng = np.random.default_rng(seed)
        return _build_marginal_likelihood_table(posteriors, rng).assign(unit=unit)

    specs = [posterior.spec for posterior in posteriors.values()]
    elpd_results = {}
    if method == "loo":
        for name, posterior in posteriors.items():
            elpd_results[name] = _compute_loo(name, posterior)
    else:
        require_count("folds", folds, 2)
        row_to_fold = assign_folds(specs, folds)
        for name, posterior in posteriors.items():
            terms = cross_validate(name, posterior, row_to_fold, executor, seed, progressbar)
            elpd_results[name] = _build_kfold_elpd(terms, folds, posterior.draw_count)
    return _build_elpd_table(elpd_results, find_trial_clusters(specs)).assign(unit=unit)


def _build_elpd_table(
    elpd_results: Mapping[str, arviz_stats.ELPDData], clusters: TrialClusters
) -> pd.DataFrame:
    """Build ArviZ's table, and replace the columns that assume independent trials."""
    table = arviz_stats.compare(elpd_results, round_to="none")
    terms = np.array([elpd_results[name].elpd_i for name in table.index])
    table["se"] = [clusters.compute_standard_error(row) for row in terms]
    table["dse"] = [clusters.compute_standard_error(row) for row in terms - terms[0]]
    t_statistics = -table["elpd_diff"] / table["dse"]
    table["p_worse"] = scipy.stats.t.cdf(t_statistics, clusters.cluster_count - 1)
    if table["p"].isna().all():  # K-fold cross-validation does not estimate it
        table = table.drop(columns="p")
    return table.assign(se_unit=f"{clusters.cluster_count} {clusters.kind}")


def _get_data_properties(spec: Specification) -> dict[str, Any]:
    """Return the values that must match between compared fits, by their names in messages."""
    trials = spec.trials
    responses = trials.responses.select_rows(trials.row_to_trial)
    # With more than two choices, the identity of an error is an additional outcome to predict.
    is_multiple_choice = spec.options.choice_count > 2
    return {
        "row counts": responses.rt.size,  # first, since the arrays below must have equal shapes
        "excluded trials": responses.excluded,
        "response times": np.nan_to_num(responses.rt),
        "responses": responses.correct,
        "deadlines": np.where(responses.censored, responses.deadline, 0),
        "response codings": len(responses.response_options) if is_multiple_choice else 0,
    }


def _require_comparable_fits(posteriors: Mapping[str, PosteriorDraws]) -> None:
    """Raise `HslbaError` if a fit is a point estimate or its trials differ from the first fit's."""
    reference_name = next(iter(posteriors))
    reference_properties = _get_data_properties(posteriors[reference_name].spec)
    for name, posterior in posteriors.items():
        if posterior.is_point_estimate:
            raise HslbaError(f"{name!r} is a point estimate; `compare` needs posterior draws.")
        for property_name, values in _get_data_properties(posterior.spec).items():
            if not np.allclose(values, reference_properties[property_name], rtol=1e-9, atol=0):
                raise HslbaError(
                    f"{reference_name!r} and {name!r} are fits of different trials: "
                    f"their {property_name} differ."
                )


def _compute_loo(model_name: str, posterior: PosteriorDraws) -> arviz_stats.ELPDData:
    """Run PSIS-LOO on the one-step-ahead likelihood terms, and warn about high Pareto k values."""
    assert posterior.idata is not None
    groups = {
        "posterior": posterior.idata["posterior"],
        "log_likelihood": build_log_likelihood_dataset(posterior, "ahead"),
    }
    with warnings.catch_warnings():
        # Replaced by the warning below, which names the model.
        warnings.filterwarnings("ignore", "Estimated shape parameter")
        elpd_result = arviz_stats.loo(
            xr.DataTree.from_dict(groups),
            pointwise=True,
            reff=_compute_relative_efficiency(posterior),
        )
    if unreliable_count := int((elpd_result.pareto_k > elpd_result.good_k).sum()):
        warnings.warn(
            f"PSIS-LOO is unreliable for {unreliable_count} of {elpd_result.n_data_points} trials "
            f"under {model_name!r} (Pareto k above {elpd_result.good_k:.2f}). If the ranking is "
            "close, try method='kfold'.",
            HslbaWarning,
            stacklevel=3,
        )
    elpd_result.log_weights = None  # as large as the log-likelihood, and unused by the comparison
    return elpd_result


def _compute_relative_efficiency(posterior: PosteriorDraws) -> float:
    """Return the mean effective sample size per draw of the non-group coefficients, at most 1."""
    non_group_count = posterior.spec.coefficient_layout.non_group_count
    _, ess = compute_r_hat_and_ess(posterior.coefficients[..., :non_group_count])
    return float(min(np.nanmean(ess) / posterior.draw_count, 1))


def _build_kfold_elpd(
    log_predictive_densities: np.ndarray, fold_count: int, draw_count: int
) -> arviz_stats.ELPDData:
    """Wrap the result of `cross_validate` for `arviz_stats.compare`."""
    term_count = log_predictive_densities.size
    return arviz_stats.ELPDDataLOOKFold(
        n_folds=fold_count,
        elpd=log_predictive_densities.sum(),
        se=np.sqrt(term_count * log_predictive_densities.var()),
        p=np.nan,
        n_samples=draw_count,
        n_data_points=term_count,
        scale="log",
        warning=False,
        good_k=np.nan,
        elpd_i=xr.DataArray(log_predictive_densities, dims="row"),
    )


def _build_marginal_likelihood_table(
    posteriors: Mapping[str, PosteriorDraws], rng: np.random.Generator
) -> pd.DataFrame:
    """Rank the models by their bridge sampling estimates."""
    estimates = [
        estimate_marginal_likelihood(name, posterior, rng) for name, posterior in posteriors.items()
    ]
    table = pd.DataFrame(estimates, index=list(posteriors))
    table = table.sort_values("log_marginal", ascending=False)
    table.insert(0, "rank", np.arange(len(table)))
    return table.assign(
        log_bayes_factor=table["log_marginal"] - table["log_marginal"].max(),
        weight=scipy.special.softmax(table["log_marginal"].to_numpy()),
    )
