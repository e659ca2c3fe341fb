"""A forest plot of the participant-level and population-level estimates."""

import textwrap
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hslba.errors import HslbaError
from hslba.plots.base import style
from hslba.plots.base.figure_layout import (
    choose_column_count,
    create_panel_figure,
    estimate_label_width,
)
from hslba.plots.base.plot_data import INTERVAL_QUANTILES, PlotData, compute_quantiles
from hslba.plots.base.selection import (
    MAX_TICK_LABEL_COUNT,
    describe_selection,
    get_participant_labels,
    resolve_parameter_names,
    resolve_participant_indices,
)
from hslba.plots.base.style import NEUTRAL_COLOR, OBSERVED_COLOR, join_segments
from hslba.results.posterior_draws import ModelLike
from hslba.utils.formatting import format_list


def _compute_unpooled_intervals(
    unpooled: Any, participant_names: list[str], parameter_names: list[str]
) -> dict[str, np.ndarray]:
    """Return (quantile, participant) arrays by parameter; NaN for participants not in the fit."""
    if not (isinstance(unpooled, tuple | list) and len(unpooled) == 2):
        raise HslbaError(
            f"`unpooled` must be the pair (model, idata) of a fit; got {type(unpooled).__name__}."
        )
    plot_data = PlotData.from_model(*unpooled)
    draws = plot_data.participant_draws
    indices = plot_data.spec.trials.participants.astype(str).get_indexer(participant_names)
    is_missing = indices < 0
    shared_names = [name for name in parameter_names if name in draws]
    if not shared_names or is_missing.all():
        raise HslbaError(
            f"`unpooled` estimates none of the parameters {format_list(parameter_names)} for the "
            f"participants {format_list(participant_names)}."
        )
    return {
        name: np.where(
            is_missing, np.nan, compute_quantiles(draws[name][:, indices], INTERVAL_QUANTILES)
        )
        for name in shared_names
    }


def _draw_intervals(
    axes: Axes,
    intervals: np.ndarray,
    rows: np.ndarray,
    *,
    color: str,
    face_color: str,
    line_width: float,
    is_compact: bool,
    gid: str,
) -> None:
    """Draw (quantile, participant) `intervals` at heights `rows`, thinner if `is_compact`."""
    lower, median, upper = intervals
    marker_size = 1.2 if is_compact else 3.5
    axes.plot(
        join_segments(lower, upper),
        join_segments(rows, rows),
        color=color,
        lw=0.5 if is_compact else line_width,
        alpha=0.35 if is_compact else 1.0,
    )
    axes.plot(
        median, rows, "o", color=color, mfc=face_color, ms=marker_size, mew=marker_size / 5, gid=gid
    )


@style.use_style()
def plot_forest(
    model: ModelLike,
    idata: xr.DataTree,
    participant: Any = None,
    *,
    parameter: str | list[str] | None = None,
    unpooled: tuple[ModelLike, xr.DataTree] | None = None,
) -> Figure:
    """Plot the median and 90% credible interval of each participant and of the population.

    Parameters
    ----------
    model
        The model.
    idata
        The result of `model.fit`.
    participant
        One name, a list of names, or `None` for all.
    parameter
        One name such as "nu[controlled]", or a list. A name without a state selects every state.
        By default, all estimated parameters, and each state's occupancy and dwell time.
    unpooled
        Another fit of the same participants, as `(model, idata)`, overlaid to show shrinkage.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per parameter.
    """
    plot_data = PlotData.from_model(model, idata)
    spec = plot_data.spec
    participant_indices = resolve_participant_indices(spec, participant)
    participant_count = participant_indices.size
    parameter_names = resolve_parameter_names(plot_data.participant_draws, parameter)
    is_compact = participant_count > MAX_TICK_LABEL_COUNT
    has_population = len(spec.trials.participants) > 1
    labels = [] if is_compact else get_participant_labels(spec, participant_indices)

    is_point_estimate = plot_data.posterior.is_point_estimate
    statistic = "point estimate" if is_point_estimate else "median and 90% credible interval"
    legend = {f"participant: {statistic}": style.make_line_handle(NEUTRAL_COLOR, marker="o")}
    sort_note = ", sorted separately in each panel" if is_compact else ""
    notes = [f"Shows {describe_selection(spec, participant_indices)}{sort_note}."]
    if has_population:
        legend["population"] = style.make_patch_handle(NEUTRAL_COLOR, 0.2)
        notes.append("The population value is that of a participant whose group effects are zero.")
    unpooled_intervals = {}
    if unpooled is not None:
        names = list(map(str, spec.trials.participants[participant_indices]))
        unpooled_intervals = _compute_unpooled_intervals(unpooled, names, parameter_names)
        legend["unpooled"] = style.make_line_handle(OBSERVED_COLOR, marker="o", mfc="white", lw=0.6)
    row_height = 0.2 if unpooled_intervals else 0.13
    figure, panels = create_panel_figure(
        "Participant and population estimates" if has_population else "Parameter estimates",
        notes,
        legend,
        parameter_names,
        column_count=choose_column_count(len(parameter_names), 5),
        panel_height=2.8 if is_compact else 0.3 + row_height * participant_count,
        left_margin=0.55 + estimate_label_width(labels),
        bottom_margin=0.7,
        column_gap=0.3,
        row_gap=0.9,
        shared_axes="y",
        ylabel="Participant" if has_population else "",
    )
    for axes, name in zip(panels, parameter_names, strict=True):
        color = style.get_parameter_color(spec, name)
        if has_population:
            population_draws = plot_data.population_draws[name][:, 0]
            lower, median, upper = compute_quantiles(population_draws, INTERVAL_QUANTILES)
            axes.axvspan(lower, upper, color=color, alpha=0.2, lw=0)
            axes.axvline(median, color=color, lw=0.7, gid="population")
        draws = plot_data.participant_draws[name][:, participant_indices]
        intervals = compute_quantiles(draws, INTERVAL_QUANTILES)
        rows = intervals[1].argsort().argsort() if is_compact else np.arange(participant_count)
        if name in unpooled_intervals:
            _draw_intervals(
                axes,
                unpooled_intervals[name],
                rows + 0.35,
                color=OBSERVED_COLOR,
                face_color="white",
                line_width=0.6,
                is_compact=is_compact,
                gid="unpooled",
            )
        _draw_intervals(
            axes,
            intervals,
            rows,
            color=color,
            face_color=color,
            line_width=1.4,
            is_compact=is_compact,
            gid="participants",
        )
        axes.set_ylim(participant_count - 0.3, -0.7)
        axes.set_xlabel(textwrap.fill(style.describe_parameter(spec, name), 26), size=8)
        is_first_column = axes.get_position().x0 == panels[0].get_position().x0
        tick_labels = labels if is_first_column else []
        axes.set_yticks(range(len(tick_labels)), tick_labels)
    return figure
