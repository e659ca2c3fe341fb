"""exp, log and the normal tail as branch-free arithmetic, so that loops over them vectorize."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx, exprel

from hslba.kernels.runtime.compilation import inline

INV_SQRT_2PI = 1 / math.sqrt(2 * math.pi)
LOG_TWO = math.log(2)
_MIN_EXPONENT = -708.0
_MAX_EXPONENT = 709.0
_ROUNDING_OFFSET = 1.5 * 2.0**52  # adding it leaves the nearest integer in a float's low bits
_TAIL_SCALE = 4.0


def _build_polynomial(function: Callable[..., Any], degree: int, lower: float, upper: float) -> Any:
    """Return the Chebyshev interpolant of `function`, in Estrin's scheme for low latency."""
    interpolant = Chebyshev.interpolate(function, degree, domain=(lower, upper))
    coefficients = interpolant.convert(kind=Polynomial).coef

    @intrinsic
    def evaluate_polynomial(typing_context: Any, x: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            power = arguments[0]
            flags = ["contract"]
            terms = [ir.DoubleType()(float(coefficient)) for coefficient in coefficients]
            while len(terms) > 1:
                pairs = zip(terms[::2], terms[1::2], strict=False)
                unpaired = terms[len(terms) // 2 * 2 :]
                terms = [
                    builder.fadd(even, builder.fmul(odd, power, flags=flags), flags=flags)
                    for even, odd in pairs
                ]
                terms += unpaired
                power = builder.fmul(power, power)
            return terms[0]

        return numba.float64(numba.float64), generate_code

    return evaluate_polynomial


def _compute_tail_ratio(u: np.ndarray) -> np.ndarray:
    """Return `scaled_tail(x) / weight`, where weight = (u + 1) / 2 = 4 / (4 + x)."""
    weight = (u + 1) / 2
    return erfcx(_TAIL_SCALE * (1 / weight - 1) / math.sqrt(2)) / (2 * weight)


def _compute_atanh_ratio(square: np.ndarray) -> np.ndarray:
    """Return 2 atanh(r) / r, where `square` is r^2."""
    return 2 * np.arctanh(np.sqrt(square)) / np.sqrt(square)


_approximate_exprel = _build_polynomial(exprel, 9, -LOG_TWO / 2, LOG_TWO / 2)
_approximate_atanh_ratio = _build_polynomial(_compute_atanh_ratio, 7, 0, 0.0295)
_approximate_tail_ratio = _build_polynomial(_compute_tail_ratio, 19, -1, 1)


@inline
def _view_as_int(x: float) -> int:
    return int(np.float64(x).view(np.int64))


@inline
def _view_as_float(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@inline
def exp(x: float) -> float:
    """Return the exponential function, to 15 digits.

    Parameters
    ----------
    x
        The exponent.

    Returns
    -------
    float
        e^x; exactly 0 below -708, and 8e307 above 709.
    """
    clamped = _MAX_EXPONENT if x > _MAX_EXPONENT else x
    shifted = clamped * (1 / LOG_TWO) + _ROUNDING_OFFSET
    remainder = clamped - (shifted - _ROUNDING_OFFSET) * LOG_TWO
    mantissa = 1 + remainder * _approximate_exprel(remainder)
    value = mantissa * _view_as_float((_view_as_int(shifted) + 1023) << 52)
    return 0.0 if x < _MIN_EXPONENT else value


@inline
def log(x: float) -> float:
    """Return the natural logarithm, to 15 digits.

    Parameters
    ----------
    x
        A finite number.

    Returns
    -------
    float
        ln(x), or -inf at or below 0.
    """
    exponent = (_view_as_int(x) - _view_as_int(math.sqrt(0.5))) >> 52
    mantissa = _view_as_float(_view_as_int(x) - (exponent << 52))  # between 0.71 and 1.41
    ratio = (mantissa - 1) / (mantissa + 1)
    value = np.int32(exponent) * LOG_TWO + ratio * _approximate_atanh_ratio(ratio * ratio)
    return value if x > 0 else -math.inf


@inline
def scaled_tail(x: float) -> float:
    """Return the normal tail probability without the factor that underflows.

    Parameters
    ----------
    x
        A z-score of at least 0.

    Returns
    -------
    float
        Phi(-x) exp(x^2 / 2).
    """
    weight = _TAIL_SCALE / (_TAIL_SCALE + x)
    return weight * _approximate_tail_ratio(2 * weight - 1)


@inline
def normal_cdf(x: float) -> float:
    """Return the standard normal cumulative distribution function.

    Parameters
    ----------
    x
        A z-score.

    Returns
    -------
    float
        Phi(x).
    """
    tail = scaled_tail(abs(x)) * exp(-0.5 * x * x)
    return tail if x < 0 else 1 - tail


@inline
def normal_pdf(x: float) -> float:
    """Return the standard normal density.

    Parameters
    ----------
    x
        A z-score.

    Returns
    -------
    float
        exp(-x^2 / 2) / sqrt(2 pi).
    """
    return INV_SQRT_2PI * exp(-0.5 * x * x)
