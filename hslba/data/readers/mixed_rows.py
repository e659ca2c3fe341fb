"""Refusal of exports that mix trials with other rows, with the `where` that selects the trials."""

import re

import pandas as pd

from hslba.data.readers.exports import MAX_LABEL_COUNT, Export
from hslba.data.readers.messages import emit_warning
from hslba.data.readers.row_selection import Condition, format_counts, format_where
from hslba.data.readers.type_inference import infer_values
from hslba.errors import DataError

NON_TRIAL_LABEL_PATTERN = re.compile(
    r"prac|instr|fixation|welcome|consent|debrief|preload|fullscreen|survey|warm.?up"
    r"|(?<![a-z])(intro|training|demo|feedback|break|pause|goodbye|(fix|rest|iti|isi|end)(?![a-z]))",
    re.IGNORECASE,
)


def check_mixed_rows(table: pd.DataFrame, export: Export) -> None:
    """Raise if some rows of `table` are not trials, and warn if its kinds of row may not be."""
    evidence = export.collect_evidence(table)
    labels = {name: table[name].astype("str") for name in evidence.label_columns}
    markers = {
        name: infer_values(table[name]).notna()
        for group in evidence.marker_groups
        for name in group
    }
    is_trial = pd.Series(True, index=table.index) & evidence.is_candidate
    for column in labels.values():
        is_trial = _narrow_mask(is_trial, ~column.isin(_find_non_trial_labels(column)))
    for group in filter(None, evidence.marker_groups):
        names = [name for name in group if not NON_TRIAL_LABEL_PATTERN.search(name)] or group
        counts = {name: (markers[name] & is_trial).sum() for name in names}
        is_trial = _narrow_mask(is_trial, markers[max(counts, key=counts.__getitem__)])

    if is_trial.all() or not is_trial.any():
        name = evidence.ambiguous_column
        if name is not None and labels[name].nunique() > 1:
            emit_warning(
                f"All {len(table)} rows of this {export.name} export are read as trials, but "
                f"column {name!r} has several kinds: {format_counts(labels[name])}. Choose with "
                f"{format_where([Condition(name, (labels[name].mode()[0],))])} or a list."
            )
        return

    conditions, is_selected = _suggest_conditions(is_trial, labels, markers)
    advice = (
        f"Pass {format_where(conditions)} to keep the {is_selected.sum()} rows that look like "
        "trials, or another `where` if they are not."
        if conditions
        else "Pass a `where` that selects the trials."
    )
    raise DataError(
        f"This {export.name} export mixes trials with other rows. Its {len(table)} rows, by kind: "
        f"{format_counts(_describe_rows(labels, markers, table.index))}. {advice} "
        f"If all rows are trials, pass {_format_keep_all(table)}."
    )


def _format_keep_all(table: pd.DataFrame) -> str:
    """Return a `where` that keeps every row, in a form that the command line takes too."""
    for name, column in table.items():
        if infer_values(column).notna().all():
            return format_where([Condition(name)])
    return "an empty `where`"


def _find_non_trial_labels(column: pd.Series) -> list[str]:
    """Return the column's values that name instructions, practice, fixations and the like."""
    return [label for label in column.dropna().unique() if NON_TRIAL_LABEL_PATTERN.search(label)]


def _narrow_mask(mask: pd.Series, restriction: pd.Series) -> pd.Series:
    """Apply `restriction`, unless it leaves no row and so distinguishes nothing."""
    narrowed = mask & restriction
    return narrowed if narrowed.any() else mask


def _suggest_conditions(
    is_trial: pd.Series, labels: dict[str, pd.Series], markers: dict[str, pd.Series]
) -> tuple[list[Condition], pd.Series]:
    """Return few conditions that keep all trials and the fewest other rows, and their mask."""
    masks = {}
    for name, column in labels.items():
        values = column[is_trial].unique()
        if not pd.isna(values).any() and len(values) <= MAX_LABEL_COUNT:
            masks[Condition(name, tuple(values))] = column.isin(values)
    masks |= {Condition(name): mask for name, mask in markers.items() if mask[is_trial].all()}
    conditions = []
    is_selected = pd.Series(True, index=is_trial.index)
    for condition, mask in sorted(masks.items(), key=lambda item: item[1].sum()):
        if (is_selected & ~mask).any():
            conditions.append(condition)
            is_selected &= mask
    return conditions, is_selected


def _describe_rows(
    labels: dict[str, pd.Series], markers: dict[str, pd.Series], index: pd.Index
) -> pd.Series:
    """Return each row's kind as text: its labels, and the marker columns that it fills."""
    descriptions = pd.Series("", index=index, dtype="str")
    for name, column in labels.items():
        if column.nunique(dropna=False) > 1:
            descriptions += (f", {name}=" + column).fillna("")
    for name, mask in markers.items():
        if not mask.all():
            descriptions += mask.map({True: f", with {name}", False: ""})
    return descriptions.str.removeprefix(", ").replace("", "other")
