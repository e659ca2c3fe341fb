"""Validation, parameter selection and the panel layout of the calibration figures."""

from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hslba.errors import HslbaError
from hslba.plots.base.figure_layout import choose_column_count, create_panel_figure
from hslba.plots.base.selection import resolve_name_indices
from hslba.plots.base.style import PREDICTED_COLOR, LegendEntries, format_count
from hslba.results.summary_statistics import count_ranks

_LOG_LIKELIHOOD_LEVEL = "log-likelihood"


class CalibrationPanels(NamedTuple):
    """The successful fits of a calibration study, for each parameter of one level.

    Attributes
    ----------
    datasets
        The part of the result for each panel, by parameter name.
    fit_count
        The number of successful fits.
    rank_count
        The number of possible ranks: the number of ranked draws plus 1.
    note
        A sentence that names the level and counts the failed fits.
    """

    datasets: dict[str, xr.Dataset]
    fit_count: int
    rank_count: int
    note: str

    @classmethod
    def from_result(
        cls, result: xr.Dataset, level: str, *, uses_draws: bool = False, uses_ranks: bool = False
    ) -> Self:
        """Select one level of a calibration study.

        Parameters
        ----------
        result
            The result of `calibrate`.
        level
            "population", "participant" or "coefficients".
        uses_draws
            Whether the figure needs posterior draws, which MAP fits lack.
        uses_ranks
            Whether the figure needs uniform ranks, and so true values simulated from the prior.
            Adds a panel for the log-likelihood.

        Returns
        -------
        CalibrationPanels
        """
        if not isinstance(result, xr.Dataset) or "ranked_draws" not in result.attrs:
            raise HslbaError(
                f"`result` must be the result of `calibrate`; got {type(result).__name__}."
            )
        if uses_draws and result.attrs["inference_method"] == "map":
            raise HslbaError(
                "`result` holds MAP fits, which have no draws. Use `plot_recovery`, or calibrate "
                "with a sampler as `inference_method`."
            )
        if uses_ranks and result.attrs["simulated_from"] != "prior":
            raise HslbaError(
                "Ranks are uniform only if the true values are simulated from the prior. Calibrate "
                "without `values` and `pilot`, or use `plot_recovery`."
            )
        levels = result["level"].to_numpy()
        names = result["label"].to_numpy()
        resolve_name_indices("level", [level], dict.fromkeys(levels))
        has_failed = result["failed"].to_numpy()
        if has_failed.all():
            raise HslbaError(f"Every fit failed, the first with {result['error'][0].item()}")
        # The log-likelihood's rank detects errors that leave every parameter's rank uniform.
        is_selected = np.isin(levels, [level, _LOG_LIKELIHOOD_LEVEL] if uses_ranks else [level])
        datasets = {
            str(name): result.isel(study=~has_failed, parameter=is_selected & (names == name))
            for name in dict.fromkeys(names[is_selected])
        }
        fit_count = int((~has_failed).sum())
        note = (
            f"Shows the {level} level of {format_count(fit_count, 'fit')}; "
            f"{has_failed.sum():,} of {has_failed.size:,} failed."
        )
        return cls(datasets, fit_count, result.attrs["ranked_draws"] + 1, note)

    def count_panel_ranks(self) -> list[np.ndarray]:
        """Return the (rank,) frequencies of each panel."""
        return [
            count_ranks(dataset["rank"].to_numpy(), self.rank_count - 1)
            for dataset in self.datasets.values()
        ]

    def create_figure(
        self,
        title: str,
        note: str,
        legend: LegendEntries,
        xlabel: str,
        ylabel: str,
        shared_axes: str = "xy",
    ) -> tuple[Figure, list[Axes]]:
        """Create a figure with one empty panel per entry of `datasets`."""
        panel_count = len(self.datasets)
        return create_panel_figure(
            title,
            [self.note, note],
            legend,
            list(self.datasets),
            column_count=choose_column_count(panel_count, 5 if panel_count <= 10 else 4),
            panel_height=1.35,
            column_gap=0.32 if shared_axes else 0.55,
            row_gap=0.3 if shared_axes else 0.55,
            shared_axes=shared_axes,
            xlabel=xlabel,
            ylabel=ylabel,
        )


def draw_scatter(
    axes: Axes, dataset: xr.Dataset, x_name: str, y_name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Plot the variable `y_name` against `x_name`, and return the finite (x, y) pairs."""
    pairs = np.array([dataset[name].to_numpy().ravel() for name in (x_name, y_name)])
    x, y = pairs[:, np.isfinite(pairs).all(axis=0)]
    alpha = np.clip(8 / np.sqrt(x.size + 1), 0.1, 0.8)
    axes.plot(x, y, "o", color=PREDICTED_COLOR, ms=3, mew=0, alpha=alpha, gid="fits")
    return x, y
