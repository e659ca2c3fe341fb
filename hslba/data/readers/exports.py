"""Conventions of experiment software: how it logs timeouts, and which rows are trials."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from hslba.data.readers.column_names import is_accuracy_name, is_time_name
from hslba.data.readers.type_inference import infer_values

MAX_LABEL_COUNT = 16  # a column with more values describes stimuli, not kinds of row
TIMEOUT_LABEL_PATTERN = r"(?i)miss|omission|time[d _-]*out|no[ _-]?resp|too[ _-]?slow"
# Names of columns in which an experimenter may label a jsPsych event.
JSPSYCH_LABEL_PATTERN = (
    r"(?i).*(task|part|phase|stage|type|kind|block|screen|section|tag|trial_id).*"
)


@dataclass(frozen=True)
class RowEvidence:
    """The columns of an export that distinguish trials from other rows.

    Attributes
    ----------
    label_columns : list of str
        Columns whose values name the kind of row.
    marker_groups : list of list of str
        Columns that only some kinds of row fill. Trials fill the fullest column of each group.
    is_candidate : pandas.Series or bool
        False for the rows that the software's own conventions rule out.
    ambiguous_column : str or None
        A column whose several values may or may not all be trials.
    """

    label_columns: list[str] = field(default_factory=list)
    marker_groups: list[list[str]] = field(default_factory=list)
    is_candidate: pd.Series | bool = True
    ambiguous_column: str | None = None


@dataclass(frozen=True)
class Export:
    """A program's export, recognized by having a column that matches each of `signature`."""

    name: str
    signature: tuple[str, ...]
    collect_evidence: Callable[[pd.DataFrame], RowEvidence]
    normalize_cells: Callable[[pd.DataFrame], pd.DataFrame] = lambda table: table


def detect_export(table: pd.DataFrame) -> Export | None:
    """Return the export whose signature the table's columns match, if any."""
    for export in EXPORTS:
        if all(_find_columns(table, pattern) for pattern in export.signature):
            return export
    return None


def _find_columns(table: pd.DataFrame, pattern: str) -> list[str]:
    """Return the column names that match `pattern` in full."""
    return [name for name in table if re.fullmatch(pattern, name)]


def _to_numbers(column: pd.Series) -> pd.Series:
    """Return the column as floats, with NaN for text."""
    return pd.to_numeric(column, errors="coerce").astype(float)


def _collect_psychopy_evidence(table: pd.DataFrame) -> RowEvidence:
    """A routine fills only its own components' and loops' columns."""
    loops = _find_columns(table, r".+\.thisN")
    # A timeout always has `.corr` and its loop's index, but online it has no `.keys`.
    responses = (
        _find_columns(table, r".+\.corr")
        or [name for name in table if is_accuracy_name(name)]
        or ([] if loops else _find_columns(table, r".+\.(keys|clicked_name|response)"))
    )
    return RowEvidence(marker_groups=[responses, loops])


def _normalize_psychopy_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Unwrap the one-element lists that a keyboard which stores all keys writes."""
    names = [name for name in _find_columns(table, r".+\.rt") if table[name].dtype == "str"]
    return table.assign(
        **{name: table[name].str.replace(r"^\[([^,]+)\]$", r"\1", regex=True) for name in names}
    )


def _collect_jspsych_evidence(table: pd.DataFrame) -> RowEvidence:
    """Each plugin logs a row, and only scored rows have an accuracy."""
    labels = [name for name in _find_columns(table, JSPSYCH_LABEL_PATTERN) if name != "trial_type"]
    labels = [name for name in labels if table[name].nunique() <= MAX_LABEL_COUNT]
    labels = [name for name in labels if infer_values(table[name]).dtype == "str"]
    labels = [name for name in labels if not re.search("(?i)participant", name)] + ["trial_type"]
    return RowEvidence(
        label_columns=labels,
        marker_groups=[[name for name in table if is_accuracy_name(name)]],
        is_candidate=_has_timed_kind(table, [*labels, *_find_fixation_column(table)], "rt"),
        ambiguous_column="trial_type",
    )


def _find_fixation_column(table: pd.DataFrame) -> list[pd.Series]:
    """Return a grouping key that separates unlabeled fixation crosses from other screens."""
    if "stimulus" not in table:
        return []
    return [table["stimulus"].astype("str").str.contains(r"(?:^|>)\s*\+\s*(?:<|$)")]


def _has_timed_kind(table: pd.DataFrame, keys: list, time_column: str | None) -> pd.Series | bool:
    """Return whether any row of each row's kind has a time; a timeout's kind does."""
    if time_column not in table or not keys:
        return True
    has_time = _to_numbers(table[time_column]).notna()
    groups = [table[key] if isinstance(key, str) else key for key in keys]
    for group in groups:  # some experiments label timeouts as a kind of their own
        has_time |= group.astype("str").str.contains(TIMEOUT_LABEL_PATTERN)
    return has_time.groupby(groups, dropna=False).transform("any")


def _normalize_jspsych_cells(table: pd.DataFrame) -> pd.DataFrame:
    """JavaScript's null and undefined are missing in text columns too."""
    return table.mask(table.isin(["null", "undefined"]))


