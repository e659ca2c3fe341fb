"""Observed and posterior predictive response time quantiles and accuracy."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hslba.plots.base import style
from hslba.plots.base.figure_layout import (
    NARROW_FIGURE_WIDTH,
    WIDE_FIGURE_WIDTH,
    create_panel_figure,
    estimate_label_width,
)
from hslba.plots.base.plot_data import INTERVAL_QUANTILES, PlotData, compute_quantiles
from hslba.plots.base.selection import (
    MAX_TICK_LABEL_COUNT,
    ColumnNames,
    PanelSelection,
    resolve_by_columns,
)
from hslba.plots.base.style import OBSERVED_COLOR, PREDICTED_COLOR
from hslba.results.posterior_draws import ModelLike

_QUANTILE_MARKERS = {0.1: "v", 0.5: "o", 0.9: "^"}
_MIN_RESPONSE_COUNT = 5
# Rows of the result of `_compute_statistics`.
_CORRECT_QUANTILE_ROWS = slice(0, 3)
_ERROR_QUANTILE_ROWS = slice(3, 6)
_ACCURACY_ROWS = slice(6, 7)
_TIMEOUT_ROWS = slice(7, 8)
_CORRECT_MEDIAN_ROW = 1
_STATISTIC_COUNT = 8


def _compute_statistics(rt: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Reduce (data set, trial) arrays to (statistic, data set) RT quantiles and proportions."""
    if not rt.shape[1]:
        return np.full((_STATISTIC_COUNT, len(rt)), np.nan)
    quantile_rows = []
    for response in (1, 0):
        response_rt = np.where(correct == response, rt, np.nan)
        response_counts = (~np.isnan(response_rt)).sum(axis=1)
        quantiles = compute_quantiles(response_rt, tuple(_QUANTILE_MARKERS), 1)
        quantile_rows.append(np.where(response_counts >= _MIN_RESPONSE_COUNT, quantiles, np.nan))
    return np.vstack([*quantile_rows, correct.mean(axis=1), np.isnan(rt).mean(axis=1)])


def _limit_rt_axis(axes: Axes, x: np.ndarray, observed: np.ndarray, axis_limit: float) -> None:
    """Cap the y axis at `axis_limit`, and mark the `observed` values above it."""
    axes.set_ylim(top=min(axes.get_ylim()[1], axis_limit))
    is_clipped = observed > axis_limit
    if is_clipped.any():
        y = np.full(is_clipped.sum(), axis_limit)
        axes.plot(x[is_clipped], y, "+", color=OBSERVED_COLOR, clip_on=False)
        axes.set_title("+ is above the axis limit", loc="right", size=8)


