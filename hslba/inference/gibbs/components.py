"""The mixture components of each block: Laplace approximations, refitted to warm-up draws."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from hslba.inference.gibbs.conditionals import Conditionals, Points
from hslba.kernels.sampling.block_updates import MAX_COMPONENT_COUNT
from hslba.kernels.sampling.mixture import DEGREES_OF_FREEDOM, Mixtures

_MAX_ITERATIONS = 150
MAX_LOG_MASS_GAP = 9.0  # a mode this far below a block's best is never visited
_MIN_INITIAL_MASS = 0.01  # of a mode, for a chain to start there
_MIN_ADDED_DISTANCE = 2.5  # Mahalanobis
_MIN_PRECISION = 1e-3
_MAX_CONDITION_NUMBER = 1e12
_MAX_MAGNITUDE = 1e12
# The masses change with the population, so minor modes are proposed more often than they occur.
_UNIFORM_WEIGHT = 0.5
_ADDED_MASS = 0.02  # of a mode that was found at other values of the population
_PRIOR_DRAWS_PER_COORDINATE = 2  # the weight of the Laplace approximation in a refit
QUARTER_PERIOD = np.pi / 2  # the path length that decorrelates a standard normal


@dataclass(frozen=True, eq=False)
class Components:
    """Normal approximations, sorted by block."""

    blocks: np.ndarray  # (component,)
    masses: np.ndarray  # (component,): they sum to 1 within a block
    means: np.ndarray  # (component, coordinate), where the conditioning coordinates are 0
    slopes: np.ndarray  # (component, conditioning, coordinate)
    covariances: np.ndarray  # (component, coordinate, coordinate)
    path_lengths: np.ndarray  # (component,)

    @property
    def offsets(self) -> np.ndarray:
        """(block + 1,): each block's range of components."""
        return np.append(0, np.cumsum(np.bincount(self.blocks)))

    @property
    def weights(self) -> np.ndarray:
        """(component,): the probability of proposing each, within its block."""
        uniform = self.normalize_by_block(np.ones(self.blocks.size))
        return (1 - _UNIFORM_WEIGHT) * self.masses + _UNIFORM_WEIGHT * uniform

    def normalize_by_block(self, values: np.ndarray) -> np.ndarray:
        """Scale (..., component) `values` to sum to 1 within each block."""
        return values / np.add.reduceat(values, self.offsets[:-1], axis=-1)[..., self.blocks]

    def compute_means(self, conditioning_values: np.ndarray) -> np.ndarray:
        """Return (..., component, coordinate) means, given (..., conditioning) values."""
        return self.means + np.tensordot(conditioning_values, self.slopes, axes=(-1, 1))

    def merge_with(
        self, other: Components, conditioning_values: np.ndarray, min_mass: float
    ) -> Components:
        """Add the components of `other`, of at least `min_mass`, that are not near one of these.

        Distances are measured at `conditioning_values`.
        """
        counts = np.diff(self.offsets)
        pair_counts = counts[other.blocks]
        pair_offsets = np.cumsum(pair_counts) - pair_counts
        other_rows = np.repeat(np.arange(other.blocks.size), pair_counts)
        own_rows = (
            np.arange(other_rows.size) + (self.offsets[other.blocks] - pair_offsets)[other_rows]
        )
        differences = (
            other.compute_means(conditioning_values)[other_rows]
            - self.compute_means(conditioning_values)[own_rows]
        )
        precisions = (
            np.linalg.inv(other.covariances)[other_rows] + np.linalg.inv(self.covariances)[own_rows]
        )
        is_near = (
            np.vecdot(differences, np.matvec(precisions / 2, differences)) < _MIN_ADDED_DISTANCE**2
        )
        added = np.flatnonzero(
            ~np.logical_or.reduceat(is_near, pair_offsets) & (other.masses >= min_mass)
        )
        added_blocks = other.blocks[added]
        ranks = (
            counts[added_blocks]
            + np.arange(added.size)
            - np.searchsorted(added_blocks, added_blocks)
        )
        added = added[ranks < MAX_COMPONENT_COUNT]

        other = dataclasses.replace(other, masses=np.full(other.blocks.size, _ADDED_MASS))
        order = np.argsort(np.append(self.blocks, other.blocks[added]), kind="stable")
        merged = Components(
            **{
                name: np.concatenate([x, getattr(other, name)[added]])[order]
                for name, x in vars(self).items()
            }
        )
        return dataclasses.replace(merged, masses=merged.normalize_by_block(merged.masses))

    def find_outlying_draws(
        self, conditioning_values: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return each block's draw that is farthest from all its components.

        The arguments are (draw, conditioning) and (draw, block, coordinate).
        """
        residuals = values[:, self.blocks] - self.compute_means(conditioning_values)
        squared_norms = np.minimum.reduceat(
            self.standardize_residuals(residuals)[0], self.offsets[:-1], axis=1
        )
        return values[squared_norms.argmax(axis=0), np.arange(values.shape[1])]

    def standardize_residuals(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared Mahalanobis norms of (draw, component, coordinate) `residuals`.

        Also returns the (component,) log determinants of the covariances' Cholesky factors.
        """
        factors = np.linalg.cholesky(self.covariances)
        standardized = residuals.swapaxes(0, 1) @ np.linalg.inv(factors).mT
        return (standardized**2).sum(axis=-1).T, np.log(np.linalg.diagonal(factors)).sum(axis=-1)

    def select_in_turn(self, turn: int) -> np.ndarray:
        """Return one component of each block, cycling with `turn` through those of some mass."""
        candidates = np.flatnonzero(self.masses >= _MIN_INITIAL_MASS)
        offsets = np.searchsorted(candidates, self.offsets)
        return candidates[offsets[:-1] + turn % np.diff(offsets)]

    def build_struct(self, conditioning_indices: np.ndarray, scales: np.ndarray) -> Mixtures:
        factors = np.linalg.cholesky(self.covariances)
        return Mixtures(
            component_offsets=self.offsets,
            weights=self.weights,
            means=self.means,
            conditioning_indices=conditioning_indices,
            slopes=self.slopes,
            factors=factors,
            log_determinants=np.log(np.linalg.diagonal(factors)).sum(axis=-1),
            scales=scales,
        )


def apply_to_eigenvalues(
    matrices: np.ndarray, exponent: float, minimum: float = 1e-8
) -> np.ndarray:
    """Raise symmetric matrices to a power, with absolute eigenvalues of at least `minimum`.

    The eigenvalues are also bounded above, so that the result is positive definite even at a
    singularity of the posterior, as with identical response times.
    """
    matrices = _clip_to_finite(matrices)
    values, vectors = np.linalg.eigh((matrices + matrices.mT) / 2)
    powers = np.clip(abs(values), minimum, minimum * _MAX_CONDITION_NUMBER) ** exponent
    return (vectors * powers[..., None, :]) @ vectors.mT


def _clip_to_finite(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values).clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)


