"""Arithmetic on *encoded* probabilities: linear, or logarithms if `use_log_space`.

`use_log_space` is a compile-time constant in every caller, so only one branch is compiled.
"""

from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.pointers import Pointer
from hslba.kernels.runtime.special_functions import exp, log

_MAX_LOG_DIFFERENCE = 37.0  # a term whose logarithm is this far below another's is lost in rounding


@inline
def encode_probability(probability: float, use_log_space: bool) -> float:
    """Convert a linear probability to its encoding."""
    return log(probability) if use_log_space else probability


@inline
def decode_probability(encoded: float, use_log_space: bool) -> float:
    """Convert an encoded probability to the linear scale."""
    return exp(encoded) if use_log_space else encoded


@inline
def multiply_probabilities(left: float, right: float, use_log_space: bool) -> float:
    """Return the encoded product of two encoded probabilities."""
    return left + right if use_log_space else left * right


@inline
def multiply_by_linear(encoded: float, factor: float, use_log_space: bool) -> float:
    """Return the encoded product of an encoded probability and a linear `factor`."""
    return multiply_probabilities(encoded, encode_probability(factor, use_log_space), use_log_space)


@inline
def decode_product(left: float, right: float, use_log_space: bool) -> float:
    """Return the linear product of two encoded probabilities."""
    return decode_probability(multiply_probabilities(left, right, use_log_space), use_log_space)


@inline
def _compute_log_add_exp(left: float, right: float) -> float:
    larger = max(left, right)
    difference = abs(left - right)
    return larger + log(1 + exp(-difference)) if difference < _MAX_LOG_DIFFERENCE else larger


@inline
def compute_weighted_sum(
    encoded: Pointer, weights: Pointer, stride: int, count: int, use_log_space: bool
) -> float:
    """Return the encoded sum of `encoded[i]` times the linear `weights[i * stride]`."""
    total = multiply_by_linear(encoded[0], weights[0], use_log_space)
    for i in range(1, count):
        term = multiply_by_linear(encoded[i], weights[i * stride], use_log_space)
        total = _compute_log_add_exp(total, term) if use_log_space else total + term
    return total


@inline
def compute_linear_sum(encoded: Pointer, count: int, use_log_space: bool) -> float:
    """Return the linear sum of `count` encoded probabilities."""
    total = decode_probability(encoded[0], use_log_space)
    for i in range(1, count):
        total += decode_probability(encoded[i], use_log_space)
    return total
