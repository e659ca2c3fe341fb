"""The prior predictive distribution of accuracy."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hslba.plots.base import style
from hslba.plots.base.figure_layout import choose_column_count, create_panel_figure
from hslba.plots.base.prior_simulations import (
    compute_participant_means,
    describe_simulations,
    draw_histogram,
    read_prior_simulations,
)
from hslba.plots.base.style import NEUTRAL_COLOR, OBSERVED_COLOR
from hslba.results.posterior_draws import ModelLike


@style.use_style()
def plot_prior_accuracy(model: ModelLike, prior: xr.DataTree) -> Figure:
    """Plot the prior predictive distribution of a participant's accuracy in each state.

    Parameters
    ----------
    model
        The model.
    prior
        The result of `model.prior_predictive`.

    Returns
    -------
    matplotlib.figure.Figure
        One histogram per state.
    """
    spec = model.spec
    state, rt, correct = read_prior_simulations(spec, prior)
    is_timeout = np.isnan(rt)
    figure, panels = create_panel_figure(
        "Prior predictive accuracy",
        [describe_simulations(spec, len(rt)), "Timeouts are omitted." if is_timeout.any() else ""],
        {
            "median": style.make_line_handle(OBSERVED_COLOR),
            "chance": style.make_line_handle(NEUTRAL_COLOR, ls=":"),
        },
        spec.states,
        column_count=choose_column_count(len(spec.states)),
        panel_height=2,
        column_gap=0.55,
        shared_axes="x",
        xlabel="Proportion correct",
        ylabel="Proportion of participants",
    )
    for state_index, color in enumerate(style.get_state_colors(spec.states).values()):
        accuracy = compute_participant_means(spec, correct, (state == state_index) & ~is_timeout)
        draw_histogram(panels[state_index], accuracy, np.linspace(0, 1, 26), color)
        panels[state_index].axvline(1 / spec.options.choice_count, color=NEUTRAL_COLOR, ls=":")
    return figure
