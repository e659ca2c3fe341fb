"""Conversion of a fit in format 1 to the current format, with the meaning that it had."""

import json

import pandas as pd
import pyarrow as pa

from hslba.results.data_serialization import convert_table

_EXTENSION_KEY = b"ARROW:extension:name"
_DISABLED_EXTENSION_KEY = b"hslba:extension:name"  # of the same length, so offsets stay valid


def migrate_model(model_json: str) -> str:
    """Add the options that format 1 lacks, with the values that were implicit in it."""
    model = json.loads(model_json)
    states = model["options"]["states"]
    chance_state = "guessing" if "guessing" in states else states[-1]
    model["options"] |= {
        "chance": [chance_state] if len(states) > 1 or chance_state == "guessing" else [],
        "time_scale": 1.0,
        "keep_columns": [],
        "center_cell_means": False,
        "data_rules_version": 1,
    }
    return json.dumps(model)


def migrate_data(stream: bytes) -> pd.DataFrame:
    """Read the data of format 1, which may hold dictionaries of intervals or periods.

    Arrow cannot parse a schema with a dictionary of an extension type, so the extension types are
    disabled in it; pandas restores the other columns from their storage types.
    """
    schema_length = 8 + int.from_bytes(stream[4:8], "little")  # after a marker and this length
    schema = stream[:schema_length].replace(_EXTENSION_KEY, _DISABLED_EXTENSION_KEY)
    table = pa.ipc.open_stream(schema + stream[schema_length:]).read_all()
    for index, field in enumerate(table.schema):
        metadata = field.metadata or {}
        if pa.types.is_dictionary(field.type) and _DISABLED_EXTENSION_KEY in metadata:
            column = table.column(index).combine_chunks()
            labels = _format_categories(column.dictionary, metadata)
            column = pa.DictionaryArray.from_arrays(
                column.indices, labels, ordered=field.type.ordered
            )
            table = table.set_column(index, field.name, column)
    return convert_table(table)


def _format_categories(storage: pa.Array, metadata: dict[bytes, bytes]) -> list[str]:
    """Return the text of the intervals or periods whose Arrow storage is `storage`."""
    parameters = json.loads(metadata[b"ARROW:extension:metadata"])
    if "freq" in parameters:
        categories = pd.PeriodIndex.from_ordinals(storage.to_numpy(), freq=parameters["freq"])
    else:
        bounds = [storage.field(side).to_pandas() for side in ("left", "right")]
        categories = pd.IntervalIndex.from_arrays(*bounds, closed=parameters["closed"])
    return list(map(str, categories))
