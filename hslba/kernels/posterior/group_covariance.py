"""The multivariate normal distribution of a grouping factor's effects, as a precision matrix."""

import math
from dataclasses import dataclass

from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.pointers import Pointer, slice_pointer
from hslba.kernels.runtime.structs import FloatArray, IntArray, NativeStruct
from hslba.kernels.runtime.vectors import fill_vector

#: The (effect, effect) matrices of the workspace: the precision, the covariance's Cholesky factor,
#: that factor's inverse, the symmetric gradient with respect to the precision, and scratch space.
PRECISION, _CHOLESKY, _INVERSE_CHOLESKY, D_PRECISION, _SCRATCH = range(5)
MATRIX_COUNT = 5


@dataclass(frozen=True, eq=False)
class GroupCovariance(NativeStruct):
    """The standard deviations and partial correlations of one grouping factor's effects."""

    sd_indices: IntArray  # (effect,): the coefficient that is its SD, or -1 if that is fixed
    fixed_sds: FloatArray  # (effect,): the SD where it is fixed
    # The first coefficient of the partial correlations, a lower triangle by rows; -1 for none.
    partial_correlation_start: int


@inline
def get_matrix(covariance: GroupCovariance, workspace: Pointer, index: int) -> Pointer:
    """Return the matrix `index`, such as `PRECISION`, of the workspace."""
    entry_count = covariance.sd_indices.size * covariance.sd_indices.size
    return slice_pointer(workspace, index * entry_count, entry_count)


@inline
def get_nonzero_columns(covariance: GroupCovariance, effect: int) -> range:
    """Return the columns of the precision's row `effect` that can differ from 0."""
    if covariance.partial_correlation_start >= 0:
        return range(covariance.sd_indices.size)
    return range(effect, effect + 1)


@inline
def _get_group_sd(covariance: GroupCovariance, coefficients: Pointer, effect: int) -> float:
    index = covariance.sd_indices[effect]
    return coefficients[index] if index >= 0 else covariance.fixed_sds[effect]


@inline
def compute_precision(
    covariance: GroupCovariance, coefficients: Pointer, workspace: Pointer
) -> float:
    """Write the first three matrices of `workspace`; return log(det(precision)) / 2."""
    n = covariance.sd_indices.size  # the matrices are n x n
    fill_vector(workspace, 0.0, 3 * n * n)
    precision = get_matrix(covariance, workspace, PRECISION)
    cholesky = get_matrix(covariance, workspace, _CHOLESKY)
    inverse = get_matrix(covariance, workspace, _INVERSE_CHOLESKY)
    half_log_determinant = 0.0
    for i in range(n):
        remaining_norm = _get_group_sd(covariance, coefficients, i)
        start = 0 if covariance.partial_correlation_start >= 0 else i
        for j in range(start, i):
            correlation = coefficients[covariance.partial_correlation_start + i * (i - 1) // 2 + j]
            cholesky[i * n + j] = remaining_norm * correlation
            remaining_norm *= math.sqrt(1 - correlation * correlation)
        cholesky[i * n + i] = remaining_norm
        inverse[i * n + i] = 1 / remaining_norm
        half_log_determinant -= math.log(remaining_norm)
        for j in range(start, i):
            for k in range(j, i):
                inverse[i * n + j] -= cholesky[i * n + k] * inverse[k * n + j] / remaining_norm
        for j in range(start, i + 1):
            for k in range(start, i + 1):
                precision[j * n + k] += inverse[i * n + j] * inverse[i * n + k]
    return half_log_determinant


@inline
def backpropagate_precision(
    covariance: GroupCovariance,
    coefficients: Pointer,
    workspace: Pointer,
    level_count: int,
    d_coefficients: Pointer,
) -> None:
    """Backpropagate through `compute_precision`, adding to `d_coefficients`.

    The inputs are the matrix `D_PRECISION` and `level_count` half log determinants.
    """
    n = covariance.sd_indices.size  # the matrices are n x n
    precision = get_matrix(covariance, workspace, PRECISION)
    cholesky = get_matrix(covariance, workspace, _CHOLESKY)
    inverse = get_matrix(covariance, workspace, _INVERSE_CHOLESKY)
    d_precision = get_matrix(covariance, workspace, D_PRECISION)
    product = get_matrix(covariance, workspace, _SCRATCH)
    if covariance.partial_correlation_start < 0:
        for i in range(n):
            if covariance.sd_indices[i] >= 0:
                d_log_sd = -2 * d_precision[i * n + i] * precision[i * n + i] - level_count
                d_coefficients[covariance.sd_indices[i]] += d_log_sd * inverse[i * n + i]
        return
    # With precision P = W'W and W the inverse of the factor, the factor's gradient is -2 P dP W'.
    fill_vector(product, 0.0, n * n)
    for i in range(n):
        for j in range(n):
            for k in range(j + 1):
                product[i * n + j] += d_precision[i * n + k] * inverse[j * n + k]
    for i in range(n):
        d_log_norm = 0.0  # the gradient with respect to log(remaining_norm)
        for j in range(i, -1, -1):
            d_entry = 0.0
            for k in range(n):
                d_entry -= 2 * precision[i * n + k] * product[k * n + j]
            if j == i:
                d_log_norm = d_entry * cholesky[i * n + i] - level_count
                remaining_norm = cholesky[i * n + i]
            else:
                index = covariance.partial_correlation_start + i * (i - 1) // 2 + j
                correlation = coefficients[index]
                complement = 1 - correlation * correlation
                remaining_norm /= math.sqrt(complement)
                d_coefficients[index] += (
                    d_entry * remaining_norm - d_log_norm * correlation / complement
                )
                d_log_norm += d_entry * cholesky[i * n + j]
        if covariance.sd_indices[i] >= 0:
            group_sd = _get_group_sd(covariance, coefficients, i)
            d_coefficients[covariance.sd_indices[i]] += d_log_norm / group_sd
