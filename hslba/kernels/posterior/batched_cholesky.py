"""The Cholesky factorization of one small matrix per level, and its gradient.

Matrices are (row, column, level) and vectors (row, level), so each step vectorizes over levels.
"""

import math

from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.pointers import Pointer, slice_pointer
from hslba.kernels.runtime.vectors import multiply_vector, subtract_products


@inline
def get_levels(values: Pointer, index: int, level_count: int) -> Pointer:
    """Return the (level,) values of a vector's element, or of a matrix's flat element, `index`."""
    return slice_pointer(values, index * level_count, level_count)


@inline
def factorize_matrices(
    cholesky: Pointer, inverse_diagonal: Pointer, row_count: int, level_count: int
) -> None:
    """Overwrite the matrices in `cholesky` with their factors' strictly lower triangles.

    The reciprocals of the factors' diagonals go to `inverse_diagonal`.
    """
    for i in range(row_count):
        for j in range(i + 1):
            entry = get_levels(cholesky, i * row_count + j, level_count)
            for k in range(j):
                left = get_levels(cholesky, i * row_count + k, level_count)
                right = get_levels(cholesky, j * row_count + k, level_count)
                subtract_products(entry, left, right, level_count)
            inverse = get_levels(inverse_diagonal, j, level_count)
            if j < i:
                multiply_vector(entry, inverse, level_count)
            else:
                for level in range(level_count):
                    inverse[level] = 1 / math.sqrt(entry[level])


@inline
def backpropagate_factorization(
    cholesky: Pointer,
    inverse_diagonal: Pointer,
    d_cholesky: Pointer,
    row_count: int,
    level_count: int,
) -> None:
    """Overwrite `d_cholesky` with the gradient for the factorized matrices' lower triangles."""
    for i in range(row_count - 1, -1, -1):
        for j in range(i, -1, -1):
            d_entry = get_levels(d_cholesky, i * row_count + j, level_count)
            multiply_vector(d_entry, get_levels(inverse_diagonal, j, level_count), level_count)
            if j < i:
                entry = get_levels(cholesky, i * row_count + j, level_count)
                d_diagonal = get_levels(d_cholesky, j * row_count + j, level_count)
                subtract_products(d_diagonal, d_entry, entry, level_count)
            else:
                for level in range(level_count):
                    d_entry[level] *= 0.5
            for k in range(j):
                left = get_levels(cholesky, i * row_count + k, level_count)
                right = get_levels(cholesky, j * row_count + k, level_count)
                d_left = get_levels(d_cholesky, i * row_count + k, level_count)
                d_right = get_levels(d_cholesky, j * row_count + k, level_count)
                subtract_products(d_left, d_entry, right, level_count)
                subtract_products(d_right, d_entry, left, level_count)
