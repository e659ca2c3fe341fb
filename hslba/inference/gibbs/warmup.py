"""The initial positions and tunings of the chains, and their adaptation to warm-up draws."""

import math

import numpy as np

from hslba.inference.checkpoints import Checkpoint
from hslba.inference.convergence import estimate_autocorrelation_times
from hslba.inference.gibbs.block_search import (
    START_BATCH_COUNT,
    get_component_points,
    search_blocks,
    search_thoroughly,
)
from hslba.inference.gibbs.blocks import GibbsBlocks
from hslba.inference.gibbs.tuning import Tuning, adapt_efforts, refit_mixtures, tune_from_hessians
from hslba.inference.whitening.whitener import whiten_parameters

_MAX_REFIT_DRAWS_PER_CHAIN = 250
_ANCHOR_DRAW_COUNT = 30
_JITTER_SCALES = 1.0, 0.3, 0.1, 0.01, 0.0  # in posterior SDs; the first with a finite density


def find_initial_tunings(
    blocks: GibbsBlocks, modes: np.ndarray, checkpoint: Checkpoint, rng: np.random.Generator
) -> dict[str, Tuning]:
    """Search each block's modes, from random starts and from the unconstrained `modes`."""
    tunings = {}
    for name, conditionals in blocks.conditionals.items():
        if name == blocks.multimodal_name:
            # With a population, the thorough search waits until `retune` has its draws.
            batch_count = 1 if blocks.has_hierarchy else 2 * START_BATCH_COUNT
            center = blocks.anchor.unconstrained
            components = search_blocks(blocks, center, modes, batch_count, checkpoint, rng)
            tunings[name] = Tuning.from_components(components, np.empty(0))
        else:
            position = blocks.anchor.position[None]
            tunings[name] = tune_from_hessians(conditionals, position, blocks.dense_count, rng)
    return tunings


def draw_initial_positions(
    blocks: GibbsBlocks,
    modes: np.ndarray,
    tunings: dict[str, Tuning],
    chain_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return (chain, coordinate) positions that are spread over all modes of some mass."""
    positions = np.empty((chain_count, modes.shape[1]))
    for chain, position in enumerate(positions):
        mode_index = chain % len(modes)
        center = whiten_parameters(blocks.log_posterior, modes[mode_index])
        jitter = rng.uniform(-1, 1, center.size)
        if blocks.multimodal_name and mode_index == 0:
            conditionals = blocks.conditionals[blocks.multimodal_name]
            components = tunings[blocks.multimodal_name].components
            selected = components.select_in_turn(chain // len(modes))
            means = components.compute_means(center[conditionals.conditioning_indices])
            indices = conditionals.coordinate_indices
            center[indices] = means[selected]
            factors = np.linalg.cholesky(components.covariances[selected])
            jitter[indices] = np.matvec(factors, jitter[indices])
        for scale in _JITTER_SCALES:
            position[:] = center + scale * jitter
            if np.isfinite(blocks.log_posterior(position)[0]):
                break
        else:
            position[:] = blocks.anchor.position
    return positions


def retune_blocks(
    blocks: GibbsBlocks,
    tunings: dict[str, Tuning],
    positions: np.ndarray,
    is_thorough: bool,
    checkpoint: Checkpoint,
    rng: np.random.Generator,
) -> tuple[GibbsBlocks, dict[str, Tuning], np.ndarray]:
    """Adapt the metrics, mixtures and moves to a window's draws.

    Parameters
    ----------
    blocks, tunings
        Those of the window.
    positions
        Its (chain, draw, coordinate) draws.
    is_thorough
        Whether to whiten anew at the draws, and to search there from random starts.
    checkpoint, rng
        For that search.

    Returns
    -------
    tuple
        The blocks, their tunings, and each chain's last position in their coordinates.
    """
    stride = math.ceil(positions.shape[1] / _MAX_REFIT_DRAWS_PER_CHAIN)
    chains = positions[:, (positions.shape[1] - 1) % stride :: stride]
    new_blocks = blocks
    if is_thorough and blocks.has_hierarchy:
        unconstrained = np.apply_along_axis(blocks.log_posterior.compute_unconstrained, -1, chains)
        draws = np.concatenate(unconstrained)
        anchor_draws = draws[:: math.ceil(len(draws) / _ANCHOR_DRAW_COUNT)]
        new_blocks = GibbsBlocks(blocks.search, anchor_draws, blocks.core_count)
        whitened = new_blocks.whiten_draws(unconstrained)
        # At a singularity, rounding can leave the new coordinates unable to hold the draws.
        if all(np.isfinite(new_blocks.log_posterior(last)[0]) for last in whitened[:, -1]):
            chains = whitened
        else:
            new_blocks = blocks
    retuned = {}
    for name, previous in tunings.items():
        conditionals = new_blocks.conditionals[name]
        if name == blocks.multimodal_name:
            components = previous.components
            if new_blocks is not blocks:
                starts = get_component_points(blocks, components, positions.mean(axis=(0, 1)))
                components = search_thoroughly(new_blocks, starts, checkpoint, rng)
            components = refit_mixtures(conditionals, components, chains, new_blocks.fit_components)
            efforts = adapt_efforts(
                previous.efforts, components, positions, conditionals.coordinate_indices
            )
            tuning = Tuning.from_components(components, np.empty(0))
            retuned[name] = tuning.inherit_from(previous, efforts)
        else:
            tuning = tune_from_hessians(conditionals, chains[:, -1], blocks.dense_count, rng)
            retuned[name] = tuning.inherit_from(previous, previous.efforts)
            if blocks.is_joint:
                autocorrelation_time = estimate_autocorrelation_times(positions).max()
                retuned[name] = retuned[name].lengthen_paths(previous, autocorrelation_time)
    return new_blocks, retuned, chains[:, -1].copy()
