"""The prior predictive distribution of mean response times."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hslba.errors import HslbaError
from hslba.plots.base import style
from hslba.plots.base.figure_layout import create_panel_figure
from hslba.plots.base.prior_simulations import (
    compute_participant_means,
    describe_simulations,
    draw_histogram,
    read_prior_simulations,
)
from hslba.results.posterior_draws import ModelLike


@style.use_style()
def plot_prior_times(model: ModelLike, prior: xr.DataTree) -> Figure:
    """Plot the prior predictive distribution of a participant's mean response time.

    Parameters
    ----------
    model
        The model.
    prior
        The result of `model.prior_predictive`.

    Returns
    -------
    matplotlib.figure.Figure
        One histogram per state and response (correct or error).
    """
    spec = model.spec
    state, rt, correct = read_prior_simulations(spec, prior)
    has_response = ~np.isnan(rt)
    mean_rts = {
        (state_name, response_name): compute_participant_means(
            spec, rt, (state == state_index) & (correct == response) & has_response
        )
        for response_name, response in (("correct", 1), ("error", 0))
        for state_index, state_name in enumerate(spec.states)
    }
    all_mean_rts = np.concatenate(list(mean_rts.values()))
    if not all_mean_rts.size:
        raise HslbaError("Every simulated trial is a timeout. Check `deadline` and `rt_unit`.")
    axis_limit = 1.1 * np.quantile(all_mean_rts, 0.99)
    figure, panels = create_panel_figure(
        "Prior predictive response times",
        [
            describe_simulations(spec, len(rt)),
            f"{np.mean(all_mean_rts > axis_limit):.1%} exceed the axis limit.",
            "" if has_response.all() else "Timeouts are omitted.",
        ],
        {"median": style.make_line_handle(style.OBSERVED_COLOR)},
        [", ".join(key) for key in mean_rts],
        column_count=len(spec.states),
        panel_height=1.4,
        column_gap=0.55,
        row_gap=0.35,
        shared_axes="x",
        xlabel=style.format_rt_label(spec, "Mean response time"),
        ylabel="Proportion of participants",
    )
    colors = style.get_state_colors(spec.states)
    for axes, ((state_name, _), values) in zip(panels, mean_rts.items(), strict=True):
        draw_histogram(axes, values, np.linspace(0, axis_limit, 41), colors[state_name])
    return figure
