"""One variable or call in a term, with the levels, knots or scale of the fitted data."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from formulae.categorical import Treatment
from formulae.terms.call_resolver import CallResolver

from hslba.errors import DataError, FormulaError
from hslba.specification.formula.parser import (
    Node,
    get_column_name,
    get_function_name,
    strip_parentheses,
    unparse_node,
)
from hslba.specification.formula.transforms import ENVIRONMENT, FACTOR_FUNCTIONS, validate_component
from hslba.specification.trials.column_parsing import (
    get_sort_key,
    parse_factor,
    raise_for_invalid_rows,
)
from hslba.specification.trials.predictor_data import PredictorData
from hslba.utils.formatting import format_list


class Component:
    """A factor with `levels`, or `column_count` continuous columns.

    Parameters
    ----------
    node
        The component's syntax tree.
    predictor_data
        The fitted data, which determine the levels and the state of each transform.
    uses_excluded
        Whether its values on excluded trials matter; see `PredictorData.get_values`.
    """

    def __init__(self, node: Node, predictor_data: PredictorData, uses_excluded: bool) -> None:
        self._uses_excluded = uses_excluded
        self.name = unparse_node(node)
        self.variable_names = validate_component(node)
        function_name = get_function_name(node)
        is_factor_call = function_name in FACTOR_FUNCTIONS
        operand = strip_parentheses(node.args[0]) if is_factor_call else node
        # A stateful transform keeps the parameters of the first data that it evaluates.
        self._expression = CallResolver(operand).resolve()
        self._is_column = get_column_name(operand) is not None
        is_declared_factor = function_name == "binary" or (
            self._is_column
            and (is_factor_call or predictor_data.is_boolean(self.variable_names[0]))
        )
        columns = {
            name: predictor_data.get_values(name, is_declared_factor, uses_excluded)
            for name in self.variable_names
        }
        self._fitted_levels = {
            name: column.cat.categories
            for name, column in columns.items()
            if column.dtype == "category"
        }

        self.levels: list[Any] = []
        self._contrast = Treatment()
        if self._is_column and self._fitted_levels:
            self.levels = self._fitted_levels[self.variable_names[0]].tolist()
        elif is_factor_call:
            self.levels = self._evaluate_as_factor(predictor_data).cat.categories.tolist()
        if is_factor_call:
            with self._convert_errors():
                self._contrast = CallResolver(node).resolve().eval(columns, ENVIRONMENT).contrast
        self.column_count = len(self.levels) or self.compute_values(predictor_data).shape[1]

    def compute_row_keys(self, predictor_data: PredictorData) -> list[np.ndarray]:
        """Return (trial,) arrays that distinguish the trials on which this component differs."""
        if self.levels:
            return [self.compute_values(predictor_data)]
        return [get_sort_key(column) for column in self._read_columns(predictor_data).values()]

    def compute_values(self, predictor_data: PredictorData) -> np.ndarray:
        """Return a factor's (trial,) indices into `levels`, or else (trial, column) values."""
        if not self.levels:
            return self._evaluate_expression(predictor_data).astype(float)
        if self._is_column:
            return get_sort_key(self._read_columns(predictor_data)[self.variable_names[0]])
        return get_sort_key(_recode_factor(self._evaluate_as_factor(predictor_data), self.levels))

    def build_coding_matrix(self, use_indicators: bool) -> tuple[np.ndarray, list[str]]:
        """Return a factor's (level, column) indicators or contrasts, and the column labels."""
        if use_indicators:
            coding = Treatment().code_with_intercept(self.levels)
        elif len(self.levels) == 1:
            raise FormulaError(f"the design is rank-deficient: '{self.name}' has only one level.")
        else:
            try:
                coding = (self._contrast or Treatment()).code_without_intercept(self.levels)
            except ValueError:
                raise FormulaError(
                    f"{self.name} names a level that is not among {format_list(self.levels)}."
                ) from None
        return coding.matrix, coding.labels

    def _read_columns(self, predictor_data: PredictorData) -> dict[str, pd.Series]:
        """Read the component's variables, with the types and levels of the fitted data."""
        columns = {
            name: predictor_data.get_values(name, name in self._fitted_levels, self._uses_excluded)
            for name in self.variable_names
        }
        for name, column in columns.items():
            if name in self._fitted_levels:
                columns[name] = _recode_factor(column, self._fitted_levels[name].tolist())
            elif column.dtype == "category":
                raise DataError(
                    f"Column {name!r} is numeric in the fitted data, but categorical here."
                )
        return columns

    def _evaluate_expression(self, predictor_data: PredictorData) -> np.ndarray:
        """Return the expression's (trial, column) values; raise if any is not finite."""
        columns = self._read_columns(predictor_data)
        trials = predictor_data.trials
        with self._convert_errors():
            result = self._expression.eval(columns, ENVIRONMENT)
            values = np.asarray(result).reshape(len(trials), -1)
            is_finite = np.isfinite(values).all(axis=1)
        if not (self._uses_excluded or is_finite.all()):
            source_trials = predictor_data.select_source_trials(is_finite)
            values = values[source_trials]
            is_finite |= ~predictor_data.is_included
        if not is_finite.all():
            raise_for_invalid_rows(
                trials.data[predictor_data.find_column(self.variable_names[0])],
                ~is_finite[trials.row_to_trial],
                f"has a value for which {self.name} is not a finite number",
            )
        return values

    def _evaluate_as_factor(self, predictor_data: PredictorData) -> pd.Series:
        """Return the expression's single column as a factor."""
        values = self._evaluate_expression(predictor_data)
        if values.shape[1] != 1:
            raise FormulaError(
                f"{self.name} needs one column to take its levels from; got {values.shape[1]}."
            )
        column = values[:, 0]
        if not self._uses_excluded:
            is_valid = np.isin(column, column[predictor_data.is_included])
            column = column[predictor_data.select_source_trials(is_valid)]
        return predictor_data.sort_levels(parse_factor(pd.Series(column, name=self.name)))

    @contextlib.contextmanager
    def _convert_errors(self) -> Iterator[None]:
        """Reraise formulae's exceptions as `FormulaError`, and suppress its warnings."""
        try:
            with warnings.catch_warnings(action="ignore"):  # non-finite values are checked later
                yield
        except Exception as error:
            raise FormulaError(f"cannot evaluate {self.name} ({error}).") from error


def _recode_factor(factor: pd.Series, levels: list[Any]) -> pd.Series:
    """Return `factor` with the categories `levels`; raise `DataError` if it has any other."""
    level_indices = {level: index for index, level in enumerate(levels)}  # True == 1 == 1.0 here
    observed_levels = factor.cat.categories.tolist()
    if new_levels := [level for level in observed_levels if level not in level_indices]:
        raise DataError(
            f"Column {factor.name!r} has {format_list(new_levels)}, which the fitted data did not "
            f"({format_list(levels)}). Only a group term extends to new levels."
        )
    codes = np.array([level_indices[level] for level in observed_levels])[get_sort_key(factor)]
    return pd.Series(pd.Categorical.from_codes(codes, levels, ordered=True), name=factor.name)
