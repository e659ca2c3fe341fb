"""Trial alignment and the panel layout of `plot_trial_times` and `plot_trial_accuracy`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hslba.plots.base import style
from hslba.plots.base.figure_layout import WIDE_FIGURE_WIDTH, create_panel_figure
from hslba.plots.base.plot_data import PlotData
from hslba.plots.base.selection import PanelSelection
from hslba.utils.arguments import require_count

_STATE_STRIP_HEIGHT = 0.09  # as a fraction of the y range


class TrialSeries:
    """The trials of each panel, aligned by their position in each participant's data.

    Parameters
    ----------
    plot_data
        The fit.
    participant, pool, first
        As in `plot_trial_times`.

    Attributes
    ----------
    selection
        The trials of each panel, before truncation to `first`.
    index_grids
        The (position, participant) trial indices of each panel; -1 after a participant's last.
    displayed_trials
        (trial,) indices of the trials in all panels.
    """

    def __init__(
        self, plot_data: PlotData, participant: Any, pool: bool | None, first: int | None
    ) -> None:
        if first is not None:
            require_count("first", first)
        trials = plot_data.spec.trials
        self._plot_data = plot_data
        self.selection = PanelSelection.from_arguments(plot_data.spec, participant, None, pool)
        self.index_grids = []
        for trial_indices in self.selection.trial_indices:
            participant_indices = np.unique(trials.participant_index[trial_indices])
            start = trials.participant_offsets[participant_indices]
            stop = trials.participant_offsets[participant_indices + 1]
            index_grid = start + np.arange((stop - start).max())[:first, None]
            self.index_grids.append(np.where(index_grid < stop, index_grid, -1))
        self.displayed_trials = np.concatenate([grid[grid >= 0] for grid in self.index_grids])

    @property
    def has_timeouts(self) -> bool:
        """Whether any displayed trial is censored."""
        return bool(self._plot_data.spec.trials.responses.censored[self.displayed_trials].any())

    def align_values(self, values: np.ndarray, index_grid: np.ndarray) -> np.ndarray:
        """Index (..., trial) `values` as (..., position, participant), with NaN if excluded."""
        is_missing = (index_grid < 0) | self._plot_data.spec.trials.responses.excluded[index_grid]
        return np.where(is_missing, np.nan, values[..., index_grid])

    def _draw_state_strip(
        self, axes: Axes, trial_indices: np.ndarray, bottom: float, top: float
    ) -> None:
        """Fill from `bottom` to `top` with the color of each trial's most probable state."""
        decoded_states = self._plot_data.state_probabilities[trial_indices].argmax(axis=1)
        step_edges = np.arange(trial_indices.size + 1).repeat(2)[1:-1] + 0.5
        colors = style.get_state_colors(self._plot_data.spec.states)
        for state_index, color in enumerate(colors.values()):
            upper = np.where(decoded_states == state_index, top, bottom).repeat(2)
            style.draw_band(axes, step_edges, np.full(upper.size, bottom), upper, color, 1)

    def create_figure(
        self,
        title: str,
        note: str,
        legend: style.LegendEntries,
        ylabel: str,
        y_limits: tuple[float, float],
    ) -> tuple[Figure, list[Axes]]:
        """Create one panel per subset; unless pooled, draw the decoded states below `y_limits`."""
        spec = self._plot_data.spec
        selection = self.selection
        position_count = max(map(len, self.index_grids))
        excluded_count = int(spec.trials.responses.excluded[self.displayed_trials].sum())
        is_truncated = self.displayed_trials.size < sum(map(len, selection.trial_indices))
        has_state_strip = not selection.is_pooled and len(spec.states) > 1
        notes = [
            selection.note,
            f"Only the first {position_count:,} trials." if is_truncated else "",
            "Predictions are conditional on the decoded states, which are inferred from the same "
            "responses, so they follow the data more closely than a forecast would.",
            note,
            "The strip shows the most probable state." if has_state_strip else "",
        ]
        if excluded_count:
            notes.append(f"Not drawn: {style.format_count(excluded_count, 'excluded trial')}.")
        figure, panels = create_panel_figure(
            title,
            notes,
            legend | (style.make_state_legend(spec) if has_state_strip else {}),
            selection.titles,
            column_count=1,
            figure_width=WIDE_FIGURE_WIDTH,
            panel_height=max(2.4 / len(selection.titles) ** 0.5, 0.8),
            row_gap=0.25,
            xlabel="Trial",
            ylabel=ylabel,
        )
        y_min, y_max = y_limits
        axis_bottom = y_min - _STATE_STRIP_HEIGHT * (y_max - y_min) if has_state_strip else y_min
        for axes, index_grid in zip(panels, self.index_grids, strict=True):
            axes.set(xlim=(0.5, position_count + 0.5), ylim=(axis_bottom, y_max))
            style.use_integer_x_ticks(axes)
            if has_state_strip:
                self._draw_state_strip(axes, index_grid[:, 0], axis_bottom, y_min)
        return figure, panels
