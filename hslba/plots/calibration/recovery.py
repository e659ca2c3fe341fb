"""Parameter recovery in a calibration study."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hslba.plots.base import style
from hslba.plots.base.style import NEUTRAL_COLOR, PREDICTED_COLOR
from hslba.plots.calibration.panels import CalibrationPanels, draw_scatter


@style.use_style()
def plot_recovery(result: xr.Dataset, level: str = "population") -> Figure:
    """Plot each fit's estimate against the true value, with their correlation.

    Parameters
    ----------
    result
        The result of `calibrate`, by sampling or MAP.
    level
        "population", "participant" or "coefficients".

    Returns
    -------
    matplotlib.figure.Figure
        One panel per parameter.
    """
    calibration = CalibrationPanels.from_result(result, level)
    statistic = "mode" if result.attrs["inference_method"] == "map" else "mean"
    figure, panels = calibration.create_figure(
        "Parameter recovery",
        f"Each estimate is the posterior {statistic}.",
        {
            "fit": style.make_marker_handle(PREDICTED_COLOR),
            "estimate = true value": style.make_line_handle(NEUTRAL_COLOR, ls="--"),
        },
        "True value",
        "Estimate",
        shared_axes="",
    )
    for axes, dataset in zip(panels, calibration.datasets.values(), strict=True):
        true_values, estimates = draw_scatter(axes, dataset, "truth", "estimate")
        if not true_values.size:  # `values` specified this parameter by participant or by row
            axes.text(0.5, 0.5, "no true value", ha="center", transform=axes.transAxes)
            continue
        minimum = np.min([true_values, estimates])
        maximum = np.max([true_values, estimates])
        margin = 0.06 * (maximum - minimum) or 0.05
        limits = minimum - margin, maximum + margin
        axes.plot(limits, limits, color=NEUTRAL_COLOR, ls="--", lw=0.8)
        axes.set(xlim=limits, ylim=limits)
        if min(true_values.std(), estimates.std()) > 1e-12:
            text = f"r = {np.corrcoef(true_values, estimates)[0, 1]:.2f}"
            axes.text(0.05, 0.97, text, va="top", size=8, transform=axes.transAxes)
    return figure
