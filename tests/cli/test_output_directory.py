"""The files in --out change together or not at all. Sampling and the report are mocked."""

import codecs
import io
import os
import stat
import sys
from pathlib import Path

import pytest

import hslba
from hslba.cli import main
from hslba.cli.output_directory import CHECKPOINT_FILE_NAME, RESULT_FILE_NAMES
from tests.support.limits import limit_file_size
from tests.support.saved_fits import make_fit
from tests.support.small_models import make_trials

OUTPUT_DIRECTORY = Path("out")
CHECKPOINT_PATH = OUTPUT_DIRECTORY / CHECKPOINT_FILE_NAME


def run_fit(*options):
    return main(["fit", "trials.csv", "--formula", "c(rt, correct) ~ 1", "--out", "out", *options])


def read_output_files():
    return {path.name: path.read_bytes() for path in OUTPUT_DIRECTORY.iterdir()}


def raise_interrupt(*_, **__):
    raise KeyboardInterrupt


@pytest.fixture(autouse=True)
def fit_calls(tmp_path, monkeypatch):
    """The keyword arguments of each call of `Model.fit`."""
    monkeypatch.chdir(tmp_path)
    make_trials().replace({"participant": {"A": "Zoë"}}).to_csv("trials.csv", index=False)
    calls = []

    def record_fit(model, **options):
        calls.append(options)
        return make_fit(model, len(calls))

    monkeypatch.setattr(hslba.Model, "fit", record_fit)
    monkeypatch.setattr(
        hslba.Model, "report", lambda model, idata, path: path.write_text(str(len(calls)))
    )
    return calls


@pytest.fixture
def old_files():
    assert run_fit() == 0
    return read_output_files()


def test_the_same_model_replaces_every_file_and_keeps_other_files(old_files):
    (OUTPUT_DIRECTORY / "notes.txt").write_text("mine")
    assert run_fit() == 0
    new_files = read_output_files()
    assert new_files.pop("notes.txt") == b"mine"
    assert set(new_files) == set(RESULT_FILE_NAMES)
    assert all(new_files[name] != old_files[name] for name in RESULT_FILE_NAMES)


@pytest.mark.parametrize("change", ["model", "data", "damaged fit", "no fit"])
def test_other_results_are_replaced_only_with_overwrite(change, old_files, fit_calls, capsys):
    options = ["--sequence", "block"] if change == "model" else []
    if change == "data":
        make_trials()[1:].to_csv("trials.csv", index=False)
    elif change == "damaged fit":
        (OUTPUT_DIRECTORY / "fit.nc").write_text("damaged")
    elif change == "no fit":
        (OUTPUT_DIRECTORY / "fit.nc").unlink()
    expected_files = read_output_files()
    assert run_fit(*options) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert len(fit_calls) == 1
    assert read_output_files() == expected_files
    assert run_fit(*options, "--overwrite") == 0
    assert read_output_files()["summary.csv"] != old_files["summary.csv"]


def test_an_interrupt_during_the_report_changes_nothing(old_files, monkeypatch):
    monkeypatch.setattr(hslba.Model, "report", raise_interrupt)
    assert run_fit() == 130
    assert read_output_files() == old_files


def test_an_interrupted_first_run_leaves_no_directory(monkeypatch):
    monkeypatch.setattr(hslba.Model, "report", raise_interrupt)
    assert run_fit() == 130
    assert not OUTPUT_DIRECTORY.exists()


@pytest.mark.parametrize("completed_move_count", [1, 4, 5, 8])
def test_an_interrupt_between_renames_is_rolled_back(completed_move_count, old_files, monkeypatch):
    replace = Path.replace
    moves = []

    def replace_and_interrupt(source, destination):
        replace(source, destination)
        if OUTPUT_DIRECTORY in (source.parent, destination.parent):
            moves.append(source)
            visible_paths = OUTPUT_DIRECTORY.glob("[!.]*")
            assert len({path.read_bytes() == old_files[path.name] for path in visible_paths}) < 2
            if len(moves) == completed_move_count:
                raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", replace_and_interrupt)
    assert run_fit() == 130
    assert read_output_files() == old_files


def test_a_full_disk_changes_nothing_and_keeps_the_checkpoint(old_files, capsys):
    CHECKPOINT_PATH.write_bytes(b"progress")
    with limit_file_size(10_000):
        assert run_fit() == 2
    assert "Cannot write to --out 'out'" in capsys.readouterr().err
    assert read_output_files() == old_files | {CHECKPOINT_FILE_NAME: b"progress"}


def test_the_checkpoint_is_passed_and_deleted_once_the_results_are_written(old_files, fit_calls):
    CHECKPOINT_PATH.write_bytes(b"progress")
    assert run_fit() == 0
    assert fit_calls[-1] == {"checkpoint": CHECKPOINT_PATH, "random_seed": None}
    assert not CHECKPOINT_PATH.exists()


def test_a_rejected_checkpoint_is_discarded_only_with_overwrite(old_files, monkeypatch, capsys):
    def reject_checkpoint(model, checkpoint, **_):
        if checkpoint.exists():
            raise hslba.HslbaError(f"The checkpoint {str(checkpoint)!r} is damaged. Delete it.")
        return make_fit(model)

    monkeypatch.setattr(hslba.Model, "fit", reject_checkpoint)
    CHECKPOINT_PATH.write_bytes(b"damaged")
    assert run_fit() == 2
    assert "is damaged. Choose another --out, or pass --overwrite" in capsys.readouterr().err
    assert CHECKPOINT_PATH.exists()
    assert run_fit("--overwrite") == 0
    assert not CHECKPOINT_PATH.exists()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX file modes")
def test_replaced_files_keep_their_modes(old_files):
    for path in OUTPUT_DIRECTORY.iterdir():
        path.chmod(0o600)
    assert run_fit() == 0
    assert {stat.S_IMODE(path.stat().st_mode) for path in OUTPUT_DIRECTORY.iterdir()} == {0o600}


def test_a_csv_file_starts_with_the_byte_order_mark_that_excel_needs(old_files):
    assert old_files["summary.csv"].startswith(codecs.BOM_UTF8 + b"participant,")
    assert "Zoë".encode() in old_files["summary.csv"]


def test_an_ascii_stdout_gets_escapes(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert run_fit() == 0
    assert rb"Zo\xeb" in sys.stdout.buffer.getvalue()
    monkeypatch.setattr(hslba.Model, "fit", raise_interrupt)
    assert main(["demo"]) == 130
    assert rb"Kucharsk\xfd" in sys.stdout.buffer.getvalue()
