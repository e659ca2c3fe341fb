"""Observed and posterior predictive response time densities."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hslba.plots.base import style
from hslba.plots.base.plot_data import INTERVAL_QUANTILES, PlotData, compute_quantiles
from hslba.plots.base.rt_histogram import RESPONSE_SIGNS, RtHistogram
from hslba.plots.base.selection import ColumnNames, PanelSelection
from hslba.plots.base.style import FILL_COLOR, NEUTRAL_COLOR, OBSERVED_COLOR, PREDICTED_COLOR
from hslba.results.posterior_draws import ModelLike


@style.use_style()
def plot_densities(
    model: ModelLike,
    idata: xr.DataTree,
    participant: Any = None,
    by: ColumnNames = None,
    *,
    pool: bool | None = None,
) -> Figure:
    """Plot RT histograms of correct and error responses with each state's predicted component.

    Corresponds to Figure 11 of the paper.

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
    spec = plot_data.spec
    selection = PanelSelection.from_arguments(spec, participant, by, pool)
    trial_counts = list(map(len, selection.trial_indices))
    max_bin_count = int(np.clip(2.5 * np.mean(trial_counts) ** 0.5, 45, 90))
    histogram = RtHistogram(plot_data, selection, max_bin_count)
    figure, panels = histogram.create_figure(
        "Response time densities",
        "Correct responses are above the axis and errors below. Predictions are posterior "
        "predictive simulations; each state's line is its component of the mixture.",
        {
            "observed": style.make_patch_handle(FILL_COLOR),
            "predicted": style.make_line_handle(OBSERVED_COLOR),
            "90% predictive interval": style.make_patch_handle(PREDICTED_COLOR, 0.3),
        },
        f"Density (per {spec.options.rt_unit}): error below, correct above",
    )
    edges = histogram.edges
    bin_centers = (edges[1:] + edges[:-1]) / 2
    step_edges = edges.repeat(2)[1:-1]
    state_colors = style.get_state_colors(spec.states)
    y_extents = [np.array([-0.01, 0.01]) / edges[-1]]
    for axes, trial_indices in zip(panels, selection.trial_indices, strict=True):
        included_count = max(plot_data.drop_excluded_trials(trial_indices).size, 1)
        scale = RESPONSE_SIGNS / (included_count * histogram.bin_width)
        observed = histogram.count_observed_trials(trial_indices).sum(axis=0)[:, :-1] * scale
        simulated = histogram.count_simulated_trials(trial_indices)[..., :-1] * scale
        lower, _, upper = compute_quantiles(simulated.sum(axis=1), INTERVAL_QUANTILES)
        components = simulated.mean(axis=0)  # (state, response, bin)
        step_heights = observed.repeat(2, axis=1)

        style.draw_band(axes, step_edges, step_heights[0], step_heights[1], FILL_COLOR, 1)
        axes.plot(step_edges, step_heights.T, color=NEUTRAL_COLOR, lw=0.5, gid="observed")
        for response in (0, 1):
            style.draw_band(
                axes, bin_centers, lower[response], upper[response], PREDICTED_COLOR, 0.3
            )
        for component, (state, color) in zip(components, state_colors.items(), strict=True):
            axes.plot(bin_centers, component.T, color=color, lw=2.2, gid=state)
        mixture = components.sum(axis=0)
        axes.plot(bin_centers, mixture.T, color=OBSERVED_COLOR, lw=0.7, gid="predicted")
        # Histograms of few trials are noisy, so they do not set the shared y limits.
        if trial_indices.size >= 0.2 * max(trial_counts):
            y_extents += [observed.ravel(), lower[0], upper[1]]
    y_values = np.concatenate(y_extents)
    for axes in panels:
        axes.set_ylim(1.05 * y_values.min(), 1.05 * y_values.max())
    return figure
