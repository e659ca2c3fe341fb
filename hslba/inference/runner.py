"""The entry point of inference, which dispatches to the method's module."""

import importlib

import numpy as np
from threadpoolctl import threadpool_limits

from hslba.engine.likelihood import Likelihood
from hslba.engine.posterior import LogPosterior
from hslba.inference.result import InferenceResult
from hslba.inference.samplers.nuts import run_nuts
from hslba.inference.settings import InferenceSettings


def run_inference(likelihood: Likelihood, settings: InferenceSettings) -> InferenceResult:
    """Sample or maximize the posterior of a likelihood and its specification's priors.

    Parameters
    ----------
    likelihood
        The likelihood, on the model's cells.
    settings
        The settings, after `InferenceSettings.apply_model_defaults`.

    Returns
    -------
    InferenceResult
        The draws, and the method's numeric statistics.
    """
    implementation = importlib.import_module(settings.method.module_name)
    base_posterior = LogPosterior.from_likelihood(likelihood)
    # The matrices are small, so BLAS threads would only compete with the chains for the cores.
    # Searches reach points that overflow, and reject them by their density.
    with threadpool_limits(1, user_api="blas"), np.errstate(over="ignore", invalid="ignore"):
        if settings.method.is_library_nuts:
            return run_nuts(implementation.sample_posterior, base_posterior, settings)
        return implementation.run_method(base_posterior, settings)
