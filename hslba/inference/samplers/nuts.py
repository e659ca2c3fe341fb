"""The preparation that the libraries' NUTS samplers share: one mode, whitened and unskewed."""

from collections.abc import Callable

import numpy as np

from hslba.engine.posterior import LogPosterior
from hslba.inference.initialization.mode_search import ModeSearch
from hslba.inference.result import InferenceResult
from hslba.inference.settings import InferenceSettings

# In whitened units (about one posterior SD), so that initial points are dispersed like draws.
_INITIAL_JITTER = 1.0
# Small steps prevent divergences at tau's upper limit. A large model's steps are small anyway.
_TARGET_ACCEPT = 0.94
_LARGE_MODEL_TARGET_ACCEPT = 0.8
_MAX_SMALL_MODEL_COEFFICIENT_COUNT = 500


def run_nuts(
    sample_posterior: Callable[..., InferenceResult],
    base_posterior: LogPosterior,
    settings: InferenceSettings,
) -> InferenceResult:
    """Run a library's `sample_posterior` from the best mode; keep its numeric statistics."""
    search = ModeSearch(base_posterior, settings.cores)
    mode = search.find_modes(settings.initvals)[0]

    def draw_initial_position(seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        return mode.position + _INITIAL_JITTER * rng.uniform(-1, 1, mode.position.size)

    has_parallel_chains = settings.method.has_parallel_chains
    parallel_chain_count = min(settings.cores, settings.chains) if has_parallel_chains else 1
    log_posterior = search.whitener.fit_skew_correction(mode).enable_threads(
        settings.cores // parallel_chain_count, parallel_chain_count
    )
    is_large = mode.position.size > _MAX_SMALL_MODEL_COEFFICIENT_COUNT
    defaults = {"target_accept": _LARGE_MODEL_TARGET_ACCEPT if is_large else _TARGET_ACCEPT}
    coefficients, statistics = sample_posterior(
        log_posterior,
        draw_initial_position,
        draws=settings.draws,
        tune=settings.tune,
        chains=settings.chains,
        cores=parallel_chain_count,
        seed=settings.random_seed,
        progress_bar=settings.progressbar,
        **defaults | settings.sampler_options,
    )
    numeric_names = [name for name, values in statistics.items() if values.dtype.kind in "biuf"]
    return InferenceResult(coefficients, statistics[numeric_names].drop_attrs())
