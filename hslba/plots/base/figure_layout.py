"""A figure with a title, a note, a legend and a grid of panels.

All lengths are in inches and are computed directly, since a matplotlib layout engine would take
longer than the drawing.
"""

import io
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hslba.errors import HslbaError
from hslba.plots.base.style import LegendEntries, use_style

MAX_PANEL_COUNT = 120
WIDE_FIGURE_WIDTH = 10.0
NARROW_FIGURE_WIDTH = 6.5
_CHARACTER_WIDTH = 0.068  # the mean over typical text
_MARGIN = 0.15
_NOTE_LINE_HEIGHT = 0.17
_TITLE_HEIGHT = 0.3
_LEGEND_HANDLE_WIDTH = 0.6  # including the padding around it
_LEGEND_ROW_HEIGHT = 0.2


class PanelFigure(Figure):
    """A figure that is not registered with pyplot.

    It needs no backend and no `close`, and a notebook displays it once.

    Attributes
    ----------
    note
        The text under the title, without line breaks.
    """

    note = ""

    @use_style()
    def draw(self, renderer: RendererBase) -> None:
        """Draw with the package's style, since matplotlib creates the ticks at draw time."""
        super().draw(renderer)

    @use_style()
    def render_png(self, dpi: float = 150) -> bytes:
        """Return the figure as a PNG image of `dpi` pixels per inch."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render_png(100)

    def show(self, warn: bool = True) -> None:
        """Register the figure with pyplot and display it; `warn` is ignored."""
        from matplotlib import pyplot

        def get_figure(**_: Any) -> Figure:
            return self

        pyplot.figure(FigureClass=get_figure)  # type: ignore[arg-type]
        pyplot.show()

    def add_text(self, x: float, y: float, text: str, **text_properties: Any) -> None:
        """Add `text` at (`x`, `y`) inches from the lower left corner."""
        self.text(x / self.get_figwidth(), y / self.get_figheight(), text, **text_properties)


def choose_column_count(panel_count: int, max_column_count: int = 4) -> int:
    """Return the smallest column count that minimizes the row count of the panel grid."""
    row_count = math.ceil(panel_count / max_column_count)
    return math.ceil(panel_count / row_count)


def estimate_label_width(labels: Iterable[str]) -> float:
    """Return the approximate width in inches of the longest of `labels`, or 0 if there is none."""
    return _CHARACTER_WIDTH * max(map(len, labels), default=0)


def _choose_legend_column_count(legend: LegendEntries, figure_width: float) -> int:
    """Return the number of legend entries per row that fit in `figure_width`."""
    row_width = sum(_LEGEND_HANDLE_WIDTH + _CHARACTER_WIDTH * len(label) for label in legend)
    if row_width < figure_width:
        return max(len(legend), 1)
    return max(int(figure_width / (_LEGEND_HANDLE_WIDTH + estimate_label_width(legend))), 1)


def _add_legend(figure: Figure, entries: LegendEntries, column_count: int, top: float) -> None:
    """Add a left-aligned legend whose upper edge is `top` inches above the figure's lower edge."""
    legend = figure.legend(
        entries.values(),
        [" "] * len(entries),  # set below, since matplotlib may skip a label that starts with _
        loc="upper left",
        bbox_to_anchor=(_MARGIN / figure.get_figwidth(), top / figure.get_figheight()),
        ncols=column_count,
        frameon=False,
        fontsize=8.5,
        borderaxespad=0,
        borderpad=0,
        columnspacing=1.4,
        handletextpad=0.5,
    )
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label)


def _configure_ticks(axis: Axis, target_tick_count: float, hide_labels: bool) -> None:
    """Divide `axis` into about `target_tick_count` intervals, from 3 to 8."""
    interval_count = min(max(round(target_tick_count), 3), 8)
    axis.set_major_locator(MaxNLocator(interval_count, steps=[1, 2, 5, 10]))
    if hide_labels:
        axis.set_tick_params(label1On=False)


