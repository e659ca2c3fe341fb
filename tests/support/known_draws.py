"""Draws with chosen coefficients, so that results can be checked without sampling."""

import numpy as np
import xarray as xr

from hslba.results.inference_data import build_parameter_dataset
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.user_values import resolve_values


def wrap_coefficients(model, coefficients):
    """Return an `idata` that holds (chain, draw, coefficient) `coefficients`."""
    dataset = build_parameter_dataset(PosteriorDraws(model.spec, coefficients))
    return xr.DataTree.from_dict({"posterior": dataset})


def make_known_draws(model, values=None, draw_count=1, seed=0):
    """Return an `idata` whose draws have `values`; other coefficients are drawn from the prior."""
    rng = np.random.default_rng(seed)
    draws = [resolve_values(model.spec, values, rng).coefficients for _ in range(draw_count)]
    return wrap_coefficients(model, np.array([draws]))
