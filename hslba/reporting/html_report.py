"""Renders the report's HTML template."""

import jinja2
import xarray as xr

from hslba.diagnostics.checks import diagnose_fit
from hslba.plots.base.plot_data import PlotData
from hslba.reporting import tables
from hslba.reporting.figures import render_figures
from hslba.reporting.methods_text import build_methods_text
from hslba.results.posterior_draws import ModelLike
from hslba.results.summaries import build_summary
from hslba.specification.formatting import format_specification
from hslba.utils.atomic_io import PathLike, write_atomically


def write_report(model: ModelLike, idata: xr.DataTree, path: PathLike) -> None:
    """Write a fit's diagnostics, tables, figures and Methods text to one HTML file.

    Parameters
    ----------
    model : Model
        The fitted model.
    idata : xarray.DataTree
        The result of `model.fit`.
    path : path-like
        The output file. An existing file is replaced only if rendering succeeds.
    """
    plot_data = PlotData.from_model(model, idata)
    spec = plot_data.spec
    posterior = plot_data.posterior
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Entered before rendering, so that an unwritable path fails early.
    with write_atomically(path) as temporary_path:
        coefficient_summary = build_summary(posterior, "coefficients", None)
        findings = diagnose_fit(posterior)
        html = environment.get_template("report.html").render(
            formula_lines=spec.formula.texts,
            is_simulated=spec.trials.data.attrs.get("simulated"),
            is_point_estimate=posterior.is_point_estimate,
            findings=findings.to_numpy().tolist(),
            population_table=tables.build_population_table(plot_data),
            participant_table=tables.build_participant_table(plot_data),
            coefficient_table=tables.format_summary(coefficient_summary),
            figures=render_figures(plot_data, idata),
            model_text=format_specification(spec),
            methods=build_methods_text(posterior, coefficient_summary, findings),
        )
        temporary_path.write_text(html, encoding="utf-8")