def create_panel_figure(
    title: str,
    notes: Sequence[str],
    legend: LegendEntries,
    panel_titles: Sequence[str],
    *,
    column_count: int,
    panel_height: float,
    figure_width: float | None = None,
    xlabel: str = "",
    ylabel: str = "",
    left_margin: float = 0.9,
    bottom_margin: float = 0.55,
    column_gap: float = 0.32,
    row_gap: float = 0.3,
    shared_axes: str = "xy",
) -> tuple[PanelFigure, list[Axes]]:
    """Create a figure with a grid of empty, titled panels.

    Parameters
    ----------
    title
        The figure's title.
    notes
        Sentences to print under the title; empty strings are dropped.
    legend
        Legend handles by label.
    panel_titles
        One title per panel, in row-major order; at most `MAX_PANEL_COUNT`.
    column_count
        The number of panels per row.
    panel_height
        The height of each panel.
    figure_width
        By default, `NARROW_FIGURE_WIDTH` for one panel and `WIDE_FIGURE_WIDTH` for more.
    xlabel, ylabel
        Axis labels of the whole grid.
    left_margin, bottom_margin
        The distances from the figure's edges to the grid.
    column_gap, row_gap
        The distances between panels.
    shared_axes
        "x", "y", "xy" or "": the axes whose tick labels appear on the outer panels only. The
        caller sets equal limits.

    Returns
    -------
    figure : PanelFigure
    panels : list of Axes
        In the order of `panel_titles`.
    """
    panel_count = len(panel_titles)
    if panel_count > MAX_PANEL_COUNT:
        raise HslbaError(
            f"The figure would have {panel_count} panels; the limit is {MAX_PANEL_COUNT}. "
            "Select fewer with `participant` or `by`."
        )
    width = figure_width or (NARROW_FIGURE_WIDTH if panel_count == 1 else WIDE_FIGURE_WIDTH)
    note = " ".join(filter(None, notes))
    note_lines = textwrap.wrap(note, int((width - 2 * _MARGIN) / _CHARACTER_WIDTH))
    legend_column_count = _choose_legend_column_count(legend, width)
    legend_height = _LEGEND_ROW_HEIGHT * math.ceil(len(legend) / legend_column_count)
    row_count = math.ceil(panel_count / column_count)
    grid_top = bottom_margin + row_count * panel_height + (row_count - 1) * row_gap
    legend_top = grid_top + _TITLE_HEIGHT + legend_height
    height = legend_top + _NOTE_LINE_HEIGHT * len(note_lines) + _TITLE_HEIGHT + _MARGIN

    figure = PanelFigure((width, height))
    figure.note = note
    figure.suptitle(
        title, x=_MARGIN / width, y=1 - _MARGIN / height, ha="left", size=11, weight="bold"
    )
    note_top = height - _MARGIN - 0.25
    figure.add_text(_MARGIN, note_top, "\n".join(note_lines), va="top", size=8.5, color="#444444")
    figure.add_text((left_margin + width) / 2, 0.1, xlabel, ha="center", va="bottom")
    figure.add_text(_MARGIN, (bottom_margin + grid_top) / 2, ylabel, va="center", rotation=90)
    if legend:
        _add_legend(figure, legend, legend_column_count, legend_top)

    panel_width = (width - left_margin - 0.25 - (column_count - 1) * column_gap) / column_count
    for panel_index, panel_title in enumerate(panel_titles):
        row, column = divmod(panel_index, column_count)
        left = left_margin + column * (panel_width + column_gap)
        bottom = grid_top - panel_height - row * (panel_height + row_gap)
        axes = figure.add_axes(
            (left / width, bottom / height, panel_width / width, panel_height / height)
        )
        max_font_size = 9 * (panel_width + 0.1) / (_CHARACTER_WIDTH * len(panel_title) + 0.01)
        axes.set_title(panel_title, size=min(9, max_font_size))
        has_panel_below = panel_index + column_count < panel_count
        _configure_ticks(axes.xaxis, panel_width / 0.6, "x" in shared_axes and has_panel_below)
        _configure_ticks(axes.yaxis, panel_height / 0.3, "y" in shared_axes and column > 0)
    return figure, figure.axes
