"""Observed and posterior predictive defective cumulative distributions of response times."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hslba.plots.base import style
from hslba.plots.base.plot_data import INTERVAL_QUANTILES, PlotData, compute_quantiles
from hslba.plots.base.rt_histogram import RESPONSE_SIGNS, RtHistogram
from hslba.plots.base.selection import ColumnNames, PanelSelection
from hslba.plots.base.style import NEUTRAL_COLOR
from hslba.results.posterior_draws import ModelLike

_MAX_BIN_COUNT = 150


def _compute_signed_cdfs(counts: np.ndarray) -> np.ndarray:
    """Convert (..., response, bin) counts to defective CDFs at the bins' left edges, errors < 0."""
    total_count = counts.sum(axis=(-2, -1), keepdims=True)
    preceding_counts = (counts.cumsum(axis=-1) - counts) * RESPONSE_SIGNS
    return preceding_counts / np.where(total_count > 0, total_count, np.nan)


def _draw_medians(
    axes: Axes, edges: np.ndarray, cdfs: np.ndarray, color: str, face_color: str
) -> None:
    """Mark where each of the (response, edge) `cdfs` reaches half of its last value."""
    half_heights = [cdf[-1] / 2 if abs(cdf[-1]) > 1e-3 else np.nan for cdf in cdfs]
    median_rts = [
        np.interp(0.5, abs(cdf / (2 * half_height)), edges)
        for cdf, half_height in zip(cdfs, half_heights, strict=True)
    ]
    axes.plot(median_rts, half_heights, "o", color=color, mfc=face_color, mew=0.9, zorder=3)


@style.use_style()
def plot_distributions(
    model: ModelLike,
    idata: xr.DataTree,
    participant: Any = None,
    by: ColumnNames = None,
    *,
    pool: bool | None = None,
) -> Figure:
    """Plot each state's defective cumulative RT distributions of correct and error responses.

    Corresponds to Figure 12 of the paper.

    Parameters
    ----------
    model
        The model.
    idata
        The result of `model.fit`.
    participant
        One name, a list of names, or `None` for all.
    by
        A column or a list of columns; each combination of their levels gets a panel.
    pool
        Whether to pool the participants; by default, if they would need more than 12 panels.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per participant (unless pooled) and level of `by`.
    """
    plot_data = PlotData.from_model(model, idata)
    selection = PanelSelection.from_arguments(plot_data.spec, participant, by, pool)
    histogram = RtHistogram(plot_data, selection, _MAX_BIN_COUNT)
    figure, panels = histogram.create_figure(
        "Defective cumulative RT distributions by state",
        "Correct responses are above the axis and errors below; each curve ends at its proportion "
        "of the state's trials. Observed trials are weighted by their decoded state probabilities. "
        "Predictions are posterior predictive simulations. Medians are of the RTs within the axis "
        "limits.",
        {
            "observed": style.make_line_handle(NEUTRAL_COLOR, lw=1.6),
            "predicted": style.make_line_handle(NEUTRAL_COLOR, lw=0.9, ls="--"),
            "90% predictive interval": style.make_patch_handle(NEUTRAL_COLOR, 0.2),
            "observed median": style.make_marker_handle(NEUTRAL_COLOR),
            "predicted median": style.make_marker_handle(NEUTRAL_COLOR, mfc="white"),
        },
        "Cumulative proportion",
    )
    edges = histogram.edges
    state_colors = style.get_state_colors(plot_data.spec.states)
    y_min = -0.1
    for axes, trial_indices in zip(panels, selection.trial_indices, strict=True):
        observed = _compute_signed_cdfs(histogram.count_observed_trials(trial_indices))
        simulated = _compute_signed_cdfs(histogram.count_simulated_trials(trial_indices))
        lower, median, upper = compute_quantiles(simulated, INTERVAL_QUANTILES)
        y_min = np.fmin.reduce(np.r_[observed, lower], axis=None, initial=y_min)
        for i, (state, color) in enumerate(state_colors.items()):
            for response in (0, 1):
                style.draw_band(axes, edges, lower[i, response], upper[i, response], color, 0.2)
            axes.plot(edges, median[i].T, "--", color=color, lw=0.9, gid=f"predicted {state}")
            axes.plot(edges, observed[i].T, color=color, lw=1.6, gid=f"observed {state}")
            _draw_medians(axes, edges, median[i], color, face_color="white")
            _draw_medians(axes, edges, observed[i], color, face_color=color)
    for axes in panels:
        axes.set_ylim(y_min - 0.03, 1.03)
    return figure
