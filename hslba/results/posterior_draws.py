"""A specification with its coefficient draws, from which every result is computed."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Any, Protocol, Self

import numpy as np
import xarray as xr

from hslba.engine.likelihood import Likelihood
from hslba.errors import HslbaError
from hslba.results.coefficient_datasets import read_coefficient_dataset
from hslba.specification.specification import Specification
from hslba.utils.arguments import get_core_count

DIGEST_ATTRIBUTE = "model_digest"  # of a group of draws: its model's `Specification.digest`

# Draws x trials in one chunk. It is independent of the core count, so that the results are too.
_CHUNK_ELEMENT_COUNT = 1_000_000
_MAX_CHUNK_DRAW_COUNT = 250
_PENDING_CHUNKS_PER_CORE = 8  # bounds the memory of results that have not been consumed


class ModelLike(Protocol):
    """The part of `Model` that the layers below it use."""

    @property
    def spec(self) -> Specification: ...


def compute_thinning_indices(draw_count: int, max_draw_count: int) -> np.ndarray:
    """Return at most `max_draw_count` distinct, evenly spaced indices below `draw_count`."""
    return np.unique(np.linspace(0, draw_count - 1, max_draw_count).round().astype(int))


@dataclass(frozen=True, eq=False)
class PosteriorDraws:
    """Draws of a model's coefficients, from its posterior or its prior.

    Attributes
    ----------
    spec
        The model.
    coefficients
        Shape (chain, draw, coefficient).
    idata
        The tree that the draws were read from, if any.
    """

    spec: Specification
    coefficients: np.ndarray
    idata: xr.DataTree | None = None

    @classmethod
    def from_inference_data(cls, spec: Specification, idata: Any, group: str = "posterior") -> Self:
        """Read the coefficients from a group of `idata`.

        Parameters
        ----------
        spec
            The model.
        idata
            The user's argument, expected to be the result of `Model.fit`.
        group
            The group that holds the draws.

        Returns
        -------
        PosteriorDraws
            The draws, with a reference to `idata`.

        Raises
        ------
        HslbaError
            If `idata` has no such group, or holds the draws of another model.
        """
        if not isinstance(idata, xr.DataTree) or group not in idata.children:
            raise HslbaError(
                f"Expected the result of `fit`, with a group {group!r}; got {type(idata).__name__}."
            )
        dataset = idata[group].to_dataset()
        if dataset.attrs.get("formula", repr(spec.formula)) != repr(spec.formula):
            raise HslbaError(
                f"These draws are of {dataset.attrs['formula']}, not of {spec.formula!r}."
            )
        coefficients = read_coefficient_dataset(spec.coefficient_layout, dataset)
        if dataset.attrs.get(DIGEST_ATTRIBUTE, spec.digest) != spec.digest:
            raise HslbaError(
                "These draws are not from this model: the formula is the same, but the data, the "
                "priors or an option such as `exclude` or `sequence` differs. Use the model that "
                "was fitted, which `hslba.load` returns with its draws, or fit this one."
            )
        return cls(spec, coefficients, idata)

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes of the dimensions (chain, draw)."""
        return self.coefficients.shape[:2]

    @property
    def draw_count(self) -> int:
        """The number of draws in all chains together."""
        return self.shape[0] * self.shape[1]

    @property
    def is_point_estimate(self) -> bool:
        """Whether there is a single draw, such as the MAP estimate, and so no credible interval."""
        return self.draw_count == 1

    @property
    def flat_coefficients(self) -> np.ndarray:
        """The chains concatenated, with shape (draw, coefficient)."""
        return self.coefficients.reshape(-1, self.coefficients.shape[-1])

    @property
    def coords(self) -> dict[str, np.ndarray]:
        """The coordinates `chain` and `draw`: those of `idata`, or ranges from 0."""
        group = self.get_group("posterior")
        stored: Any = {} if group is None else group.coords
        return {
            dim: np.asarray(stored[dim]) if dim in stored else np.arange(size)
            for dim, size in zip(("chain", "draw"), self.shape, strict=True)
        }

    @cached_property
    def likelihood(self) -> Likelihood:
        """The likelihood of the model's trials."""
        return Likelihood(self.spec)

    @cached_property
    def mean_theta(self) -> np.ndarray:
        """The natural-scale posterior mean in each cell, with shape (cell,)."""
        return np.divide(sum(self.map_chunks(lambda _, theta: theta.sum(axis=0))), self.draw_count)

    def get_group(self, name: str) -> xr.DataTree | None:
        """Return the group `name` of `idata`, or `None` if there is none."""
        return None if self.idata is None else self.idata.children.get(name)

    def thin(self, max_draw_count: int) -> Self:
        """Keep evenly spaced draws: `max_draw_count` or fewer in all, and at least one a chain."""
        chain_count, chain_length = self.shape
        indices = compute_thinning_indices(chain_length, max(max_draw_count // chain_count, 1))
        return type(self)(self.spec, self.coefficients[:, indices])

    def select_draws(self, flat_indices: np.ndarray) -> Self:
        """Return the rows `flat_indices` of `flat_coefficients` as a single chain."""
        return type(self)(self.spec, self.flat_coefficients[None, flat_indices])

    def resample(self, draw_count: int) -> Self:
        """Return one chain of exactly `draw_count` evenly spaced draws, repeated if necessary."""
        return self.select_draws(np.arange(draw_count) * self.draw_count // draw_count)

    def map_chunks[T](self, function: Callable[[slice, np.ndarray], T]) -> Iterator[T]:
        """Apply `function` to consecutive chunks of draws, on all cores.

        Parameters
        ----------
        function
            Takes the chunk's slice of `flat_coefficients`, and `theta` with shape (draw, cell).

        Yields
        ------
        object
            The result for each chunk, in order.
        """
        coefficients = self.flat_coefficients
        chunk_size = int(
            np.clip(_CHUNK_ELEMENT_COUNT // len(self.spec.trials), 1, _MAX_CHUNK_DRAW_COUNT)
        )
        chunks = [
            slice(start, min(start + chunk_size, self.draw_count))
            for start in range(0, self.draw_count, chunk_size)
        ]

        def evaluate_chunk(chunk: slice) -> T:
            return function(chunk, self.spec.cell_design.compute_theta(coefficients[chunk]))

        yield evaluate_chunk(chunks[0])  # before the threads start, so caches are filled once
        core_count = get_core_count()
        with ThreadPoolExecutor(core_count) as pool:
            for batch in batched(chunks[1:], _PENDING_CHUNKS_PER_CORE * core_count, strict=False):
                yield from pool.map(evaluate_chunk, batch)

    def map_draws(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply a vectorized function of `theta` to all draws.

        Parameters
        ----------
        function
            Maps `theta` with shape (draw, cell) to an array with shape (draw, ...).

        Returns
        -------
        numpy.ndarray
            Shape (chain, draw, ...).
        """
        result = None
        for chunk, values in self.map_chunks(lambda chunk, theta: (chunk, function(theta))):
            if result is None:
                result = np.empty((self.draw_count, *values.shape[1:]), values.dtype)
            result[chunk] = values
        assert result is not None
        return result.reshape(*self.shape, *result.shape[1:])
