"""Colors, legend handles and label text that all figures share."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from hslba.results.state_statistics import STATE_STATISTICS
from hslba.specification.formula.formula import ParameterReference
from hslba.specification.parameters.state_parameters import split_parameter_name
from hslba.specification.specification import Specification

#: Legend handles by label.
type LegendEntries = dict[str, Artist]

OBSERVED_COLOR = "#111111"
PREDICTED_COLOR = "#8f6bbf"
NEUTRAL_COLOR = "#66666e"
FILL_COLOR = "#d4d4d9"
# The Okabe-Ito palette, with wine in place of black. As in the paper, slow is red and fast is blue.
_FIRST_STATE_COLOR = "#d55e00"
_LAST_STATE_COLOR = "#0072b2"
_INTERMEDIATE_STATE_COLORS = "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#f0e442"
_MAX_NAME_LENGTH = 28

_RC_PARAMS = {
    "font.size": 9,
    "text.parse_math": False,  # a participant may be named $x$
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titlepad": 3,
    "axes.titley": 1.0,  # automatic title placement measures every tick label, which is slow
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
}


@contextlib.contextmanager
def use_style() -> Iterator[None]:
    """Replace the caller's `rcParams` with the package's, as a context manager or a decorator."""
    with matplotlib.style.context(_RC_PARAMS, after_reset=True):
        yield


def get_state_colors(states: Sequence[str]) -> dict[str, str]:
    """Return the color of each of `states`, by position."""
    intermediate_colors = _INTERMEDIATE_STATE_COLORS[: max(len(states) - 2, 0)]
    colors = _FIRST_STATE_COLOR, *intermediate_colors, _LAST_STATE_COLOR
    return dict(zip(states, colors, strict=False))


def get_parameter_color(spec: Specification, parameter_name: str) -> str:
    """Return the color of the state in a name such as "nu[fast]", or else the neutral color."""
    _, state = split_parameter_name(parameter_name)
    return get_state_colors(spec.states).get(state or "", NEUTRAL_COLOR)


def make_line_handle(color: str, **line_properties: Any) -> Artist:
    """Return a legend handle for a line."""
    return Line2D([], [], color=color, **line_properties)


def make_marker_handle(color: str, marker: str = "o", **line_properties: Any) -> Artist:
    """Return a legend handle for a marker."""
    return make_line_handle(color, marker=marker, linestyle="", **line_properties)


def make_patch_handle(color: str, alpha: float = 1.0) -> Artist:
    """Return a legend handle for a filled area."""
    return Patch(facecolor=color, alpha=alpha)


def make_state_legend(spec: Specification) -> LegendEntries:
    """Return one legend entry per state."""
    colors = get_state_colors(spec.states)
    return {state: make_patch_handle(color) for state, color in colors.items()}


def draw_band(
    axes: Axes, x: np.ndarray, lower: Any, upper: Any, color: str, alpha: float = 0.25
) -> None:
    """Fill between two curves, faster than `fill_between` and without changing the axis limits.

    Parameters
    ----------
    axes
        The panel to draw on.
    x, lower, upper
        (point,) coordinates. Points with a non-finite bound are skipped.
    color, alpha
        The fill color and its opacity.
    """
    is_finite = np.isfinite(lower + upper)
    vertices = np.r_[np.c_[x, lower][is_finite], np.c_[x, upper][is_finite][::-1]]
    polygon = PolyCollection([vertices], facecolors=color, alpha=alpha, linewidths=0)
    axes.add_collection(polygon, autolim=False)


def join_segments(start: Any, end: Any) -> np.ndarray:
    """Join one coordinate of many line segments with NaN, so that one `Line2D` draws them all."""
    return np.stack(np.broadcast_arrays(start, end, np.nan), axis=-1).ravel()


def use_integer_x_ticks(axes: Axes) -> None:
    """Restrict the x ticks of a panel from `create_panel_figure` to integers."""
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]


def use_absolute_y_tick_labels(axes: Axes) -> None:
    """Label the y ticks with absolute values, for panels that mirror errors below zero."""
    axes.yaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")


def abbreviate_name(name: object) -> str:
    """Return `name` on one line, with its middle elided if it exceeds `_MAX_NAME_LENGTH`."""
    text = " ".join(str(name).split())
    if len(text) <= _MAX_NAME_LENGTH:
        return text
    half_length = _MAX_NAME_LENGTH // 2
    return f"{text[: half_length - 1]}…{text[-half_length:]}"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_rt_label(spec: Specification, quantity: str = "Response time") -> str:
    """Return the axis label `quantity` with the data's `rt_unit`."""
    return f"{quantity} ({spec.options.rt_unit})"


def describe_parameter(spec: Specification, parameter_name: str) -> str:
    """Return the description and the unit of a label such as "nu[fast]" or "dwell[fast]"."""
    if description := STATE_STATISTICS.get(ParameterReference.from_text(parameter_name).name):
        return description
    parameter = spec.find_state_parameters(parameter_name)[0].parameter
    return f"{parameter.about} ({parameter.unit})" if parameter.unit else parameter.about
