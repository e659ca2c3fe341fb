"""The output of an inference method."""

from typing import NamedTuple

import numpy as np
import xarray as xr


class InferenceResult(NamedTuple):
    """Draws of the coefficients; a point estimate is one chain of one draw."""

    coefficients: np.ndarray  # (chain, draw, coefficient)
    statistics: xr.Dataset  # the sampler's or optimizer's, each (chain, draw)
