"""A data frame as the bytes of an Arrow stream, for any dtypes of its columns and index."""

import json
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

# Field metadata: a stream with the original categories of a factor that is stored with text labels.
_CATEGORIES_KEY = b"categories"


def serialize_data(data: pd.DataFrame) -> bytes:
    """Return `data` as an Arrow stream, which preserves its index, types and category order.

    A column that Arrow cannot restore, such as one of mixed types, is stored as strings.
    """
    columns = [
        *(pd.Series(data.index.get_level_values(level)) for level in range(data.index.nlevels)),
        *(column.reset_index(drop=True) for _, column in data.items()),
    ]
    names = {
        "index": [_encode_label(name) for name in data.index.names],
        "columns": [_encode_label(name) for name in data.columns],
        "simulated": bool(data.attrs.get("simulated")),
    }
    return _write_columns([_make_restorable(column) for column in columns], json.dumps(names))


def deserialize_data(stream: bytes) -> pd.DataFrame:
    """Rebuild a data frame from the output of `serialize_data`."""
    table = pa.ipc.open_stream(stream).read_all()
    return convert_table(table)


def convert_table(table: pa.Table) -> pd.DataFrame:
    """Rebuild a data frame from the table in the output of `serialize_data`."""
    names = json.loads(table.schema.metadata[b"names"])
    columns = _read_columns(table)
    level_count = len(names["index"])
    data = pd.DataFrame(dict(enumerate(columns[level_count:])), pd.RangeIndex(len(table)))
    if level_count == 1:
        data.index = pd.Index(columns[0], tupleize_cols=False)
    else:
        data.index = pd.MultiIndex.from_arrays(columns[:level_count])
    data.index.names = [_encode_label(name) for name in names["index"]]
    data.columns = pd.Index([_encode_label(name) for name in names["columns"]])
    data.attrs["simulated"] = names["simulated"]
    return data


def _encode_label(label: Any) -> Any:
    """Return a column label as a JSON scalar."""
    label = label.item() if isinstance(label, np.number) else label
    return label if isinstance(label, str | int | float | None) else str(label)


def _has_native_categories(column: pd.Series) -> bool:
    """Return whether a categorical's categories are numbers or strings, as Arrow restores them."""
    categories = column.cat.categories
    return categories.dtype.kind in "biuf" or categories.inferred_type == "string"


def _convert_to_text(value: Any) -> str:
    """Return `str(value)`, with escapes for the surrogates that UTF-8 cannot encode."""
    return str(value).encode(errors="backslashreplace").decode()


def _make_restorable(column: pd.Series) -> pd.Series:
    """Return `column`, converted to strings if it does not survive a round trip."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if column.dtype == object:
        values = [value.tolist() if isinstance(value, np.ndarray) else value for value in column]
        column = pd.Series(values, dtype=object)
    if _survives_round_trip(column):
        return column
    is_missing = column.isna().to_numpy()
    text = pd.Series(list(map(_convert_to_text, column.astype(object))), dtype="str")
    text = text.mask(is_missing)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return text
    labels = list(dict.fromkeys(map(_convert_to_text, column.cat.categories)))
    return text.astype(pd.CategoricalDtype(labels, column.cat.ordered))


def _survives_round_trip(column: pd.Series) -> bool:
    """Return whether `column` can be written, and read again with the same values."""
    try:
        with warnings.catch_warnings(action="ignore"):
            (restored,) = _read_columns(pa.ipc.open_stream(_write_columns([column])).read_all())
        if column.dtype != object:
            return True
        is_present = column.notna().to_numpy()
        return all(
            str(original) == str(value) or original == value
            for original, value in zip(column[is_present], restored[is_present], strict=True)
        )
    except Exception:  # Arrow and pandas raise many unrelated exception types
        return False


def _write_columns(columns: Sequence[pd.Series], names_json: str = "") -> bytes:
    """Return an Arrow stream with the fields "0", "1" and so on."""
    stored_columns = {}
    category_streams = {}
    for index, column in enumerate(columns):
        if isinstance(column.dtype, pd.CategoricalDtype) and not _has_native_categories(column):
            # Arrow writes a dictionary of intervals, as from `pd.cut`, but cannot read it.
            categories = column.cat.categories
            if categories.dtype != object:
                category_streams[index] = _write_columns([pd.Series(categories)])
            column = column.cat.rename_categories(list(map(_convert_to_text, categories)))
        stored_columns[str(index)] = column
    table = pa.Table.from_pandas(pd.DataFrame(stored_columns), preserve_index=False)
    pandas_metadata = table.schema.pandas_metadata
    for column, column_metadata in zip(columns, pandas_metadata["columns"], strict=True):
        if isinstance(column.dtype, pd.ArrowDtype):  # pyarrow records a decimal as an object
            column_metadata["numpy_type"] = str(column.dtype)
    schema = table.schema.with_metadata(
        {"pandas": json.dumps(pandas_metadata), "names": names_json}
    )
    for index, stream in category_streams.items():
        schema = schema.set(index, schema.field(index).with_metadata({_CATEGORIES_KEY: stream}))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _read_columns(table: pa.Table) -> list[pd.Series]:
    """Convert each column of `table` to the pandas dtype that it had."""
    pandas_metadata = table.schema.pandas_metadata
    columns = []
    for index, field in enumerate(table.schema):
        column_metadata = pandas_metadata["columns"][index]
        dtype_name = column_metadata["numpy_type"]
        if dtype_name.endswith("[pyarrow]"):  # pandas cannot parse the names of nested types
            column = pd.Series(pd.arrays.ArrowExtensionArray(table.column(index)))
        elif dtype_name == "object" and pa.types.is_nested(field.type):
            column = pd.Series(table.column(index).to_pylist(), dtype=object)
        else:
            metadata = pandas_metadata | {"columns": [column_metadata], "index_columns": []}
            selected = table.select([index]).replace_schema_metadata(
                {"pandas": json.dumps(metadata)}
            )
            column = selected.to_pandas().iloc[:, 0]
        if stream := (field.metadata or {}).get(_CATEGORIES_KEY):
            (categories,) = _read_columns(pa.ipc.open_stream(stream).read_all())
            column = column.cat.rename_categories(pd.Index(categories.rename(None)))
        columns.append(column)
    return columns
