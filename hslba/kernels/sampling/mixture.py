"""A mixture of Student-t distributions that approximates each block's conditional posterior.

A component is x = mean + C y, with C lower triangular and y standard Student-t. It is both a
metric for Hamiltonian trajectories and a proposal for jumps between modes. Coordinates beyond the
size of C have a diagonal metric; such a block has one component and makes no jumps.
"""

import math
from dataclasses import dataclass

from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.pointers import IntPointer, Pointer, offset_pointer
from hslba.kernels.runtime.structs import (
    FloatArray,
    FloatArray2D,
    FloatArray3D,
    IndexArray,
    IntArray,
    NativeStruct,
)
from hslba.kernels.runtime.vectors import add_scaled_vector, compute_dot_product, copy_vector
from hslba.kernels.sampling.random_numbers import draw_normals, draw_uniform

DEGREES_OF_FREEDOM = 8  # even, so that the chi-squared draw is a sum of exponentials


@dataclass(frozen=True, eq=False)
class Mixtures(NativeStruct):
    """The components of all blocks, concatenated."""

    component_offsets: IntArray  # (block + 1,)
    weights: FloatArray  # (component,): they sum to 1 within a block
    means: FloatArray2D  # (component, coordinate), where the conditioning coordinates are 0
    conditioning_indices: IndexArray  # the coordinates of the position that the means follow
    slopes: FloatArray3D  # (component, conditioning, coordinate)
    factors: FloatArray3D  # (component, coordinate, coordinate): C
    log_determinants: FloatArray  # (component,): of C
    scales: FloatArray  # the diagonal metric of the coordinates beyond the size of C


@inline
def compute_conditional_mean(
    mixtures: Mixtures, component: int, position: Pointer, out: Pointer
) -> None:
    """Write a component's mean, given the conditioning coordinates of `position`."""
    size = mixtures.means.shape[1]
    conditioning_count = mixtures.conditioning_indices.size
    copy_vector(out, offset_pointer(mixtures.means, component * size), size)
    for k in range(conditioning_count):
        slopes = offset_pointer(mixtures.slopes, (component * conditioning_count + k) * size)
        add_scaled_vector(out, position[mixtures.conditioning_indices[k]], slopes, size)


@inline
def get_factor(mixtures: Mixtures, component: int) -> Pointer:
    """Return a pointer to a component's C, by rows."""
    return offset_pointer(mixtures.factors, component * mixtures.factors.shape[1] ** 2)


@inline
def add_factor_product(
    out: Pointer, scale: float, factor: Pointer, vector: Pointer, size: int
) -> None:
    """Add `scale` * C * `vector` to `out`."""
    for i in range(size):
        out[i] += scale * compute_dot_product(offset_pointer(factor, i * size), vector, i + 1)


@inline
def standardize_point(
    factor: Pointer, mean: Pointer, point: Pointer, out: Pointer, size: int
) -> float:
    """Write y = C^-1 (`point` - `mean`), and return its squared norm."""
    for i in range(size):
        row = offset_pointer(factor, i * size)
        out[i] = (point[i] - mean[i] - compute_dot_product(row, out, i)) / row[i]
    return compute_dot_product(out, out, size)


@inline
def compute_responsibilities(
    mixtures: Mixtures, block: int, means: Pointer, point: Pointer, scratch: Pointer, out: Pointer
) -> float:
    """Write each component's probability given `point`; return the unnormalized log density.

    `means` holds the block's conditional means, as (component, coordinate).
    """
    size = mixtures.means.shape[1]
    first = mixtures.component_offsets[block]
    count = mixtures.component_offsets[block + 1] - first
    maximum = -math.inf
    for k in range(count):
        mean = offset_pointer(means, k * size)
        squared_norm = standardize_point(
            get_factor(mixtures, first + k), mean, point, scratch, size
        )
        log_kernel = math.log1p(squared_norm / DEGREES_OF_FREEDOM)
        out[k] = -0.5 * (DEGREES_OF_FREEDOM + size) * log_kernel
        out[k] -= mixtures.log_determinants[first + k]
        maximum = max(maximum, out[k])
    total = 0.0
    for k in range(count):
        out[k] = mixtures.weights[first + k] * math.exp(out[k] - maximum)
        total += out[k]
    for k in range(count):
        out[k] /= total
    return maximum + math.log(total)


@inline
def draw_standard_student_t(stream: IntPointer, out: Pointer, size: int) -> None:
    """Write one draw of the spherical Student-t distribution."""
    draw_normals(stream, out, size)
    product = 1.0
    for _ in range(DEGREES_OF_FREEDOM // 2):
        product *= draw_uniform(stream)
    scale = math.sqrt(DEGREES_OF_FREEDOM / (-2 * math.log(product)))
    for i in range(size):
        out[i] *= scale
