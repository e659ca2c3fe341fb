"""BIDS data sets: which files hold events, and the entities in their names."""

import re
from pathlib import Path

import pandas as pd

from hslba.data.readers.messages import emit_warning
from hslba.utils.formatting import format_list

EVENTS_NAME_PATTERN = re.compile(r"(?-i:sub)-[^_]+_(.+_)?(events|beh)\.tsv(\.gz)?", re.IGNORECASE)


def list_events_files(directory: Path) -> list[Path]:
    """Return the events files of a BIDS data set or participant, or [] for other directories."""
    is_participant = directory.resolve().name.startswith("sub-")
    participants = [directory] if is_participant else sorted(directory.glob("sub-*/"))
    files_by_participant = {
        participant.name: [
            path for path in participant.rglob("sub-*") if EVENTS_NAME_PATTERN.fullmatch(path.name)
        ]
        for participant in participants
    }
    paths = [path for files in files_by_participant.values() for path in files]
    empty_names = [name for name, files in files_by_participant.items() if not files]
    if paths and empty_names:
        emit_warning(f"{directory}: Skipped {format_list(empty_names)}, with no events file.")
    return paths


def add_entity_columns(paths: list[Path], tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Return `tables`, with each events file's entities as columns and its `n/a` as missing."""
    entities = [_parse_entities(path) for path in paths]
    has_several_tasks = len({entity["task"] for entity in entities if "task" in entity}) > 1
    extended_tables = []
    for table, entity in zip(tables, entities, strict=True):
        if entity:
            columns = {
                "participant_id": f"sub-{entity['sub']}",
                "session": entity.get("ses"),
                "run": re.sub(r"^0+(?=[0-9])", "", entity.get("run", "")),  # an index, not a label
                "task": entity.get("task") if has_several_tasks else None,
            }
            table = table.mask(table == "n/a")
            table = table.assign(
                **{name: value for name, value in columns.items() if value and name not in table}
            )
        extended_tables.append(table)
    return extended_tables


def _parse_entities(path: Path) -> dict[str, str]:
    """Return the key-value pairs in an events file's name, or {} for any other file."""
    if not EVENTS_NAME_PATTERN.fullmatch(path.name):
        return {}
    return dict(re.findall(r"([a-z]+)-([^_]+)_", path.name))
