"""The tuning of a set of blocks: its mixtures, step sizes and number of moves."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hslba.inference.checkpoints import Arrays
from hslba.inference.convergence import estimate_autocorrelation_times
from hslba.inference.gibbs.components import (
    QUARTER_PERIOD,
    Components,
    apply_to_eigenvalues,
    find_maxima,
    refit_components,
)
from hslba.inference.gibbs.conditionals import Conditionals, Points
from hslba.inference.whitening.block_structure import MAX_DENSE_SIZE

_MIN_KEPT_MASS = 1e-4  # of an earlier component that the new search does not find
_MIN_DRAWS_FOR_EFFORT = 100
_PROBE_COUNT = 6
_MIN_POPULATION_PRECISION = 0.25
_MAX_PATH_LENGTH = 16.0
# Autocorrelation times in draws: a block above the first gets more moves, to reach the second.
_MAX_AUTOCORRELATION_TIME = 12.0
_TARGET_AUTOCORRELATION_TIME = 5.0
_MIN_MINOR_MASS = 0.02  # outside a block's main mode, for it to get the next effort
_MULTIMODAL_EFFORT = 4
_MAX_EFFORT = 32
_MAX_MEAN_EFFORT = 3
_JUMPS_PER_TRAJECTORY = 3


@dataclass(frozen=True, eq=False)
class Tuning:
    """What all chains share about one set of blocks."""

    components: Components
    scales: np.ndarray  # the metric of the coordinates beyond the components' size
    efforts: np.ndarray  # (block,): trajectories per iteration
    step_sizes: np.ndarray  # (component,)

    @classmethod
    def from_components(cls, components: Components, scales: np.ndarray) -> Tuning:
        size = components.means.shape[1] + scales.size
        step_sizes = np.full(components.blocks.size, min(size**-0.25, 0.7))
        return cls(components, scales, np.ones(components.offsets.size - 1), step_sizes)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Tuning:
        own = dict(arrays)
        components = {field.name: own.pop(field.name) for field in dataclasses.fields(Components)}
        return cls(Components(**components), **own)

    def to_arrays(self) -> Arrays:
        arrays = vars(self) | vars(self.components)
        del arrays["components"]
        return arrays

    @property
    def move_counts(self) -> np.ndarray:
        """(block, 2): trajectories and jumps per iteration."""
        has_jumps = np.diff(self.components.offsets) > 1
        jumps = _JUMPS_PER_TRAJECTORY * self.efforts * has_jumps
        return np.column_stack([self.efforts, jumps]).round()

    def lengthen_paths(self, previous: Tuning, autocorrelation_time: float) -> Tuning:
        """Return a copy with the path length of `previous`, increased if mixing was slow.

        A path n times as long shortens the autocorrelation time of a random walk n^2 times.
        """
        path_lengths = previous.components.path_lengths
        if autocorrelation_time > _MAX_AUTOCORRELATION_TIME:
            factor = np.sqrt(autocorrelation_time / _TARGET_AUTOCORRELATION_TIME)
            path_lengths = np.minimum(path_lengths * factor, _MAX_PATH_LENGTH)
        components = dataclasses.replace(self.components, path_lengths=path_lengths)
        return dataclasses.replace(self, components=components)

    def inherit_from(self, previous: Tuning, efforts: np.ndarray) -> Tuning:
        """Return this tuning with `efforts`, and each block's mean step size in `previous`."""
        blocks = previous.components.blocks
        log_step_sizes = np.bincount(
            blocks, previous.components.masses * np.log(previous.step_sizes)
        )
        step_sizes = np.exp(log_step_sizes)[self.components.blocks]
        return dataclasses.replace(self, efforts=efforts, step_sizes=step_sizes)


