import gzip
import json
import random
import time
import tracemalloc
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from hslba import DataError, read_trials
from hslba.data.readers import limits
from tests.data.fuzzing import RAW_FILES, is_accepted, load_seed_texts, mutate_text


def assert_refused_quickly(path, message):
    start_time = time.process_time()
    with pytest.raises(DataError, match=message):
        read_trials(path)
    assert time.process_time() - start_time < 2


def rewrite_member(source, target, member_name, old, new):
    with ZipFile(source) as original, ZipFile(target, "w") as copy:
        assert old in original.read(member_name)
        for name in original.namelist():
            data = original.read(name)
            copy.writestr(name, data.replace(old, new) if name == member_name else data)
    return target


def test_far_cell_is_refused_even_if_the_declared_dimension_is_small(tmp_path):
    source = RAW_FILES / "far_cell.xlsx"
    assert_refused_quickly(source, "row 1,048,576 and column 16,384")
    path = rewrite_member(
        source, tmp_path / "a.xlsx", "xl/worksheets/sheet1.xml", b"A1:XFD1048576", b"A1:C3"
    )
    assert_refused_quickly(path, "row 1,048,576 and column 16,384")


def test_far_cell_without_a_value_is_ignored(tmp_path):
    path = rewrite_member(
        RAW_FILES / "far_cell.xlsx",
        tmp_path / "a.xlsx",
        "xl/worksheets/sheet1.xml",
        b' t="inlineStr"><is><t> </t></is></c>',
        b"/>",
    )
    assert read_trials(path)["rt"].tolist() == [0.5, 0.6]


def test_repeated_ods_rows_count_toward_the_limit(tmp_path):
    path = rewrite_member(
        RAW_FILES / "workbook_a.ods",
        tmp_path / "a.ods",
        "content.xml",
        b"<table:table-row>",
        b'<table:table-row table:number-rows-repeated="90000000">',
    )
    assert_refused_quickly(path, "limit is 20,000,000 cells")


OVERSIZED_TEXTS = {
    "20,000 columns": ",".join(f"c{index}" for index in range(20_000)) + "\n" + "1," * 19_999 + "1",
    "6,000 columns": json.dumps([{f"c{index}": 1} for index in range(6_000)]),
    "100,000,000 cells": json.dumps([{f"c{index % 4_000}": 1} for index in range(30_000)]),
    "nested deeper": '[{"rt": 1, "a": ' + "[" * 40 + "]" * 40 + "}]",
    "deeper than": '[{"rt": ' + "[" * 10**6,
    "32 levels": "*** Header Start ***\nLevel: 33\n",
}


@pytest.mark.parametrize("message", OVERSIZED_TEXTS)
def test_text_past_a_limit_is_refused(write_file, message):
    assert_refused_quickly(write_file(OVERSIZED_TEXTS[message], "a.txt"), message)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.rds"])
def test_compressed_file_is_refused_in_constant_memory(write_file, name):
    path = write_file(gzip.compress(b"1,1\n" * 250_000) * 300, name)
    tracemalloc.start()
    try:
        assert_refused_quickly(path, "limit of 250 MB")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_matlab_limit_counts_decompressed_bytes(tmp_path, monkeypatch):
    savemat(tmp_path / "a.mat", {"s": {"rt": np.zeros(10**5)}}, do_compression=True)
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 10**5)
    assert (tmp_path / "a.mat").stat().st_size < 10**5
    assert_refused_quickly(tmp_path / "a.mat", "decompressed size")


@pytest.mark.parametrize("last_cell", ["0.25", "", "NA", "null"])
def test_long_column_of_distinct_numbers_is_exact(write_file, last_cell):
    times = np.random.default_rng(0).uniform(0.1, 2, 3000).tolist()
    path = write_file("a,rt\n" + "".join(f"x,{cell}\n" for cell in [*times, last_cell]))
    expected = [*times, pd.to_numeric(last_cell, errors="coerce")]
    np.testing.assert_array_equal(read_trials(path)["rt"], expected)


@pytest.mark.parametrize("cell", ["12", "007", "0x1F", "-3", "2.5", "NA", "", "1" * 16, "a"])
@pytest.mark.parametrize("usual_cell", ["10", "0.25", "b", "NA"])
@pytest.mark.filterwarnings("ignore::hslba.errors.HslbaWarning")
def test_long_column_is_typed_like_a_short_one(write_file, usual_cell, cell):
    last_rows = f"x,{usual_cell}\nx,{cell}\n"  # these are not in the sample
    expected = read_trials(write_file("a,rt\n" + last_rows))
    actual = read_trials(write_file("a,rt\n" + f"x,{usual_cell}\n" * 3000 + last_rows))
    pd.testing.assert_frame_equal(actual.tail(2).reset_index(drop=True), expected)
    actual.loc[0] = actual.loc[1]  # Arrow's buffers are read-only, and the result must not be


def test_mutated_exports_are_read_or_refused_with_a_planned_error(tmp_path):
    rng = random.Random(0)
    outcomes = [
        is_accepted(tmp_path / "a.txt", mutate_text(text, rng), rng)
        for text in load_seed_texts() * 30
    ]
    assert 0 < sum(outcomes) < len(outcomes)
