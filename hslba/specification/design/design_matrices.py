"""A formula line's design matrices, checked for full rank and stored as their distinct rows."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg

from hslba.errors import FormulaError, HslbaError
from hslba.specification.design.components import Component
from hslba.specification.design.contrast_coding import ContrastCoding, choose_contrast_codings
from hslba.specification.formula.term_expansion import TermSet, parse_terms
from hslba.specification.trials.column_parsing import factorize_rows
from hslba.specification.trials.predictor_data import PredictorData

MAX_COLUMN_COUNT = 5000
MAX_ENTRY_COUNT = 200_000_000
_MAX_MAGNITUDE = 1e100  # of an entry, so that its square is finite
_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Term:
    """A named range of a design matrix's columns."""

    name: str
    columns: slice
    levels: tuple[str, ...] | None  # None for a single continuous column


class DesignMatrix:
    """The columns of a sum of terms.

    Parameters
    ----------
    term_set
        The parsed terms.
    predictor_data
        The fitted data, which determine levels, knots and scales for any other data too.
    uses_excluded
        Whether its values on excluded trials matter; see `PredictorData.get_values`.
    """

    def __init__(
        self, term_set: TermSet, predictor_data: PredictorData, uses_excluded: bool
    ) -> None:
        nodes = {name: node for term in term_set.terms.values() for name, node in term.items()}
        components = {
            name: Component(node, predictor_data, uses_excluded) for name, node in nodes.items()
        }
        self._components = components
        self.has_intercept = term_set.has_intercept
        self.variable_names = tuple(
            dict.fromkeys(name for item in components.values() for name in item.variable_names)
        )
        self._fitted_data = predictor_data
        self._trial_to_row, representative_trials = self._factorize_trials(predictor_data)

        products = [tuple(term) for term in term_set.terms.values()]
        max_column_count = sum(
            math.prod(components[name].column_count for name in product) for product in products
        )
        _check_size(max_column_count, representative_trials.size)
        factors = {name for name, component in components.items() if component.levels}
        self._codings = choose_contrast_codings(products, factors, self.has_intercept)
        self.terms = [Term("Intercept", slice(0, 1), None)] if self.has_intercept else []
        for coding in self._codings:
            self.terms.append(self._build_next_term(coding))
        self._rows = self._compute_rows(predictor_data, representative_trials)
        columns = map(predictor_data.find_column, self.variable_names)
        # An excluded participant keeps their level, and so their coefficients.
        if uses_excluded or predictor_data.trials.participant_column in columns:
            self._check_rank(self._rows)
        else:
            is_used = np.bincount(self._trial_to_row, predictor_data.is_included) > 0
            self._check_rank(self._rows if is_used.all() else self._rows[is_used])

    @property
    def column_count(self) -> int:
        return self.terms[-1].columns.stop if self.terms else 0

    @cached_property
    def column_names(self) -> list[str]:
        return [
            term.name if level is None else f"{term.name}[{level}]"
            for term in self.terms
            for level in term.levels or [None]
        ]

    @cached_property
    def baseline_term(self) -> Term | None:
        """The intercept, or the term of cell means that replaces it."""
        for term in self.terms:
            values = self._rows[:, term.columns]
            if self._is_indicator[term.columns].all() and (values.sum(axis=1) == 1).all():
                return term
        return None

    @cached_property
    def column_means(self) -> np.ndarray:
        """(column,): the mean over the fitted trials."""
        return self._row_weights @ self._rows

    @cached_property
    def column_scales(self) -> np.ndarray:
        """(column,): 1 for indicators, or else the SD times the root of the term's column count."""
        scales = np.ones(self.column_count)
        for term in self.terms:
            if not self._is_indicator[term.columns].all():
                means = self.column_means[term.columns]
                centered = self._rows[:, term.columns] - means
                scaled_sds = np.sqrt(self._row_weights @ centered**2 * centered.shape[1])
                scales[term.columns] = np.where(scaled_sds > 0, scaled_sds, abs(means))
        return scales

    @cached_property
    def _row_weights(self) -> np.ndarray:
        """(row,): the proportion of the fitted trials in each distinct row."""
        return np.bincount(self._trial_to_row) / self._trial_to_row.size

    @cached_property
    def _is_indicator(self) -> np.ndarray:
        """(column,): whether every value is 0 or 1."""
        return ((self._rows == 0) | (self._rows == 1)).all(axis=0)

    def evaluate_rows(self, predictor_data: PredictorData) -> tuple[np.ndarray, np.ndarray]:
        """Evaluate the matrix on fitted or new data.

        Parameters
        ----------
        predictor_data
            The trials' predictors.

        Returns
        -------
        trial_to_row : (trial,) array
            Each trial's index into `rows`.
        rows : (row, column) array
            The distinct rows.
        """
        if predictor_data is self._fitted_data:
            return self._trial_to_row, self._rows
        trial_to_row, representative_trials = self._factorize_trials(predictor_data)
        return trial_to_row, self._compute_rows(predictor_data, representative_trials)

    def _factorize_trials(self, predictor_data: PredictorData) -> tuple[np.ndarray, np.ndarray]:
        """Return each trial's distinct row, and a representative trial of each row."""
        factors_first = sorted(self._components.values(), key=lambda item: not item.levels)
        keys = [key for item in factors_first for key in item.compute_row_keys(predictor_data)]
        return factorize_rows(keys, len(predictor_data.trials))

    def _build_next_term(self, coding: ContrastCoding) -> Term:
        """Return the term of `coding`, whose columns follow those of `self.terms`."""
        components = [self._components[name] for name in coding.component_names]
        labels = [
            component.build_coding_matrix(component.name in coding.indicator_factors)[1]
            if component.levels
            else range(component.column_count)
            for component in components
            if component.column_count > 1
        ]
        levels = tuple(", ".join(map(str, level)) for level in itertools.product(*labels))
        columns = slice(self.column_count, self.column_count + len(levels))
        return Term(":".join(coding.component_names), columns, levels if labels else None)

    def _compute_rows(self, predictor_data: PredictorData, trial_indices: np.ndarray) -> np.ndarray:
        """Return the (row, column) values of the trials `trial_indices`."""
        row_count = trial_indices.size
        values_by_name = {
            name: component.compute_values(predictor_data)[trial_indices]
            for name, component in self._components.items()
        }
        blocks = [np.ones((row_count, int(self.has_intercept)))]
        for coding in self._codings:
            block = np.ones((row_count, 1))
            for name in coding.component_names:
                component = self._components[name]
                values = values_by_name[name]
                if component.levels:
                    use_indicators = name in coding.indicator_factors
                    values = component.build_coding_matrix(use_indicators)[0][values]
                with np.errstate(over="ignore"):
                    block = (block[:, :, None] * values[:, None, :]).reshape(row_count, -1)
            if not (abs(block) < _MAX_MAGNITUDE).all():
                raise FormulaError(
                    f"'{':'.join(coding.component_names)}' is too large: its magnitude must be "
                    f"below {_MAX_MAGNITUDE:g}. Scale it."
                )
            blocks.append(block)
        return np.hstack(blocks)

    def _check_rank(self, rows: np.ndarray) -> None:
        """Raise `FormulaError` for the first column of `rows` in the span of those before it."""
        if np.count_nonzero(rows, axis=1).max() <= 1 and (rows**2).any(axis=0).all():
            return  # the columns are nonzero and orthogonal
        norms = np.linalg.norm(rows, axis=0)
        (triangle,) = scipy.linalg.qr(rows / np.where(norms > 0, norms, 1), mode="raw")[1:]
        residual_norms = np.pad(np.abs(np.diag(triangle)), (0, self.column_count))
        is_dependent = residual_norms[: self.column_count] < _RANK_TOLERANCE
        if is_dependent.any():
            name = self.column_names[int(np.argmax(is_dependent))]
            raise FormulaError(
                f"the design is rank-deficient: '{name}' is empty, constant or collinear with "
                "earlier terms. Remove a term."
            )


