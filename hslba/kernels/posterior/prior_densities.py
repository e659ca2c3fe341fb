"""Coefficients with univariate priors: the transform to their bounds, and their log densities."""

import math
from dataclasses import dataclass
from enum import IntEnum

from hslba.kernels.likelihood.linear_predictors import LinkCode
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.pointers import Pointer
from hslba.kernels.runtime.structs import FloatArray2D, IntArray2D, NativeStruct

#: The columns of `PriorData.distribution_parameters`.
LOCATION, SCALE, FIRST_SHAPE, SECOND_SHAPE, LOWER, UPPER, LOG_NORMALIZER = range(7)


class DistributionCode(IntEnum):
    """The prior distributions; half and truncated distributions only add bounds."""

    FLAT = 0
    NORMAL = 1
    STUDENT = 2
    LAPLACE = 3
    LOGISTIC = 4
    LOGNORMAL = 5
    GAMMA = 6
    INVERSE_GAMMA = 7
    WEIBULL = 8
    BETA = 9


@dataclass(frozen=True, eq=False)
class PriorData(NativeStruct):
    """The priors of all coefficients other than group effects."""

    # (coefficient, 2): the DistributionCode, and the LinkCode from the prior's scale to the term's
    codes: IntArray2D
    distribution_parameters: FloatArray2D  # (coefficient, 7): LOCATION to LOG_NORMALIZER
    include_jacobian: int  # 0 omits it, so that the mode is that on the prior's scale


@inline
def compute_standard_log_density(
    distribution_code: int, z: float, a: float, b: float
) -> tuple[float, float]:
    """Evaluate a prior distribution at location 0 and scale 1.

    Parameters
    ----------
    distribution_code
        A `DistributionCode`.
    z
        The standardized value.
    a, b
        The first and second shape parameters; ignored by a distribution that has fewer.

    Returns
    -------
    log_density : float
        Up to an additive constant.
    derivative : float
        With respect to `z`.
    """
    if distribution_code == DistributionCode.NORMAL:
        return -0.5 * z * z, -z
    if distribution_code == DistributionCode.STUDENT:
        return -0.5 * (a + 1) * math.log1p(z * z / a), -(a + 1) * z / (a + z * z)
    if distribution_code == DistributionCode.LAPLACE:
        return -abs(z), -math.copysign(1.0, z)
    if distribution_code == DistributionCode.LOGISTIC:
        return -abs(z) - 2 * math.log1p(math.exp(-abs(z))), -math.tanh(z / 2)
    if distribution_code == DistributionCode.FLAT:
        return 0.0, 0.0
    log_z = math.log(z)
    if distribution_code == DistributionCode.LOGNORMAL:
        return -log_z - 0.5 * (log_z / a) ** 2, -(1 + log_z / a**2) / z
    if distribution_code == DistributionCode.GAMMA:
        return (a - 1) * log_z - z, (a - 1) / z - 1
    if distribution_code == DistributionCode.INVERSE_GAMMA:
        return -(a + 1) * log_z - 1 / z, (1 / z - a - 1) / z
    if distribution_code == DistributionCode.WEIBULL:
        return (a - 1) * log_z - z**a, (a - 1 - a * z**a) / z
    return (a - 1) * log_z + (b - 1) * math.log1p(-z), (a - 1) / z - (b - 1) / (1 - z)


@inline
def _apply_bounds_transform(
    unconstrained: float, lower: float, upper: float
) -> tuple[float, float, float, float]:
    """Return the bounded value, its derivative, the log Jacobian and the latter's derivative."""
    if lower == -math.inf and upper == math.inf:
        return unconstrained, 1.0, 0.0, 0.0
    if upper == math.inf:
        return lower + math.exp(unconstrained), math.exp(unconstrained), unconstrained, 1.0
    if lower == -math.inf:
        return upper - math.exp(-unconstrained), math.exp(-unconstrained), -unconstrained, -1.0
    proportion = 1 / (1 + math.exp(-unconstrained))
    derivative = (upper - lower) * proportion * (1 - proportion)
    value = lower + (upper - lower) * proportion
    return value, derivative, math.log(derivative), 1 - 2 * proportion


@inline
def constrain_coefficients(
    priors: PriorData,
    start: int,
    stop: int,
    unconstrained: Pointer,
    coefficients: Pointer,
    derivatives: Pointer,
    d_unconstrained: Pointer,
) -> float:
    """Transform a range of unconstrained values to coefficients.

    Parameters
    ----------
    priors
        The distributions, bounds and links.
    start, stop
        The half-open range of coefficient indices.
    unconstrained
        (coefficient,) input.
    coefficients, derivatives, d_unconstrained
        (coefficient,) outputs: the coefficients, their derivatives with respect to
        `unconstrained`, and the log prior's gradient.

    Returns
    -------
    float
        The log prior density of the unconstrained values.
    """
    total = 0.0
    for i in range(start, stop):
        parameters = priors.distribution_parameters[i]
        link_code = priors.codes[i, 1]
        value, derivative, log_jacobian, d_log_jacobian = _apply_bounds_transform(
            unconstrained[i], parameters[LOWER], parameters[UPPER]
        )
        z = (value - parameters[LOCATION]) / parameters[SCALE]
        log_density, d_z = compute_standard_log_density(
            priors.codes[i, 0], z, parameters[FIRST_SHAPE], parameters[SECOND_SHAPE]
        )
        total += log_density + parameters[LOG_NORMALIZER] + priors.include_jacobian * log_jacobian
        d_unconstrained[i] = (
            d_z / parameters[SCALE] * derivative + priors.include_jacobian * d_log_jacobian
        )
        if link_code == LinkCode.LOG:
            derivative = derivative / value
            value = math.log(value)
        elif link_code == LinkCode.LOGIT:
            derivative = derivative / (value * (1 - value))
            value = math.log(value / (1 - value))
        coefficients[i] = value
        derivatives[i] = derivative
    return total
