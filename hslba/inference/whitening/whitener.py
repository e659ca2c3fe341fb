"""Coordinates in which the posterior is nearly standard normal, from its Hessian at a point."""

from typing import NamedTuple

import numpy as np

from hslba.engine.posterior import LogPosterior
from hslba.inference.whitening.block_structure import (
    MAX_DENSE_SIZE,
    BlockStructure,
    build_group_distribution,
    find_block_structures,
)
from hslba.kernels.posterior.whitening import WhiteningBlock

_DIFFERENCE_STEP = 1e-5  # in prior SDs
_MIN_PRECISION = 0.25  # of a coefficient that is not a group effect, in prior SDs
_MAX_PRIOR_SD = 10
_SKEW_DISTANCE = 2.0  # posterior SDs from the mode, at which its two sides are compared
_SKEW_MULTIPLIER = 1.3  # compensates for the smoothing of the skew transform near the mode
_MAX_SKEW = 0.6
_MAX_ROUND_TRIP_ERROR = 1e-6


class WhitenedPoint(NamedTuple):
    """A point, with the log posterior in the coordinates that were fitted at that point."""

    log_posterior: LogPosterior
    position: np.ndarray  # (coefficient,), in those coordinates
    unconstrained: np.ndarray  # (coefficient,)

    @property
    def log_density(self) -> float:
        """The log density; in whitened coordinates, about a mode's log mass plus a constant."""
        return self.log_posterior(self.position)[0] + self.log_posterior.constant

    @property
    def is_valid(self) -> bool:
        """False at a singularity, as with identical RTs, where rounding dominates the Hessian."""
        round_trip = self.log_posterior.compute_unconstrained(self.position)
        round_trip_error = abs(round_trip - self.unconstrained).max()
        return bool(round_trip_error < _MAX_ROUND_TRIP_ERROR and np.isfinite(self.log_density))