def refit_mixtures(
    conditionals: Conditionals,
    previous: Components,
    chains: np.ndarray,
    fit_components: Callable[[np.ndarray, Points], Components],
) -> Components:
    """Search again from the (chain, draw, coordinate) positions `chains`, and refit to them."""
    indices = conditionals.coordinate_indices
    conditioning = conditionals.conditioning_indices
    draws = np.concatenate(chains)
    center = draws.mean(axis=0)
    maxima = find_maxima(conditionals, center, chains[:, -1][:, indices], previous)
    components = fit_components(center, maxima)
    # A mode may exist, or matter, only at the values of the population that one chain has visited.
    for chain in chains:
        chain_center = chain.mean(axis=0)
        starts = [
            components.find_outlying_draws(half[:, conditioning], half[:, indices])
            for half in np.array_split(chain, min(len(chain), 2))
        ]
        maxima = find_maxima(conditionals, chain_center, np.array(starts))
        components = components.merge_with(
            fit_components(chain_center, maxima), chain_center[conditioning], 0
        )
    components = components.merge_with(previous, center[conditioning], _MIN_KEPT_MASS)
    gradients = conditionals.compute_gradients(draws)
    return refit_components(components, draws[:, conditioning], draws[:, indices], gradients)


def tune_from_hessians(
    conditionals: Conditionals, positions: np.ndarray, dense_count: int, rng: np.random.Generator
) -> Tuning:
    """Fit one block's metric to its mean Hessian at (point, coordinate) `positions`.

    The metric is dense on the first `dense_count` coordinates. On the others it is diagonal, from
    the norms of the Hessian's rows, which random sign vectors estimate.
    """
    size = conditionals.size
    dense_count *= dense_count <= 2 * MAX_DENSE_SIZE
    probe_count = _PROBE_COUNT * (dense_count < size)
    hessians = []
    squared_norms = []
    for position in positions:
        values = position[conditionals.coordinate_indices]
        point = conditionals.maximize_blocks(position, np.zeros(1, int), values, 0)
        probes = rng.choice([-1.0, 1.0], (probe_count, size))
        directions = np.vstack([np.eye(dense_count, size), probes])
        products = conditionals.estimate_hessian_products(position, point, directions)[0]
        hessians.append(products[:dense_count, :dense_count])
        squared_norms.append((products[dense_count:, dense_count:] ** 2).sum(axis=0))
    hessian = np.nan_to_num(hessians).mean(axis=0)
    row_norms = np.sqrt(np.nan_to_num(squared_norms).mean(axis=0) / _PROBE_COUNT)
    components = Components(
        blocks=np.zeros(1, int),
        masses=np.ones(1),
        means=np.zeros((1, dense_count)),
        slopes=np.zeros((1, 0, dense_count)),
        covariances=apply_to_eigenvalues(hessian, -1, _MIN_POPULATION_PRECISION)[None],
        path_lengths=np.array([1.25 * QUARTER_PERIOD]),
    )
    return Tuning.from_components(
        components, np.maximum(row_norms, _MIN_POPULATION_PRECISION) ** -0.5
    )


def adapt_efforts(
    efforts: np.ndarray, components: Components, positions: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """Increase the `efforts` of the blocks that mix slowly in `positions`, or are likely to.

    Parameters
    ----------
    efforts
        (block,) trajectories per iteration with which `positions` were drawn.
    components
        The mixtures, refitted to `positions`.
    positions, indices
        (chain, draw, coordinate) draws, and each block's indices into their last axis.
    """
    if positions.shape[1] < _MIN_DRAWS_FOR_EFFORT:
        return efforts
    autocorrelation_times = estimate_autocorrelation_times(positions)[indices].max(axis=1)
    is_slow = autocorrelation_times > _MAX_AUTOCORRELATION_TIME
    efforts = efforts * np.where(is_slow, autocorrelation_times / _TARGET_AUTOCORRELATION_TIME, 1)
    # A short window cannot show that changes of mode are rare, and they slow the population too.
    minor_masses = 1 - np.maximum.reduceat(components.masses, components.offsets[:-1])
    min_efforts = np.where(minor_masses > _MIN_MINOR_MASS, _MULTIMODAL_EFFORT, 1)
    extra_efforts = np.clip(efforts, min_efforts, _MAX_EFFORT) - 1
    # Where all blocks are slow, the cause lies outside them, and more moves would not help.
    return 1 + extra_efforts * min(1, (_MAX_MEAN_EFFORT - 1) / max(extra_efforts.mean(), 1))
