"""Response time histograms and the panel layout of `plot_densities` and `plot_distributions`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hslba.plots.base import style
from hslba.plots.base.figure_layout import choose_column_count, create_panel_figure
from hslba.plots.base.plot_data import PlotData
from hslba.plots.base.selection import PanelSelection

#: (response, 1) factors that mirror errors below the x axis.
RESPONSE_SIGNS = np.array([[-1], [1]])


class RtHistogram:
    """Trial counts by state, response (error, correct) and response time bin.

    The last bin is an overflow bin for timeouts and for responses beyond the axis, so that
    proportions are relative to all included trials.

    Parameters
    ----------
    plot_data
        The fit.
    selection
        The trials of each panel.
    max_bin_count
        The maximum number of bins on the axis.
    """

    def __init__(self, plot_data: PlotData, selection: PanelSelection, max_bin_count: int) -> None:
        self._plot_data = plot_data
        self._selection = selection
        self._selected_trials = np.concatenate(selection.trial_indices)
        axis_limit = plot_data.compute_rt_axis_limit(self._selected_trials)
        # Round bin widths avoid aliasing, since response times are recorded in whole milliseconds.
        locator = MaxNLocator(max_bin_count, steps=[1, 2, 2.5, 4, 5])
        self.edges = np.asarray(locator.tick_values(0, axis_limit))
        self.bin_width = self.edges[1]
        self._bin_count = self.edges.size  # including the overflow bin

    def _compute_flat_indices(self, rt: np.ndarray, correct: np.ndarray) -> np.ndarray:
        """Return each trial's index into a flattened (response, bin) array."""
        bin_indices = np.fmin(rt / self.bin_width + 1e-9, self._bin_count - 1).astype(np.int64)
        return bin_indices + self._bin_count * correct.astype(np.int64)

    def count_observed_trials(self, trial_indices: np.ndarray) -> np.ndarray:
        """Return (state, response, bin) counts, with trials weighted by state probability."""
        plot_data = self._plot_data
        included = plot_data.drop_excluded_trials(trial_indices)
        correct = plot_data.spec.trials.responses.correct[included]
        flat_indices = self._compute_flat_indices(plot_data.rt[included], correct)
        counts = [
            np.bincount(flat_indices, weights, 2 * self._bin_count)
            for weights in plot_data.state_probabilities[included].T
        ]
        return np.reshape(counts, (-1, 2, self._bin_count))

    def count_simulated_trials(self, trial_indices: np.ndarray) -> np.ndarray:
        """Return (simulation, state, response, bin) counts of the unconditional simulations."""
        included = self._plot_data.drop_excluded_trials(trial_indices)
        simulations = self._plot_data.unconditional_simulations
        state, rt, correct = (field[:, included] for field in simulations)
        simulation_count = len(rt)
        state_count = len(self._plot_data.spec.states)
        shape = simulation_count, state_count, 2, self._bin_count
        block_indices = np.arange(simulation_count)[:, None] * state_count + state
        flat_indices = block_indices * 2 * self._bin_count + self._compute_flat_indices(rt, correct)
        return np.bincount(flat_indices.ravel(), minlength=np.prod(shape)).reshape(shape)

    def _describe_omitted_trials(self) -> str:
        """Return a sentence that counts the selected trials not on the axis, or "" if none."""
        responses = self._plot_data.spec.trials.responses
        masks = {
            "slower response": self._plot_data.rt >= self.edges[-1],
            "timeout": responses.censored,
            "excluded trial": responses.excluded,
        }
        counts = {noun: int(mask[self._selected_trials].sum()) for noun, mask in masks.items()}
        phrases = [style.format_count(count, noun) for noun, count in counts.items() if count]
        return f"Not drawn: {', '.join(phrases)}." if phrases else ""

    def create_figure(
        self, title: str, note: str, legend: style.LegendEntries, ylabel: str
    ) -> tuple[Figure, list[Axes]]:
        """Create a figure with one empty panel per subset, and add the states to `legend`."""
        spec = self._plot_data.spec
        panel_count = len(self._selection.titles)
        column_count = choose_column_count(panel_count, 3 if panel_count <= 12 else 5)
        if panel_count < 3:
            panel_height = 3.2
        elif panel_count == 3:
            panel_height = 2.6
        else:
            panel_height = 6 / (column_count + 0.3)
        figure, panels = create_panel_figure(
            title,
            [self._selection.note, note, self._describe_omitted_trials()],
            legend | style.make_state_legend(spec),
            self._selection.titles,
            column_count=column_count,
            panel_height=panel_height,
            xlabel=style.format_rt_label(spec),
            ylabel=ylabel,
        )
        for axes in panels:
            axes.set_xlim(0, self.edges[-1])
            style.use_absolute_y_tick_labels(axes)
        return figure, panels
