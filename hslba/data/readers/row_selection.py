"""The `where` argument: conditions that select the rows that are trials."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from hslba.data.readers.messages import emit_warning
from hslba.data.readers.type_inference import infer_values
from hslba.errors import DataError
from hslba.utils.formatting import format_list, suggest_name

type Where = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]


@dataclass(frozen=True)
class Condition:
    """The rows where `column` has one of `values` or, if that is None, any value."""

    column: str
    values: tuple[Any, ...] | None = None


def parse_where(where: Where) -> list[Condition]:
    """Return the conditions in a column name, a mapping or a list of those."""
    conditions = []
    for part in where if isinstance(where, list | tuple) else [where]:
        if isinstance(part, str):
            conditions.append(Condition(part))
            continue
        if not isinstance(part, Mapping):
            raise DataError(
                "`where` must be a column name, a dict of columns and values, or a list of those; "
                f"got {type(part).__name__}."
            )
        for column, value in part.items():
            values = tuple(value) if pd.api.types.is_list_like(value) else (value,)
            if not all(map(pd.api.types.is_scalar, values)):
                raise DataError(f"`where` needs a value or a list of values for {column!r}.")
            conditions.append(Condition(str(column), values))
    return conditions


def format_where(conditions: Sequence[Condition]) -> str:
    """Return `conditions` as the argument of `read_trials`."""
    parts: list[Any] = [item.column for item in conditions if item.values is None]
    mapping = {}
    for item in conditions:
        if item.values is not None:
            mapping[item.column] = item.values[0] if len(item.values) == 1 else item.values
    parts += [mapping] if mapping else []
    return "where=" + json.dumps(parts[0] if len(parts) == 1 else parts, ensure_ascii=False)


def select_rows(table: pd.DataFrame, conditions: Sequence[Condition]) -> pd.Series:
    """Return the mask of rows that meet all `conditions`; raise if there are none."""
    is_selected = pd.Series(True, index=table.index)
    for condition in conditions:
        is_selected &= match_condition(table, condition)
    if not is_selected.any():
        names = format_list(condition.column for condition in conditions)
        raise DataError(f"No row meets all the conditions that `where` sets on {names}.")
    return is_selected


def match_condition(table: pd.DataFrame, condition: Condition) -> pd.Series:
    """Return the mask of rows that meet `condition`."""
    name = _find_column(table, condition.column)
    column = infer_values(table[name])
    if condition.values is None:
        return column.notna()
    is_match = pd.Series(False, index=table.index)
    unmatched_values = []
    for value in condition.values:
        has_value = _match_value(column, value)
        is_match |= has_value
        if not has_value.any():
            unmatched_values.append(value)
    if unmatched_values:
        message = (
            f"`where` has {format_list(unmatched_values)}, which no row has in column {name!r}. "
            f"Its values, with their row counts: {format_counts(table[name].dropna())}."
        )
        if not is_match.any():
            raise DataError(message)
        emit_warning(message)
    return is_match


def format_counts(labels: pd.Series) -> str:
    """Return the most frequent labels with their counts."""
    counts = labels.astype("str").value_counts()
    listed = "; ".join(f"{label:.120} ({count})" for label, count in counts.head(16).items())
    return listed + (f"; and {len(counts) - 16} more" if len(counts) > 16 else "")


def _find_column(table: pd.DataFrame, name: str) -> str:
    """Return the column called `name`, ignoring case if that is unambiguous."""
    matches = [column for column in table if column.casefold() == name.casefold()]
    if name not in table and len(matches) != 1:
        raise DataError(
            f"`where` names {name!r}, which is not a column. {suggest_name(name, table.columns)}"
        )
    return name if name in table else matches[0]


def _match_value(column: pd.Series, value: Any) -> pd.Series:
    """Compare in the column's type, so that the text "1" matches the number 1."""
    if pd.isna(value):
        return column.isna()
    if not pd.api.types.is_numeric_dtype(column):
        return column.astype("str") == str(value)
    text = str(value).strip().lower()
    number = {"true": 1, "false": 0}.get(text, pd.to_numeric(text, errors="coerce"))
    return (column == number).fillna(False).astype(bool)
