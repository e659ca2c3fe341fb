"""Formats the report's tables as text cells."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hslba.plots.base.plot_data import INTERVAL_QUANTILES, PlotData, compute_quantiles
from hslba.plots.base.style import describe_parameter
from hslba.results.summaries import build_summary

_COLUMN_FORMATS = {
    "p_positive": ".3f",
    "r_hat": ".3f",
    "ess_bulk": ".0f",
    "ess_tail": ".0f",
    "contraction": ".2f",
}


class TableCell(NamedTuple):
    """A cell's text, and an optional second line in a smaller font."""

    text: str
    detail: str = ""


class Table(NamedTuple):
    """Column headers and rows; the first cell of each row is its header."""

    header: list[str]
    rows: list[list[TableCell]]


def _format_number(value: float, format_spec: str = "") -> str:
    """Format `value`, by default with three decimals, or two significant digits below 0.01."""
    if np.isnan(value):
        return ""
    return format(value, format_spec or ("#.2g" if 0 < abs(value) < 0.01 else ".3f"))


def _transpose_columns(columns: list[list[TableCell]]) -> list[list[TableCell]]:
    """Convert columns of equal length to rows."""
    return [list(row) for row in zip(*columns, strict=True)]


def format_summary(summary: pd.DataFrame, row_details: list[str] | None = None) -> Table:
    """Format a summary table, without its all-NaN columns.

    Parameters
    ----------
    summary : pandas.DataFrame
        A result of `build_summary` with a single index level.
    row_details : list of str, optional
        A second line for each row header.

    Returns
    -------
    Table
    """
    summary = summary.dropna(axis="columns", how="all")
    columns = [list(map(TableCell, summary.index, row_details or [""] * len(summary), strict=True))]
    for name, values in summary.items():
        format_spec = _COLUMN_FORMATS.get(name, "")
        columns.append([TableCell(_format_number(value, format_spec)) for value in values])
    return Table([summary.index.name, *summary], _transpose_columns(columns))


def build_population_table(plot_data: PlotData) -> Table:
    """Return the population summary, with each parameter's description."""
    summary = build_summary(plot_data.posterior, "population", None)
    descriptions = [describe_parameter(plot_data.spec, name) for name in summary.index]
    return format_summary(summary, descriptions)


def build_participant_table(plot_data: PlotData) -> Table | None:
    """Return each participant's medians and 90% credible intervals; `None` for one participant."""
    trials = plot_data.spec.trials
    if len(trials.participants) == 1:
        return None

    def format_estimate(lower: float, median: float, upper: float) -> TableCell:
        if plot_data.posterior.is_point_estimate:
            return TableCell(_format_number(median))
        interval = f"{_format_number(lower)}, {_format_number(upper)}"
        return TableCell(_format_number(median), interval)

    columns = [
        [TableCell(str(participant)) for participant in trials.participants],
        [TableCell(str(trial_count)) for trial_count in np.diff(trials.participant_offsets)],
    ]
    for draws in plot_data.participant_draws.values():
        quantiles = compute_quantiles(draws, INTERVAL_QUANTILES)
        columns.append(list(map(format_estimate, *quantiles, strict=True)))
    header = ["participant", "trials", *plot_data.participant_draws]
    return Table(header, _transpose_columns(columns))
