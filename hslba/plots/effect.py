"""A parameter as a function of a predictor."""

import itertools
import math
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
from hslba.plots.base.plot_data import PlotData, compute_quantiles
from hslba.plots.base.selection import (
    MAX_TICK_LABEL_COUNT,
    ColumnNames,
    describe_by_columns,
    describe_selection,
    resolve_by_columns,
    resolve_participant_indices,
)
from hslba.plots.base.style import abbreviate_name, join_segments
from hslba.results.aggregation import compute_natural_draws
from hslba.results.contrasts import find_affected_states, find_factor_levels
from hslba.results.posterior_draws import ModelLike
from hslba.results.state_statistics import OCCUPANCY, STATE_STATISTICS
from hslba.specification.design.design_matrices import find_predictor_columns
from hslba.specification.formula.formula import ParameterReference
from hslba.specification.parameters.state_parameters import StateParameter
from hslba.specification.specification import Specification
from hslba.specification.trials.column_parsing import find_column
from hslba.utils.formatting import suggest_name

_MAX_DRAW_COUNT = 1000
_MAX_GRID_POINT_COUNT = 25
_BAND_QUANTILES = 0.05, 0.25, 0.5, 0.75, 0.95


def get_predictor_columns(spec: Specification, state_parameter: StateParameter) -> list[Any]:
    """Return the columns in the terms of `state_parameter`, other than grouping columns."""
    designs = [spec.designs[state_parameter]] if state_parameter.is_estimated else []
    grouping_factors = spec.coefficient_layout.grouping_factors
    return find_predictor_columns(designs, spec.predictor_data, grouping_factors)


def _require_predictor(spec: Specification, parameter: str, predictor: str, column: Any) -> None:
    """Raise `HslbaError` unless the `column` that `predictor` names is a term of `parameter`."""
    predictor_columns = dict.fromkeys(
        predictor_column
        for state_parameter in spec.find_state_parameters(parameter)
        for predictor_column in get_predictor_columns(spec, state_parameter)
    )
    if column not in predictor_columns:
        raise HslbaError(
            f"{predictor!r} is not a predictor of {ParameterReference.from_text(parameter)}. "
            f"{suggest_name(predictor, predictor_columns)}"
        )


def _choose_predictor_values(spec: Specification, column: Any) -> list[Any]:
    """Return the levels of a factor, or evenly spaced observed values of a numeric column."""
    if levels := find_factor_levels(spec, column):
        return levels
    # Only observed values are valid, since the formula may convert the column to a factor.
    observed = np.unique(spec.predictor_data.get_values(column))
    if observed.size > _MAX_GRID_POINT_COUNT:
        grid = np.linspace(observed[0], observed[-1], _MAX_GRID_POINT_COUNT)
        observed = np.unique(observed[np.searchsorted(observed, grid)])
    return observed.tolist()


def _compute_panel_bands(draws: xr.DataArray) -> list[tuple[str, np.ndarray]]:
    """Reduce (chain, draw, ..., state, value) `draws` to titled (quantile, state, value) arrays.

    Each combination of the middle dimensions is a panel; those without trials are dropped.
    """
    draw_count = draws.sizes["chain"] * draws.sizes["draw"]
    flat_draws = draws.to_numpy().reshape(draw_count, -1, *draws.shape[-2:])
    quantile_bands = compute_quantiles(flat_draws, _BAND_QUANTILES).swapaxes(0, 1)
    title_fields = itertools.product(
        *(map(abbreviate_name, draws[dim].to_numpy()) for dim in draws.dims[2:-2])
    )
    return [
        (", ".join(fields), bands)
        for fields, bands in zip(title_fields, quantile_bands, strict=True)
        if np.isfinite(bands).any()
    ]


def _draw_factor_effect(
    axes: Axes, x: np.ndarray, quantile_bands: np.ndarray, color: str, gid: str
) -> None:
    """Draw (quantile, level) `quantile_bands` as points with error bars."""
    lower_90, lower_50, median, upper_50, upper_90 = quantile_bands
    axes.plot(join_segments(x, x), join_segments(lower_90, upper_90), color=color, lw=1)
    axes.plot(join_segments(x, x), join_segments(lower_50, upper_50), color=color, lw=3)
    axes.plot(x, median, "o", color=color, mfc="white", ms=5, gid=gid)


def _draw_continuous_effect(
    axes: Axes, x: np.ndarray, quantile_bands: np.ndarray, color: str, gid: str
) -> None:
    """Draw (quantile, value) `quantile_bands` as a line with bands."""
    lower_90, lower_50, median, upper_50, upper_90 = quantile_bands
    style.draw_band(axes, x, lower_90, upper_90, color, 0.2)
    style.draw_band(axes, x, lower_50, upper_50, color, 0.2)
    is_defined = ~np.isnan(median)
    axes.plot(x[is_defined], median[is_defined], color=color, lw=1.6, gid=gid)


