"""nutpie's NUTS, on the compiled posterior."""

import ctypes
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import nutpie
from nutpie.compile_pymc import CompiledPyMCModel

from hslba.engine.posterior import LogPosterior
from hslba.errors import HslbaError
from hslba.inference.result import InferenceResult
from hslba.kernels.posterior.nutpie_callbacks import write_coefficients, write_log_posterior

# Whitening accounts for the Hessian at the mode; adapting to the draws' variances adds the tails.
_DEFAULT_OPTIONS = {"adaptation": "draw_diag", "save_warmup": False, "blocking": False}


def sample_posterior(
    log_posterior: LogPosterior, draw_initial_position: Callable[[int], np.ndarray], **options: Any
) -> InferenceResult:
    """Sample with nutpie, which calls the compiled density from its own threads.

    Parameters
    ----------
    log_posterior
        The density, in whitened coordinates.
    draw_initial_position
        Maps a seed to a (coefficient,) position.
    **options
        Arguments of `nutpie.sample`.

    Returns
    -------
    InferenceResult
        The draws after warm-up, and nutpie's statistics.
    """
    size = log_posterior.data.coefficient_count
    # nutpie takes the struct's address from an array that starts there.
    struct_view = (ctypes.c_int64 * 1).from_address(log_posterior.data.address)
    # nutpie's compiler would wrap and optimize the whole kernel again in every process.
    model = CompiledPyMCModel(
        dims={},
        compiled_logp_func=SimpleNamespace(address=write_log_posterior.address),
        compiled_expand_func=SimpleNamespace(address=write_coefficients.address),
        initial_point_func=draw_initial_position,
        shared_data={},
        shared_var_keys={},
        user_data=np.ctypeslib.as_array(struct_view),
        n_expanded=size,
        shape_info=(["coefficients"], [slice(0, size)], [(size,)]),
        logp_func=log_posterior,  # keeps the struct alive for as long as the sampler
        expand_func=None,
        _n_dim=size,
        _shapes={"coefficients": (size,)},
        _coords={},
    )
    try:
        sampler = nutpie.sample(model, **_DEFAULT_OPTIONS | options)
    except (AttributeError, TypeError, ValueError) as error:
        raise HslbaError(f"Invalid sampler options for nutpie: {error}") from None
    try:
        trace = sampler.wait()
    except BaseException:  # nutpie would return the unfinished chains of an interrupted run
        sampler.cancel()
        raise
    return InferenceResult(
        trace.posterior["coefficients"].to_numpy(), trace.sample_stats.to_dataset()
    )
