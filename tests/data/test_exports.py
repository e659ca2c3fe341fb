"""Raw exports of experiment software give their trials, or the `where` that selects them."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from hslba import DataError, HslbaWarning, read_trials
from tests.data.fuzzing import RAW_FILES

pytestmark = pytest.mark.filterwarnings("error")

WHERE_BY_FILE_NAME = {
    "psychopy_a.csv": "answer.corr",
    "jspsych_csv_a.csv": {"task": "choice"},
    "jspsych_json_a.json": {"task": "choice"},
    "gorilla_a.csv": {"Zone Type": "response_keyboard"},
    "inquisit_a.iqdat": {"blockcode": "test"},
    **dict.fromkeys(["eprime_log_a.txt", "eprime_export_a.txt", "bids_a", "sav_a.sav"]),
    **dict.fromkeys(["rds_a.rds", "mat_a.mat", "workbook_a.xls", "workbook_a.ods"]),
}


def assert_expected_trials(trials, name):
    expected = pd.read_csv(RAW_FILES / f"{name.partition('.')[0]}_expected.csv")
    actual = trials[expected.columns]
    actual = actual.astype(dict.fromkeys(actual.select_dtypes(bool), int))
    assert_frame_equal(actual, expected)


def get_suggested_where(path):
    with pytest.raises(DataError, match="mixes trials with other rows") as error:
        read_trials(path)
    return json.loads(re.search(r"where=(.*) to keep", str(error.value))[1])


def read_suggested_rows(path):
    return read_trials(path, where=get_suggested_where(path))


@pytest.mark.parametrize(("name", "where"), WHERE_BY_FILE_NAME.items())
def test_export_gives_its_expected_trials(name, where):
    assert_expected_trials(read_trials(RAW_FILES / name, where=where), name)
    if where is not None:
        assert get_suggested_where(RAW_FILES / name) == where


def test_mixed_export_lists_its_kinds_of_row_and_empty_where_keeps_them():
    path = RAW_FILES / "inquisit_a.iqdat"
    with pytest.raises(
        DataError, match=r"intro, trialcode=page \(2\).*all rows are trials, pass where=.date"
    ):
        read_trials(path)
    assert len(read_trials(path, where={})) == 14


@pytest.mark.parametrize("name", [name for name, where in WHERE_BY_FILE_NAME.items() if where])
def test_export_with_only_trials_needs_no_where(name, tmp_path):
    trials = read_trials(RAW_FILES / name, where=WHERE_BY_FILE_NAME[name])
    trials.to_csv(tmp_path / "a.csv", index=False)
    assert_expected_trials(read_trials(tmp_path / "a.csv"), name)


def test_psychopy_practice_loop_with_the_same_keyboard_is_not_suggested(write_file):
    text = "practice.thisN,main.thisN,key.corr,key.rt\n0,,1,[0.9]\n1,,1,[0.9]\n,,,\n,0,1,[0.5]\n"
    assert read_suggested_rows(write_file(text))["key.rt"].tolist() == [0.5]


@pytest.mark.parametrize("separator", ["\n", "", ",\n"])
def test_jatos_arrays_are_concatenated(write_file, separator):
    rows = json.loads((RAW_FILES / "jspsych_json_a.json").read_text("utf-8"))
    rows[0]["rt"] = [310, 450.5]
    path = write_file(json.dumps(rows[:9]) + separator + json.dumps(rows[9:]), "results.txt")
    assert_expected_trials(read_suggested_rows(path), "jspsych_json_a")
    assert read_trials(path, where={"trial_index": 0})["rt"].tolist() == ["[310,450.5]"]


@pytest.mark.parametrize(
    "text",
    [
        '{"id": "07", "rt": 0.5}\n{"id": "07", "rt": null}',
        '{"id": "07", "trials": [{"rt": 0.5}, {"rt": null}]}',
    ],
)
def test_json_lines_and_wrapped_arrays_are_read(write_file, text):
    expected = pd.DataFrame({"id": "07", "rt": [0.5, np.nan]})
    assert_frame_equal(read_trials(write_file(text, "a.json")), expected)


def test_jspsych_cell_of_any_length_in_another_plugin_is_harmless(write_file):
    text = (RAW_FILES / "jspsych_csv_a.csv").read_text("utf-8")
    text += f'"canvas","[310,450]","{"x" * 2_000_000}","ab3","25","","",""\n'
    assert_expected_trials(read_suggested_rows(write_file(text)), "jspsych_csv_a")


def test_unlabeled_jspsych_fixations_are_never_counted_silently(write_file):
    text = "trial_type,trial_index,stimulus,rt\nkey,0,<b>+</b>,null\nkey,1,a,500\nkey,2,b,null\n"
    with pytest.raises(DataError, match="mixes trials"):
        read_trials(write_file(text))


def test_gorilla_timeout_is_a_trial_with_no_time(write_file):
    text = (
        "Zone Type,Reaction Time,Timed Out\nfixation,250,\nresponse_keyboard,612,\n"
        "timelimit_screen,1500.2,1\nEND OF FILE\n"
    )
    trials = read_suggested_rows(write_file(text))
    np.testing.assert_array_equal(trials["Reaction Time"], [612, np.nan])


@pytest.mark.parametrize(("latency", "expected"), [(1500, np.nan), (400, 400)])
def test_inquisit_response_zero_is_a_timeout_only_if_slowest(write_file, latency, expected):
    text = f"blockcode\ttrialcode\tresponse\tlatency\nb\tt\t18\t545\nb\tt\t0\t{latency}\n"
    np.testing.assert_array_equal(read_trials(write_file(text))["latency"], [545, expected])


def test_several_inquisit_blocks_are_read_with_their_counts(write_file):
    path = write_file("blockcode\ttrialcode\tlatency\na\tt\t545\nb\tt\t600\nb\tt\t610\n")
    with pytest.warns(HslbaWarning, match=r"b \(2\); a \(1\)"):
        assert len(read_trials(path)) == 3


def format_eprime_log(*frames):
    lines = ["*** Header Start ***", "LevelName: Session", "LevelName: Block", "Subject: 4"]
    lines.append("*** Header End ***")
    for level, attributes in frames:
        lines += [f"Level: {level}", "*** LogFrame Start ***", *attributes.split(";")]
        lines.append("*** LogFrame End ***")
    return "\r\n".join(lines).encode("utf-16")


def test_eprime_trials_inherit_their_blocks_and_timeouts_have_no_time(write_file):
    log = format_eprime_log(
        (2, "Procedure: PracProc;Probe.RT: 900;Probe.ACC: 1"),
        (4, "Procedure: Item"),
        (4, "Procedure: Item"),
        (3, "Procedure: Main;Probe.RT: 500;Probe.ACC: 1"),
        (3, "Procedure: Main;Probe.RT: 0;Probe.ACC: 0;Probe.RESP: "),
        (2, "Procedure: BlockProc;Load: low;Rest.RT: 3000"),
        (3, "Procedure: Main;Probe.RT: 600;Probe.ACC: 1"),
        (2, "Procedure: BlockProc;Load: high"),
        (1, "Subject: 4"),
    )
    trials = read_suggested_rows(write_file(log, "a.txt"))
    expected = pd.DataFrame(
        {
            "Subject": 4,
            "Procedure[Block]": "BlockProc",
            "Load": ["low", "low", "high"],
            "Probe.RT": [500, np.nan, 600],
        }
    )
    assert_frame_equal(trials[expected.columns], expected)


def test_eprime_export_in_utf16_with_a_path_line(write_file):
    text = "C:\\My Data\\a.emrg2\n" + (RAW_FILES / "eprime_export_a.txt").read_text("utf-8")
    assert_expected_trials(read_trials(write_file(text.encode("utf-16"))), "eprime_export_a")


def test_bids_entities_rests_and_missing_values(write_file, tmp_path):
    for run in (10, 2):
        text = "onset\tduration\ttrial_type\tresponse_time\tkey\n0\t1\tblank\tn/a\tn/a\n"
        text += f"1\t1\tgo\t0.{run}\tz\n2\t1\tgo\tn/a\tn/a\n"
        write_file(text, f"sub-01/ses-pre/beh/sub-01_ses-pre_task-a_run-{run:02}_events.tsv")
    write_file(text, "derivatives/sub-01/func/sub-01_task-a_events.tsv")
    expected = pd.DataFrame(
        {
            "participant_id": "sub-01",
            "session": "pre",
            "run": [2, 2, 10, 10],
            "response_time": [0.2, np.nan, 0.1, np.nan],
            "key": ["z", None, "z", None],
        }
    )
    assert_frame_equal(read_suggested_rows(tmp_path)[expected.columns], expected)


def test_task_switching_events_and_labeled_timeouts_are_all_trials(write_file):
    text = "onset,duration,task,trial_type,response_time\n0,1,a,go,0.5\n1,1,b,go,0.6\n2,1,b,miss,\n"
    assert len(read_trials(write_file(text))) == 3


def test_lone_surrogate_in_json_is_replaced(write_file):
    path = write_file('[{"rt": 1, "text": "a\\ud83d"}]', "a.json")
    assert read_trials(path)["text"].tolist() == ["a?"]


def test_bids_tasks_are_not_pooled_and_absent_participants_are_named(write_file, tmp_path):
    shutil.copytree(RAW_FILES / "bids_a", tmp_path, dirs_exist_ok=True)
    write_file("onset\tduration\tresponse_time\n0\t1\t0.5\n", "sub-01/sub-01_task-x_events.tsv")
    (tmp_path / "sub-03").mkdir()
    with pytest.warns(HslbaWarning) as record:
        assert_expected_trials(read_suggested_rows(tmp_path), "bids_a")
    assert "'sub-03', with no events file" in str(record[0].message)
