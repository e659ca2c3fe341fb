"""Cells: the distinct rows of each parameter's design, so that only the kernel visits trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from hslba.kernels.likelihood.linear_predictors import (
    SparseDesign,
    compute_theta,
    compute_theta_draws,
)
from hslba.specification.design.coefficients import CoefficientLayout
from hslba.specification.design.design_matrices import Design, DesignMatrix
from hslba.specification.parameters.state_parameters import StateParameter, group_by_simplex
from hslba.specification.trials.column_parsing import factorize_rows
from hslba.specification.trials.predictor_data import PredictorData

_MIN_MEAN_SEGMENT_LENGTH = 16  # for shorter segments, gathering each cell's coefficient is faster


class _Summand(NamedTuple):
    """One summand of a parameter's linear predictor: in each cell, a coefficient times a value."""

    state_parameter: StateParameter
    coefficient_indices: np.ndarray  # (cell,)
    values: np.ndarray  # (cell,)


@dataclass(frozen=True, eq=False)
class CellIndex:
    """The index into `theta` of each parameter's value on each trial."""

    theta_indices: dict[StateParameter, np.ndarray]  # (the parameter's cell,)
    # (trial,) indices into the parameter's cells; several parameters may share one array
    trial_to_cell: dict[StateParameter, np.ndarray]
    cell_count: int  # the length of `theta`

    def get_trial_theta_indices(self, state_parameter: StateParameter) -> np.ndarray:
        """Return the (trial,) indices into `theta` of the parameter's values."""
        return self.theta_indices[state_parameter][self.trial_to_cell[state_parameter]]

    def get_representative_trials(self, state_parameter: StateParameter) -> np.ndarray:
        """Return the index of one trial in each of the parameter's cells."""
        trial_to_cell = self.trial_to_cell[state_parameter]
        trial_indices = np.empty(self.theta_indices[state_parameter].size, int)
        trial_indices[trial_to_cell] = np.arange(trial_to_cell.size)
        return trial_indices


class _ArrayPool:
    """Concatenated arrays, with duplicates stored once so that the kernel reads them from cache."""

    def __init__(self, dtype: type) -> None:
        self._dtype = dtype
        self._size = 0
        self._offsets: dict[bytes, int] = {}

    def add_array(self, array: np.ndarray) -> int:
        """Store `array` unless it is a duplicate, and return its offset."""
        offset = self._offsets.setdefault(array.astype(self._dtype).tobytes(), self._size)
        self._size = max(self._size, offset + array.size)
        return offset

    def to_numpy(self) -> np.ndarray:
        return np.frombuffer(b"".join(self._offsets), self._dtype)