class Whitener:
    """Fits whitened coordinates to one model's posterior.

    Parameters
    ----------
    base_posterior
        From `LogPosterior.from_likelihood`.
    """

    def __init__(self, base_posterior: LogPosterior) -> None:
        self.base_posterior = base_posterior
        spec = base_posterior.likelihood.spec
        layout = spec.coefficient_layout
        self.structures = find_block_structures(spec)
        prior_table = layout.prior_table
        lower, upper = (
            prior_table.unconstrain_values(
                prior_table.compute_quantiles(np.full(layout.non_group_count, probability))
            )
            for probability in (0.16, 0.84)
        )
        self._prior_sds = np.minimum((upper - lower) / 2, _MAX_PRIOR_SD)
        block_indices = [structure.coefficient_indices.ravel() for structure in self.structures]
        self._global_indices = np.setdiff1d(
            np.arange(layout.coefficient_count), np.concatenate([[], *block_indices]).astype(int)
        )
        self._dense_indices = self._global_indices
        if layout.correlation_block:
            self._dense_indices = np.setdiff1d(
                self._global_indices, layout.correlation_block.indices
            )
        if self._dense_indices.size > 2 * MAX_DENSE_SIZE:
            self._dense_indices = self._dense_indices[:0]

    def build_whitened_point(
        self, unconstrained: np.ndarray, use_dense_transform: bool = True
    ) -> WhitenedPoint:
        """Fit coordinates that whiten the normal approximation at a point.

        Parameters
        ----------
        unconstrained
            (coefficient,) unconstrained values. Or (draw, coefficient) draws: the point is then
            their mean, and the blocks use their mean Hessian, which suits a skewed posterior.
        use_dense_transform
            Whether to decorrelate the coefficients outside the blocks, or only to scale them.

        Returns
        -------
        WhitenedPoint
            The point in the new coordinates, which have no skew.
        """
        draws = np.atleast_2d(unconstrained)
        unconstrained = draws.mean(axis=0)
        global_indices = self._global_indices
        dense_indices = self._dense_indices
        origin = np.zeros(unconstrained.size)
        origin[global_indices] = unconstrained[global_indices]
        scale = np.ones(unconstrained.size)
        scale[global_indices] = self._prior_sds[global_indices]
        blocks = tuple(self._fit_block(structure, draws) for structure in self.structures)
        log_posterior = self.base_posterior.replace_fields(
            origin=origin, scale=scale, blocks=blocks
        )
        position = whiten_parameters(log_posterior, unconstrained)
        if use_dense_transform and dense_indices.size:
            negative_hessian = _estimate_negative_hessian(
                log_posterior, position, dense_indices[:, None], np.ones(scale.size), dense_indices
            )
            eigenvalues, eigenvectors = np.linalg.eigh((negative_hessian + negative_hessian.T) / 2)
            precisions = np.maximum(abs(eigenvalues), _MIN_PRECISION)
            log_posterior = log_posterior.replace_fields(
                dense_indices=dense_indices,
                dense_transform=(eigenvectors / np.sqrt(precisions)) @ eigenvectors.T,
            )
        return WhitenedPoint(log_posterior, position, unconstrained)

    def fit_skew_correction(self, mode: WhitenedPoint) -> LogPosterior:
        """Return the mode's log posterior with each axis compressed on its steeper side.

        An example is the upper side of `tau`, which the fastest responses limit.
        """
        skew = np.zeros(mode.unconstrained.size)
        block_effects = [
            effect_indices
            for structure in self.structures
            for effect_indices in structure.coefficient_indices
        ]
        for indices in [*self._global_indices[:, None], *block_effects]:
            below = _estimate_inverse_scale(mode.log_posterior, mode.position, indices, -1)
            above = _estimate_inverse_scale(mode.log_posterior, mode.position, indices, 1)
            skew[indices] = (above - below) / (above + below)
        return mode.log_posterior.replace_fields(
            skew=np.clip(_SKEW_MULTIPLIER * skew, -_MAX_SKEW, _MAX_SKEW)
        )

    def get_prior_sds(self, unconstrained: np.ndarray) -> np.ndarray:
        """Return each unconstrained value's prior SD, given the group SDs in `unconstrained`."""
        prior_sds = np.ones(unconstrained.size)
        prior_sds[: self._prior_sds.size] = self._prior_sds
        coefficients = self.base_posterior.compute_coefficients(unconstrained)
        for structure in self.structures:
            if structure.pooled_effects.size:
                distribution = build_group_distribution(structure)
                prior_sds[distribution.effect_indices] = distribution.get_sds(coefficients)[:, None]
        return prior_sds

    def _fit_block(self, structure: BlockStructure, draws: np.ndarray) -> WhiteningBlock:
        """Fit each level's quadratic approximation; levels are the first axis of local arrays."""
        base_posterior = self.base_posterior
        indices = structure.coefficient_indices
        global_indices = structure.global_indices
        pooled_effects = structure.pooled_effects
        unconstrained = draws.mean(axis=0)
        prior_sds = self.get_prior_sds(unconstrained)
        perturbations = [*indices, *global_indices[:, None]]
        derivatives = sum(
            _estimate_negative_hessian(base_posterior, draw, perturbations, prior_sds, indices)
            for draw in draws
        )
        negative_hessian, cross_hessian = np.split(
            np.transpose(derivatives) / len(draws), [len(indices)], axis=-1
        )

        # Directions with a negative eigenvalue are treated as uninformed by the data.
        scale = prior_sds[indices].T[..., None]
        is_pooled = np.isin(np.arange(len(indices)), pooled_effects)
        min_precision = np.diag(np.where(is_pooled, 0, _MIN_PRECISION))
        scaled = (negative_hessian + negative_hessian.mT) / 2 * scale * scale.mT - min_precision
        eigenvalues, eigenvectors = np.linalg.eigh(scaled)
        positive_vectors = eigenvectors * (eigenvalues > 0)[:, None]
        projected = (positive_vectors * eigenvalues[:, None]) @ eigenvectors.mT
        negative_hessian = (projected + min_precision) / scale / scale.mT
        cross_hessian = positive_vectors @ eigenvectors.mT @ (cross_hessian * scale) / scale

        effects = unconstrained[indices].T[..., None]
        gradient = np.mean([base_posterior(draw)[1] for draw in draws], axis=0)[indices].T[
            ..., None
        ]
        global_values = unconstrained[global_indices]
        linear_term = gradient + negative_hessian @ effects + cross_hessian @ global_values[:, None]
        global_offsets = np.tensordot(global_values, structure.expm1_weights, 1)
        return WhiteningBlock(
            coefficient_indices=indices,
            pooled_effects=pooled_effects,
            covariance=structure.covariance,
            global_indices=global_indices,
            negative_hessian=negative_hessian.T,
            linear_term=linear_term[..., 0].T,
            cross_hessian=cross_hessian.T,
            expm1_origin=unconstrained[structure.nonlinear_indices] + global_offsets,
            expm1_weights=structure.expm1_weights,
        )


