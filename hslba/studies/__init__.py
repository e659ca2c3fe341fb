"""Analyses that need several fits: calibration, power analysis and model comparison."""

from hslba.studies.calibration.calibration import calibrate
from hslba.studies.calibration.calibration_summary import calibration_summary
from hslba.studies.comparison.comparison import compare

__all__ = ["calibrate", "calibration_summary", "compare"]
