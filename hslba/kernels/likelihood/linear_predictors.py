"""From coefficients to each parameter's natural-scale value in each cell, and the gradient."""

from dataclasses import dataclass
from enum import IntEnum

from hslba.kernels.runtime.compilation import CFunction, inline
from hslba.kernels.runtime.pointers import Pointer, call_address, offset_pointer
from hslba.kernels.runtime.special_functions import exp
from hslba.kernels.runtime.structs import FloatArray, IndexArray, IntArray2D, NativeStruct
from hslba.kernels.runtime.vectors import (
    add_scaled_vector,
    compute_dot_product,
    copy_vector,
    multiply_vector,
    scatter_products,
)

#: The columns of `SparseDesign.participant_offsets`.
CELL, _SPARSE_SEGMENT, _LINK_SEGMENT = range(3)


class LinkCode(IntEnum):
    """The link functions, as compiled code identifies them."""

    IDENTITY = 0
    LOG = 1
    LOGIT = 2


@dataclass(frozen=True, eq=False)
class SparseDesign(NativeStruct):
    """A sparse design matrix, as segments of consecutive cells so that its products vectorize."""

    # (participant + 1, 3): the first cell, sparse segment and link segment
    participant_offsets: IntArray2D
    max_cell_count: int  # of a participant
    baseline: FloatArray  # (cell,): a fixed parameter's value, or 0
    # (segment, 4): first cell, cell count, offset in `values`, and the one coefficient that it
    # multiplies or ~offset in `coefficient_indices` of a coefficient per cell
    sparse_segments: IntArray2D
    values: FloatArray
    coefficient_indices: IndexArray
    # (segment, 4): first cell, cell count, LinkCode, and the number of consecutive blocks of that
    # many cells that form one simplex
    link_segments: IntArray2D


@inline
def _get_sparse_segment(
    design: SparseDesign, index: int, cells: Pointer
) -> tuple[Pointer, int, Pointer, int]:
    """Return a segment's part of `cells`, its cell count, its values and its coefficient."""
    segment = offset_pointer(design.sparse_segments, 4 * index)
    values = offset_pointer(design.values, segment[2])
    return offset_pointer(cells, segment[0]), segment[1], values, segment[3]


@inline
def _get_link_segment(design: SparseDesign, index: int) -> tuple[int, int, int, int]:
    """Return a segment's first cell, cell count, link code and block count."""
    segment = offset_pointer(design.link_segments, 4 * index)
    return segment[0], segment[1], segment[2], segment[3]


@CFunction
def compute_theta(
    design: SparseDesign, coefficients: Pointer, theta: Pointer, start: int, stop: int
) -> float:
    """Compute the linear predictors and apply the inverse links.

    Parameters
    ----------
    design
        The design matrix and the links.
    coefficients
        (coefficient,) values.
    theta
        (cell,) output of natural-scale values; only the cells of these participants are written.
    start, stop
        The half-open range of participant indices.

    Returns
    -------
    float
        Always 0.
    """
    offsets = design.participant_offsets
    first_cell = offsets[start, CELL]
    baseline = offset_pointer(design.baseline, first_cell)
    copy_vector(offset_pointer(theta, first_cell), baseline, offsets[stop, CELL] - first_cell)
    for segment in range(offsets[start, _SPARSE_SEGMENT], offsets[stop, _SPARSE_SEGMENT]):
        eta, count, values, coefficient_reference = _get_sparse_segment(design, segment, theta)
        if coefficient_reference >= 0:
            add_scaled_vector(eta, coefficients[coefficient_reference], values, count)
        else:
            indices = offset_pointer(design.coefficient_indices, ~coefficient_reference)
            for i in range(count):
                eta[i] += coefficients[indices[i]] * values[i]
    for segment in range(offsets[start, _LINK_SEGMENT], offsets[stop, _LINK_SEGMENT]):
        cell, count, link_code, block_count = _get_link_segment(design, segment)
        eta = offset_pointer(theta, cell)
        if link_code == LinkCode.LOGIT and block_count == 1:
            for i in range(count):
                eta[i] = 1 / (1 + exp(-eta[i]))
        elif link_code != LinkCode.IDENTITY:
            for i in range(count * block_count):
                eta[i] = exp(eta[i])
        if block_count > 1:  # the multinomial logit, with the remaining outcome as reference
            for i in range(count):
                total = 1.0
                for j in range(block_count):
                    total += eta[j * count + i]
                for j in range(block_count):
                    eta[j * count + i] /= total
    return 0.0


@CFunction
def backpropagate_theta(
    design: SparseDesign,
    theta: Pointer,
    d_theta: Pointer,
    d_coefficients: Pointer,
    start: int,
    stop: int,
) -> float:
    """Backpropagate `d_theta` through `compute_theta`.

    Parameters
    ----------
    design
        The design matrix and the links.
    theta
        (cell,) values from `compute_theta`.
    d_theta
        (cell,) gradient with respect to `theta`, which is overwritten.
    d_coefficients
        (coefficient,) gradient, which is added to.
    start, stop
        The half-open range of participant indices.

    Returns
    -------
    float
        Always 0.
    """
    offsets = design.participant_offsets
    for segment in range(offsets[start, _LINK_SEGMENT], offsets[stop, _LINK_SEGMENT]):
        cell, count, link_code, block_count = _get_link_segment(design, segment)
        value = offset_pointer(theta, cell)
        d_value = offset_pointer(d_theta, cell)
        if block_count > 1:
            for i in range(count):
                mean = 0.0
                for j in range(block_count):
                    mean += d_value[j * count + i] * value[j * count + i]
                for j in range(block_count):
                    d_value[j * count + i] = (d_value[j * count + i] - mean) * value[j * count + i]
        elif link_code == LinkCode.LOGIT:
            for i in range(count):
                d_value[i] *= value[i] * (1 - value[i])
        elif link_code == LinkCode.LOG:
            multiply_vector(d_value, value, count)
    for segment in range(offsets[start, _SPARSE_SEGMENT], offsets[stop, _SPARSE_SEGMENT]):
        d_eta, count, values, coefficient_reference = _get_sparse_segment(design, segment, d_theta)
        if coefficient_reference >= 0:
            d_coefficients[coefficient_reference] += compute_dot_product(d_eta, values, count)
        else:
            indices = offset_pointer(design.coefficient_indices, ~coefficient_reference)
            scatter_products(d_coefficients, indices, d_eta, values, count)
    return 0.0


@CFunction
def compute_theta_draws(
    design: SparseDesign,
    theta_address: int,
    coefficients: Pointer,
    coefficient_count: int,
    theta: Pointer,
    draw_count: int,
) -> float:
    """Call `compute_theta`, at `theta_address`, for each row of `coefficients` and `theta`."""
    participant_count = design.participant_offsets.shape[0] - 1
    for draw in range(draw_count):
        row = offset_pointer(coefficients, draw * coefficient_count)
        out = offset_pointer(theta, draw * design.baseline.size)
        call_address(theta_address, (design, row, out, 0, participant_count))
    return 0.0
