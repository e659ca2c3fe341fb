"""Selects the report's figures and renders them for embedding."""

import base64
from collections.abc import Callable, Iterator
from typing import NamedTuple

import xarray as xr
from matplotlib.figure import Figure

from hslba import plots
from hslba.plots.base.figure_layout import PanelFigure
from hslba.plots.base.plot_data import PlotData
from hslba.plots.effect import get_predictor_columns
from hslba.specification.specification import Specification

_IMAGE_DPI = 150
_CSS_PIXELS_PER_INCH = 100
_MAX_PLOTTED_TRIAL_COUNT = 300  # as in Kucharský et al. (2021); more trials would overlap


class EmbeddedFigure(NamedTuple):
    """A rendered figure, the call that reproduces it, and its size in CSS pixels."""

    title: str
    note: str
    python_call: str
    png_base64: str
    width: int
    height: int


def _enumerate_effects(spec: Specification) -> Iterator[tuple[str, str]]:
    """Yield (parameter, predictor) pairs, merging the states if all of them have the predictor."""
    parameter_names = dict.fromkeys(item.parameter.name for item in spec.designs)
    for parameter_name in parameter_names:
        state_parameters = spec.find_state_parameters(parameter_name)
        names_by_predictor: dict[str, list[str]] = {}
        for state_parameter in state_parameters:
            for predictor in get_predictor_columns(spec, state_parameter):
                names_by_predictor.setdefault(predictor, []).append(str(state_parameter))
        for predictor, names in names_by_predictor.items():
            if len(names) == len(state_parameters):
                yield parameter_name, predictor
            else:
                yield from ((name, predictor) for name in names)


def render_figures(plot_data: PlotData, idata: xr.DataTree) -> Iterator[EmbeddedFigure]:
    """Render the figures that apply to a fit, one at a time.

    Parameters
    ----------
    plot_data : PlotData
        Passed to each plot function as its model, so that the figures share cached results.
    idata : xarray.DataTree
        The fit.

    Yields
    ------
    EmbeddedFigure
    """
    spec = plot_data.spec

    def render_figure(plot: Callable[..., Figure], **arguments: object) -> EmbeddedFigure:
        figure = plot(plot_data, idata, **arguments)
        assert isinstance(figure, PanelFigure)
        argument_text = "".join(f", {name}={value!r}" for name, value in arguments.items())
        return EmbeddedFigure(
            figure.get_suptitle(),
            figure.note,
            f"hslba.{plot.__name__}(model, idata{argument_text})",
            base64.b64encode(figure.render_png(_IMAGE_DPI)).decode(),
            *(round(inches * _CSS_PIXELS_PER_INCH) for inches in figure.get_size_inches()),
        )

    if len(spec.states) > 1:
        yield render_figure(plots.plot_states)
    if len(spec.trials.participants) > 1:
        yield render_figure(plots.plot_forest)
    for parameter, predictor in _enumerate_effects(spec):
        yield render_figure(plots.plot_effect, parameter=parameter, predictor=predictor)
    yield render_figure(plots.plot_speed_accuracy)
    yield render_figure(plots.plot_densities)
    yield render_figure(plots.plot_distributions)
    yield render_figure(plots.plot_quantiles)
    yield render_figure(plots.plot_trial_times, first=_MAX_PLOTTED_TRIAL_COUNT)
    yield render_figure(plots.plot_trial_accuracy, first=_MAX_PLOTTED_TRIAL_COUNT)
    yield render_figure(plots.plot_prior_posterior)