@style.use_style()
def plot_quantiles(
    model: ModelLike, idata: xr.DataTree, participant: Any = None, by: ColumnNames = None
) -> Figure:
    """Plot RT quantiles of correct and error responses, and accuracy, with predictive intervals.

    Parameters
    ----------
    model
        The model.
    idata
        The result of `model.fit`.
    participant
        One name, a list of names, or `None` for all.
    by
        A column or a list of columns whose levels to compare, pooling the participants. By
        default, the participants are compared.

    Returns
    -------
    matplotlib.figure.Figure
        Panels for correct RTs, error RTs, accuracy and, with a deadline, timeouts.
    """
    plot_data = PlotData.from_model(model, idata)
    spec = plot_data.spec
    columns = resolve_by_columns(by)
    selection = PanelSelection.from_arguments(spec, participant, by, pool=bool(columns))
    subsets = list(map(plot_data.drop_excluded_trials, selection.trial_indices))
    correct = spec.trials.responses.correct
    simulations = plot_data.unconditional_simulations
    observed = np.hstack(
        [
            _compute_statistics(plot_data.rt[None, trials], correct[None, trials])
            for trials in subsets
        ]
    )
    simulated = [
        _compute_statistics(simulations.rt[:, trials], simulations.correct[:, trials])
        for trials in subsets
    ]
    # Each is (statistic, subset), like `observed`.
    lower, median, upper = compute_quantiles(np.stack(simulated, axis=1), INTERVAL_QUANTILES, -1)

    subset_count = len(subsets)
    is_compact = subset_count > MAX_TICK_LABEL_COUNT
    is_sorted = is_compact and not columns
    order = np.argsort(median[_CORRECT_MEDIAN_ROW]) if is_sorted else np.arange(subset_count)
    panel_contents = {
        "Correct responses": (_CORRECT_QUANTILE_ROWS, style.format_rt_label(spec)),
        "Errors": (_ERROR_QUANTILE_ROWS, style.format_rt_label(spec)),
        "Accuracy": (_ACCURACY_ROWS, "Proportion correct"),
    }
    if spec.options.deadline is not None:
        panel_contents["Timeouts"] = _TIMEOUT_ROWS, "Proportion of trials"
    tick_step = math.ceil(subset_count / MAX_TICK_LABEL_COUNT)
    tick_labels = [] if is_sorted else selection.titles[::tick_step]
    label_width = estimate_label_width(tick_labels)
    figure_width = NARROW_FIGURE_WIDTH if subset_count < 7 else WIDE_FIGURE_WIDTH
    rotate_labels = label_width * len(tick_labels) > figure_width - 1.8
    legend = {
        f"observed {probability:.0%}": style.make_marker_handle(OBSERVED_COLOR, marker)
        for probability, marker in _QUANTILE_MARKERS.items()
    }
    legend["90% predictive interval"] = style.make_patch_handle(PREDICTED_COLOR, 0.4)
    figure, panels = create_panel_figure(
        "RT quantiles and accuracy",
        [
            selection.note,
            "They are sorted by their predicted median correct RT." if is_sorted else "",
            "Predictions are posterior predictive simulations.",
            f"A quantile requires at least {_MIN_RESPONSE_COUNT} responses.",
        ],
        legend,
        list(panel_contents),
        column_count=1,
        figure_width=figure_width,
        panel_height=1.7,
        bottom_margin=0.55 + (label_width if rotate_labels else 0),
        xlabel=", ".join(map(str, columns)) or ("Participant" if any(selection.titles) else ""),
    )
    interval_width = np.clip(0.2 * 72 * (figure_width - 1) / subset_count, 1, 8)  # in points
    marker_size = 1.8 if is_compact else 4
    rt_axis_limit = 1.5 * plot_data.compute_rt_axis_limit(np.concatenate(selection.trial_indices))
    for axes, (rows, ylabel) in zip(panels, panel_contents.values(), strict=True):
        panel_observed = observed[rows, order]
        is_rt_panel = len(panel_observed) > 1
        # Offset the quantiles horizontally, since their intervals overlap if errors are few.
        x_offsets = 0.22 * (np.arange(len(panel_observed)) - 1) if is_rt_panel else np.zeros(1)
        x = np.arange(subset_count) + x_offsets[:, None]
        axes.plot(
            style.join_segments(x, x),
            style.join_segments(lower[rows, order], upper[rows, order]),
            color=PREDICTED_COLOR,
            alpha=0.4,
            lw=interval_width,
            solid_capstyle="butt",
            gid="predicted",
        )
        markers = list(_QUANTILE_MARKERS.values()) if is_rt_panel else ["s"]
        for positions, values, marker in zip(x, panel_observed, markers, strict=True):
            axes.plot(
                positions,
                values,
                marker,
                color=OBSERVED_COLOR,
                ms=marker_size,
                mew=0,
                gid="observed",
            )
        axes.set(xlim=(-0.6, subset_count - 0.4), ylabel=ylabel, xticks=[])
        if is_rt_panel:
            _limit_rt_axis(axes, x, panel_observed, rt_axis_limit)
    tick_positions = tick_step * np.arange(len(tick_labels))
    panels[-1].set_xticks(tick_positions, tick_labels, rotation=90 if rotate_labels else 0)
    return figure
