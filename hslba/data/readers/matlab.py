"""Reading of MATLAB files that hold column vectors, a struct of them or a struct array."""

import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import matlab

from hslba.data.readers.column_names import is_time_name
from hslba.data.readers.limits import (
    check_decompressed_size,
    check_nesting_depth,
    check_table_size,
)
from hslba.data.readers.messages import NoTableError, emit_warning
from hslba.data.readers.type_inference import normalize_stored_types
from hslba.errors import DataError
from hslba.utils.formatting import format_list

FILE_HEADER_BYTES = 128
COMPRESSED_ELEMENT_TYPE = 15
EXPORT_ADVICE = "Save it with `save(file, '-v7')` or `writetable(trials, 'trials.csv')`."


def read_matlab(path: Path) -> pd.DataFrame:
    """Read the table of trials among a .mat file's variables."""
    major_version, _ = matlab.matfile_version(path)
    if major_version != 1:
        raise DataError(f"MATLAB's formats -v4 and -v7.3 are not supported. {EXPORT_ADVICE}")
    _check_variable_sizes(path)
    variables = matlab.loadmat(path, simplify_cells=True)
    variables = {name: value for name, value in variables.items() if not name.startswith("__")}
    tables = _find_tables(variables, prefix="", depth=1)
    timed_tables = {name: table for name, table in tables.items() if _has_time_column(table)}
    candidates = timed_tables or tables
    if not candidates:
        raise NoTableError(
            f"Found no table among the variables {format_list(variables)}. It needs named vectors "
            "of equal length or a struct array; a matrix has no column names, and a `table` "
            "object is readable only by MATLAB. Use `writetable(trials, 'trials.csv')`."
        )
    if len(candidates) > 1:
        raise DataError(
            f"There are several tables: {format_list(candidates)}. Save the trials alone."
        )
    [(name, table)] = candidates.items()
    if skipped_names := [other for other in tables if other != name]:
        emit_warning(f"{path}: Read {name!r}, and skipped {format_list(skipped_names)}.")
    return normalize_stored_types(table)


def _check_variable_sizes(path: Path) -> None:
    """Raise if the variables' declared sizes exceed the limit, without decompressing them."""
    with path.open("rb") as stream:
        tag = struct.Struct("<II" if stream.read(FILE_HEADER_BYTES).endswith(b"IM") else ">II")
        total_bytes = 0
        while len(tag_bytes := stream.read(tag.size)) == tag.size:
            element_type, byte_count = tag.unpack(tag_bytes)
            next_offset = stream.tell() + byte_count
            if element_type == COMPRESSED_ELEMENT_TYPE:
                inner_tag = zlib.decompressobj().decompress(stream.read(1024), tag.size)
                _, byte_count = tag.unpack(inner_tag)
            total_bytes += byte_count
            check_decompressed_size(total_bytes)
            stream.seek(next_offset)


def _find_tables(fields: dict[str, Any], prefix: str, depth: int) -> dict[str, pd.DataFrame]:
    """Return the tables in a workspace or struct by name, with its scalars as constant columns."""
    check_nesting_depth(depth)
    tables: dict[str, pd.DataFrame] = {}
    vectors_by_length: dict[int, dict[str, list[Any]]] = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            tables |= _find_tables(value, f"{prefix}{name}.", depth + 1)
        elif isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            tables[prefix + name] = _convert_struct_array(value, depth + 1)
        elif isinstance(value, np.ndarray) and value.ndim == 1 and len(value) > 1:
            cells = list(map(_get_scalar, value)) if value.dtype == object else value.tolist()
            vectors_by_length.setdefault(len(value), {})[name] = cells
    for length, vectors in vectors_by_length.items():
        check_table_size(length, len(vectors))
        # A lone vector beside a table may be its truncated column, so it is reported too.
        if len(vectors) > 1 or len(vectors_by_length) > 1:
            tables[", ".join(prefix + name for name in vectors)] = pd.DataFrame(vectors)
    scalars = {name: value for name, value in fields.items() if np.isscalar(value)}
    for name, table in tables.items():
        check_table_size(len(table), table.shape[1] + len(scalars))
        constants = {key: value for key, value in scalars.items() if key not in table}
        tables[name] = pd.concat([table, pd.DataFrame(constants, table.index)], axis=1)
    return tables


def _convert_struct_array(elements: list[dict[str, Any]], depth: int) -> pd.DataFrame:
    """Convert a struct array whose elements are trials, or each hold a table of trials."""
    check_table_size(len(elements), len(elements[0]))
    table = pd.DataFrame([{name: _get_scalar(row[name]) for name in row} for row in elements])
    if _has_time_column(table):
        return table
    nested_tables = [
        list(filter(_has_time_column, _find_tables(element, "", depth).values()))
        for element in elements
    ]
    if not any(nested_tables):
        return table
    for index, tables in enumerate(nested_tables, start=1):
        if len(tables) != 1:
            raise DataError(
                f"Element {index} of a struct array has {len(tables)} tables of trials; expected "
                "one. Use `writetable(trials, 'trials.csv')`."
            )
    return pd.concat([tables[0] for tables in nested_tables], ignore_index=True)


def _has_time_column(table: pd.DataFrame) -> bool:
    """Return whether a column that is named like a response time varies between rows."""
    return any(is_time_name(name) and table[name].nunique() > 1 for name in table)


def _get_scalar(value: Any) -> Any:
    """Return a number or a string, and None for [] and for arrays."""
    return value if np.isscalar(value) else None