def find_components(
    conditionals: Conditionals, position: np.ndarray, maxima: Points, max_gap: float
) -> Components:
    """Return a Laplace approximation at each distinct one of `maxima`, given `position`.

    Modes more than `max_gap` below their block's best, in log mass, are dropped.
    """
    maxima = maxima.drop_duplicates()
    hessians = conditionals.estimate_hessian_products(position, maxima, np.eye(conditionals.size))
    precisions = apply_to_eigenvalues(hessians, 1, _MIN_PRECISION)
    log_masses = _clip_to_finite(maxima.log_densities) - np.linalg.slogdet(precisions).logabsdet / 2
    rows = maxima.find_distinct_rows(log_masses, max_gap, MAX_COMPONENT_COUNT, precisions)
    modes = maxima.select_rows(rows)
    covariances = apply_to_eigenvalues(precisions[rows], -1, _MIN_PRECISION)

    slopes = _clip_to_finite(conditionals.estimate_cross_hessians(position, modes)) @ covariances
    log_masses = log_masses[rows]
    best_log_masses = log_masses[np.searchsorted(modes.blocks, modes.blocks)]
    masses = np.exp(log_masses - best_log_masses)
    return Components(
        blocks=modes.blocks,
        masses=masses / np.bincount(modes.blocks, masses)[modes.blocks],
        means=modes.values - position[conditionals.conditioning_indices] @ slopes,
        slopes=slopes,
        covariances=covariances,
        path_lengths=np.full(len(rows), 1.2 * QUARTER_PERIOD),
    )


