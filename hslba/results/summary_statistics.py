"""Posterior summary statistics and convergence diagnostics, vectorized over quantities."""

from numbers import Real

import numpy as np
import pandas as pd

from hslba.errors import HslbaError
from hslba.utils.chain_statistics import compute_diagnostics, map_batches

DEFAULT_PROB = 0.9


def _compute_summary_columns(batch: np.ndarray, prob: float) -> list[np.ndarray]:
    """Return the columns of `summarize_draws` of a (quantity, chain, draw) batch."""
    flat_draws = batch.reshape(len(batch), -1)
    lower, median, upper = np.quantile(flat_draws, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=1)
    is_constant = np.ptp(flat_draws, axis=1) == 0
    mean = np.where(is_constant, median, flat_draws.mean(axis=1))
    if flat_draws.shape[1] > 1:
        sd = np.where(is_constant, 0, flat_draws.std(axis=1, ddof=1))
    else:
        sd = lower = upper = np.full(len(batch), np.nan)
    return [mean, median, sd, lower, upper, *compute_diagnostics(batch, include_tail=True)]


def get_interval_columns(prob: float) -> list[str]:
    """Return the names of the bounds of the central interval with mass `prob`: "q5" and "q95"."""
    if not isinstance(prob, Real) or not 0 < prob < 1:
        raise HslbaError(f"`prob` must be a number between 0 and 1, such as 0.95; got {prob!r}.")
    return [f"q{round(50 * (1 + sign * prob), 10):.12g}" for sign in (-1, 1)]


def compute_positive_probability(draws: np.ndarray) -> np.ndarray:
    """Return the proportion of (chain, draw, quantity) `draws` above 0; NaN for a single draw."""
    proportions = (draws > 0).mean(axis=(0, 1))
    return proportions if draws[..., 0].size > 1 else np.full_like(proportions, np.nan)


def summarize_draws(draws: np.ndarray, prob: float = DEFAULT_PROB) -> pd.DataFrame:
    """Compute the mean, median, SD, central interval, R-hat and ESS of each quantity.

    Parameters
    ----------
    draws
        Shape (chain, draw, quantity).
    prob
        The probability mass of the interval.

    Returns
    -------
    pandas.DataFrame
        One row for each quantity. For a single draw, all but `mean` and `median` are NaN.
    """
    columns = ["mean", "median", "sd", *get_interval_columns(prob), "r_hat", "ess_bulk", "ess_tail"]
    statistics = map_batches(lambda batch: _compute_summary_columns(batch, prob), draws)
    return pd.DataFrame(statistics.T, columns=columns)


def count_ranks(ranks: np.ndarray, draw_count: int) -> np.ndarray:
    """Compute the histogram of simulation-based calibration ranks.

    The ranks within a study are dependent, so each study contributes one participant's, in turn.

    Parameters
    ----------
    ranks
        Shape (study, participant), from 0 to `draw_count`.
    draw_count
        The number of draws among which each true value was ranked.

    Returns
    -------
    numpy.ndarray
        Shape (draw_count + 1,).
    """
    study_indices = np.arange(len(ranks))
    independent_ranks = ranks[study_indices, study_indices % ranks.shape[1]]
    return np.bincount(independent_ranks.astype(int), minlength=draw_count + 1)
