"""Series for the first-passage time of a Wiener process between boundaries 1 apart.

u = t / alpha^2 is the standardized time, w the distance from the start point to a boundary, and
`scaled_drift` = drift alpha the drift toward that boundary (Navarro and Fuss, 2009).
"""

import math

from hslba.kernels.emissions.emission import Scaled
from hslba.kernels.emissions.race import FloatTuple
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.special_functions import INV_SQRT_2PI, exp, scaled_tail
from hslba.kernels.runtime.vectors import add_scaled_tuple

# Below this u, five pairs of small-time terms give 12 digits; above it, five large-time terms do.
_SMALL_TIME_THRESHOLD = 0.25
_DECAY_RATE = math.pi**2 / 2


@inline
def _compute_sine_and_cosine(w: float) -> tuple[float, float]:
    """Return sin(pi w) and cos(pi w) for 0 <= w <= 1 by Taylor series, which vectorize."""
    angle = math.pi * min(w, 1 - w)
    sine = 1.0
    cosine = 1.0
    for k in (20.0, 18.0, 16.0, 14.0, 12.0, 10.0, 8.0, 6.0, 4.0, 2.0):
        sine = 1 - sine * (angle * angle * (1 / (k * (k + 1))))
        cosine = 1 - cosine * (angle * angle * (1 / (k * (k - 1))))
    return angle * sine, cosine if w < 0.5 else -cosine


@inline
def _compute_small_time_density(w: float, u: float) -> Scaled:
    """Sum r exp(-r^2 / 2u) / sqrt(2 pi u^3) over r = w + 2k, for k from -2 to 2."""
    inverse_u = 1 / u
    # The weights are the exponentials relative to that of k = 0, as products of two factors.
    near_factor = exp(-4 * w * inverse_u)
    far_factor = exp(-2 * (1 - w) * inverse_u)
    first_weight = near_factor * (far_factor * far_factor) * (far_factor * far_factor)
    weights = (
        first_weight,
        far_factor,
        1.0,
        near_factor * far_factor,
        near_factor * near_factor * first_weight,
    )
    total = 0.0
    d_w = 0.0
    d_u = 0.0
    for k in range(5):
        r = w + 2 * (k - 2)
        total += r * weights[k]
        d_w += (1 - r * r * inverse_u) * weights[k]
        d_u += (r * r * inverse_u - 3) * r * weights[k]
    partials = d_w * (1 / total), 0.5 * d_u * inverse_u * (1 / total)
    exponent = -0.5 * w * w * inverse_u
    return Scaled(exponent, INV_SQRT_2PI * total * inverse_u * math.sqrt(inverse_u), partials)


@inline
def _compute_large_time_terms(w: float, u: float) -> tuple[FloatTuple, FloatTuple]:
    """Return a_k sin(pi k w) and its derivative with respect to w, for k from 1 to 5.

    a_k = pi k q^(k^2 - 1), where q = exp(-pi^2 u / 2).
    """
    sin1, cos1 = _compute_sine_and_cosine(w)
    q = exp(-_DECAY_RATE * u)
    sin2 = 2 * cos1 * sin1
    cos2 = 2 * cos1 * cos1 - 1
    sin3 = 2 * cos1 * sin2 - sin1
    cos3 = 2 * cos1 * cos2 - cos1
    sin4 = 2 * cos1 * sin3 - sin2
    cos4 = 2 * cos1 * cos3 - cos2
    sin5 = 2 * cos1 * sin4 - sin3
    cos5 = 2 * cos1 * cos4 - cos3
    q = q if q > 1e-10 else 0.0  # its powers would be subnormal, and slow
    q3 = q**3
    q8 = q**8
    pi = math.pi
    a2 = 2 * pi * q3
    a3 = 3 * pi * q8
    a4 = 4 * pi * q3**5
    a5 = 5 * pi * q8**3
    terms = pi * sin1, a2 * sin2, a3 * sin3, a4 * sin4, a5 * sin5
    derivatives = (
        pi * pi * cos1,
        2 * pi * a2 * cos2,
        3 * pi * a3 * cos3,
        4 * pi * a4 * cos4,
        5 * pi * a5 * cos5,
    )
    return terms, derivatives


@inline
def compute_zero_drift_density(w: float, u: float) -> Scaled:
    """Compute the first-passage density at one boundary, for a drift of 0.

    Parameters
    ----------
    w : float
        The distance from the start point to the boundary, between 0 and 1.
    u : float
        The standardized time.

    Returns
    -------
    Scaled
        The density, with partials with respect to `w` and `u`.
    """
    small_time = _compute_small_time_density(w, u)
    terms, derivatives = _compute_large_time_terms(w, u)
    total = 0.0
    d_w = 0.0
    d_u = 0.0
    for k in range(5):
        total += terms[k]
        d_w += derivatives[k]
        d_u -= _DECAY_RATE * (k + 1) ** 2 * terms[k]
    large_time = Scaled(-_DECAY_RATE * u, total, (d_w * (1 / total), d_u * (1 / total)))
    return small_time if u < _SMALL_TIME_THRESHOLD else large_time


