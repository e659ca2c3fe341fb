import csv
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from hslba.data import read_trials
from hslba.data.readers import trial_files
from hslba.errors import DataError, HslbaWarning

REFERENCE_CSV = """\
participant,condition,trial,rt,correct
001,None,1,0.512,True
001,high load,2,1.204,False
NA,légère,1,,True
1,None,1,0.43,True
"""
EXPECTED_TRIALS = pd.DataFrame(
    {
        "participant": ["001", "001", "NA", "1"],
        "condition": ["None", "high load", "légère", "None"],
        "trial": [1, 2, 1, 1],
        "rt": [0.512, 1.204, np.nan, 0.43],
        "correct": [True, False, True, True],
    }
)
DECIMAL_COMMA_CSV = REFERENCE_CSV.replace(",", ";").replace(".", ",")

pytestmark = pytest.mark.filterwarnings("error::hslba.errors.HslbaWarning")
hypothesis_settings = settings(max_examples=60, derandomize=True, deadline=None, database=None)


CSV_VARIANTS = {
    "reference": REFERENCE_CSV,
    "decimal commas": DECIMAL_COMMA_CSV,
    "semicolons and points": REFERENCE_CSV.replace(",", ";"),
    "tabs": REFERENCE_CSV.replace(",", "\t"),
    "tabs and decimal commas": DECIMAL_COMMA_CSV.replace(";", "\t"),
    "quoted decimal commas": EXPECTED_TRIALS.to_csv(index=False, decimal=","),
    "spaces": EXPECTED_TRIALS.to_csv(index=False, sep=" ", na_rep="NA"),
    "byte-order mark": "\ufeff" + REFERENCE_CSV,
    "Windows-1252": REFERENCE_CSV.encode("cp1252"),
    "UTF-16": REFERENCE_CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "comments": "# a, b, c, d, e\n" * 300 + REFERENCE_CSV.replace("\nNA", "\n# a,b,c,d,e\n#x\nNA"),
    "header in a comment": "# Study 1\n# " + REFERENCE_CSV,
    "aligned columns": (
        "  participant  condition    trial     rt  correct\n"
        "          001  None             1  0.512  True  \n"
        '          001  "high load"      2  1.204  False\n'
        "           NA  légère           1     NA  True\n"
        "            1  None             1   0.43  True\n"
    ),
    "spaces and empty cells": EXPECTED_TRIALS.to_csv(index=False, sep=" "),
    "spaces and decimal commas": EXPECTED_TRIALS.to_csv(index=False, sep=" ", decimal=","),
    "end marker": REFERENCE_CSV + "END OF FILE\n",
    "CRLF": REFERENCE_CSV.replace("\n", "\r\n"),
    "CR": REFERENCE_CSV.replace("\n", "\r"),
    "no last newline": REFERENCE_CSV.strip(),
    "blank rows": "\n" + REFERENCE_CSV.replace("\n", "\n\n,,,,\n  \n,\n"),
    "title": "Study 1\n\n" + REFERENCE_CSV,
    "padded title": "Study 1,,,,\nExported:,2027,,,\n" + REFERENCE_CSV,
    "commas in a title": "Study 1, pilot\nLab 2, room 3\n" + DECIMAL_COMMA_CSV,
    "padded cells": REFERENCE_CSV.replace(",", " , "),
    "sep line": "sep=;\n" + DECIMAL_COMMA_CSV,
    "trailing commas": REFERENCE_CSV.replace("\n", ",\n"),
    "trailing comma in the header": REFERENCE_CSV.replace("\n", ",\n", 1),
    **{
        marker: REFERENCE_CSV.replace(",,", f",{marker},")
        for marker in ("NA", "n/a", "NaN", "None", "#N/A", ".")
    },
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_parses_to_expected_trials(write_file, variant):
    assert_frame_equal(read_trials(write_file(CSV_VARIANTS[variant])), EXPECTED_TRIALS)


INVALID_CONTENT_BY_MESSAGE = {
    "invalid or NUL": "rt,who\n1,\N{IDEOGRAPHIC COMMA}\n".encode("shift_jis"),
    "NUL bytes": "rt,correct\n1,1\n".encode("utf-16-le"),
    "no table": "rt\n0.5\n0.6\n",
    "no trials": "rt,correct\n",
    "looks like a trial": REFERENCE_CSV.partition("\n")[2],
    "Duplicate column names: 'rt'": REFERENCE_CSV.replace("trial", "rt"),
    "Column 3 has values but no name": REFERENCE_CSV.replace("trial", ""),
    "Line 3 has 6 cell": REFERENCE_CSV.replace("1.204", "1,204"),
    "Line 6 has 2 cell": REFERENCE_CSV + "1,None",
    "rows end before column 'note'": REFERENCE_CSV.replace("correct", "correct,note"),
    "inside a quoted cell": REFERENCE_CSV.replace("False", '"False'),
    "rows are merged": 'trial,key,rt\n1,",0.5\n2,",0.6\n',
    "looks like units": "trial,rt,correct\n,(ms),-\n1,512,1\n2,430,0\n",
    "header is repeated": REFERENCE_CSV + REFERENCE_CSV,
    "'Total', looks like a summary": REFERENCE_CSV + "Total,,5,2.146,\n",
    "'1,204', where ',' may be a thousands separator": "rt\tcorrect\n512\t1\n1,204\t0\n",
    "'1.204', where '.' may be a thousands separator": "rt;correct\n512;1\n1.204;0\n",
}


@pytest.mark.parametrize("message", INVALID_CONTENT_BY_MESSAGE)
def test_invalid_file_raises_with_file_name_and_cause(write_file, message):
    with pytest.raises(DataError, match=f"trials.csv: .*{message}"):
        read_trials(write_file(INVALID_CONTENT_BY_MESSAGE[message]))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.xls"])
def test_text_with_binary_format_suffix_raises(write_file, name):
    with pytest.raises(DataError, match=name):
        read_trials(write_file(REFERENCE_CSV, name))


def test_workbook_title_and_notes_sheet_are_skipped(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        pd.DataFrame({"Notes": ["All went well"]}).to_excel(writer, sheet_name="Notes", index=False)
        EXPECTED_TRIALS.to_excel(writer, sheet_name="Trials", index=False, startrow=2, startcol=1)
        writer.sheets["Trials"]["A1"] = "Study 1"
    assert_frame_equal(read_trials(tmp_path / "a.xlsx"), EXPECTED_TRIALS)


def test_workbook_with_two_tables_raises(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        EXPECTED_TRIALS.to_excel(writer, sheet_name="Monday")
        EXPECTED_TRIALS.to_excel(writer, sheet_name="Friday")
    with pytest.raises(DataError, match="'Monday', 'Friday'"):
        read_trials(tmp_path / "a.xlsx")


def test_parquet_keeps_its_types_and_its_named_index(tmp_path):
    trials = EXPECTED_TRIALS.assign(participant=["1", "1", "2", "3"])
    trials.set_index("participant").to_parquet(tmp_path / "a.parquet")
    assert_frame_equal(read_trials(tmp_path / "a.parquet"), trials)


def test_files_of_different_formats_are_concatenated(tmp_path):
    tables = {stem: EXPECTED_TRIALS.assign(block=index) for index, stem in enumerate("abcd")}
    tables["a"].to_parquet(tmp_path / "a.parquet")
    tables["b"].to_excel(tmp_path / "b.xlsx", index=False)
    tables["c"].to_csv(tmp_path / "c.TXT", index=False, sep=";", decimal=",")
    tables["d"].to_csv(tmp_path / "d.csv.gz", index=False)
    expected = pd.concat([tables[stem].assign(file=stem) for stem in tables], ignore_index=True)
    assert_frame_equal(read_trials(tmp_path), expected)


def test_unnamed_index_column_matches_pandas(write_file):
    path = write_file(EXPECTED_TRIALS[["rt", "correct"]].to_csv())
    assert_frame_equal(read_trials(path), pd.read_csv(path))


def test_identifiers_and_dates_remain_text(write_file):
    trials = read_trials(
        write_file("id,day,rt\n12345678901234567891,01.02.2027,1\n2,02.02.2027,2\n")
    )
    assert trials["id"].tolist() == ["12345678901234567891", "2"]
    assert trials["day"].tolist() == ["01.02.2027", "02.02.2027"]


def test_a_quoted_cell_may_span_lines(write_file):
    trials = read_trials(write_file('text,rt,correct\n"Ready,\ngo",0.5,1\nx,0.6,0\n'))
    assert trials["text"].tolist() == ["Ready,\ngo", "x"]


def test_booleans_with_missing_values_are_nullable(write_file):
    correct = read_trials(write_file("rt,correct\n1,TRUE\n2,NA\n3,false\n"))["correct"]
    assert correct.equals(pd.Series([True, None, False], dtype="boolean"))


def test_a_row_of_missing_values_is_a_trial(write_file):
    assert read_trials(write_file("rt,correct\n1,1\nNA,NA\n2,0\n"))["rt"].isna().tolist() == [
        0,
        1,
        0,
    ]


def test_non_numeric_value_in_numeric_column_warns(write_file):
    with pytest.warns(HslbaWarning, match=r"'rt' .* 'Timeout' \(first in row 1\)"):
        trials = read_trials(write_file("rt,correct\n0.5,1\nTimeout,0\n0.6,1\n"))
    assert trials["rt"].tolist() == ["0.5", "Timeout", "0.6"]


def test_directory_is_read_in_natural_order_without_hidden_or_lock_files(write_file, tmp_path):
    for name in ("s10.csv", "s2.csv", "S1.csv"):
        write_file(REFERENCE_CSV.replace("high load", name), name)
    for name in ("._s2.csv", "~$s3.xlsx"):
        write_file(b"\xff", name)
    assert read_trials(str(tmp_path))["file"].tolist() == ["S1"] * 4 + ["s2"] * 4 + ["s10"] * 4


def test_equal_stems_get_distinct_labels(write_file):
    names = ("b/s1.csv", "a/s1.csv", "a/s1.txt")
    paths = [write_file(REFERENCE_CSV.replace("high load", name), name) for name in names]
    assert read_trials(paths)["file"].unique().tolist() == ["b/s1.csv", "a/s1.csv", "a/s1.txt"]


def test_column_names_and_types_are_unified_across_files(write_file):
    paths = [write_file("ID,RT\n007,NA\n", "a.csv"), write_file("rt;id\n0,5;7\n", "b.csv")]
    expected = pd.DataFrame({"ID": ["007", "7"], "RT": [np.nan, 0.5], "file": ["a", "b"]})
    assert_frame_equal(read_trials(paths), expected)


def test_absent_column_is_filled_with_missing_values_and_warns(write_file):
    paths = [write_file("id,rt,age\n1,0.5,20\n", "a.csv"), write_file("id,rt\n2,0.6\n", "b.csv")]
    with pytest.warns(HslbaWarning, match="b lacks 'age'"):
        assert read_trials(paths)["age"].isna().tolist() == [False, True]


def test_existing_file_column_is_renamed(write_file, tmp_path):
    path = write_file("File,rt\ncat.png,0.5\n")
    assert read_trials(path).columns.tolist() == ["File", "rt"]
    with pytest.warns(HslbaWarning, match="'File' is renamed to 'File_original'"):
        trials = read_trials(tmp_path)
    assert trials.iloc[0].to_dict() == {"File_original": "cat.png", "rt": 0.5, "file": "trials"}


def test_missing_and_duplicate_paths_raise(write_file, tmp_path):
    with pytest.raises(DataError, match="at least one path"):
        read_trials([])
    with pytest.raises(DataError, match="has no CSV"):
        read_trials(tmp_path)
    with pytest.raises(DataError, match="no file or directory"):
        read_trials(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="more than once"):
        read_trials([write_file(REFERENCE_CSV), tmp_path])


def test_the_size_limit_counts_all_files_before_any_is_parsed(write_file, monkeypatch):
    monkeypatch.setattr(trial_files, "MAX_BYTES", 100)
    with pytest.raises(DataError, match=r"b\.csv: .* limit"):
        read_trials([write_file(b"\xff" * 60, "a.csv"), write_file(b"\xff" * 60, "b.csv")])


@pytest.mark.parametrize(
    (
        "name",
        "trial_count",
        "participant_column",
        "participant_count",
        "rt_column",
        "missing_count",
    ),
    [
        ("dutilh2010", 7513, "file", 11, "rt", 0),
        ("speed_acc", 31522, "id", 17, "rt", 0),
        ("size_congruity", 6720, "file", 35, "response_time", 0),
        ("task_switching", 266 * 96, "subject", 266, "ReactionTime", 1084),
    ],
)
def test_public_data_has_its_documented_size(
    data_directory,
    name,
    trial_count,
    participant_column,
    participant_count,
    rt_column,
    missing_count,
):
    data = read_trials(data_directory / name / "*.?sv")
    assert len(data) == trial_count
    assert data[participant_column].nunique() == participant_count
    assert np.isnan(data[rt_column]).sum() == missing_count


@hypothesis_settings
@given(
    rows=st.lists(
        st.tuples(
            st.from_regex(r'[p-s][a-c ,;|"é]{0,6}x', fullmatch=True),
            st.integers(-(10**9), 10**9),
            st.floats(0.001, 0.999),
            st.booleans(),
        ),
        min_size=1,
        max_size=8,
    ),
    separators=st.sampled_from([",.", ";,", ";.", "\t.", "\t,"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(["", "\ufeff", "My first study\n\n"]),
)
def test_pandas_csv_round_trips_exactly(
    tmp_path_factory, rows, separators, newline, quoting, title
):
    trials = pd.DataFrame(rows, columns=["Who", "Item", "key_resp.rt", "is correct"])
    text = trials.to_csv(
        index=False,
        sep=separators[0],
        decimal=separators[1],
        lineterminator=newline,
        quoting=quoting,
    )
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes((title + text).encode())
    assert_frame_equal(read_trials(path), trials, check_exact=True)


@hypothesis_settings
@given(
    index=st.integers(REFERENCE_CSV.index("\n") + 1, len(REFERENCE_CSV)),
    inserted_text=st.text(',;"\t\n x1', max_size=3),
)
def test_inserted_characters_raise_or_lose_no_trial(tmp_path_factory, index, inserted_text):
    path = tmp_path_factory.getbasetemp() / "corrupted.csv"
    path.write_bytes((REFERENCE_CSV[:index] + inserted_text + REFERENCE_CSV[index:]).encode())
    with warnings.catch_warnings(action="ignore", category=HslbaWarning):
        try:
            trials = read_trials(path)
        except DataError as error:
            assert path.name in str(error)
        else:
            assert len(trials) >= len(EXPECTED_TRIALS)