@style.use_style()
def plot_effect(
    model: ModelLike,
    idata: xr.DataTree,
    parameter: str,
    predictor: str,
    participant: Any = None,
    by: ColumnNames = None,
) -> Figure:
    """Plot a parameter at each value of a predictor, with 50% and 90% credible intervals.

    Parameters
    ----------
    model
        The model.
    idata
        The result of `model.fit`.
    parameter
        A name such as "nu[controlled]" or "occupancy". A name without a state selects every state.
    predictor
        A continuous predictor or a factor in the parameter's formula; for occupancy and dwell
        time, in that of the transitions. A participant's occupancy is conditional on the
        responses, so it is split by any column.
    participant
        One name or a list of names, for one panel each; or `None` for the population.
    by
        A column or a list of columns; each combination of their levels gets a panel.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per selected participant and level of `by`.
    """
    plot_data = PlotData.from_model(model, idata)
    spec = plot_data.spec
    posterior = plot_data.posterior
    reference = ParameterReference.from_text(parameter)
    by_columns = resolve_by_columns(by)
    column = find_column(spec.trials.data, predictor, "the predictor")
    if column in [find_column(spec.trials.data, name, "`by`") for name in by_columns]:
        raise HslbaError(f"{predictor!r} is the `predictor`, so it cannot be in `by` as well.")
    level = "population" if participant is None else "participant"
    if reference.name == OCCUPANCY and level == "participant":
        requested_values = None
        method_note = f"Each point averages the trials with that value of {column}."
    else:
        if reference.name in STATE_STATISTICS:
            find_affected_states(spec, parameter, [predictor], level)
        else:
            _require_predictor(spec, parameter, predictor, column)
        requested_values = _choose_predictor_values(spec, column)
        posterior = posterior.thin(_MAX_DRAW_COUNT)
        method_note = f"{column} is set to each value on every trial; other columns are unchanged."

    participant_indices = resolve_participant_indices(spec, participant)
    values_by_column = {**dict.fromkeys(by_columns), column: requested_values}
    draws = compute_natural_draws(posterior, parameter, level, values_by_column)
    if participant is not None:
        draws = draws.isel(participant=participant_indices)
    if "state" in draws.dims:
        parameter_names = [f"{reference.name}[{state}]" for state in draws["state"].to_numpy()]
    else:
        parameter_names = [str(reference)]
        draws = draws.expand_dims("state")
    panel_bands = _compute_panel_bands(draws.transpose("chain", "draw", ..., "state", column))

    predictor_values = draws[column].to_numpy()
    value_count = predictor_values.size
    is_factor = value_count < 3 or spec.predictor_data.get_values(column).dtype == "category"
    tick_labels = [
        f"{value:g}" if isinstance(value, float) else abbreviate_name(value)
        for value in (predictor_values.tolist() if is_factor else [])
    ]
    tick_step = math.ceil(value_count / MAX_TICK_LABEL_COUNT)
    column_count = choose_column_count(len(panel_bands))
    label_width = estimate_label_width(tick_labels)
    rotate_labels = label_width * len(tick_labels) > min(5, 8 / column_count)
    is_population = participant is None and participant_indices.size > 1
    subject = "the population" if is_population else describe_selection(spec, participant_indices)
    interval_note = "Medians, with 50% and 90% credible intervals."
    colors = {name: style.get_parameter_color(spec, name) for name in parameter_names}
    figure, panels = create_panel_figure(
        f"{reference} by {abbreviate_name(column)}",
        [
            f"Shows {subject}{describe_by_columns(by_columns)}.",
            "" if plot_data.posterior.is_point_estimate else interval_note,
            method_note,
        ],
        {name: style.make_line_handle(color) for name, color in colors.items()},
        [title for title, _ in panel_bands],
        column_count=column_count,
        panel_height=2.8 if len(panel_bands) <= 2 else 2,
        bottom_margin=0.55 + (label_width if rotate_labels else 0),
        xlabel=abbreviate_name(column),
        ylabel=textwrap.fill(style.describe_parameter(spec, parameter).capitalize(), 36),
    )
    all_bands = np.array([bands for _, bands in panel_bands])
    y_min = np.nanmin(all_bands)
    y_max = np.nanmax(all_bands)
    y_margin = 0.08 * (y_max - y_min) or 0.05
    for axes, bands in zip(panels, all_bands, strict=True):
        for i, (name, color) in enumerate(colors.items()):
            if is_factor:
                x_offset = 0.4 * (i - (len(colors) - 1) / 2) / len(colors)
                _draw_factor_effect(
                    axes, np.arange(value_count) + x_offset, bands[:, i], color, name
                )
            else:
                _draw_continuous_effect(axes, predictor_values, bands[:, i], color, name)
        axes.set_ylim(y_min - y_margin, y_max + y_margin)
        if is_factor:
            axes.set_xlim(-0.5, value_count - 0.5)
            axes.set_xticks(
                range(0, value_count, tick_step),
                tick_labels[::tick_step],
                rotation=90 if rotate_labels else 0,
            )
        else:
            axes.set_xlim(predictor_values[0], predictor_values[-1])
    return figure