def _check_size(column_count: int, row_count: int) -> None:
    """Raise `FormulaError` before allocating a matrix that exceeds the limits."""
    if column_count > MAX_COLUMN_COUNT or column_count * row_count > MAX_ENTRY_COUNT:
        raise FormulaError(
            f"the design would have about {column_count:,} columns and {row_count:,} rows; the "
            f"limits are {MAX_COLUMN_COUNT:,} columns and {MAX_ENTRY_COUNT:,} entries. A factor "
            "with many levels belongs in a group term, such as (1|item)."
        )


@dataclass(frozen=True, eq=False)
class GroupTerms:
    """Terms whose coefficients vary over the levels of a grouping factor."""

    factor_columns: tuple[Any, ...]  # the data's columns that define the factor
    matrix: DesignMatrix


@dataclass(frozen=True, eq=False)
class Design:
    """The fixed-effect and group terms of one formula line."""

    text: str
    fixed_matrix: DesignMatrix
    groups: tuple[GroupTerms, ...]

    @property
    def matrices(self) -> list[DesignMatrix]:
        return [self.fixed_matrix, *(group.matrix for group in self.groups)]

    def get_term_columns(self, predictor_data: PredictorData) -> list[Any]:
        """Return the data's columns that the terms use, with repetitions."""
        names = [name for matrix in self.matrices for name in matrix.variable_names]
        return [predictor_data.find_column(name) for name in names]

    def get_columns(self, predictor_data: PredictorData) -> list[Any]:
        """Return the data's columns that the terms or grouping factors use, with repetitions."""
        factor_columns = [column for group in self.groups for column in group.factor_columns]
        return self.get_term_columns(predictor_data) + factor_columns


