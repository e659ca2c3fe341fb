"""The speed-accuracy trade-off between states, in implied behavior and in parameters."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.special
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hslba.families import Family
from hslba.plots.base import style
from hslba.plots.base.figure_layout import create_panel_figure
from hslba.plots.base.plot_data import PlotData
from hslba.plots.base.selection import MAX_UNPOOLED_PANEL_COUNT, ColumnNames, PanelSelection
from hslba.results.posterior_draws import ModelLike, PosteriorDraws
from hslba.specification.specification import Specification

_MAX_SCATTER_POINT_COUNT = 2000  # per state
_MIN_DRAW_COUNT = 40
_MAX_DRAW_COUNT = 400
_STATE_MARKERS = "o^sDvP<X"
_LABEL_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
# Quadrature grid in multiples of the median RT: dense near 1 and extending far into both tails.
# Even entries are interval edges and odd entries are midpoints.
_RT_GRID_MULTIPLIERS = np.exp(0.05 * np.sinh(np.linspace(-5, 5, 81)))


def compute_median_rt_and_accuracy(
    family: Family, values: Mapping[str, Any], choice_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the behavior that a family's parameters imply, without lapses.

    Parameters
    ----------
    family
        The emission family.
    values
        Natural-scale values by parameter name: scalars, or arrays of one shape.
    choice_count
        The number of response options.

    Returns
    -------
    median_rt : numpy.ndarray
        In seconds, with the shape of the values.
    accuracy : numpy.ndarray
        The probability of a correct response, with the same shape.
    """
    median_rt = family.median(values, choice_count)
    rt_grid = np.multiply.outer(_RT_GRID_MULTIPLIERS, median_rt)
    survivor = np.exp(family.log_survivor(values, rt_grid[::2], choice_count))
    interval_mass = -np.diff(survivor, axis=0)
    error_log_density, correct_log_density = (
        family.log_density(values, rt_grid[1::2], correct, choice_count) for correct in (0, 1)
    )
    with np.errstate(invalid="ignore"):  # both are -inf below the non-decision time
        conditional_accuracy = scipy.special.expit(correct_log_density - error_log_density)
        total_mass = (interval_mass * ~np.isnan(conditional_accuracy)).sum(axis=0)
        return median_rt, np.nansum(interval_mass * conditional_accuracy, axis=0) / total_mass


def _find_axis_parameters(spec: Specification) -> list[str]:
    """Return a speed parameter and an accuracy parameter common to all states, or else []."""
    first_parameters, *other_parameters = (family.parameters for family in spec.families.values())
    common_parameters = [
        parameter
        for parameter in first_parameters
        if all(parameter in parameters for parameters in other_parameters)
    ]
    speed_names = [
        parameter.name
        for parameter in common_parameters
        if parameter.by_state and not parameter.chance
    ]
    accuracy_names = [parameter.name for parameter in common_parameters if parameter.chance]
    return [speed_names[0], accuracy_names[0]] if speed_names and accuracy_names else []


def _compute_coordinates(
    posterior: PosteriorDraws, selection: PanelSelection, axis_parameters: list[str]
) -> np.ndarray:
    """Return (panel, state, axis, draw, subset) coordinates of the behavior and the parameters."""
    spec = posterior.spec
    coordinates = []
    for state, family in spec.families.items():
        slots = spec.get_parameter_slots(state)
        draws = selection.partition.compute_parameter_draws(posterior, slots)
        draws = draws[..., selection.subset_indices].reshape(-1, len(slots), len(selection.titles))
        values = {slot.parameter.name: draws[:, i] for i, slot in enumerate(slots)}
        median_rt, accuracy = compute_median_rt_and_accuracy(
            family, values, spec.options.choice_count
        )
        state_coordinates = [[median_rt * spec.options.units_per_second, accuracy]]
        if axis_parameters:
            state_coordinates.append([values[name] for name in axis_parameters])
        coordinates.append(state_coordinates)
    return np.swapaxes(coordinates, 0, 1)


