"""Rank histograms for simulation-based calibration (SBC)."""

import numpy as np
import scipy.stats
import xarray as xr
from matplotlib.figure import Figure

from hslba.plots.base import style
from hslba.plots.base.style import NEUTRAL_COLOR, PREDICTED_COLOR
from hslba.plots.calibration.panels import CalibrationPanels

_MAX_BIN_COUNT = 20


@style.use_style()
def plot_ranks(result: xr.Dataset, level: str = "population") -> Figure:
    """Plot histograms of the true value's rank among the draws; calibrated fits give flat ones.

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
        "SBC rank histogram",
        "U-shaped: overconfident; peaked: underconfident; skewed: biased.",
        {
            "fits": style.make_patch_handle(PREDICTED_COLOR, 0.7),
            "95% interval under uniformity": style.make_line_handle(NEUTRAL_COLOR, ls="--"),
        },
        "Rank of the true value",
        "Number of fits",
    )
    fit_count = calibration.fit_count
    rank_count = calibration.rank_count
    bin_count = np.clip(fit_count // 10, 2, min(_MAX_BIN_COUNT, rank_count))
    edges = np.linspace(0, rank_count, bin_count + 1).astype(int)
    bounds = scipy.stats.binom.interval(0.95, fit_count, np.diff(edges) / rank_count)
    histograms = [np.add.reduceat(counts, edges[:-1]) for counts in calibration.count_panel_ranks()]
    y_max = 1.08 * max(np.max(histograms), np.max(bounds))
    for axes, histogram in zip(panels, histograms, strict=True):
        axes.stairs(histogram, edges, fill=True, color=PREDICTED_COLOR, alpha=0.7, gid="counts")
        for bound in bounds:
            axes.stairs(bound, edges, baseline=None, color=NEUTRAL_COLOR, ls="--")
        axes.set(xlim=(0, rank_count), ylim=(0, y_max))
    return figure
