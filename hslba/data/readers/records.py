"""Parsing of formats that log one record per event: JSON and E-Prime's text logs."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from hslba.data.readers.limits import MAX_NESTING_DEPTH, check_nesting_depth, check_table_size
from hslba.data.readers.messages import NoTableError
from hslba.errors import DataError

# An array of objects or an object, as opposed to a title in brackets.
JSON_START_PATTERN = re.compile(r'\s*+(\[\s*+)*+\{\s*+"')
JSON_SEPARATOR_PATTERN = re.compile(r"[\s,]*")
EPRIME_HEADER_START = "*** Header Start ***"
EPRIME_FRAME_START = "*** LogFrame Start ***"
EPRIME_FRAME_END = "*** LogFrame End ***"

type Record = dict[str, str | None]


def parse_json(text: str) -> pd.DataFrame:
    """Parse consecutive JSON arrays or objects, as jsPsych and JATOS write, into text cells."""
    # Numbers keep their spelling, so that they are typed as in a CSV file.
    decoder = json.JSONDecoder(parse_float=_NumberText, parse_int=_NumberText, strict=False)
    records: list[Record] = []
    offset = 0
    while (offset := _skip_separators(text, offset)) < len(text):
        try:
            document, offset = decoder.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            raise DataError(f"Invalid JSON: {error}. Fix or remove that part.") from None
        except RecursionError:
            check_nesting_depth(MAX_NESTING_DEPTH + 1)
        records.extend(_extract_records(document, depth=1))
    if len(records) < 2 and not text.lstrip().startswith("["):
        raise NoTableError("Found no table. JSON needs an array with an object for each trial.")
    return _build_table(records)


class _NumberText(str):
    """A JSON number as it is spelled in the file."""

    __slots__ = ()


def _skip_separators(text: str, offset: int) -> int:
    """Return the offset of the next JSON document."""
    match = JSON_SEPARATOR_PATTERN.match(text, offset)
    return match.end() if match else offset


def _extract_records(value: Any, depth: int) -> Iterator[Record]:
    """Yield the rows of an array, of an object that wraps the trials, or of one trial."""
    check_nesting_depth(depth)
    if isinstance(value, list):
        for element in value:
            yield from _extract_records(element, depth + 1)
        return
    if not isinstance(value, dict):
        raise NoTableError(
            f"Found no table. JSON needs an object for each trial; got {value!r:.40}."
        )
    # As in {"subject": 1, "trials": [...]}. A jsPsych trial may hold records too, of mouse events.
    array_keys = [
        key
        for key, member in value.items()
        if key in ("trials", "data", "results") and member and isinstance(member, list)
    ]
    if len(array_keys) != 1 or "trial_type" in value or "rt" in value:
        yield {key: _format_cell(member, depth + 1) for key, member in value.items()}
        return
    shared = {
        key: _format_cell(member, depth + 1)
        for key, member in value.items()
        if not isinstance(member, list | dict)
    }
    check_table_size(len(value[array_keys[0]]), len(shared))
    for record in _extract_records(value[array_keys[0]], depth + 1):
        yield shared | record


def _format_cell(value: Any, depth: int) -> str | None:
    """Return a scalar as text, and an array or object as JSON, as jsPsych's CSV has it."""
    if value is None or isinstance(value, str):
        return value and value.strip()
    return _format_json(value, depth)


def _format_json(value: Any, depth: int) -> str:
    """Serialize `value` with its numbers' spelling, checking the nesting depth."""
    if isinstance(value, list):
        check_nesting_depth(depth)
        return "[" + ",".join(_format_json(element, depth + 1) for element in value) + "]"
    if isinstance(value, dict):
        check_nesting_depth(depth)
        members = (f"{json.dumps(key)}:{_format_json(value[key], depth + 1)}" for key in value)
        return "{" + ",".join(members) + "}"
    return value if isinstance(value, _NumberText) else json.dumps(value, ensure_ascii=False)


def parse_eprime_log(text: str) -> pd.DataFrame:
    """Parse an E-Prime log into a row per innermost frame, with its ancestors' attributes."""
    header: Record = {}
    level_names: list[str] = []
    # A frame is logged after its children, so rows wait at their level for their parent.
    pending_rows: dict[int, list[Record]] = {}
    level = 1
    frame: Record | None = None
    for line_number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        key, separator, value = (part.strip() for part in line.partition(":"))
        if line == EPRIME_FRAME_START and frame is None:
            frame = {}
        elif line == EPRIME_FRAME_END and frame is not None:
            _close_frame(frame, level, level_names, pending_rows)
            frame = None
        elif line in (EPRIME_FRAME_START, EPRIME_FRAME_END):
            raise DataError(
                f"Line {line_number} has an unmatched {line!r}. Fix or remove its frame."
            )
        elif line == EPRIME_HEADER_START and (header or pending_rows):
            raise DataError(f"Line {line_number} starts a second log. Save one log per file.")
        elif not separator:
            continue
        elif frame is not None:
            frame[key] = value
        elif key == "Level":
            if not re.fullmatch("[1-9][0-9]{0,8}", value):
                raise DataError(f"Line {line_number} has the level {value!r}; expected 1, 2, ...")
            level = int(value)
            check_nesting_depth(level)
        elif key == "LevelName":
            level_names.append(value)
        elif key != "VersionPersist":
            header[key] = value
    if frame is not None:
        raise DataError("The log ends inside a frame. Remove the incomplete frame.")
    # An aborted session lacks its last parents, whose children are the most recent rows.
    rows = [row for level in sorted(pending_rows) for row in pending_rows[level]]
    check_table_size(len(rows), len(header))
    return _build_table([header | row for row in rows])


def _close_frame(
    frame: Record, level: int, level_names: list[str], pending_rows: dict[int, list[Record]]
) -> None:
    """Add `frame` to `pending_rows`, as a row or as attributes of its descendants' rows."""
    descendants = [
        row
        for deeper_level in sorted(pending_rows)
        if deeper_level > level
        for row in pending_rows.pop(deeper_level)
    ]
    rows = pending_rows.setdefault(level, [])
    # Subframes without a response, such as the items of a stream, belong to one trial.
    if level > 1 and _has_response(frame) and not any(map(_has_response, descendants)):
        descendants = []
    if not descendants:
        rows.append(frame)
        return
    check_table_size(len(descendants), len(frame))
    level_name = level_names[level - 1] if level <= len(level_names) else f"Level{level}"
    for row in descendants:
        row.update({f"{key}[{level_name}]" if key in row else key: frame[key] for key in frame})
    rows.extend(descendants)


def _has_response(frame: Record) -> bool:
    """Return whether an E-Prime frame logs a response time."""
    return any(key.endswith(".RT") for key in frame)


def _repair_text(text: str | None) -> str | None:
    """Return None for empty text, and replace the lone surrogates that JSON can escape."""
    return text.encode(errors="replace").decode() if text else None


def _build_table(records: list[Record]) -> pd.DataFrame:
    """Return the nonempty records as text cells, with a column for each key."""
    records = [record for record in records if any(record.values())]
    names = dict.fromkeys(key for record in records for key in record if key)
    check_table_size(len(records), len(names))
    if len(names) < 2:
        raise NoTableError
    return pd.DataFrame(
        {
            _repair_text(name): pd.array([_repair_text(row.get(name)) for row in records], "str")
            for name in names
        }
    )
