"""One ballistic accumulator with a uniform start point, for the families "lba" and "guess".

Its drift is Normal(mean, 1) truncated at zero. Its start point is uniform between 0 and the
proportion `start` of the threshold, at a mean `distance` below the threshold. So the drift required
to finish at time t is uniform on required_drift +- half_width, where required_drift = distance / t,
half_width = required_drift width_ratio, and width_ratio = start / (2 - start).

Let z = required_drift - mean, and F(z, half_width) be the average of Phi over z +- half_width. The
survivor function is (F - Phi(-mean)) / Phi(mean), and the density is its negative time derivative.
"""

import math
from typing import NamedTuple

import numpy as np

from hslba.families.parameter import Parameter, logit
from hslba.kernels.emissions.emission import Scaled
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.special_functions import INV_SQRT_2PI, exp, scaled_tail

START = Parameter("start", logit, "range of start points over the threshold", 0.4, 0.5, 0.3)

# Below this half_width (1 + |z|), differences between the endpoints cancel and a series is used.
_SERIES_THRESHOLD = 0.1


class _AveragedNormalCdf(NamedTuple):
    """F = offset + factor exp(-nearest_z^2 / 2), and F's derivatives over that exponential."""

    nearest_z: float  # the point of z +- half_width that is nearest to 0
    offset: float
    factor: float
    d_z: float
    d_width: float  # with respect to half_width
    d_z_width: float  # the mixed second derivative


@inline
def _expand_taylor_series(z: float, half_width: float) -> _AveragedNormalCdf:
    """Expand F - Phi(z) about z, in h_k = half_width^k He_k(z) for the Hermite polynomials He."""
    h1 = half_width * z
    width_squared = half_width * half_width
    h2 = h1 * h1 - width_squared
    h3 = h1 * (h2 - 2 * width_squared)
    h4 = h1 * h3 - 3 * width_squared * h2
    h5 = h1 * h4 - 4 * width_squared * h3
    h6 = h1 * h5 - 5 * width_squared * h4
    h7 = h1 * h6 - 6 * width_squared * h5
    factor = -INV_SQRT_2PI * half_width * (h1 / 6 + h3 / 120 + h5 / 5040)
    d_z = INV_SQRT_2PI * (1 + h2 / 6 + h4 / 120 + h6 / 5040)
    d_width = -INV_SQRT_2PI * (h1 / 3 + h3 / 30 + h5 / 840 + h7 / 45360)
    d_z_width = -z * d_width - INV_SQRT_2PI * half_width * (1 / 3 + h2 / 10 + h4 / 168 + h6 / 6480)
    return _AveragedNormalCdf(z, 0.0, factor, d_z, d_width, d_z_width)


@inline
def _average_normal_cdf(
    mean: float, required_drift: float, width_ratio: float
) -> _AveragedNormalCdf:
    """Return F and its derivatives, in closed form or, for a narrow interval, from the series."""
    z = required_drift - mean
    half_width = required_drift * width_ratio
    use_series = half_width * (1 + abs(z)) < _SERIES_THRESHOLD
    endpoint_ratio = 0.0 if use_series else width_ratio  # the series needs Phi at the center
    lower = required_drift * (1 - endpoint_ratio) - mean
    upper = required_drift * (1 + endpoint_ratio) - mean
    lower_tail = scaled_tail(abs(lower))
    upper_tail = scaled_tail(abs(upper))
    signed_lower_tail = -lower_tail if lower < 0 else lower_tail
    signed_upper_tail = -upper_tail if upper < 0 else upper_tail

    # The normal density at each endpoint, relative to that at nearest_z.
    is_positive = lower >= 0
    is_negative = upper < 0
    contains_zero = not (is_positive | is_negative)
    nearest_z = max(lower, min(upper, 0.0))
    near_gaussian = exp(-0.5 * min(lower * lower, upper * upper)) if contains_zero else 1.0
    far_gaussian = exp(
        -0.5 * max(lower * lower, upper * upper) if contains_zero else -2 * half_width * abs(z)
    )
    lower_gaussian = far_gaussian if z < 0 else near_gaussian
    upper_gaussian = near_gaussian if z < 0 else far_gaussian

    # The antiderivative of Phi is max(z, 0) + phi(z) - |z| Phi(-|z|).
    inverse_width = 1 / half_width
    offset = 0.5 * upper * inverse_width if contains_zero else 1.0 if is_positive else 0.0
    upper_integral = (INV_SQRT_2PI - upper * signed_upper_tail) * upper_gaussian
    lower_integral = (INV_SQRT_2PI - lower * signed_lower_tail) * lower_gaussian
    integral = upper_integral - lower_integral
    interval_probability = (
        (1.0 if contains_zero else 0.0)
        + signed_lower_tail * lower_gaussian
        - signed_upper_tail * upper_gaussian
    )
    d_z = 0.5 * interval_probability * inverse_width
    density_difference = 0.5 * INV_SQRT_2PI * (lower_gaussian - upper_gaussian)
    d_width = (density_difference * inverse_width - z * d_z) * inverse_width
    d_z_width = (0.5 * INV_SQRT_2PI * (lower_gaussian + upper_gaussian) - d_z) * inverse_width

    series = _expand_taylor_series(z, half_width)
    if use_series:
        factor = series.factor - signed_lower_tail
        return _AveragedNormalCdf(z, offset, factor, series.d_z, series.d_width, series.d_z_width)
    factor = 0.5 * integral * inverse_width
    return _AveragedNormalCdf(nearest_z, offset, factor, d_z, d_width, d_z_width)


