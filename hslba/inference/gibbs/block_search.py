"""The multi-start search for the modes of each block, given the other coordinates."""

import hashlib

import numpy as np

from hslba.inference.checkpoints import Checkpoint
from hslba.inference.gibbs.blocks import GibbsBlocks
from hslba.inference.gibbs.chains import PARTICIPANTS
from hslba.inference.gibbs.components import (
    Components,
    find_maxima,
)
from hslba.inference.gibbs.conditionals import Points
from hslba.inference.whitening.whitener import whiten_parameters
from hslba.specification.design.coefficient_blocks import CoefficientKind

# Random starts redraw about half of a block's coefficients, this many prior SDs wide.
_START_SCALES = 1.5, 4.0
_STARTS_PER_BATCH = 8
START_BATCH_COUNT = 3
# Far modes are sought at group SDs this many posterior SDs higher, on the log scale.
_GROUP_SD_DISTANCE = 2.5
_MIN_GROUP_SD_FACTOR = 1.5
_MIN_FAR_MASS = 0.003  # at those group SDs


def search_blocks(
    blocks: GibbsBlocks,
    center: np.ndarray,
    modes: np.ndarray,
    batch_count: int,
    checkpoint: Checkpoint,
    rng: np.random.Generator,
) -> Components:
    """Find the multimodal blocks' modes, with the others at the unconstrained `center`."""
    conditionals = blocks.conditionals[str(blocks.multimodal_name)]
    indices = conditionals.coordinate_indices
    position = whiten_parameters(blocks.log_posterior, center)
    batches = [[*modes, *_generate_swapped_points(blocks)]]
    batches += [_draw_random_points(blocks, center, rng) for _ in range(batch_count)]
    maxima = []
    for points in batches:
        combined = np.tile(center, (len(points), 1))
        combined[:, indices] = np.array(points)[:, indices]
        group = f"maxima {hashlib.sha256(combined.tobytes()).hexdigest()[:16]}"
        if not (arrays := checkpoint.get_group(group)):
            starts = blocks.whiten_draws(combined)
            arrays = find_maxima(conditionals, position, starts[:, indices])._asdict()
            checkpoint.set_group(group, arrays)
            checkpoint.save_if_due()
        maxima.append(Points(**arrays))
    return blocks.fit_components(position, Points(*map(np.concatenate, zip(*maxima, strict=True))))


def search_thoroughly(
    blocks: GibbsBlocks, starts: np.ndarray, checkpoint: Checkpoint, rng: np.random.Generator
) -> Components:
    """Find the participants' modes at the anchor, and at larger group SDs."""
    center = blocks.anchor.unconstrained
    components = search_blocks(blocks, center, starts, START_BATCH_COUNT, checkpoint, rng)
    if (widened := _widen_group_sds(blocks)) is None:
        return components
    far_components = search_blocks(blocks, widened, starts, START_BATCH_COUNT, checkpoint, rng)
    conditioning_indices = blocks.conditionals[PARTICIPANTS].conditioning_indices
    values = blocks.whiten_draws(widened)[conditioning_indices]
    return components.merge_with(far_components, values, _MIN_FAR_MASS)


def get_component_points(
    blocks: GibbsBlocks, components: Components, center: np.ndarray
) -> np.ndarray:
    """Return unconstrained points that together hold every component's mean, given `center`."""
    conditionals = blocks.conditionals[str(blocks.multimodal_name)]
    means = components.compute_means(center[conditionals.conditioning_indices])
    counts = np.diff(components.offsets)
    positions = np.tile(center, (counts.max(), 1))
    for rank, position in enumerate(positions):
        position[conditionals.coordinate_indices] = means[components.offsets[:-1] + rank % counts]
    return np.apply_along_axis(blocks.log_posterior.compute_unconstrained, -1, positions)


def _generate_swapped_points(blocks: GibbsBlocks) -> list[np.ndarray]:
    mean_map = blocks.search.mean_map
    coefficients = blocks.log_posterior.compute_coefficients(blocks.anchor.position)
    return [
        mean_map.shift_to_target_means(coefficients, means, shift_population=False)
        for means in mean_map.generate_state_swaps(coefficients)
    ]


def _widen_group_sds(blocks: GibbsBlocks) -> np.ndarray | None:
    """Return the anchor with larger group SDs, or `None` if none is estimated.

    A mode far from the population has little mass at the anchor. But while it is occupied it
    inflates a group SD, and so gains mass.
    """
    sd_blocks = blocks.search.spec.coefficient_layout.select_blocks(CoefficientKind.GROUP_SD)
    widened = blocks.anchor.unconstrained.copy()
    for block in sd_blocks:
        shifts = _GROUP_SD_DISTANCE * blocks.anchor_draws[:, block.indices].std(axis=0)
        widened[block.indices] += np.maximum(shifts, np.log(_MIN_GROUP_SD_FACTOR))
    return widened if sd_blocks else None


def _draw_random_points(
    blocks: GibbsBlocks, center: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return one batch of unconstrained points, each with about half of `center` redrawn."""
    layout = blocks.search.spec.coefficient_layout
    medians = layout.unconstrain_coefficients(blocks.search.mean_map.prior_median_coefficients)
    scales = np.resize(_START_SCALES, _STARTS_PER_BATCH)[:, None]
    # A fixed effect's prior is already wide; a participant can lie far outside the group's SD.
    scales = np.where(np.arange(center.size) < layout.non_group_count, scales / 2, scales)
    noise = rng.normal(size=scales.shape) * scales * blocks.search.whitener.get_prior_sds(center)
    return list(np.where(rng.random(noise.shape) < 0.5, medians + noise, center))
