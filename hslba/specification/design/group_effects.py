"""The multivariate normal distribution of a grouping factor's effects."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from hslba.specification.priors.correlations import compute_cholesky_factor


@dataclass(frozen=True, eq=False)
class GroupEffectDistribution:
    """The zero-mean normal distribution of each level's effects, given SDs and correlations.

    Each method reads them from `coefficients`, a (..., coefficient) array. The array namespace
    `xp` is `numpy` or `pytensor.tensor`.
    """

    effect_indices: np.ndarray  # (effect, level), into the coefficient vector
    sd_indices: np.ndarray  # (effect,): -1 if the SD is fixed
    fixed_sds: np.ndarray  # (effect,): NaN if the SD is estimated
    correlation_indices: np.ndarray | None  # (pair,) partial correlations; None if independent

    @property
    def effect_count(self) -> int:
        return self.sd_indices.size

    def get_sds(self, coefficients: Any, xp: ModuleType = np) -> Any:
        """Return the (..., effect) standard deviations, estimated or fixed."""
        is_estimated = self.sd_indices >= 0
        if not is_estimated.any():  # `coefficients` may then be empty
            batch_shape = [coefficients.shape[axis] for axis in range(coefficients.ndim - 1)]
            return xp.broadcast_to(self.fixed_sds, (*batch_shape, self.effect_count))
        estimated_sds = coefficients[..., np.maximum(self.sd_indices, 0)]
        return xp.where(is_estimated, estimated_sds, np.nan_to_num(self.fixed_sds))

    def compute_covariance_factor(self, coefficients: Any, xp: ModuleType = np) -> Any:
        """Return the (..., effect, effect) lower Cholesky factor of the covariance."""
        sds = self.get_sds(coefficients, xp)
        return sds[..., None] * self._compute_correlation_factor(coefficients, xp)

    def sample_effects(self, coefficients: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw (..., effect, level) effects."""
        noise = rng.standard_normal((*coefficients.shape[:-1], *self.effect_indices.shape))
        if self.correlation_indices is not None:
            noise = np.ascontiguousarray(self._compute_correlation_factor(coefficients)) @ noise
        return self.get_sds(coefficients)[..., None] * noise

    def compute_log_kernel(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the (..., level) log density of the effects, without its normalizing constant."""
        factor = self.compute_covariance_factor(coefficients)
        standardized = np.linalg.solve(factor, coefficients[..., self.effect_indices])
        return -(standardized**2).sum(axis=-2) / 2

    def compute_prior_variances(self, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Compute each effect's marginal prior variance, which is its SD's second moment.

        Parameters
        ----------
        means, variances : (coefficient,) arrays
            The prior moments of the coefficients, of which those of the SDs are read.

        Returns
        -------
        (effect,) array
        """
        is_estimated = self.sd_indices >= 0
        indices = self.sd_indices[is_estimated]
        second_moments = self.fixed_sds**2
        second_moments[is_estimated] = variances[indices] + means[indices] ** 2
        return second_moments

    def _compute_correlation_factor(self, coefficients: Any, xp: ModuleType = np) -> Any:
        """Return the lower Cholesky factor of the correlation matrix."""
        if self.correlation_indices is None:
            return np.eye(self.effect_count)
        partial_correlations = coefficients[..., self.correlation_indices]
        return compute_cholesky_factor(partial_correlations, self.effect_count, xp)
