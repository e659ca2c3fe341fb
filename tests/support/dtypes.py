"""Columns of three rows, in the dtypes that pandas and Arrow have."""

from decimal import Decimal

import pandas as pd
import pyarrow as pa

_DATES = pd.Series(pd.date_range("2020-01-01", periods=3))


def _make_arrow_column(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


#: Restored with the same dtype and values.
EXACT_COLUMNS = {
    **{
        dtype: pd.Series([1, 0, 1], dtype=dtype)
        for dtype in ["bool", "int8", "uint64", "float16", "float32", "timedelta64[ms]"]
    },
    **{
        dtype: pd.Series([1, 0, None], dtype=dtype)
        for dtype in ["boolean", "Int64", "UInt8", "Float32", "float64", "int32[pyarrow]"]
    },
    **{dtype: pd.Series(["é", "001", None], dtype=dtype) for dtype in ["str", "string"]},
    "cut": pd.cut(pd.Series([7, 1, 9]), [0, 5, 10]),
    "qcut": pd.qcut(pd.Series([0.1, None, 0.7]), 2),
    "cut dates": pd.cut(_DATES, 2),
    "ordered": pd.Series(pd.Categorical(["a", "b", "a"], ["b", "unused", "a"], ordered=True)),
    "category of floats": pd.Series([0.5, 2, 0.5], dtype="category"),
    "category of booleans": pd.Series([True, False, True], dtype="category"),
    "category of periods": _DATES.dt.to_period("D").astype("category"),
    "category of times": _DATES.dt.tz_localize("Europe/Prague").astype("category"),
    "datetime": _DATES,
    "timezone": _DATES.dt.tz_localize("Europe/Prague"),
    "period": _DATES.dt.to_period("D"),
    "interval": pd.Series(pd.interval_range(0, 3)),
    "date": _DATES.dt.date,
    "decimal": pd.Series([Decimal("1.5"), Decimal("2.5"), Decimal("1.5")]),
    "bytes": pd.Series([b"a", b"b", b"a"]),
    "list": pd.Series([[1, 2], [], [3]]),
    "dict": pd.Series([{"a": 1}, {"a": 2}, {"a": 1}]),
    "dictionary": _make_arrow_column(pa.array(["b", "a", "b"]).dictionary_encode()),
    "arrow string": _make_arrow_column(pa.array(["b", "a", "b"])),
    "arrow list": _make_arrow_column(pa.array([[1, 2], None, [3]])),
    "arrow struct": _make_arrow_column(pa.array([{"a": 1}, {"a": 2}, None])),
    "arrow decimal": _make_arrow_column(pa.array([Decimal("1.5"), Decimal("2.5"), None])),
    "arrow timestamp": _make_arrow_column(pa.array(_DATES.dt.tz_localize("UTC"))),
}
#: Restored with another dtype, and values that print the same.
TEXT_COLUMNS = {
    "mixed": pd.Series([1, "two", 2.5]),
    "complex": pd.Series([1j, 2, 3]),
    "large integers": pd.Series([2**70, 1, 2]),
    "tuple": pd.Series([(1, "a"), (2, "b"), (1, "a")]),
    "set": pd.Series([{1}, {2}, {1}]),
    "uneven dict": pd.Series([{"a": 1}, {"b": 2}, {"a": 1}]),
    "sparse": pd.Series([0.0, 1.5, 0.0], dtype="Sparse[float]"),
    "category of mixed": pd.Series(pd.Categorical([1, "a", 1], ["a", 1])),
    "category of tuples": pd.Series([(2, 1), (1, 2), (2, 1)], dtype="category"),
    "intervals as objects": pd.Series(pd.interval_range(0, 3)).astype(object),
}