@inline
def _compute_truncation_terms(mean: float) -> tuple[float, float]:
    """Return 1 / Phi(mean) and exp(-mean^2 / 2), both without that exponential for mean < 0."""
    tail = scaled_tail(abs(mean))
    gaussian_factor = 1.0 if mean < 0 else exp(-0.5 * mean * mean)
    return 1 / (tail if mean < 0 else 1 - tail * gaussian_factor), gaussian_factor


@inline
def compute_density(mean: float, distance: float, start: float, time: float) -> Scaled:
    """Compute the density of the finishing time.

    Parameters
    ----------
    mean : float
        The mean drift before truncation, in units of the drift's standard deviation.
    distance : float
        The mean distance from the start point to the threshold, in the same units.
    start : float
        The range of start points as a proportion of the threshold.
    time : float
        The decision time in seconds.

    Returns
    -------
    Scaled
        The density, with partials with respect to the four arguments.
    """
    inverse_time = 1 / time
    inverse_denominator = 1 / (2 - start)
    required_drift = distance * inverse_time
    width_ratio = start * inverse_denominator
    cdf = _average_normal_cdf(mean, required_drift, width_ratio)
    half_width = required_drift * width_ratio
    inverse_normalizer, gaussian_factor = _compute_truncation_terms(mean)
    d_cdf = cdf.d_z + width_ratio * cdf.d_width  # F's derivative with respect to required_drift
    inverse_d_cdf = 1 / d_cdf
    d_z_z = (mean - required_drift) * cdf.d_z - half_width * cdf.d_width
    d_z = (d_z_z + width_ratio * cdf.d_z_width) * inverse_d_cdf
    d_ratio = (required_drift * cdf.d_z_width - cdf.d_width + half_width * d_z_z) * inverse_d_cdf
    d_log_required = cdf.d_z * inverse_d_cdf + required_drift * d_z + width_ratio * d_ratio
    partials = (
        -d_z - INV_SQRT_2PI * gaussian_factor * inverse_normalizer,
        d_log_required * (1 / distance),
        2 * d_ratio * inverse_denominator * inverse_denominator,
        -(d_log_required + 1) * inverse_time,
    )
    exponent = 0.5 * (min(mean, 0.0) ** 2 - cdf.nearest_z * cdf.nearest_z)
    return Scaled(exponent, d_cdf * required_drift * inverse_time * inverse_normalizer, partials)


@inline
def compute_survivor(mean: float, distance: float, start: float, time: float) -> Scaled:
    """Compute the probability of not finishing by `time`; see `compute_density` for arguments."""
    inverse_time = 1 / time
    inverse_denominator = 1 / (2 - start)
    required_drift = distance * inverse_time
    width_ratio = start * inverse_denominator
    cdf = _average_normal_cdf(mean, required_drift, width_ratio)
    inverse_normalizer, gaussian_factor = _compute_truncation_terms(mean)
    # The larger of the exponentials at nearest_z and at a drift of 0 is factored out.
    is_below_mean = cdf.nearest_z < 0
    z_squared = cdf.nearest_z * cdf.nearest_z
    gaussian_ratio = exp(
        0.5 * (z_squared - mean * mean if is_below_mean else min(mean, 0.0) ** 2 - z_squared)
    )
    gaussian_at_nearest = 1.0 if is_below_mean else gaussian_ratio
    gaussian_at_zero = gaussian_ratio if is_below_mean else gaussian_factor
    tail_at_zero = scaled_tail(abs(mean)) * gaussian_at_zero
    offset = tail_at_zero if mean < 0 else cdf.offset - tail_at_zero
    probability = offset + cdf.factor * gaussian_at_nearest
    d_cdf = (cdf.d_z + width_ratio * cdf.d_width) * gaussian_at_nearest
    if required_drift * (1 + abs(mean)) < 1e-5:
        # The difference cancels, and the trapezoid rule is accurate.
        probability = 0.5 * required_drift * (INV_SQRT_2PI * gaussian_at_zero + d_cdf)
    inverse_probability = 1 / probability
    d_mean = (INV_SQRT_2PI * gaussian_at_zero - cdf.d_z * gaussian_at_nearest) * inverse_probability
    twice_d_ratio = 2 * required_drift * cdf.d_width * gaussian_at_nearest * inverse_probability
    partials = (
        d_mean - INV_SQRT_2PI * gaussian_factor * inverse_normalizer,
        d_cdf * inverse_probability * inverse_time,
        twice_d_ratio * inverse_denominator * inverse_denominator,
        -d_cdf * inverse_probability * required_drift * inverse_time,
    )
    exponent = -0.5 * z_squared if is_below_mean else 0.0
    return Scaled(exponent, probability * inverse_normalizer, partials)


@inline
def _draw_positive_normal(rng: np.random.Generator, mean: float) -> float:
    """Sample Normal(mean, 1) truncated at zero, by rejection."""
    while mean >= 0:
        drift = mean + rng.standard_normal()
        if drift > 0:
            return drift
    # For a negative mean few normal draws are positive, so propose exponentials (Robert, 1995).
    rate = 0.5 * (math.sqrt(mean * mean + 4) - mean)
    while True:
        drift = rng.standard_exponential() / rate
        if not rng.random() > exp(-0.5 * (drift - 1 / rate) ** 2):  # negated so that NaN exits
            return drift


@inline
def draw_finishing_time(
    rng: np.random.Generator, mean: float, distance: float, start: float
) -> float:
    """Sample a finishing time; see `compute_density` for the arguments."""
    trial_distance = distance * (1 - start * rng.random()) / (1 - start / 2)
    return trial_distance / _draw_positive_normal(rng, mean)
