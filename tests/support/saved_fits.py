"""Fits that need no sampling, for tests of saving and of the command line."""

import numpy as np
import xarray as xr

from hslba.inference.result import InferenceResult
from hslba.inference.settings import InferenceSettings
from hslba.results.inference_data import build_inference_data
from hslba.results.posterior_draws import PosteriorDraws


def make_fit(model, random_seed=0):
    """Return the tree that `model.fit` would, with arbitrary coefficients in place of draws."""
    shape = (2, 8, model.spec.coefficient_layout.coefficient_count)
    coefficients = np.random.default_rng(random_seed).uniform(0.1, 0.2, shape)
    result = InferenceResult(coefficients, xr.Dataset())
    settings = InferenceSettings.from_arguments(random_seed=random_seed)
    return build_inference_data(PosteriorDraws(model.spec, coefficients), result, settings, 0.0)