def build_design(
    line_text: str, predictor_text: str, predictor_data: PredictorData, uses_excluded: bool = False
) -> Design:
    """Parse the right-hand side of a formula line, and build its design matrices.

    Parameters
    ----------
    line_text
        The whole line, which prefixes any error message.
    predictor_text
        Its right-hand side.
    predictor_data
        The fitted data.
    uses_excluded
        Whether its values on excluded trials matter; see `PredictorData.get_values`.

    Returns
    -------
    Design
    """
    try:
        parsed = parse_terms(predictor_text)
        groups = []
        for names, term_set in parsed.groups:
            for name in names:
                predictor_data.get_values(name, True, uses_excluded)  # validates the column
            if frozenset(names) in parsed.fixed.terms and term_set.has_intercept:
                raise FormulaError(f"'{':'.join(names)}' is both a term and a group. Keep one.")
            factor_columns = tuple(map(predictor_data.find_column, names))
            matrix = DesignMatrix(term_set, predictor_data, uses_excluded)
            groups.append(GroupTerms(factor_columns, matrix))
        fixed_matrix = DesignMatrix(parsed.fixed, predictor_data, uses_excluded)
        return Design(predictor_text, fixed_matrix, tuple(groups))
    except HslbaError as error:
        raise type(error)(f"{line_text!r}: {error}") from None


def find_predictor_columns(
    designs: Iterable[Design],
    predictor_data: PredictorData,
    grouping_factors: Iterable[Iterable[Any]],
) -> list[Any]:
    """Find the columns whose values can be changed without changing any trial's groups.

    Parameters
    ----------
    designs
        The designs whose terms are searched.
    predictor_data
        The data that hold the columns.
    grouping_factors
        The columns of each of the model's grouping factors.

    Returns
    -------
    list
        The terms' distinct columns in order, other than participant and grouping columns.
    """
    excluded = {predictor_data.trials.participant_column}.union(*grouping_factors)
    columns = [column for design in designs for column in design.get_term_columns(predictor_data)]
    return [column for column in dict.fromkeys(columns) if column not in excluded]