def _annotate_points(axes: Axes, labels: list[str], points: np.ndarray) -> None:
    """Label each of the (point, 2) `points` on the side farthest from other points and labels."""
    normalized_points = points / np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
    obstacles = normalized_points
    for label, point, normalized_point in zip(labels, points, normalized_points, strict=True):
        candidates = normalized_point + 0.03 * _LABEL_DIRECTIONS
        distances = np.linalg.norm(candidates[:, None] - obstacles, axis=-1)
        best_index = (1 / (distances + 1e-3) ** 2).sum(axis=1).argmin()
        obstacles = np.vstack([obstacles, candidates[best_index]])
        x_sign, y_sign = _LABEL_DIRECTIONS[best_index]
        alignment: dict[str, Any] = {
            "ha": ("center", "left", "right")[x_sign],
            "va": ("center", "bottom", "top")[y_sign],
        }
        offset = 4 * x_sign, 4 * y_sign
        axes.annotate(label, point, offset, textcoords="offset points", size=8, **alignment)


@style.use_style()
def plot_speed_accuracy(
    model: ModelLike, idata: xr.DataTree, participant: Any = None, by: ColumnNames = None
) -> Figure:
    """Plot each participant's speed and accuracy in each state.

    Corresponds to Figure 13 of the paper.

    Parameters
    ----------
    model
        The model.
    idata
        The result of `model.fit`.
    participant
        One name, a list of names, or `None` for all.
    by
        A column or a list of columns; each combination of their levels gets its own points.

    Returns
    -------
    matplotlib.figure.Figure
        One panel of the implied median RT and accuracy. If all states have the same speed and
        accuracy parameters, such as threshold and drift rate, a second panel shows those.
    """
    plot_data = PlotData.from_model(model, idata)
    spec = plot_data.spec
    selection = PanelSelection.from_arguments(spec, participant, by, pool=False)
    subset_count = len(selection.titles)
    axis_parameters = _find_axis_parameters(spec)
    draw_count = np.clip(_MAX_SCATTER_POINT_COUNT // subset_count, _MIN_DRAW_COUNT, _MAX_DRAW_COUNT)
    thinned_posterior = plot_data.posterior.thin(int(draw_count))
    coordinates = _compute_coordinates(thinned_posterior, selection, axis_parameters)
    axis_labels = [[style.format_rt_label(spec, "Median response time"), "Proportion correct"]]
    if axis_parameters:
        descriptions = [
            f"{name}: {style.describe_parameter(spec, name)}" for name in axis_parameters
        ]
        axis_labels.append([textwrap.fill(description, 50) for description in descriptions])

    colors = style.get_state_colors(spec.states)
    markers = dict(zip(spec.states, _STATE_MARKERS, strict=False))
    is_point_estimate = plot_data.posterior.is_point_estimate
    has_labels = subset_count <= MAX_UNPOOLED_PANEL_COUNT
    has_scatter = (
        subset_count <= _MAX_SCATTER_POINT_COUNT // _MIN_DRAW_COUNT and not is_point_estimate
    )
    figure, panels = create_panel_figure(
        "Speed and accuracy by state",
        [
            selection.note,
            f"Markers are {'point estimates' if is_point_estimate else 'posterior means'}, with "
            "the parameters averaged over trials and without lapses or bias.",
            "Lines connect each participant's states." if len(spec.states) > 1 else "",
            "Dots are posterior draws." if has_scatter else "",
        ],
        {state: style.make_marker_handle(colors[state], markers[state], ms=6) for state in colors},
        ["Implied behavior", "Parameters"][: len(axis_labels)],
        column_count=len(axis_labels),
        panel_height=3.6,
        column_gap=1.1,
        shared_axes="",
    )
    for axes, draws, (xlabel, ylabel) in zip(panels, coordinates, axis_labels, strict=True):
        means = draws.mean(axis=2)  # (state, axis, subset)
        # A NaN after the last state separates the subsets' segments within one line.
        padded_means = np.pad(means, [(0, 1), (0, 0), (0, 0)], constant_values=np.nan)
        path = padded_means.transpose(1, 2, 0).reshape(2, -1)
        axes.plot(*path, color=style.NEUTRAL_COLOR, lw=0.6, alpha=0.7 if has_labels else 0.2)
        for state_draws, state_means, (state, color) in zip(
            draws, means, colors.items(), strict=True
        ):
            if has_scatter:
                scatter = state_draws.reshape(2, -1)
                axes.plot(*scatter, "o", color=color, ms=2.5, mew=0, alpha=0.2, zorder=1)
            marker_size = 6 if has_labels else 4
            axes.plot(
                *state_means,
                markers[state],
                color=color,
                mec="k",
                mew=0.4,
                ms=marker_size,
                gid=state,
            )
        if has_labels:
            _annotate_points(axes, selection.titles, means[0].T)
        axes.set(xlabel=xlabel, ylabel=ylabel)
    return figure
