"""Columns and indexes of any dtype can be serialized, and restored with the same values."""

import datetime
import decimal
import fractions
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hslba.results.data_serialization import deserialize_data, serialize_data
from tests.support.dtypes import EXACT_COLUMNS, TEXT_COLUMNS

SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**70), 2**70),
    st.floats(allow_nan=False),
    st.text(max_size=3),
    st.binary(max_size=3),
    st.dates(),
    st.datetimes(),
    st.times(),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.sampled_from([fractions.Fraction(1, 3), uuid.UUID(int=1), 1j, datetime.UTC]),
)
OBJECTS = st.recursive(
    SCALARS,
    lambda items: (
        st.lists(items, max_size=2)
        | st.tuples(items)
        | st.dictionaries(st.text(max_size=1), items, max_size=2)
    ),
    max_leaves=3,
)


def round_trip(data):
    return deserialize_data(serialize_data(data))


@settings(max_examples=60)
@given(
    names=st.lists(st.sampled_from(list(EXACT_COLUMNS)), min_size=1, max_size=4, unique=True),
    rows=st.lists(st.integers(0, 2), min_size=1, max_size=6),
)
def test_any_rows_of_any_typed_columns_are_restored_exactly(names, rows):
    data = pd.DataFrame({name: EXACT_COLUMNS[name] for name in names}).iloc[rows]
    pd.testing.assert_frame_equal(round_trip(data), data, check_exact=True)


@pytest.mark.parametrize("name", EXACT_COLUMNS)
def test_each_typed_column_is_restored_exactly(name):
    data = EXACT_COLUMNS[name].to_frame(name)
    pd.testing.assert_frame_equal(round_trip(data), data, check_exact=True)


@pytest.mark.parametrize("name", TEXT_COLUMNS)
def test_other_columns_keep_their_text_and_category_order(name):
    column = TEXT_COLUMNS[name]
    restored = round_trip(column.to_frame(name))[name]
    assert list(map(str, restored)) == list(map(str, column))
    if column.dtype == "category":
        assert list(map(str, restored.cat.categories)) == list(map(str, column.cat.categories))


@settings(max_examples=100)
@given(st.lists(OBJECTS, min_size=1, max_size=3))
def test_any_python_objects_are_restored_as_equal_values_or_as_their_text(values):
    column = pd.Series(values, dtype=object)
    restored = round_trip(column.to_frame("x"))["x"]
    assert restored.isna().tolist() == column.isna().tolist()
    for actual, expected in zip(restored.dropna(), column.dropna(), strict=True):
        assert actual == expected or str(actual) == str(expected)


@pytest.mark.parametrize("level_count", [1, 2])
@pytest.mark.parametrize("name", ["cut", "string", "timezone", "period", "Int64", "dictionary"])
def test_a_typed_index_is_restored(name, level_count):
    data = pd.DataFrame({"level": EXACT_COLUMNS[name], "trial": [3, 2, 1], "x": 0.5})
    data = data.set_index(["level", "trial"][:level_count])
    pd.testing.assert_frame_equal(round_trip(data), data)


def test_labels_may_be_repeated_or_of_any_type():
    data = pd.DataFrame([range(5)], columns=["a", "a", np.int64(1), ("b", 2), decimal.Decimal(3)])
    assert round_trip(data).columns.tolist() == ["a", "a", 1, "('b', 2)", "3"]


def test_arrays_and_surrogates_are_stored_in_full():
    data = pd.DataFrame({"pupil": [np.arange(2000.0)], "file": pd.Series(["\udce9"], dtype=object)})
    assert round_trip(data).iloc[0].tolist() == [list(range(2000)), r"\udce9"]


def test_pyarrow_alone_reads_a_column_from_cut():
    stream = serialize_data(EXACT_COLUMNS["cut"].to_frame("bin"))
    assert pa.ipc.open_stream(stream).read_all()["1"].to_pylist() == [
        "(5, 10]",
        "(0, 5]",
        "(5, 10]",
    ]
