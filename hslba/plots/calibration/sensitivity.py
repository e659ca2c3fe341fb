"""Posterior z-scores against posterior contraction in a calibration study."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hslba.plots.base import style
from hslba.plots.base.style import NEUTRAL_COLOR, OBSERVED_COLOR, PREDICTED_COLOR
from hslba.plots.calibration.panels import CalibrationPanels, draw_scatter


@style.use_style()
def plot_sensitivity(result: xr.Dataset, level: str = "population") -> Figure:
    """Plot each fit's posterior z-score against its posterior contraction.

    Parameters
    ----------
    result
        The result of `calibrate`, by sampling.
    level
        "population", "participant" or "coefficients".

    Returns
    -------
    matplotlib.figure.Figure
        One panel per parameter.
    """
    calibration = CalibrationPanels.from_result(result, level, uses_draws=True)
    figure, panels = calibration.create_figure(
        "Posterior z-score and contraction",
        "Contraction near 1 means informative data; a large absolute z-score means that the "
        "posterior misses the true value.",
        {
            "fit": style.make_marker_handle(PREDICTED_COLOR),
            "mean": style.make_marker_handle(OBSERVED_COLOR, "D"),
        },
        "Contraction: 1 - posterior variance / prior variance",
        "z-score: (estimate - true value) / SD",
    )
    min_contraction = 0.0
    max_z_score = 3.0
    for axes, dataset in zip(panels, calibration.datasets.values(), strict=True):
        contraction, z_score = draw_scatter(axes, dataset, "contraction", "z_score")
        axes.axhline(0, color=NEUTRAL_COLOR, ls="--", lw=0.8)
        if z_score.size:
            axes.plot(contraction.mean(), z_score.mean(), "D", color=OBSERVED_COLOR, gid="mean")
            min_contraction = contraction.min(initial=min_contraction)
            max_z_score = np.abs(z_score).max(initial=max_z_score)
    for axes in panels:
        axes.set_xlim(min_contraction - 0.05, 1.05)
        axes.set_ylim(-1.08 * max_z_score, 1.08 * max_z_score)
    return figure
