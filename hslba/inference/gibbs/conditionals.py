"""Conditional posteriors of blocks of coordinates: values, modes and Hessians at many points."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hslba.engine.posterior import LogPosterior
from hslba.kernels.posterior.conditionals import (
    ConditionalContext,
    compute_participant_conditional,
    compute_population_conditional,
    get_conditional_memory_size,
    prepare_participant_conditionals,
)
from hslba.kernels.sampling.bfgs import maximize_conditionals

_DIFFERENCE_STEP = 1e-4
_MAX_LOG_DENSITY_GAP = 25.0
_MAX_POINT_COUNT = 24
_MIN_DISTANCE = 0.5  # between two results of the optimizer that are not the same point
_MIN_MAHALANOBIS_DISTANCE = 2.0  # between two modes
_MIN_TRIALS_PER_THREAD = 100_000  # summed over evaluations; fewer do not repay a thread's start


class Points(NamedTuple):
    """Values of blocks, with the conditional posterior there."""

    blocks: np.ndarray  # (point,)
    values: np.ndarray  # (point, coordinate)
    gradients: np.ndarray  # (point, coordinate)
    log_densities: np.ndarray  # (point,)

    def select_rows(self, rows: np.ndarray) -> Points:
        return Points(*(array[rows] for array in self))

    def drop_duplicates(self) -> Points:
        """Keep each block's distinct points of comparable density, the highest first."""
        return self.select_rows(
            self.find_distinct_rows(self.log_densities, _MAX_LOG_DENSITY_GAP, _MAX_POINT_COUNT)
        )

    def find_distinct_rows(
        self,
        scores: np.ndarray,
        max_gap: float,
        max_count: int,
        precisions: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the rows of each block's best distinct points, by block and then by score.

        Parameters
        ----------
        scores
            (point,) values; a point more than `max_gap` below its block's best is dropped.
        max_count
            The maximum number of points of one block.
        precisions
            (point, coordinate, coordinate) metrics of the distances; by default Euclidean.
        """
        rows = np.lexsort([-scores, self.blocks])
        leaders = rows[np.searchsorted(self.blocks[rows], self.blocks[rows])]
        rows = rows[~(scores[rows] < scores[leaders] - max_gap)]
        kept_rows = []
        for _ in range(max_count):
            leaders = rows[np.searchsorted(self.blocks[rows], self.blocks[rows])]
            kept_rows.append(np.unique(leaders))
            differences = self.values[rows] - self.values[leaders]
            if precisions is None:
                is_distinct = np.linalg.norm(differences, axis=1) > _MIN_DISTANCE
            else:
                products = np.matvec((precisions[rows] + precisions[leaders]) / 2, differences)
                is_distinct = np.vecdot(differences, products) > _MIN_MAHALANOBIS_DISTANCE**2
            if not (rows := rows[is_distinct]).size:
                break
        rows = np.concatenate(kept_rows)
        return rows[np.argsort(self.blocks[rows], kind="stable")]


@dataclass(frozen=True, eq=False)
class Conditionals:
    """Blocks of equal size that are independent given the other coordinates."""

    log_posterior: LogPosterior
    coordinate_indices: np.ndarray  # (block, coordinate)
    is_by_participant: bool
    #: The coordinates outside the blocks that their modes are regressed on.
    conditioning_indices: np.ndarray
    core_count: int

    @property
    def block_count(self) -> int:
        return self.coordinate_indices.shape[0]

    @property
    def size(self) -> int:
        return self.coordinate_indices.shape[1]

    @property
    def target_address(self) -> int:
        if self.is_by_participant:
            return compute_participant_conditional.address
        return compute_population_conditional.address

    @cached_property
    def _centering(self) -> tuple[np.ndarray, np.ndarray]:
        """The centering pairs whose intercept is in a block, sorted by block, and their offsets."""
        owners = np.full(self.log_posterior.data.coefficient_count, -1)
        owners[self.coordinate_indices] = np.arange(self.block_count)[:, None]
        pair_owners = owners[self.log_posterior.data.centering_indices[:, 0]]
        pairs = np.argsort(pair_owners, kind="stable")
        return pairs, np.searchsorted(pair_owners[pairs], np.arange(self.block_count + 1))

    def build_context(
        self, position: np.ndarray, population: Conditionals | None = None
    ) -> ConditionalContext:
        """Return a context on `position`, for these blocks and for that of the `population`."""
        data = self.log_posterior.data
        return ConditionalContext(
            posterior=data,
            position=position,
            population_indices=(population or self).coordinate_indices[0],
            centering_pairs=self._centering[0],
            centering_offsets=self._centering[1],
            memory=np.zeros(get_conditional_memory_size(data)),
        )

    def compute_gradients(self, positions: np.ndarray) -> np.ndarray:
        """Return the (draw, block, coordinate) gradients at (draw, coordinate) `positions`."""

        def compute_rows(rows: np.ndarray) -> np.ndarray:
            return np.array([self.log_posterior(row)[1][self.coordinate_indices] for row in rows])

        with ThreadPoolExecutor(self.core_count) as pool:
            chunks = np.array_split(positions, min(self.core_count, len(positions)))
            return np.concatenate(list(pool.map(compute_rows, chunks)))

    def maximize_blocks(
        self, position: np.ndarray, blocks: np.ndarray, values: np.ndarray, max_iterations: int
    ) -> Points:
        """Maximize each block's conditional posterior, given `position`, from its row of `values`.

        With `max_iterations` 0, this only evaluates it.
        """
        values = np.array(values, float, order="C")
        points = Points(
            blocks.astype(np.uint32), values, np.empty_like(values), np.empty(len(values))
        )

        def maximize_rows(rows: slice) -> None:
            context = self.build_context(position.copy())
            if self.is_by_participant:
                prepare_participant_conditionals(context)
            own_blocks, *arrays = (array[rows] for array in points)
            shape = (len(own_blocks), self.size)
            maximize_conditionals(
                self.target_address, context, own_blocks, *shape, max_iterations, *arrays
            )

        trial_count = len(self.log_posterior.likelihood.spec.trials) / self.block_count
        work = len(values) * trial_count * (1 + max_iterations / 4)
        # Short tasks balance the threads, and let an interrupt through.
        task_count = int(np.clip(work / _MIN_TRIALS_PER_THREAD, 1, max(len(values), 1)))
        task_count = min(task_count, max(4 * self.core_count, int(work / 2e7)))
        edges = np.linspace(0, len(values), task_count + 1).astype(int)
        tasks = list(itertools.starmap(slice, itertools.pairwise(edges)))
        if task_count == 1:
            maximize_rows(tasks[0])
        else:
            with ThreadPoolExecutor(self.core_count) as pool:
                list(pool.map(maximize_rows, tasks))
        return points._replace(blocks=blocks)

    def estimate_hessian_products(
        self, position: np.ndarray, points: Points, directions: np.ndarray
    ) -> np.ndarray:
        """Return (point, direction, coordinate) products of `directions` and minus the Hessian."""
        shifted = points.values[:, None] + _DIFFERENCE_STEP * directions
        blocks = np.repeat(points.blocks, len(directions))
        gradients = self.maximize_blocks(
            position, blocks, shifted.reshape(-1, self.size), 0
        ).gradients
        return (points.gradients[:, None] - gradients.reshape(shifted.shape)) / _DIFFERENCE_STEP

    def estimate_cross_hessians(self, position: np.ndarray, points: Points) -> np.ndarray:
        """Return the gradient's derivatives, as (point, conditioning coordinate, coordinate)."""
        derivatives = np.empty((len(points.blocks), self.conditioning_indices.size, self.size))
        for column, index in enumerate(self.conditioning_indices):
            shifted = position.copy()
            shifted[index] += _DIFFERENCE_STEP
            gradients = self.maximize_blocks(shifted, points.blocks, points.values, 0).gradients
            derivatives[:, column] = (gradients - points.gradients) / _DIFFERENCE_STEP
        return derivatives