def find_maxima(
    conditionals: Conditionals,
    position: np.ndarray,
    starts: np.ndarray,
    previous: Components | None = None,
) -> Points:
    """Maximize each block from (start, block, coordinate) `starts` and the `previous` means."""
    blocks = np.repeat(np.arange(conditionals.block_count), len(starts))
    values = starts.swapaxes(0, 1).reshape(-1, conditionals.size)
    if previous is not None:
        blocks = np.append(blocks, previous.blocks)
        means = previous.compute_means(position[conditionals.conditioning_indices])
        values = np.vstack([values, means])
    return conditionals.maximize_blocks(position, blocks, values, _MAX_ITERATIONS)


def refit_components(
    components: Components,
    conditioning_values: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
) -> Components:
    """Move the components towards warm-up draws, by one EM step with them as the prior.

    The covariance minimizes the Fisher divergence. That is the geometric mean of the draws'
    covariance and the inverse covariance of their gradients, which is exact for a normal
    distribution from few draws.

    Parameters
    ----------
    components
        The Laplace approximations.
    conditioning_values
        (draw, conditioning) coordinates.
    values, gradients
        (draw, block, coordinate) draws, and the log posterior's gradient there.
    """
    blocks = components.blocks
    residuals = values[:, blocks] - components.compute_means(conditioning_values)
    squared_norms, log_determinants = components.standardize_residuals(residuals)
    exponent = -0.5 * (DEGREES_OF_FREEDOM + values.shape[-1])
    log_kernels = exponent * np.log1p(squared_norms / DEGREES_OF_FREEDOM)
    log_kernels += np.log(components.masses) - log_determinants
    maxima = np.maximum.reduceat(log_kernels, components.offsets[:-1], axis=1)
    responsibilities = components.normalize_by_block(np.exp(log_kernels - maxima[:, blocks])).T
    prior_count = _PRIOR_DRAWS_PER_COORDINATE * values.shape[-1]
    counts = responsibilities.sum(axis=1)
    totals = counts + prior_count

    def compute_moments(samples: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        samples = samples.swapaxes(0, 1)
        means = np.vecmat(responsibilities, samples) / totals[:, None]
        scatter = (samples.mT * responsibilities[:, None]) @ samples + prior_count * prior
        return means, scatter / totals[:, None, None] - means[:, :, None] * means[:, None]

    shifts, draw_covariances = compute_moments(residuals, components.covariances)
    precisions = np.linalg.inv(components.covariances)
    gradient_covariances = compute_moments(_clip_to_finite(gradients[:, blocks]), precisions)[1]
    root = apply_to_eigenvalues(gradient_covariances, 0.5, _MIN_PRECISION)
    inverse_root = apply_to_eigenvalues(gradient_covariances, -0.5, _MIN_PRECISION)
    standardized = root @ draw_covariances @ root
    covariances = inverse_root @ apply_to_eigenvalues(standardized, 0.5) @ inverse_root
    longest_sds = abs(np.linalg.eigvalsh(_clip_to_finite(standardized))[:, -1]) ** 0.25
    return dataclasses.replace(
        components,
        masses=components.normalize_by_block(counts + 0.1 * len(values) * components.masses),
        means=components.means + shifts,
        covariances=apply_to_eigenvalues(covariances, 1),
        path_lengths=QUARTER_PERIOD * np.clip(longest_sds, 1.1, 4),
    )