@inline
def _compute_small_time_term(
    center: float, sign: float, scaled_drift: float, w: float, u: float, exponent: float
) -> FloatTuple:
    """Integrate, between the boundaries, an unbounded process started at center = 2k + sign w.

    Returns the integral over exp(exponent), then its derivatives with respect to
    `scaled_drift`, `w` and `u`.
    """
    inverse_sqrt_u = math.sqrt(1 / u)
    lower = (scaled_drift * u - center) * inverse_sqrt_u
    upper = (scaled_drift * u + 1 - center) * inverse_sqrt_u
    log_weight = scaled_drift * (w - center) - exponent
    lower_gaussian = exp(log_weight - 0.5 * lower * lower)
    upper_gaussian = exp(log_weight - 0.5 * upper * upper)
    integral = exp(log_weight) if (lower < 0) & (upper >= 0) else 0.0
    integral += (-lower_gaussian if lower < 0 else lower_gaussian) * scaled_tail(abs(lower))
    integral -= (-upper_gaussian if upper < 0 else upper_gaussian) * scaled_tail(abs(upper))
    density_difference = INV_SQRT_2PI * (upper_gaussian - lower_gaussian) * inverse_sqrt_u
    moment_difference = upper * upper_gaussian - lower * lower_gaussian
    d_u = scaled_drift * density_difference - 0.5 * INV_SQRT_2PI * moment_difference * (1 / u)
    d_drift = (w - center) * integral + u * density_difference
    d_w = (1 - sign) * scaled_drift * integral - sign * density_difference
    return integral, d_drift, d_w, d_u


@inline
def _compute_small_time_pair(
    k: float, scaled_drift: float, w: float, u: float, exponent: float
) -> FloatTuple:
    """Return the small-time term at 2k + w minus its reflection at 2k - w."""
    reflected_term = _compute_small_time_term(2 * k - w, -1.0, scaled_drift, w, u, exponent)
    direct_term = _compute_small_time_term(2 * k + w, 1.0, scaled_drift, w, u, exponent)
    return add_scaled_tuple(direct_term, -1.0, reflected_term)


@inline
def _compute_small_time_survivor(scaled_drift: float, w: float, u: float) -> Scaled:
    """Sum the small-time pairs, unrolled because an inner loop would prevent vectorization."""
    exponent = -0.5 * max(scaled_drift * u - w, 0.0) ** 2 * (1 / u)  # that of the term at w
    arguments = scaled_drift, w, u, exponent
    outer_sum = add_scaled_tuple(
        _compute_small_time_pair(-2.0, *arguments), 1.0, _compute_small_time_pair(2.0, *arguments)
    )
    inner_sum = add_scaled_tuple(
        _compute_small_time_pair(-1.0, *arguments), 1.0, _compute_small_time_pair(1.0, *arguments)
    )
    total, d_drift, d_w, d_u = add_scaled_tuple(
        add_scaled_tuple(outer_sum, 1.0, inner_sum), 1.0, _compute_small_time_pair(0.0, *arguments)
    )
    total = max(total, 1e-100)  # the terms cancel for a start point next to a boundary
    return Scaled(exponent, total, (d_drift / total, d_w / total, d_u / total))


@inline
def _compute_large_time_survivor(scaled_drift: float, w: float, u: float) -> Scaled:
    """Sum the large-time terms of both boundaries, each integrated from u to infinity."""
    terms, derivatives = _compute_large_time_terms(w, u)
    total = 0.0
    d_drift = 0.0
    d_w = 0.0
    d_u = 0.0
    for k in range(5):
        rate = 0.5 * scaled_drift * scaled_drift + _DECAY_RATE * (k + 1) ** 2
        opposite_weight = (1 - 2 * (k % 2)) * exp(-scaled_drift)
        integral = (1 + opposite_weight) / rate
        total += integral * terms[k]
        d_drift -= (opposite_weight + integral * scaled_drift) / rate * terms[k]
        d_w += integral * derivatives[k]
        d_u -= (1 + opposite_weight) * terms[k]
    partials = d_drift / total + w - scaled_drift * u, d_w / total + scaled_drift, d_u / total
    exponent = scaled_drift * w - (0.5 * scaled_drift * scaled_drift + _DECAY_RATE) * u
    return Scaled(exponent, total, partials)


@inline
def compute_standard_survivor(scaled_drift: float, w: float, u: float) -> Scaled:
    """Compute the probability that the process has reached neither boundary.

    Parameters
    ----------
    scaled_drift : float
        The drift toward the boundary at distance `w`; at least 0.
    w : float
        The distance from the start point to that boundary, between 0 and 1.
    u : float
        The standardized time.

    Returns
    -------
    Scaled
        The probability, with partials with respect to the three arguments.
    """
    if u < _SMALL_TIME_THRESHOLD:
        return _compute_small_time_survivor(scaled_drift, w, u)
    return _compute_large_time_survivor(scaled_drift, w, u)
