"""Participant means and histograms for `plot_prior_accuracy` and `plot_prior_times`."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from hslba.engine.simulation import SimulatedTrials
from hslba.errors import HslbaError
from hslba.plots.base.style import OBSERVED_COLOR, format_count
from hslba.results.inference_data import ROW, get_included_rows
from hslba.specification.specification import Specification


def read_prior_simulations(spec: Specification, prior: xr.DataTree) -> SimulatedTrials:
    """Return the (draw, included row) arrays in `prior`, the result of `prior_predictive`."""
    if not isinstance(prior, xr.DataTree) or "prior_predictive" not in prior:
        raise HslbaError(
            "`prior` must be the result of `model.prior_predictive()`, with a group "
            f"'prior_predictive'; got {type(prior).__name__}."
        )
    group = prior["prior_predictive"]
    if not np.array_equal(group[ROW], get_included_rows(spec)):
        raise HslbaError(
            "`prior` was simulated for different trials than those of `model`. "
            "Pass the result of this model's `prior_predictive()`."
        )
    state, rt, correct = (
        group[name].transpose(..., ROW).to_numpy().reshape(-1, group.sizes[ROW])
        for name in ("simulated_state_index", "rt", "correct")
    )
    return SimulatedTrials(state, rt, correct)


def compute_participant_means(
    spec: Specification, values: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Average simulated values within each draw and participant.

    Parameters
    ----------
    spec
        The model's specification.
    values
        (draw, included row) values.
    mask
        (draw, included row) booleans that select the values to average.

    Returns
    -------
    numpy.ndarray
        One mean for each (draw, participant) pair with a selected value, flattened.
    """
    trials = spec.trials
    participant_index = trials.participant_index[trials.row_to_trial[get_included_rows(spec)]]
    draw_index = np.arange(len(values))[:, None]
    pair_indices = (draw_index * len(trials.participants) + participant_index)[mask]
    counts = np.bincount(pair_indices)
    return np.bincount(pair_indices, values[mask])[counts > 0] / counts[counts > 0]


def describe_simulations(spec: Specification, draw_count: int) -> str:
    """Return a sentence for a figure's note that counts the simulations and participants."""
    simulations = format_count(draw_count, "simulation")
    participants = format_count(len(spec.trials.participants), "participant")
    return f"From {simulations} of {participants}: one value per participant and simulation."


def draw_histogram(axes: Axes, values: np.ndarray, edges: np.ndarray, color: str) -> None:
    """Draw the proportion of the 1-D `values` in each bin of `edges`, and their median."""
    proportions = np.histogram(values, edges)[0] / max(values.size, 1)
    axes.stairs(proportions, edges, fill=True, color=color, alpha=0.7, gid="proportions")
    axes.set_xlim(edges[0], edges[-1])
    if values.size:
        axes.axvline(np.median(values), color=OBSERVED_COLOR, gid="median")
