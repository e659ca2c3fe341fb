"""Which files and rows are read: directories, wildcards, copies and `where`."""

import pytest

from hslba import DataError, HslbaWarning, read_trials

pytestmark = pytest.mark.filterwarnings("error")

CSV = "trial,block,Kind,ok,rt\n1,1,a,true,0.5\n2,1.0,b,false,NA\n3,2,a,true,0.7\n4,,c,,\n"


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("rt", [1, 3]),
        ({"block": "1"}, [1, 2]),
        ({"block": [1, 2]}, [1, 2, 3]),
        ({"block": None}, [4]),
        ({"kind": ("a", "c")}, [1, 3, 4]),
        ({"ok": True}, [1, 3]),
        ({"ok": "FALSE"}, [2]),
        (["rt", {"block": "1"}], [1]),
        ([], [1, 2, 3, 4]),
    ],
)
def test_where_selects_rows(write_file, where, expected):
    trials = read_trials(write_file(CSV), where=where)
    assert trials["trial"].to_dict() == dict(enumerate(expected))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "blok"}, "Did you mean 'block'"),
        ({"where": {"Kind": "z"}}, r"'z', which no row has.*a \(2\)"),
        ({"where": {"Kind": "b", "block": 2}}, "No row meets all"),
        ({"where": 3}, "`where` must be"),
        ({"encoding": "utf-9"}, "`encoding` must be"),
        ({"encoding": "utf-32"}, "can't decode"),
    ],
)
def test_invalid_argument_raises(write_file, options, message):
    with pytest.raises(DataError, match=message):
        read_trials(write_file(CSV), **options)


def test_unmatched_value_and_unused_file_are_named(write_file, tmp_path):
    with pytest.warns(HslbaWarning, match="'z', which no row has"):
        read_trials(write_file(CSV), where={"Kind": ["a", "z"]})
    write_file(CSV.replace(",a,", ",A,"), "other.csv")
    with pytest.warns(HslbaWarning, match="no row of the files 'other'"):
        read_trials(tmp_path, where={"Kind": "a"})


def test_wildcard_reads_nested_files_in_natural_order(write_file, tmp_path):
    for number in (10, 2):
        write_file(f"id,rt\n{number},0.5\n", f"result_{number}/data.txt")
    assert read_trials(tmp_path / "**" / "*.txt")["id"].tolist() == [2, 10]
    assert read_trials(tmp_path / "*_2" / "*")["file"].tolist() == ["data"]
    assert len(read_trials(write_file(CSV, "s[1].csv"))) == 4


def test_every_skipped_directory_entry_is_named(write_file, tmp_path):
    write_file(CSV, "s1.iqdat")
    contents = {
        "README.txt": "name, meaning\nrt, time\n",
        "notes.txt": "Fine.\n",
        "settings.json": '{"a": 1, "b": 2}',
        "s1.psydat": "",
        "old/s2.csv": CSV,
    }
    for name, content in contents.items():
        write_file(content, name)
    with pytest.warns(HslbaWarning) as record:
        assert read_trials(tmp_path)["file"].tolist() == ["s1"] * 4
    messages = " ".join(str(warning.message) for warning in record)
    assert all(name.partition("/")[0] in messages for name in contents)
    assert record[0].filename == __file__


def test_copy_of_a_file_is_refused(write_file, tmp_path):
    write_file(CSV, "s1.csv")
    write_file(CSV.replace("0.5", "0.6"), "s2.csv")
    assert len(read_trials(tmp_path)) == 8
    write_file(CSV.replace("\n", "\r\n"), "s1 (1).csv")
    with pytest.raises(DataError, match=r"s1\.csv', '[^']*s1 \(1\)\.csv' are identical"):
        read_trials(tmp_path)