def _collect_gorilla_evidence(table: pd.DataFrame) -> RowEvidence:
    """Each zone or component of a screen logs a row."""
    [kind_column, *_] = _find_columns(table, "Zone Type|Response Type")
    is_response = table[kind_column].astype("str").str.match("(?i)response|timedOut")
    return RowEvidence(
        label_columns=[kind_column, *_find_columns(table, "[Dd]isplay|Screen Name|Screen")],
        is_candidate=is_response | _is_gorilla_timeout(table),
        ambiguous_column=kind_column,
    )


def _is_gorilla_timeout(table: pd.DataFrame) -> pd.Series | bool:
    """Return the mask of the rows that are flagged as timeouts."""
    return "Timed Out" in table and table["Timed Out"].astype("str").str.fullmatch(
        r"(?i)1(\.0)?|true"
    )


def _normalize_gorilla_cells(table: pd.DataFrame) -> pd.DataFrame:
    """A timeout has the time limit as its time."""
    if "Timed Out" not in table:
        return table
    return table.assign(
        **{"Reaction Time": table["Reaction Time"].mask(_is_gorilla_timeout(table))}
    )


def _collect_inquisit_evidence(table: pd.DataFrame) -> RowEvidence:
    """Instructions and fixations are logged as trials, with other names or no response."""
    return RowEvidence(
        label_columns=["blockcode", "trialcode"],
        is_candidate=_has_timed_kind(table, ["trialcode"], "latency"),
        ambiguous_column="blockcode",
    )


def _normalize_inquisit_cells(table: pd.DataFrame) -> pd.DataFrame:
    """A timeout has the response 0, and the time limit as its latency."""
    if "response" not in table:
        return table
    is_zero = table["response"].astype("str").str.fullmatch("(?i)0|noresponse")
    latency = _to_numbers(table["latency"])
    kinds = [table["blockcode"], table["trialcode"]]
    # Where 0 labels a response option, it is faster than some other response.
    fastest_zero = latency.where(is_zero).groupby(kinds, dropna=False).transform("min")
    slowest_response = latency.mask(is_zero).groupby(kinds, dropna=False).transform("max")
    is_timeout = is_zero & ~(fastest_zero < slowest_response)
    return table.assign(latency=table["latency"].mask(is_timeout))


def _collect_eprime_evidence(table: pd.DataFrame) -> RowEvidence:
    """A procedure fills only its own objects' columns."""
    labels = _find_columns(table, r"Procedure(\[.+\])?") + _find_columns(table, r"Running(\[.+\])?")
    return RowEvidence(
        label_columns=labels,
        marker_groups=[_find_columns(table, r".+\.ACC(\[.+\])?")],
        ambiguous_column=labels[0] if labels else None,
    )


def _normalize_eprime_cells(table: pd.DataFrame) -> pd.DataFrame:
    """A timeout has the time 0, and E-DataAid writes NULL for a missing value."""
    table = table.mask(table.isin(["NULL"]))
    names = _find_columns(table, r".+\.RT(\[.+\])?")
    return table.assign(**{name: table[name].mask(_to_numbers(table[name]) == 0) for name in names})


def _collect_bids_evidence(table: pd.DataFrame) -> RowEvidence:
    """Rests and cues are events that never have a response time."""
    labels = _find_columns(table, "task|trial_type|event_type")
    time_columns = _find_columns(table, "response_time") or list(filter(is_time_name, table))
    is_candidate = _has_timed_kind(table, labels, next(iter(time_columns), None))
    if "file" in table:  # the files of different tasks are not pooled unasked
        tasks = table["file"].astype("str").str.extract("_task-([^_]+)")[0]
        if tasks.nunique() > 1:
            is_candidate &= tasks == tasks.mode()[0]
    return RowEvidence(label_columns=labels, is_candidate=is_candidate)


EXPORTS = (
    Export(
        "jsPsych",
        ("trial_type", "trial_index|internal_node_id|time_elapsed"),
        _collect_jspsych_evidence,
        _normalize_jspsych_cells,
    ),
    Export(
        "Gorilla",
        ("Zone Type|Response Type", "Reaction Time"),
        _collect_gorilla_evidence,
        _normalize_gorilla_cells,
    ),
    Export(
        "Inquisit",
        ("blockcode", "trialcode", "latency"),
        _collect_inquisit_evidence,
        _normalize_inquisit_cells,
    ),
    Export(
        "E-Prime",
        ("Subject|Experiment(Name)?", r".+\.RT(\[.+\])?"),
        _collect_eprime_evidence,
        _normalize_eprime_cells,
    ),
    Export(
        "PsychoPy",
        (r".+\.(thisN|thisTrialN|keys|corr)|psychopyVersion",),
        _collect_psychopy_evidence,
        _normalize_psychopy_cells,
    ),
    Export("BIDS", ("onset", "duration"), _collect_bids_evidence),
)
