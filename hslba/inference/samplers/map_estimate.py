"""The maximum a posteriori (MAP) estimate."""

import dataclasses

import numpy as np
import xarray as xr

from hslba.engine.posterior import LogPosterior
from hslba.inference.initialization.mode_search import ModeSearch
from hslba.inference.result import InferenceResult
from hslba.inference.settings import InferenceSettings
from hslba.inference.whitening.optimizer import maximize_log_density

_MAX_ITERATIONS = 2000
_GRADIENT_TOLERANCE = 1e-3  # of the maximum norm, in whitened coordinates


def run_method(base_posterior: LogPosterior, settings: InferenceSettings) -> InferenceResult:
    """Find the posterior mode on the scales on which the priors are defined.

    Parameters
    ----------
    base_posterior
        From `LogPosterior.from_likelihood`, for a model with no group effects.
    settings
        The settings of `Model.fit`.

    Returns
    -------
    InferenceResult
        One chain of one draw, with the statistics `logp` and `converged`.
    """
    # The Jacobian keeps the mode search away from the bounds. Only the last optimization omits it.
    priors = dataclasses.replace(base_posterior.data.priors, include_jacobian=0)
    maxima = []
    for mode in ModeSearch(base_posterior, settings.cores).find_modes(settings.initvals):
        objective = mode.log_posterior.replace_fields(priors=priors)
        tolerance = _GRADIENT_TOLERANCE / 100
        maximum = maximize_log_density(objective, mode.position, _MAX_ITERATIONS, tolerance)
        maxima.append((objective, maximum))
    log_posterior, position = max(maxima, key=lambda pair: pair[0](pair[1])[0])
    log_density, gradient = log_posterior(position)
    has_converged = bool(abs(gradient).max() < _GRADIENT_TOLERANCE and np.isfinite(log_density))
    dims = "chain", "draw"
    statistics = xr.Dataset(
        {
            "logp": (dims, [[log_density + base_posterior.constant]]),
            "converged": (dims, [[has_converged]]),
        },
        coords={"chain": [0], "draw": [0]},
    )
    return InferenceResult(log_posterior.compute_coefficients(position)[None, None], statistics)