class CellDesign:
    """The map from coefficients to `theta`, each parameter's natural-scale value in each cell.

    `theta` is ordered by participant, then by parameter. No cell is shared between participants,
    so each can be evaluated alone.

    Parameters
    ----------
    state_parameters
        All of the model's parameters, estimated and fixed.
    designs
        The design of each estimated parameter.
    layout
        The layout of the coefficient vector.
    predictor_data
        The trials' predictors.
    """

    def __init__(
        self,
        state_parameters: Sequence[StateParameter],
        designs: Mapping[StateParameter, Design],
        layout: CoefficientLayout,
        predictor_data: PredictorData,
    ) -> None:
        trials = predictor_data.trials
        self._coefficient_count = layout.coefficient_count
        self._summands: list[_Summand] = []
        self._simplexes = group_by_simplex(state_parameters)
        matrices = {matrix for design in designs.values() for matrix in design.matrices}
        evaluated = {matrix: matrix.evaluate_rows(predictor_data) for matrix in matrices}
        cells_by_designs: dict[frozenset[Design], tuple[np.ndarray, np.ndarray]] = {}
        trial_to_cell = {}
        cell_to_participant = {}

        for simplex in self._simplexes:  # its parameters share a link, and so their cells
            simplex_designs = [designs[item] for item in simplex if item.is_estimated]
            cache_key = frozenset(simplex_designs)
            if cache_key not in cells_by_designs:
                keys = [trials.participant_index]
                for design in simplex_designs:
                    keys += _get_trial_levels(design, layout)
                for design in simplex_designs:
                    keys += [evaluated[matrix][0] for matrix in design.matrices]
                cells_by_designs[cache_key] = factorize_rows(keys, len(trials))
            cells, representatives = cells_by_designs[cache_key]
            for item in simplex:
                trial_to_cell[item] = cells
                cell_to_participant[item] = trials.participant_index[representatives]
                if item.is_estimated:
                    self._add_summands(item, designs[item], layout, evaluated, representatives)
        self._cell_offsets, theta_indices = _assign_theta_indices(cell_to_participant)
        cell_count = int(self._cell_offsets[-1])
        self.cell_index = CellIndex(theta_indices, trial_to_cell, cell_count)

    @cached_property
    def matrix(self) -> scipy.sparse.csr_array:
        """(cell, coefficient): the linear predictors are `matrix @ coefficients`."""
        theta_indices = self.cell_index.theta_indices
        rows = np.concatenate([theta_indices[item.state_parameter] for item in self._summands])
        columns = np.concatenate([item.coefficient_indices for item in self._summands])
        values = np.concatenate([item.values for item in self._summands])
        shape = self.cell_index.cell_count, self._coefficient_count
        matrix = scipy.sparse.csr_array((values, (rows, columns)), shape)
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def sparse_design(self) -> SparseDesign:
        """`matrix`, the fixed values and the links, as the kernel reads them."""
        cell_offsets = self._cell_offsets
        baseline = np.zeros(self.cell_index.cell_count)
        for state_parameter, indices in self.cell_index.theta_indices.items():
            baseline[indices] = state_parameter.value or 0.0
        value_pool = _ArrayPool(float)
        index_pool = _ArrayPool(int)
        sparse_segments = _sort_segments(self._build_sparse_segments(value_pool, index_pool))
        link_segments = _sort_segments(self._build_link_segments())
        segment_offsets = np.searchsorted(sparse_segments[:, 0], cell_offsets)
        link_offsets = np.searchsorted(link_segments[:, 0], cell_offsets)
        return SparseDesign(
            participant_offsets=np.column_stack([cell_offsets, segment_offsets, link_offsets]),
            max_cell_count=int(np.diff(cell_offsets).max()),
            baseline=baseline,
            sparse_segments=sparse_segments,
            values=value_pool.to_numpy(),
            coefficient_indices=index_pool.to_numpy(),
            link_segments=link_segments,
        )

    def compute_theta(self, coefficients: np.ndarray) -> np.ndarray:
        """Return (..., cell) natural-scale values from (..., coefficient) `coefficients`."""
        vectors = np.ascontiguousarray(coefficients, float).reshape(-1, self._coefficient_count)
        theta = np.empty((len(vectors), self.cell_index.cell_count))
        compute_theta_draws(
            self.sparse_design, compute_theta.address, vectors, vectors.shape[1], theta, len(theta)
        )
        return theta.reshape(*coefficients.shape[:-1], -1)

    def _add_summands(
        self,
        state_parameter: StateParameter,
        design: Design,
        layout: CoefficientLayout,
        evaluated: Mapping[DesignMatrix, tuple[np.ndarray, np.ndarray]],
        representative_trials: np.ndarray,
    ) -> None:
        """Append the summands of every term of `design`, in the cells of the given trials."""
        # The fixed effects are treated as a group with one level.
        cell_levels = [np.zeros(representative_trials.size, int)]
        cell_levels += [item[representative_trials] for item in _get_trial_levels(design, layout)]
        matrix_indices = map(np.atleast_2d, layout.matrix_indices[state_parameter])
        for matrix, indices, levels in zip(
            design.matrices, matrix_indices, cell_levels, strict=True
        ):
            trial_to_row, rows = evaluated[matrix]
            cell_to_row = trial_to_row[representative_trials]
            for term in matrix.terms:
                term_values = rows[:, term.columns]
                term_indices = indices[:, term.columns]
                column_count = term_values.shape[1]
                columns: Sequence[int | np.ndarray] = range(column_count)
                if column_count > 2 and np.count_nonzero(term_values, axis=1).max() == 1:
                    # A factor with many levels needs one summand: each cell's nonzero column.
                    columns = [np.argmax(term_values != 0, axis=1)[cell_to_row]]
                self._summands += [
                    _Summand(state_parameter, term_indices[levels, j], term_values[cell_to_row, j])
                    for j in columns
                ]

    def _get_participant_offsets(self, state_parameter: StateParameter) -> np.ndarray:
        """Return the (participant + 1,) offsets into the parameter's own cells."""
        return np.searchsorted(self.cell_index.theta_indices[state_parameter], self._cell_offsets)

    def _build_sparse_segments(self, value_pool: _ArrayPool, index_pool: _ArrayPool) -> np.ndarray:
        """Return the rows of `SparseDesign.sparse_segments`, and fill the pools that they index."""
        segments = []
        for state_parameter, indices, values in self._summands:
            offsets = self._get_participant_offsets(state_parameter)
            cell_counts = np.diff(offsets)
            is_run_start = np.diff(indices, prepend=-1) != 0  # of a run of one coefficient
            is_run_start[offsets[:-1]] = True
            run_counts = np.add.reduceat(is_run_start, offsets[:-1], dtype=int)
            is_gathered = (run_counts > 1) & (cell_counts < _MIN_MEAN_SEGMENT_LENGTH * run_counts)
            is_cell_gathered = np.repeat(is_gathered, cell_counts)
            is_run_start &= ~is_cell_gathered
            is_run_start[offsets[:-1]] = True
            starts = np.flatnonzero(is_run_start)
            references = indices[starts]
            if is_gathered.any():
                index_offsets = index_pool.add_array(indices) + starts
                references = np.where(is_cell_gathered[starts], ~index_offsets, references)
            if (values == values[0]).all():  # one short array then serves every segment
                value_offsets = np.full(
                    starts.size, value_pool.add_array(values[: cell_counts.max()])
                )
            else:
                value_offsets = value_pool.add_array(values) + starts
            theta_starts = self.cell_index.theta_indices[state_parameter][starts]
            lengths = np.diff(starts, append=indices.size)
            segments.append(np.column_stack([theta_starts, lengths, value_offsets, references]))
        return np.concatenate(segments)

    def _build_link_segments(self) -> np.ndarray:
        """Return the rows of `SparseDesign.link_segments`."""
        segments = []
        for simplex in self._simplexes:
            if any(item.is_estimated for item in simplex):
                offsets = self._get_participant_offsets(simplex[0])
                theta_starts = self.cell_index.theta_indices[simplex[0]][offsets[:-1]]
                columns = (
                    theta_starts,
                    np.diff(offsets),
                    simplex[0].parameter.link.code,
                    len(simplex),
                )
                segments.append(np.column_stack(np.broadcast_arrays(*columns)))
        return np.concatenate(segments)


def _get_trial_levels(design: Design, layout: CoefficientLayout) -> list[np.ndarray]:
    """Return the (trial,) level indices of each of the design's groups."""
    return [
        layout.grouping_factors[frozenset(group.factor_columns)].trial_to_level
        for group in design.groups
    ]


def _sort_segments(segments: np.ndarray) -> np.ndarray:
    """Sort `segments` by first cell, keeping the order of summation within a cell."""
    return segments[np.argsort(segments[:, 0], kind="stable")]


def _assign_theta_indices(
    cell_to_participant: dict[StateParameter, np.ndarray],
) -> tuple[np.ndarray, dict[StateParameter, np.ndarray]]:
    """Return the (participant + 1,) offsets into `theta`, and each parameter's indices into it."""
    participants = np.concatenate(list(cell_to_participant.values()))
    theta_indices = np.empty_like(participants)
    theta_indices[np.argsort(participants, kind="stable")] = np.arange(participants.size)
    stops = np.cumsum([cells.size for cells in cell_to_participant.values()])
    return (
        np.append(0, np.cumsum(np.bincount(participants))),
        dict(zip(cell_to_participant, np.split(theta_indices, stops[:-1]), strict=True)),
    )
