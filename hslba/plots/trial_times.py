"""Response times by trial, with predictions conditional on the decoded states."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hslba.plots.base import style
from hslba.plots.base.plot_data import PlotData, compute_quantiles
from hslba.plots.base.style import OBSERVED_COLOR, PREDICTED_COLOR
from hslba.plots.base.trial_series import TrialSeries
from hslba.results.posterior_draws import ModelLike

_BAND_QUANTILES = 0.1, 0.25, 0.5, 0.75, 0.9


@style.use_style()
def plot_trial_times(
    model: ModelLike,
    idata: xr.DataTree,
    participant: Any = None,
    *,
    pool: bool | None = None,
    first: int | None = None,
) -> Figure:
    """Plot each trial's response time and its prediction given the decoded states.

    Corresponds to Figure 9 of the paper.

    Parameters
    ----------
    model
        The model.
    idata
        The result of `model.fit`.
    participant
        One name, a list of names, or `None` for all.
    pool
        Whether to plot the median over participants; by default, if there are more than 12.
    first
        The number of initial trials to plot per participant; by default all.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per participant, or one panel if pooled.
    """
    plot_data = PlotData.from_model(model, idata)
    spec = plot_data.spec
    series = TrialSeries(plot_data, participant, pool, first)
    is_pooled = series.selection.is_pooled

    def compute_median_rts(rt: np.ndarray, index_grid: np.ndarray) -> np.ndarray:
        """Reduce (..., trial) `rt` to (..., position), with timeouts set to their deadline."""
        deadline = series.align_values(plot_data.deadline, index_grid)
        aligned_rt = np.fmin(series.align_values(rt, index_grid), deadline)
        return compute_quantiles(aligned_rt, (0.5,), -1)[0] if is_pooled else aligned_rt[..., 0]

    simulated_rt = plot_data.conditional_simulations.rt
    observed = [compute_median_rts(plot_data.rt, index_grid) for index_grid in series.index_grids]
    predicted = [
        compute_quantiles(compute_median_rts(simulated_rt, index_grid), _BAND_QUANTILES)
        for index_grid in series.index_grids
    ]
    axis_limit = plot_data.compute_rt_axis_limit(series.displayed_trials)
    if is_pooled:
        max_plotted_rt = np.fmax.reduce(np.r_[observed[0], predicted[0][-1]])
        axis_limit = np.fmin(axis_limit, 1.15 * max_plotted_rt)
    has_timeout_marker = spec.trials.responses.censored & (not is_pooled)
    legend = {
        "observed": style.make_line_handle(OBSERVED_COLOR),
        "predicted median": style.make_line_handle(PREDICTED_COLOR),
        "50% predictive interval": style.make_patch_handle(PREDICTED_COLOR, 0.5),
        "80% predictive interval": style.make_patch_handle(PREDICTED_COLOR, 0.25),
    }
    if any((rt > axis_limit).any() for rt in observed):
        legend["above the axis limit"] = style.make_marker_handle(OBSERVED_COLOR, "^")
    if has_timeout_marker[series.displayed_trials].any():
        legend["timeout"] = style.make_marker_handle(OBSERVED_COLOR, "x")
    figure, panels = series.create_figure(
        "Response times by trial",
        "A timeout is plotted at its deadline." if series.has_timeouts else "",
        legend,
        style.format_rt_label(spec, "Median response time" if is_pooled else "Response time"),
        (0, axis_limit),
    )
    for axes, index_grid, rt, quantile_bands in zip(
        panels, series.index_grids, observed, predicted, strict=True
    ):
        positions = np.arange(1, len(index_grid) + 1)
        clipped_rt = np.minimum(rt, axis_limit)
        lower_80, lower_50, median, upper_50, upper_80 = quantile_bands
        style.draw_band(axes, positions, lower_80, upper_80, PREDICTED_COLOR)
        style.draw_band(axes, positions, lower_50, upper_50, PREDICTED_COLOR, 0.35)
        axes.plot(positions, median, color=PREDICTED_COLOR, lw=0.8, gid="predicted")
        marker = "." if positions.size < 150 else ""
        axes.plot(
            positions, clipped_rt, color=OBSERVED_COLOR, lw=0.5, marker=marker, gid="observed"
        )
        for marker, mask in ("^", rt > axis_limit), ("x", has_timeout_marker[index_grid[:, 0]]):
            if mask.any():
                axes.plot(
                    positions[mask],
                    clipped_rt[mask],
                    marker,
                    color=OBSERVED_COLOR,
                    ms=3.5,
                    clip_on=False,
                )
    return figure
