"""Moving-average accuracy by trial, with predictions conditional on the decoded states."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d

from hslba.plots.base import style
from hslba.plots.base.plot_data import INTERVAL_QUANTILES, PlotData, compute_quantiles
from hslba.plots.base.style import OBSERVED_COLOR, PREDICTED_COLOR
from hslba.plots.base.trial_series import TrialSeries
from hslba.results.posterior_draws import ModelLike
from hslba.utils.arguments import require_count


def _compute_moving_accuracy(correct: np.ndarray, window: int) -> np.ndarray:
    """Average (..., position, participant) `correct` over participants and `window` positions."""
    mean_correct_count, mean_trial_count = (
        uniform_filter1d(mask.sum(axis=-1, dtype=float), window, mode="constant")
        for mask in (correct == 1, ~np.isnan(correct))
    )
    has_trials = mean_trial_count * window > 0.5
    return mean_correct_count / np.where(has_trials, mean_trial_count, np.nan)


@style.use_style()
def plot_trial_accuracy(
    model: ModelLike,
    idata: xr.DataTree,
    participant: Any = None,
    *,
    pool: bool | None = None,
    first: int | None = None,
    window: int = 10,
) -> Figure:
    """Plot a moving average of accuracy and its prediction given the decoded states.

    Corresponds to Figure 10 of the paper.

    Parameters
    ----------
    model
        The model.
    idata
        The result of `model.fit`.
    participant
        One name, a list of names, or `None` for all.
    pool
        Whether to plot the mean over participants; by default, if there are more than 12.
    first
        The number of initial trials to plot per participant; by default all.
    window
        The number of trials in the moving average.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per participant, or one panel if pooled.
    """
    require_count("window", window)
    plot_data = PlotData.from_model(model, idata)
    series = TrialSeries(plot_data, participant, pool, first)
    is_pooled = series.selection.is_pooled
    note = f"Both curves are moving averages of {style.format_count(window, 'trial')}."
    if not is_pooled:
        note += " Ticks mark each correct (top) and error (bottom) response."
    if series.has_timeouts:
        note += " A timeout counts as an error."
    figure, panels = series.create_figure(
        "Accuracy by trial",
        note,
        {
            "observed": style.make_line_handle(OBSERVED_COLOR),
            "predicted mean": style.make_line_handle(PREDICTED_COLOR),
            "90% predictive interval": style.make_patch_handle(PREDICTED_COLOR, 0.25),
        },
        "Proportion correct",
        (-0.14, 1.14),
    )
    for axes, index_grid in zip(panels, series.index_grids, strict=True):
        positions = np.arange(1, len(index_grid) + 1)
        correct = series.align_values(plot_data.spec.trials.responses.correct, index_grid)
        observed = _compute_moving_accuracy(correct, window)
        simulated = _compute_moving_accuracy(
            series.align_values(plot_data.conditional_simulations.correct, index_grid), window
        )
        lower, _, upper = compute_quantiles(simulated, INTERVAL_QUANTILES)
        style.draw_band(axes, positions, lower, upper, PREDICTED_COLOR)
        axes.plot(positions, simulated.mean(axis=0), color=PREDICTED_COLOR, gid="predicted")
        axes.plot(positions, observed, color=OBSERVED_COLOR, lw=0.7, gid="observed")
        if is_pooled:  # a mean over participants spans a small part of [0, 1]
            axes.update_datalim([(1, np.fmin.reduce(lower)), (1, np.fmax.reduce(upper))])
            axes.autoscale(axis="y")
        else:
            tick_heights = 1.14 * correct[:, 0] - 0.07  # just outside [0, 1]
            axes.plot(positions, tick_heights, "|", color=OBSERVED_COLOR, ms=2.5, mew=0.5)
            axes.set_yticks([0, 0.5, 1])
    return figure
