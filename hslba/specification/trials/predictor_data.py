"""The predictor columns that a formula names, parsed as continuous or categorical."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hslba.errors import FormulaError
from hslba.specification.trials.column_parsing import (
    find_column,
    normalize_column,
    parse_factor,
    parse_numbers,
    raise_for_invalid_rows,
)
from hslba.specification.trials.level_checks import check_inferred_levels, check_level_spellings
from hslba.specification.trials.trials import Trials

_REQUIRED_HINT = (
    "No row is ever dropped: fill them in, or mark them with `exclude`. An excluded trial needs "
    "only the predictors of `pi`, `rho` and `switch`, which the first line also covers."
)


class PredictorData:
    """A cache of validated predictor columns, in trial order.

    Parameters
    ----------
    trials : Trials
    categorical : tuple
        The labels of numeric columns to treat as factors.
    """

    def __init__(self, trials: Trials, categorical: tuple[Any, ...]) -> None:
        self.trials = trials
        self.categorical = categorical
        # (trial,): the trials that determine levels. In format 1, excluded trials did too.
        self.is_included = ~trials.responses.excluded | (trials.data_rules_version == 1)
        self._cache: dict[tuple[Any, bool, bool], pd.Series] = {}
        self._checked_columns = {trials.participant_column, *categorical}

    def find_column(self, name: str) -> Any:
        """Return the label of the column that `name` matches, unless it is a response column."""
        column = find_column(self.trials.data, name, "a predictor")
        if column in self.trials.responses.columns:
            raise FormulaError(
                f"{name!r} is a response variable, so it cannot be a predictor. For the previous "
                "trial's value, add a lagged column."
            )
        return column

    def get_values(
        self, name: str, as_factor: bool = False, uses_excluded: bool = False
    ) -> pd.Series:
        """Return a predictor's values.

        Parameters
        ----------
        name : str
            The column name in the formula.
        as_factor : bool, optional
            Whether to treat even a numeric column as a factor.
        uses_excluded : bool, optional
            Whether the values of excluded trials matter. If so they are required, and levels
            that only they have come last. If not, an excluded trial with such a level, or with
            no value, takes the value of an included trial as a placeholder.

        Returns
        -------
        pandas.Series
            Shape (trial,): floats or an ordered categorical.
        """
        column = self.find_column(name)
        key = column, as_factor, uses_excluded
        if key not in self._cache:
            self._cache[key] = self._read_column(self.trials.data[column], *key[1:])
        return self._cache[key]

    def get_group_values(self, name: str) -> pd.Series:
        """Return a grouping factor's (trial,) categorical, with the levels of all trials."""
        column = self.trials.data[self.find_column(name)]
        if not self.is_included.all():
            column = self._fill_excluded_rows(column, normalize_column(column) != "")
        return self._sort_by_trial(self._parse_column(column, as_factor=True))

    def select_source_trials(self, is_valid: np.ndarray) -> np.ndarray:
        """Return each trial's index, or a placeholder's if it is excluded and not `is_valid`."""
        is_kept = is_valid | self.is_included
        return np.where(is_kept, np.arange(is_kept.size), self._placeholder_trials)

    def is_boolean(self, name: str) -> bool:
        """Return whether the column `name` holds booleans."""
        column = self.trials.data[self.find_column(name)]
        included_values = column[self.is_included[self.trials.row_to_trial]]
        return pd.api.types.infer_dtype(included_values) == "boolean"

    @cached_property
    def _placeholder_trials(self) -> np.ndarray:
        """(trial,): an included trial, of the same participant if they have any.

        A participant's excluded trials cycle through their included ones, so that placeholders
        leave averages over trials about the same.
        """
        trials = self.trials
        included_trials = np.flatnonzero(self.is_included)
        offsets = np.searchsorted(included_trials, trials.participant_offsets)
        counts = np.diff(offsets)[trials.participant_index]
        starts = offsets[trials.participant_index]
        indices = starts + np.cumsum(~self.is_included) % np.maximum(counts, 1)
        return included_trials[indices % included_trials.size]

    def _read_column(self, column: pd.Series, as_factor: bool, uses_excluded: bool) -> pd.Series:
        """Implement `get_values`."""
        if self.is_included.all():
            return self._sort_by_trial(self._parse_column(column, as_factor))
        is_included_row = self.is_included[self.trials.row_to_trial]
        included_values = self._parse_column(column[is_included_row], as_factor)
        is_factor = included_values.dtype == "category"
        if not is_factor:
            column = pd.Series(parse_numbers(column, uses_excluded), column.index, name=column.name)
        # An excluded participant keeps their identity, as in a group term.
        if not (uses_excluded or column.name == self.trials.participant_column):
            is_valid = column.isin(column[is_included_row]) if is_factor else np.isfinite(column)
            column = self._fill_excluded_rows(column, np.asarray(is_valid))
        values = self._parse_column(column, is_factor)
        if is_factor:
            return self.sort_levels(self._sort_by_trial(values))
        return self._sort_by_trial(values)

    def sort_levels(self, factor: pd.Series) -> pd.Series:
        """Move the levels of the (trial,) `factor` that only excluded trials have to the end."""
        levels = factor.cat.categories
        codes = factor.cat.codes.to_numpy()[self.is_included]
        is_unused = np.bincount(codes, minlength=len(levels)) == 0
        return factor.cat.reorder_categories(levels[np.argsort(is_unused, kind="stable")])

    def _fill_excluded_rows(self, column: pd.Series, is_valid: np.ndarray) -> pd.Series:
        """Return the (row,) `column` with placeholders on excluded rows that are not `is_valid`."""
        trials = self.trials
        source_trials = self.select_source_trials(is_valid[trials.trial_to_row])
        source_rows = trials.trial_to_row[source_trials][trials.row_to_trial]
        return column.iloc[source_rows].set_axis(column.index)

    def _sort_by_trial(self, column: pd.Series) -> pd.Series:
        """Return the (row,) `column` in trial order."""
        return column.iloc[self.trials.trial_to_row].reset_index(drop=True)

    def _parse_column(self, column: pd.Series, as_factor: bool) -> pd.Series:
        """Parse `column` as a factor if it is declared as one or is text, or else as floats."""
        declared_factors = (self.trials.participant_column, *self.categorical)
        is_declared = as_factor or column.name in declared_factors or column.dtype == "category"
        column = column.infer_objects()
        is_numeric = column.dtype.kind in "biufmM" or pd.api.types.infer_dtype(column) == "decimal"
        if is_numeric and not is_declared:
            values = parse_numbers(column)
            raise_for_invalid_rows(
                column, ~np.isfinite(values), "has a missing or infinite value", _REQUIRED_HINT
            )
            return pd.Series(values, name=column.name)
        factor = parse_factor(column, _REQUIRED_HINT)
        if not is_declared:
            check_inferred_levels(column.name, factor.cat.categories)
        if self.trials.data_rules_version > 1 and column.name not in self._checked_columns:
            self._checked_columns.add(column.name)
            check_level_spellings(factor, is_case_error=False)
        return factor
