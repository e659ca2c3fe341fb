"""The priors of single coefficients as one table: quantiles, moments and the kernel's struct.

A prior is defined on the *prior scale*, which is either its parameter's natural scale or the
*link scale* of the coefficients. In every array of values, coefficients are the last axis.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

import numpy as np
import scipy.special
import scipy.stats

from hslba.families import identity, log, logit
from hslba.families.parameter import Link
from hslba.kernels.posterior.prior_densities import (
    FIRST_SHAPE,
    LOCATION,
    LOWER,
    SCALE,
    SECOND_SHAPE,
    UPPER,
    DistributionCode,
    PriorData,
    compute_standard_log_density,
)
from hslba.specification.priors.distributions import DISTRIBUTIONS

_SCIPY_DISTRIBUTIONS = {
    definition.code: getattr(scipy.stats, definition.scipy_name)
    for definition in DISTRIBUTIONS.values()
}
# Moments are Gauss-Hermite sums over the quantile function at the nodes' normal probabilities.
_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(21)
_HEAVY_TAILED_CODES = [DistributionCode.STUDENT, DistributionCode.INVERSE_GAMMA]


@dataclass(frozen=True, eq=False)
class PriorTable:
    """Independent priors, one for each coefficient."""

    distribution_codes: np.ndarray  # (coefficient,)
    link_codes: np.ndarray  # (coefficient,): from the prior scale to the link scale
    distribution_parameters: np.ndarray  # (coefficient, 6): as in `DistributionParameters`

    @classmethod
    def from_tables(cls, tables: Sequence[PriorTable]) -> Self:
        """Concatenate `tables`."""
        return cls(
            np.concatenate([table.distribution_codes for table in tables]),
            np.concatenate([table.link_codes for table in tables]),
            np.concatenate([table.distribution_parameters for table in tables]),
        )

    def __len__(self) -> int:
        return self.distribution_codes.size

    @property
    def location(self) -> np.ndarray:
        return self.distribution_parameters[:, LOCATION]

    @property
    def scale(self) -> np.ndarray:
        return self.distribution_parameters[:, SCALE]

    @property
    def shape_a(self) -> np.ndarray:
        return self.distribution_parameters[:, FIRST_SHAPE]

    @property
    def shape_b(self) -> np.ndarray:
        return self.distribution_parameters[:, SECOND_SHAPE]

    @property
    def lower(self) -> np.ndarray:
        return self.distribution_parameters[:, LOWER]

    @property
    def upper(self) -> np.ndarray:
        return self.distribution_parameters[:, UPPER]

    @cached_property
    def cdf_at_bounds(self) -> np.ndarray:
        """(2, coefficient): the untruncated CDF at `lower` and at `upper`."""
        bounds = np.array([self.lower, self.upper])
        return self._evaluate_standard("cdf", (bounds - self.location) / self.scale)

    @property
    def mass_within_bounds(self) -> np.ndarray:
        """(coefficient,): the untruncated probability between `lower` and `upper`."""
        return self.cdf_at_bounds[1] - self.cdf_at_bounds[0]

    def compute_quantiles(self, probabilities: Any) -> np.ndarray:
        """Return prior-scale quantiles strictly within the bounds; `probabilities` broadcasts."""
        cdf = self.cdf_at_bounds[0] + probabilities * self.mass_within_bounds
        return np.clip(
            self.location + self.scale * self._evaluate_standard("ppf", cdf),
            np.nextafter(self.lower, self.upper),
            np.nextafter(self.upper, self.lower),
        )

    def compute_log_density(self, values: np.ndarray) -> np.ndarray:
        """Return the log density of each prior-scale value, up to a constant."""
        return self._evaluate_standard("logpdf", (values - self.location) / self.scale)

    def to_link_scale(self, values: np.ndarray) -> np.ndarray:
        """Transform prior-scale `values` to coefficients."""
        return self._apply_links(values, attrgetter("forward"))

    def to_prior_scale(self, coefficients: np.ndarray) -> np.ndarray:
        """Transform link-scale `coefficients` to the prior scale."""
        return self._apply_links(coefficients, attrgetter("inverse"))

    def unconstrain_values(self, values: np.ndarray) -> np.ndarray:
        """Invert the kernel's bounds transform at prior-scale `values`."""
        has_lower = np.isfinite(self.lower)
        has_upper = np.isfinite(self.upper)
        with np.errstate(all="ignore"):
            log_lower_distance = np.where(has_lower, np.log(values - self.lower), 0)
            log_upper_distance = np.where(has_upper, np.log(self.upper - values), 0)
        return np.where(has_lower | has_upper, log_lower_distance - log_upper_distance, values)

    def compute_moments(self, on_link_scale: bool) -> tuple[np.ndarray, np.ndarray]:
        """Compute each prior's mean and variance by quadrature.

        Parameters
        ----------
        on_link_scale
            Whether the moments are on the link scale, and not the prior scale.

        Returns
        -------
        means, variances : (coefficient,) arrays
            The variance is infinite where the tail is too heavy for it to exist.
        """
        values = self._quadrature_values
        if on_link_scale:
            values = self.to_link_scale(values)
        means = np.average(values, axis=0, weights=_HERMITE_WEIGHTS)
        variances = np.average((values - means) ** 2, axis=0, weights=_HERMITE_WEIGHTS)
        is_infinite = np.isin(self.distribution_codes, _HEAVY_TAILED_CODES) & (self.shape_a <= 2)
        is_infinite &= np.isinf(self.lower) | np.isinf(self.upper)
        if on_link_scale:
            is_infinite &= self.link_codes == identity.code
        return means, np.where(is_infinite, np.inf, variances)

    @cached_property
    def struct(self) -> PriorData:
        """The table as the kernel reads it, with each prior's log normalizer."""
        # The kernel omits each density's constant: take the difference from SciPy at one point.
        points = self._evaluate_standard("ppf", np.full(len(self), 0.6))
        arguments = zip(self.distribution_codes, points, self.shape_a, self.shape_b, strict=True)
        unnormalized = [compute_standard_log_density.py_func(*row)[0] for row in arguments]
        log_constants = self._evaluate_standard("logpdf", points) - unnormalized
        log_normalizers = log_constants - np.log(self.scale * self.mass_within_bounds)
        return PriorData(
            np.c_[self.distribution_codes, self.link_codes],
            np.c_[self.distribution_parameters, log_normalizers],
            include_jacobian=1,
        )

    @cached_property
    def _quadrature_values(self) -> np.ndarray:
        """(node, coefficient): the quantiles at the Gauss-Hermite nodes."""
        return self.compute_quantiles(scipy.special.ndtr(_HERMITE_NODES)[:, None])

    def _evaluate_standard(self, method_name: str, values: np.ndarray) -> np.ndarray:
        """Call a method of each coefficient's SciPy distribution at location 0 and scale 1."""
        result = np.empty(values.shape)
        for code in np.unique(self.distribution_codes):
            mask = self.distribution_codes == code
            distribution = _SCIPY_DISTRIBUTIONS[code]
            shapes = [self.shape_a[mask], self.shape_b[mask]][: distribution.numargs]
            result[..., mask] = getattr(distribution, method_name)(values[..., mask], *shapes)
        return result

    def _apply_links(self, values: np.ndarray, get_function: Callable[[Link], Any]) -> np.ndarray:
        """Apply `get_function(link)` to the values of the coefficients that have that link."""
        result = np.array(values, float)
        for link in (log, logit):
            mask = self.link_codes == link.code
            result[..., mask] = get_function(link)(result[..., mask])
        return result
