"""A fit from start to finish: inference, the ArviZ groups, and the warnings."""

import time
import warnings

import xarray as xr

from hslba.diagnostics.checks import diagnose_fit
from hslba.engine.likelihood import Likelihood
from hslba.errors import HslbaWarning
from hslba.inference.runner import run_inference
from hslba.inference.settings import InferenceSettings
from hslba.results.inference_data import build_inference_data
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.specification import Specification


def fit_specification(spec: Specification, settings: InferenceSettings) -> xr.DataTree:
    """Run the inference method of `settings`, and warn of each finding of the diagnostics."""
    start_time = time.perf_counter()
    result = run_inference(Likelihood(spec), settings)
    elapsed_seconds = time.perf_counter() - start_time
    posterior = PosteriorDraws(spec, result.coefficients)
    idata = build_inference_data(posterior, result, settings, elapsed_seconds)
    try:
        findings = diagnose_fit(PosteriorDraws.from_inference_data(spec, idata)).to_numpy()
        messages = [f"{check} ({where}). {advice}" for check, where, advice in findings]
    except Exception as error:  # sampling may have taken hours, so return the draws anyway
        messages = [f"The fit could not be checked: `diagnose` raised {error!r}."]
    for message in messages:
        warnings.warn(message, HslbaWarning, stacklevel=3)
    return idata
