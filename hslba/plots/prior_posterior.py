"""The marginal prior and posterior density of each parameter."""

import textwrap
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from hslba.errors import HslbaError
from hslba.plots.base import style
from hslba.plots.base.figure_layout import choose_column_count, create_panel_figure
from hslba.plots.base.plot_data import (
    RANDOM_SEED,
    ParameterDraws,
    PlotData,
    compute_estimated_draws,
)
from hslba.plots.base.selection import (
    describe_selection,
    resolve_parameter_names,
    resolve_participant_indices,
)
from hslba.plots.base.style import FILL_COLOR, NEUTRAL_COLOR
from hslba.results.coefficient_datasets import convert_partial_correlations
from hslba.results.posterior_draws import ModelLike, PosteriorDraws
from hslba.results.predictions import sample_prior

_PRIOR_DRAW_COUNT = 2000


def _estimate_relative_density(
    draws: np.ndarray, lower: float, upper: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (x, y) points of a smoothed histogram on [lower, upper] with a maximum of 1."""
    if np.isclose(lower, upper, rtol=1e-9, atol=0):
        return np.array([lower, lower]), np.array([0.0, 1.0])
    counts, edges = np.histogram(draws, 100, (lower, upper))
    bandwidth = np.clip(draws, lower, upper).std() * draws.size**-0.2  # Scott's rule
    density = gaussian_filter1d(counts.astype(float), bandwidth / (edges[1] - edges[0]))
    bin_centers = (edges[1:] + edges[:-1]) / 2
    return np.r_[lower, bin_centers, upper], np.pad(density / density.max(), 1)


def _compute_coefficient_draws(draws: PosteriorDraws) -> ParameterDraws:
    """Return (draw, 1) prior-scale values of each coefficient other than the group effects."""
    layout = draws.spec.coefficient_layout
    prior_scale_values = layout.transform_to_prior_scale(draws.flat_coefficients)
    values = convert_partial_correlations(layout, prior_scale_values)
    return dict(zip(layout.names, values.T[..., None], strict=False))


@style.use_style()
def plot_prior_posterior(
    model: ModelLike,
    idata: xr.DataTree,
    participant: Any = None,
    *,
    parameter: str | list[str] | None = None,
    coefficients: bool = False,
) -> Figure:
    """Plot each parameter's prior and posterior density on the natural scale.

    Parameters
    ----------
    model
        The model.
    idata
        The result of `model.fit`.
    participant
        One name or a list of names, for one curve each; or `None` for the population.
    parameter
        One name such as "nu[controlled]", or a list. A name without a state selects every state.
        By default, all estimated parameters.
    coefficients
        Whether to plot the coefficients instead, including slopes and group-level standard
        deviations, each on the scale of its prior.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per parameter or coefficient.
    """
    plot_data = PlotData.from_model(model, idata)
    spec = plot_data.spec
    subset_indices = np.array([0])
    prior = sample_prior(spec, _PRIOR_DRAW_COUNT, RANDOM_SEED)
    if coefficients:
        if participant is not None:
            raise HslbaError(
                f"`participant` must be None if `coefficients` is True; got {participant!r}. "
                "Coefficients are shared by all participants."
            )
        prior_draws = _compute_coefficient_draws(prior)
        posterior_draws = _compute_coefficient_draws(plot_data.posterior)
        note = "Each term is on the scale of its prior, with intercepts at the predictors' means."
    elif participant is None:
        prior_draws = compute_estimated_draws(prior, "population", include_state_statistics=False)
        posterior_draws = plot_data.population_draws
        has_population = len(spec.trials.participants) > 1
        note = "Shows the population: the typical participant." if has_population else ""
    else:
        prior_draws = compute_estimated_draws(prior, "participant", include_state_statistics=False)
        posterior_draws = plot_data.participant_draws
        subset_indices = resolve_participant_indices(spec, participant)
        curve_note = ", with one curve each" if subset_indices.size > 1 else ""
        note = f"Shows {describe_selection(spec, subset_indices)}{curve_note}."
    names = resolve_parameter_names(prior_draws, parameter)
    posterior_label = "point estimate" if plot_data.posterior.is_point_estimate else "posterior"
    figure, panels = create_panel_figure(
        "Prior and posterior",
        [note, "Each density is scaled to the same maximum, and the priors' tails are truncated."],
        {
            "prior": style.make_patch_handle(FILL_COLOR),
            posterior_label: style.make_line_handle(NEUTRAL_COLOR),
        },
        names,
        column_count=choose_column_count(len(names), 4 if coefficients else 5),
        panel_height=1.1 if len(names) > 1 else 2.5,
        left_margin=0.5,
        bottom_margin=0.7,
        column_gap=0.3,
        row_gap=0.55 if coefficients else 0.9,
        shared_axes="",
        xlabel="Value" if coefficients else "",
        ylabel="Relative density",
    )
    line_width = max(1.4 / subset_indices.size**0.5, 0.3)
    for axes, name in zip(panels, names, strict=True):
        prior_values = prior_draws[name][:, subset_indices]
        posterior_values = posterior_draws[name][:, subset_indices]
        # Draw the central 99% of the prior, extended to the posterior as far as it has draws.
        lower, upper = np.quantile(prior_values, [0.005, 0.995])
        lower = max(min(lower, posterior_values.min()), prior_values.min())
        upper = min(max(upper, posterior_values.max()), prior_values.max())
        prior_curve = _estimate_relative_density(prior_values, lower, upper)
        axes.fill(*prior_curve, color=FILL_COLOR, lw=0, gid="prior")
        color = NEUTRAL_COLOR if coefficients else style.get_parameter_color(spec, name)
        for draws in posterior_values.T:
            posterior_curve = _estimate_relative_density(draws, draws.min(), draws.max())
            axes.plot(*posterior_curve, color=color, lw=line_width, gid="posterior")
        axes.set(ylim=(0, 1.05), yticks=[])
        axes.spines["left"].set_visible(False)
        if not coefficients:
            axes.set_xlabel(textwrap.fill(style.describe_parameter(spec, name), 26), size=8)
    return figure
