"""PyMC's NUTS, on the compiled posterior."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm

from hslba.engine.posterior import LogPosterior
from hslba.inference.result import InferenceResult
from hslba.pymc_backend.log_density_op import LogDensityOp

_INITIAL_CANDIDATES_PER_CHAIN = 100


class _ChainInterruptedError(Exception):
    """Stops `pymc.sample`, which catches `KeyboardInterrupt` and continues with the next chain."""


def _sample_all_iterations(
    chains: int, draws: int, tune: int, callback: Callable[..., None] | None = None, **options: Any
) -> Any:
    """Call `pymc.sample`, and raise `KeyboardInterrupt` if any chain ends early."""
    chain_length = tune + draws
    iteration_count = 0

    def count_iteration(trace: Any, draw: Any) -> None:
        nonlocal iteration_count
        if draw.chain * chain_length + draw.draw_idx != iteration_count:
            raise _ChainInterruptedError
        if callback is not None:
            callback(trace=trace, draw=draw)
        iteration_count += 1

    try:
        trace = pm.sample(draws, tune=tune, chains=chains, callback=count_iteration, **options)
    except _ChainInterruptedError:
        raise KeyboardInterrupt from None
    except ValueError as error:
        if "Not enough samples" in str(error):  # the only chain was interrupted during warm-up
            raise KeyboardInterrupt from None
        raise
    if iteration_count < chains * chain_length:
        raise KeyboardInterrupt
    return trace


def sample_posterior(
    log_posterior: LogPosterior,
    draw_initial_position: Callable[[int], np.ndarray],
    chains: int,
    cores: int,
    seed: int,
    progress_bar: bool,
    **options: Any,
) -> InferenceResult:
    """Sample with PyMC, one chain after another.

    Parameters
    ----------
    log_posterior
        The density, in whitened coordinates.
    draw_initial_position
        Maps a seed to a (coefficient,) position.
    chains
        The number of chains.
    cores
        Must be 1, since the kernel's structs exist only in this process.
    seed
        Seeds the initial positions and the sampler.
    progress_bar
        Whether to show a progress bar.
    **options
        Further arguments of `pymc.sample`.

    Returns
    -------
    InferenceResult
        The draws after warm-up, and PyMC's statistics.
    """
    seeds = np.random.SeedSequence(seed).generate_state(_INITIAL_CANDIDATES_PER_CHAIN * chains)
    initial_values = [
        {"position": candidate}
        for candidate in map(draw_initial_position, seeds)
        if np.isfinite(log_posterior(candidate)[0])
    ]
    with pm.Model():
        position = pm.Flat("position", shape=log_posterior.data.coefficient_count)
        pm.Potential("posterior", LogDensityOp(log_posterior)(position)[0])
        trace = _sample_all_iterations(
            chains=chains,
            cores=cores,
            initvals=initial_values[:chains],
            init="adapt_diag",
            nuts_sampler="pymc",
            random_seed=seed,
            progressbar=progress_bar,
            compute_convergence_checks=False,
            **options,
        )
    positions = trace.posterior["position"].to_numpy()
    coefficients = np.apply_along_axis(log_posterior.compute_coefficients, -1, positions)
    return InferenceResult(coefficients, trace.sample_stats.to_dataset())