def whiten_parameters(log_posterior: LogPosterior, unconstrained: np.ndarray) -> np.ndarray:
    """Invert `log_posterior.compute_unconstrained`.

    Parameters
    ----------
    log_posterior
        A log posterior with no skew correction.
    unconstrained
        (coefficient,) unconstrained values.

    Returns
    -------
    numpy.ndarray
        The (coefficient,) position.
    """
    data = log_posterior.data
    position = (unconstrained - data.origin) / data.scale
    position[data.dense_indices] = np.linalg.solve(
        data.dense_transform, position[data.dense_indices]
    )
    # The blocks' entries are not valid yet; only the group SDs and correlations are read.
    coefficients = log_posterior.compute_coefficients(position)
    for block in data.blocks:
        covariance_factor = build_group_distribution(block).compute_covariance_factor(coefficients)
        precision = block.negative_hessian.T.copy()
        precision[:, *np.ix_(block.pooled_effects, block.pooled_effects)] += np.linalg.inv(
            covariance_factor @ covariance_factor.T
        )
        cholesky = np.linalg.cholesky(precision)
        effects = unconstrained[block.coefficient_indices]
        global_values = unconstrained[block.global_indices]
        linear_count = len(effects) - len(block.expm1_origin)
        global_offsets = np.tensordot(global_values, block.expm1_weights, 1)
        distance = effects[linear_count:] + global_offsets - block.expm1_origin
        expm1_correction = np.zeros_like(effects)
        expm1_correction[linear_count:] = np.expm1(distance) - distance
        linear_term = block.linear_term - np.tensordot(global_values, block.cross_hessian, 1)
        whitened = (
            cholesky.mT @ effects.T[..., None]
            + np.tril(cholesky, -1).mT @ expm1_correction.T[..., None]
        )
        center = np.linalg.solve(cholesky, linear_term.T[..., None])
        position[block.coefficient_indices] = (whitened - center)[..., 0].T
    return position


def _estimate_inverse_scale(
    log_posterior: LogPosterior, position: np.ndarray, perturbed_indices: np.ndarray, sign: int
) -> np.ndarray:
    """Return 1 / SD of the normal with the same derivative, on the side `sign` of `position`."""
    for distance in _SKEW_DISTANCE * 0.7 ** np.arange(20):
        perturbed = position.copy()
        perturbed[perturbed_indices] += sign * distance
        log_density, gradient = log_posterior(perturbed)
        if np.isfinite(log_density):
            break
    return np.sqrt(np.maximum(-sign * gradient[perturbed_indices] / distance, _MIN_PRECISION))


def _estimate_negative_hessian(
    log_posterior: LogPosterior,
    position: np.ndarray,
    perturbations: np.ndarray | list[np.ndarray],
    step_scales: np.ndarray,
    gradient_indices: np.ndarray,
) -> np.ndarray:
    """Return (perturbation, *gradient_indices.shape) backward differences of minus the gradient.

    A row of `perturbations` indexes one effect of every level, since levels are nearly independent.
    """
    gradient = log_posterior(position)[1][gradient_indices]
    differences = np.empty((len(perturbations), *gradient_indices.shape))
    for row, perturbed_indices in enumerate(perturbations):
        step = _DIFFERENCE_STEP * step_scales[perturbed_indices]
        perturbed = position.copy()
        perturbed[perturbed_indices] -= step
        differences[row] = (log_posterior(perturbed)[1][gradient_indices] - gradient) / step
    return differences
