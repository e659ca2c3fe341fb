"""Rank ECDF difference plots for simulation-based calibration (SBC)."""

import numpy as np
import scipy.stats
import xarray as xr
from matplotlib.figure import Figure

from hslba.plots.base import style
from hslba.plots.base.plot_data import RANDOM_SEED
from hslba.plots.base.style import FILL_COLOR, PREDICTED_COLOR
from hslba.plots.calibration.panels import CalibrationPanels

_BAND_COVERAGE = 0.95
_BAND_SIMULATION_COUNT = 10_000  # the coverage has a Monte Carlo standard error of 0.002


def compute_simultaneous_band(fit_count: int, rank_count: int) -> np.ndarray:
    """Compute a 95% simultaneous confidence band for the cumulative counts of uniform ranks.

    Each cumulative count is binomial. The band consists of equal-tailed binomial intervals, whose
    common tail probability is chosen by simulation so that 95% of samples are inside all of them.

    Parameters
    ----------
    fit_count
        The number of independent ranks in a sample.
    rank_count
        The number of possible ranks.

    Returns
    -------
    numpy.ndarray
        (2, rank) inclusive lower and upper bounds of the number of ranks at or below each rank.
    """
    counts = np.arange(fit_count + 1)[:, None]
    binomial = scipy.stats.binom(fit_count, np.arange(1, rank_count + 1) / rank_count)
    tail_probabilities = np.minimum(binomial.cdf(counts), binomial.sf(counts - 1))  # (count, rank)

    rng = np.random.default_rng(RANDOM_SEED)
    rank_probabilities = np.full(rank_count, 1 / rank_count)
    samples = rng.multinomial(fit_count, rank_probabilities, _BAND_SIMULATION_COUNT).cumsum(axis=1)
    min_tail_probabilities = tail_probabilities[samples, np.arange(rank_count)].min(axis=1)
    threshold = np.quantile(min_tail_probabilities, 1 - _BAND_COVERAGE, method="lower")

    is_inside = tail_probabilities >= threshold
    return np.array([is_inside.argmax(axis=0), fit_count - is_inside[::-1].argmax(axis=0)])


@style.use_style()
def plot_rank_ecdf(result: xr.Dataset, level: str = "population") -> Figure:
    """Plot the ranks' ECDF minus the uniform CDF, with a 95% simultaneous confidence band.

    Parameters
    ----------
    result
        The result of `calibrate`, by sampling and without `values` or `pilot`.
    level
        "population", "participant" or "coefficients".

    Returns
    -------
    matplotlib.figure.Figure
        One panel per parameter, and one for the log-likelihood.
    """
    calibration = CalibrationPanels.from_result(result, level, uses_draws=True, uses_ranks=True)
    figure, panels = calibration.create_figure(
        "SBC rank ECDF difference",
        "If the fits are calibrated, each curve is entirely inside the band with probability 0.95.",
        {
            "ranks": style.make_line_handle(PREDICTED_COLOR),
            "95% simultaneous confidence band": style.make_patch_handle(FILL_COLOR),
        },
        "Fractional rank",
        "ECDF minus uniform CDF",
    )
    fit_count = calibration.fit_count
    uniform_cdf = np.arange(calibration.rank_count + 1) / calibration.rank_count
    band = compute_simultaneous_band(fit_count, calibration.rank_count)
    lower, upper = np.pad(band, ((0, 0), (1, 0))) / fit_count - uniform_cdf
    differences = [
        np.r_[0, counts.cumsum()] / fit_count - uniform_cdf
        for counts in calibration.count_panel_ranks()
    ]
    axis_limit = 1.1 * np.abs([lower, upper, *differences]).max()
    for axes, difference in zip(panels, differences, strict=True):
        style.draw_band(axes, uniform_cdf, lower, upper, FILL_COLOR, 1)
        axes.plot(uniform_cdf, difference, color=PREDICTED_COLOR, gid="ranks")
        axes.set(xlim=(0, 1), ylim=(-axis_limit, axis_limit))
    return figure
