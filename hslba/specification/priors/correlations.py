"""Conversion between the partial correlations that are sampled and the reported correlations.

Both are stored on the last axis, as the strict lower triangle of a matrix in row-major order.
"""

from types import ModuleType
from typing import Any

import numpy as np


def count_effects(pair_count: int) -> int:
    """Return the dimension of a correlation matrix with `pair_count` distinct correlations."""
    return round((1 + np.sqrt(1 + 8 * pair_count)) / 2)


def _unpack_triangle(triangle: Any, effect_count: int, xp: ModuleType = np) -> Any:
    """Return the strictly lower triangular matrix whose entries are `triangle`."""
    # A gather and a mask, because PyTensor has no item assignment.
    pair_indices = np.zeros((effect_count, effect_count), int)
    rows, columns = np.tril_indices(effect_count, -1)
    pair_indices[rows, columns] = np.arange(rows.size)
    return xp.where(np.tri(effect_count, k=-1, dtype=bool), triangle[..., pair_indices], 0.0)


def _pack_triangle(matrix: np.ndarray) -> np.ndarray:
    """Return the strict lower triangle of `matrix` in row-major order."""
    return matrix[..., *np.tril_indices(matrix.shape[-1], -1)]


def compute_cholesky_factor(
    partial_correlations: Any, effect_count: int | None = None, xp: ModuleType = np
) -> Any:
    """Compute the lower Cholesky factor of a correlation matrix.

    Parameters
    ----------
    partial_correlations : (..., pair) array
        The canonical partial correlations.
    effect_count
        The matrix's dimension. Required for a symbolic tensor, whose shape is unknown.
    xp
        The array namespace: `numpy` or `pytensor.tensor`.

    Returns
    -------
    (..., effect, effect) array
    """
    if effect_count is None:
        effect_count = count_effects(partial_correlations.shape[-1])
    matrix = _unpack_triangle(partial_correlations, effect_count, xp)
    complements = xp.sqrt(1 - matrix**2)
    remaining_norms = xp.cumprod(complements, axis=-1) / complements
    return (matrix + np.eye(effect_count)) * remaining_norms


def convert_to_correlations(partial_correlations: np.ndarray) -> np.ndarray:
    """Convert (..., pair) partial correlations to correlations."""
    factor = np.ascontiguousarray(compute_cholesky_factor(partial_correlations))
    return _pack_triangle(factor @ factor.swapaxes(-1, -2))


def convert_to_partial_correlations(correlations: np.ndarray) -> np.ndarray:
    """Convert (..., pair) correlations; raise `LinAlgError` unless they are positive definite."""
    effect_count = count_effects(correlations.shape[-1])
    lower = _unpack_triangle(correlations, effect_count)
    factor = np.linalg.cholesky(lower + lower.swapaxes(-1, -2) + np.eye(effect_count))
    remaining_norms = np.sqrt(np.cumsum(factor[..., ::-1] ** 2, axis=-1)[..., ::-1])
    return _pack_triangle(factor) / _pack_triangle(remaining_norms)
