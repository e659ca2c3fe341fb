"""A tractable approximation of a sampled posterior that has a component at every visited mode."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
import scipy.special
import scipy.stats

from hslba.inference.gibbs.blocks import GibbsBlocks
from hslba.inference.gibbs.components import Components, find_maxima, refit_components
from hslba.inference.gibbs.conditionals import Conditionals
from hslba.inference.initialization.mode_search import ModeSearch

_START_COUNT = 32
# With fewer draws, the estimated correlations add more variance than they remove.
_MIN_DRAWS_PER_DENSE_DIMENSION = 50


def whiten_draws(search: ModeSearch, coefficients: np.ndarray) -> tuple[GibbsBlocks, np.ndarray]:
    """Return the blocks at the median of (chain, draw, coefficient) draws, and their positions."""
    unconstrained = search.spec.coefficient_layout.unconstrain_coefficients(coefficients)
    blocks = GibbsBlocks(search, np.median(unconstrained, axis=(0, 1)), core_count=1)
    return blocks, blocks.whiten_draws(unconstrained)


def find_visited_modes(blocks: GibbsBlocks, positions: np.ndarray) -> Components:
    """Return the multimodal blocks' modes that (draw, coordinate) `positions` lead to."""
    conditionals = blocks.conditionals[str(blocks.multimodal_name)]
    center = positions.mean(axis=0)
    starts = positions[:: max(len(positions) // _START_COUNT, 1), conditionals.coordinate_indices]
    # The draws show that these modes matter, whatever their mass at the population's mean.
    modes = blocks.fit_components(center, find_maxima(conditionals, center, starts), np.inf)
    return dataclasses.replace(modes, masses=modes.normalize_by_block(np.ones(modes.blocks.size)))


class DrawApproximation(NamedTuple):
    """A normal distribution, times a normal mixture for each multimodal block given it."""

    normal_indices: np.ndarray
    mean: np.ndarray
    covariance: scipy.stats.Covariance
    conditionals: Conditionals | None
    components: Components | None

    @classmethod
    def from_positions(cls, blocks: GibbsBlocks, positions: np.ndarray) -> Self:
        """Fit the approximation to (draw, coordinate) `positions`."""
        normal_indices = np.arange(positions.shape[1])
        conditionals = components = None
        if blocks.multimodal_name:
            conditionals = blocks.conditionals[blocks.multimodal_name]
            normal_indices = np.setdiff1d(normal_indices, conditionals.coordinate_indices)
            components = refit_components(
                find_visited_modes(blocks, positions),
                positions[:, conditionals.conditioning_indices],
                positions[:, conditionals.coordinate_indices],
                conditionals.compute_gradients(positions),
            )
        values = positions[:, normal_indices]
        if len(values) > _MIN_DRAWS_PER_DENSE_DIMENSION * normal_indices.size > 0:
            factor = np.linalg.cholesky(np.atleast_2d(np.cov(values.T)))
            covariance = scipy.stats.Covariance.from_cholesky(factor)
        else:
            covariance = scipy.stats.Covariance.from_diagonal(values.var(axis=0, ddof=1))
        return cls(normal_indices, values.mean(axis=0), covariance, conditionals, components)

    def compute_log_densities(self, positions: np.ndarray) -> np.ndarray:
        """Return the normalized log density at each of (draw, coordinate) `positions`."""
        standardized = self.covariance.whiten(positions[:, self.normal_indices] - self.mean)
        totals = scipy.stats.norm.logpdf(standardized).sum(axis=1) - self.covariance.log_pdet / 2
        if self.components is None or self.conditionals is None:
            return totals
        components = self.components
        means = components.compute_means(positions[:, self.conditionals.conditioning_indices])
        values = positions[:, self.conditionals.coordinate_indices[components.blocks]]
        squared_norms, log_determinants = components.standardize_residuals(values - means)
        log_terms = np.log(components.masses) - log_determinants - squared_norms / 2
        log_terms -= self.conditionals.size * np.log(2 * np.pi) / 2
        return totals + np.logaddexp.reduceat(log_terms, components.offsets[:-1], axis=1).sum(
            axis=1
        )

    def sample_positions(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """Return independent draws, in an array of (draw, coordinate) `shape`."""
        positions = rng.standard_normal(shape)
        standardized = positions[:, self.normal_indices]
        positions[:, self.normal_indices] = self.mean + self.covariance.colorize(standardized)
        if self.components is None or self.conditionals is None:
            return positions
        components = self.components
        indices = self.conditionals.coordinate_indices
        # Each block's masses sum to 1, so block b covers the interval from b to b + 1.
        uniforms = np.arange(len(indices)) + rng.random((len(positions), len(indices)))
        selected = np.searchsorted(np.cumsum(components.masses), uniforms)
        selected = selected.clip(components.offsets[:-1], components.offsets[1:] - 1)
        factors = np.linalg.cholesky(components.covariances)
        for position, rows in zip(positions, selected, strict=True):
            means = components.compute_means(position[self.conditionals.conditioning_indices])
            position[indices] = means[rows] + np.matvec(factors[rows], position[indices])
        return positions
