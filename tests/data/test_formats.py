"""Identifiers, and the files of R, SPSS, MATLAB and spreadsheets."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from pandas.testing import assert_frame_equal
from scipy.io import savemat

from hslba import DataError, HslbaWarning, read_trials
from tests.data.fuzzing import RAW_FILES

pytestmark = pytest.mark.filterwarnings("error::hslba.errors.HslbaWarning")

TRIALS = pd.DataFrame({"id": ["a", "a", "bc"], "rt": [0.5, np.nan, 0.7], "acc": [1, 0, 1]})


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("participant", ["1.1", "1.10"], ["1.1", "1.10"]),
        ("SubjectID", ["1.10", "2.1"], ["1.10", "2.1"]),
        ("who", ["12E3", "12000"], ["12E3", "12000"]),
        ("participant", ["1.0", "2.0"], [1, 2]),
        ("rt", ["0.5", "0.5", "0.50", "0.50"], [0.5] * 4),
        ("gain", ["1e+05", "1.2E3"], [1e5, 1200]),
    ],
)
def test_identifiers_keep_their_spelling_and_numbers_do_not(write_file, name, cells, expected):
    path = write_file(f"{name},x\n" + "".join(f"{cell},1\n" for cell in cells))
    assert read_trials(path)[name].tolist() == expected


@pytest.mark.parametrize(
    ("name", "cells", "outcome", "unique_count"),
    [
        ("who", ["1.1", "1.1", "1.10", "1.10"], "distinct labels", 2),
        ("gain", ["0.5", "0.50", "0.5", "0.50"], "one number", 1),
        ("subject", ["1", "1.0"], "one number", 1),
    ],
)
def test_two_spellings_of_one_number_warn(write_file, name, cells, outcome, unique_count):
    path = write_file(f"{name},x\n" + "".join(f"{cell},1\n" for cell in cells))
    with pytest.warns(HslbaWarning, match=outcome):
        assert read_trials(path)[name].nunique() == unique_count


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
@pytest.mark.parametrize("index_header", ["", '"",'])
def test_r_output_has_row_names_and_only_bare_na_is_missing(write_file, delimiter, index_header):
    text = index_header + '"id","rt"\n"1","NA",0.5\n"2",NA,NA\n"4","a b",0.7\n'
    expected = pd.DataFrame(
        {"Unnamed: 0": [1, 2, 4], "id": ["NA", None, "a b"], "rt": [0.5, np.nan, 0.7]}
    )
    assert_frame_equal(read_trials(write_file(text.replace(",", delimiter))), expected)


def test_decimal_commas_are_not_taken_for_row_names(write_file):
    with pytest.raises(DataError, match="decimal commas"):
        read_trials(write_file("trial,rt,correct\n1,0,5,1\n2,0,6,0\n"))


def test_printed_data_frame_is_read(write_file):
    assert_frame_equal(read_trials(write_file(TRIALS.to_string()))[TRIALS.columns], TRIALS)


def test_hash_sign_in_a_name_or_value_is_not_a_comment(write_file):
    assert read_trials(write_file("#,rt\n1,0.5\n"))["#"].tolist() == [1]
    assert read_trials(write_file("ink,rt\n#F00,0.5\nred,0.6\nred,1\n"))["ink"][0] == "#F00"


def test_encoding_argument_decodes_other_code_pages(write_file):
    path = write_file("id,rt\nЩит,0.5\n".encode("cp1251"))
    assert read_trials(path, encoding="cp1251")["id"].tolist() == ["Щит"]


def test_codebook_sheet_is_recognized_by_its_content(tmp_path):
    codebook = pd.DataFrame({"column": TRIALS.columns, "meaning": ["person", "time", "accuracy"]})
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        codebook.to_excel(writer, sheet_name="Sheet1", index=False)
        TRIALS.to_excel(writer, sheet_name="Sheet2", index=False)
    with pytest.warns(HslbaWarning, match="skipped the codebook 'Sheet1'"):
        assert_frame_equal(read_trials(tmp_path / "a.xlsx"), TRIALS)


def test_spss_missing_codes_are_missing_and_labeled_codes_stay_numeric(tmp_path):
    pyreadstat.write_sav(
        TRIALS.fillna(999),
        tmp_path / "a.sav",
        missing_ranges={"rt": [999]},
        variable_value_labels={"acc": {0: "error", 1: "correct"}},
    )
    assert_frame_equal(read_trials(tmp_path / "a.sav"), TRIALS)


@pytest.mark.parametrize("compression", ["gzip", "bzip2", "xz", None])
def test_r_workspace_gives_its_data_frame_with_factor_levels_in_order(tmp_path, compression):
    trials = TRIALS.assign(id=pd.Categorical(TRIALS["id"], ["bc", "a"]))
    rdata.write_rda(tmp_path / "a.RData", {"n": 3, "d": trials}, compression=compression)
    assert_frame_equal(read_trials(tmp_path / "a.RData"), trials)


def build_struct_array(*elements):
    rows = [tuple(element.values()) for element in elements]
    return np.array(rows, dtype=[(name, object) for name in elements[0]])


VECTORS = {name: TRIALS[name].to_numpy()[:, None] for name in TRIALS}
MATLAB_WORKSPACES = {
    "vectors": VECTORS,
    "struct of vectors": {"results": {"data": VECTORS}},
    "struct per trial": {
        "trial": build_struct_array(
            {"id": "a", "rt": 0.5, "acc": 1},
            {"id": "a", "rt": np.empty((0, 0)), "acc": 0},
            {"id": "bc", "rt": 0.7, "acc": 1},
        )
    },
}


@pytest.mark.parametrize("layout", MATLAB_WORKSPACES)
def test_matlab_layout_gives_the_trials_with_scalars_as_columns(tmp_path, layout):
    savemat(tmp_path / "a.mat", MATLAB_WORKSPACES[layout] | {"age": 20.0}, do_compression=True)
    assert_frame_equal(read_trials(tmp_path / "a.mat"), TRIALS.assign(age=20))


def test_matlab_struct_per_participant_is_concatenated(tmp_path):
    participants = build_struct_array(
        {"rt": [0.5, 0.6], "acc": [1, 0], "id": 1}, {"rt": [0.7, 0.8], "acc": [1, 1], "id": 2}
    )
    savemat(tmp_path / "a.mat", {"data": participants})
    expected = pd.DataFrame({"rt": [0.5, 0.6, 0.7, 0.8], "acc": [1, 0, 1, 1], "id": [1, 1, 2, 2]})
    assert_frame_equal(read_trials(tmp_path / "a.mat"), expected)


def test_matlab_variables_that_are_not_read_are_named(tmp_path):
    savemat(tmp_path / "a.mat", VECTORS | {"cue": [1, 2]})
    with pytest.warns(HslbaWarning, match="skipped 'cue'"):
        read_trials(tmp_path / "a.mat")
    savemat(tmp_path / "a.mat", {"data": np.ones((5, 3))})
    with pytest.raises(DataError, match=r"'data'.*a matrix has no column names"):
        read_trials(tmp_path / "a.mat")


@pytest.mark.parametrize(
    "name", ["sav_a.sav", "rds_a.rds", "mat_a.mat", "workbook_a.xls", "workbook_a.ods"]
)
def test_truncated_binary_file_is_refused(write_file, name):
    data = (RAW_FILES / name).read_bytes()
    with pytest.raises(DataError, match=name):
        read_trials(write_file(data[: len(data) // 2], name))
