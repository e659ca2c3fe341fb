"""Posterior probabilities of linear statements, and Savage-Dickey Bayes factors for equalities."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.special
import scipy.stats

from hslba.errors import HslbaError
from hslba.families import log, logit
from hslba.results.coefficient_datasets import convert_partial_correlations
from hslba.results.linear_statements import LinearStatement, parse_statement
from hslba.results.posterior_draws import PosteriorDraws
from hslba.results.summary_statistics import get_interval_columns, summarize_draws
from hslba.specification.design.coefficients import CoefficientLayout
from hslba.specification.priors.prior_table import PriorTable

_QUADRATURE_POINT_COUNT = 2**14
_MIN_LOCAL_DRAW_COUNT = 40  # within one bandwidth


def build_hypothesis_table(
    posterior: PosteriorDraws, statements: str | Sequence[str], prob: float
) -> pd.DataFrame:
    """Build the table of `Model.hypothesis`.

    Parameters
    ----------
    posterior
        The draws.
    statements, prob
        As in `Model.hypothesis`.

    Returns
    -------
    pandas.DataFrame
        One row for each statement.
    """
    texts = list(statements) if isinstance(statements, list | tuple) else [statements]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise HslbaError(f"`statements` must be a string or a list of strings; got {statements!r}.")
    if posterior.is_point_estimate:
        raise HslbaError("`hypothesis` needs posterior draws; `idata` holds a point estimate.")
    layout = posterior.spec.coefficient_layout
    size = layout.non_group_count
    indices_by_name = {name: index for index, name in enumerate(layout.names[:size])}
    for block in layout.blocks:  # a variable with one coefficient needs no level
        if block.indices.size == 1 and block.indices.item() < size:
            indices_by_name.setdefault(block.name, block.indices.item())
    parsed = [parse_statement(str(text), indices_by_name, size) for text in texts]

    coefficients = convert_partial_correlations(layout, posterior.coefficients[..., :size])
    draws = np.stack([coefficients @ item.weights + item.constant for item in parsed], axis=-1)
    log_odds = np.empty(len(parsed))
    for i, statement in enumerate(parsed):
        values = draws[..., i].ravel()
        if statement.operator == "=":
            try:
                log_prior_density = compute_log_prior_density(layout, statement)
            except HslbaError as error:
                raise HslbaError(f"{texts[i]!r}: {error}") from None
            log_odds[i] = estimate_log_density_at_zero(values) - log_prior_density
        else:
            is_true = values > 0 if statement.operator == ">" else values < 0
            log_odds[i] = scipy.special.logit(is_true.mean())
    table = summarize_draws(draws, prob)[["mean", "sd", *get_interval_columns(prob)]]
    table = table.assign(probability=scipy.special.expit(log_odds), evidence_ratio=np.exp(log_odds))
    return table.set_axis(pd.Index(texts, name="hypothesis"))


def estimate_log_density_at_zero(values: np.ndarray) -> float:
    """Estimate the log density of (draw,) `values` at 0, by a local log-quadratic fit.

    With a Gaussian kernel, the fit is the normal density with the kernel-weighted moments. Unlike
    a kernel density estimate, it has no smoothing bias for a normal density, even in the tails.
    """
    bandwidth = values.std() * values.size ** (-1 / 9)  # the optimal rate for a quadratic fit
    local_distance = np.sort(np.abs(values))[:_MIN_LOCAL_DRAW_COUNT][-1]
    kernel = scipy.stats.norm(0, max(bandwidth, local_distance))
    weights = kernel.pdf(values)
    mean = np.average(values, weights=weights)
    sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    return np.log(weights.mean()) + scipy.stats.norm.logpdf(0, mean, sd) - kernel.logpdf(0)


def _select_priors(table: PriorTable, indices: np.ndarray) -> PriorTable:
    """Return the priors of the coefficients `indices`."""
    return PriorTable(
        table.distribution_codes[indices],
        table.link_codes[indices],
        table.distribution_parameters[indices],
    )


def _compute_link_log_density(table: PriorTable, coefficients: np.ndarray) -> np.ndarray:
    """Return the normalized prior log density of (..., coefficient) link-scale values."""
    values = table.to_prior_scale(coefficients)
    with np.errstate(divide="ignore", invalid="ignore"):
        derivatives = np.select(
            [table.link_codes == log.code, table.link_codes == logit.code],
            [values, values * (1 - values)],
            1.0,
        )
        normalizers = table.scale * table.mass_within_bounds
        log_densities = table.compute_log_density(values) + np.log(derivatives / normalizers)
    return np.where((table.lower < values) & (values < table.upper), log_densities, -np.inf)


def compute_log_prior_density(layout: CoefficientLayout, statement: LinearStatement) -> float:
    """Compute the prior log density of a statement's linear combination at 0.

    The centered coefficients have independent priors. The widest term's density is exact, and it
    is averaged over the other terms by quasi-Monte Carlo.

    Parameters
    ----------
    layout
        The model's coefficients and priors.
    statement
        A combination of the coefficients that are not group effects.

    Returns
    -------
    float

    Raises
    ------
    HslbaError
        If 0 is not in the interior of the prior's support, or several correlations are combined.
    """
    size = layout.non_group_count
    weights = statement.weights - statement.weights @ layout.centering_matrix.tocsr()[:size, :size]
    if layout.correlation_block is not None:
        # Under LKJ, every correlation is distributed like the first partial correlation.
        block_indices = layout.correlation_block.indices
        if np.count_nonzero(weights[block_indices]) > 1:
            raise HslbaError("an equality can include at most one correlation.")
        correlation_weight = weights[block_indices].sum()
        weights[block_indices] = 0
        weights[block_indices[0]] = correlation_weight
    indices = np.flatnonzero(weights)
    weights = weights[indices]
    table = _select_priors(layout.prior_table, indices)

    with np.errstate(divide="ignore"):
        bounds = np.sort(weights * table.to_link_scale(np.array([table.lower, table.upper])), 0)
    if not bounds[0].sum() < -statement.constant < bounds[1].sum():
        raise HslbaError(
            "the value is not inside the prior's support, so the Savage-Dickey ratio is undefined. "
            "Fit the restricted model too, and use `hslba.compare` with method='bridge'."
        )
    sobol = scipy.stats.qmc.Sobol(indices.size, scramble=False)
    probabilities = sobol.random(_QUADRATURE_POINT_COUNT) + 0.5 / _QUADRATURE_POINT_COUNT
    terms = weights * table.to_link_scale(table.compute_quantiles(probabilities))
    widest = np.argmax(scipy.stats.iqr(terms, axis=0))
    remainders = statement.constant + np.delete(terms, widest, axis=1).sum(axis=1, keepdims=True)
    log_densities = _compute_link_log_density(
        _select_priors(table, np.array([widest])), -remainders / weights[widest]
    )
    return scipy.special.logsumexp(log_densities) - np.log(len(terms) * abs(weights[widest]))
