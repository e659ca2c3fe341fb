"""Each kind of raw export reaches `Model.fit` through the command line with the expected trials."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hslba
from hslba.cli import main

RAW_DIRECTORY = Path(__file__).parents[1] / "data" / "raw_files"
WHERE_BY_FILE = {
    "psychopy_a.csv": "answer.corr",
    "jspsych_csv_a.csv": "task=choice",
    "jspsych_json_a.json": "task=choice",
    "gorilla_a.csv": "Zone Type=response_keyboard",
    "inquisit_a.iqdat": "blockcode=test",
    **dict.fromkeys(["eprime_log_a.txt", "eprime_export_a.txt", "bids_a"]),
    **dict.fromkeys(["sav_a.sav", "rds_a.rds", "mat_a.mat"]),
}


@pytest.mark.parametrize(("file_name", "where"), WHERE_BY_FILE.items())
def test_a_raw_file_gives_the_expected_trials(file_name, where, tmp_path, monkeypatch, capsys):
    models = []

    def intercept_fit(model, **_):
        models.append(model)
        raise KeyboardInterrupt

    monkeypatch.setattr(hslba.Model, "fit", intercept_fit)
    expected = pd.read_csv(RAW_DIRECTORY / f"{Path(file_name).stem}_expected.csv")
    participant, rt, correct = expected.columns
    is_milliseconds = expected[rt].median() > 100
    arguments = [
        *("fit", str(RAW_DIRECTORY / file_name), "--out", str(tmp_path)),
        *("--formula", f"c(`{rt}`, `{correct}`) ~ 1", "--participant", participant),
        *(("--rt-unit=ms", "--deadline=1500") if is_milliseconds else ("--deadline=1.5",)),
    ]
    if where:
        assert main(arguments) == 2
        assert f"--where {shlex.quote(where)}" in capsys.readouterr().err
        arguments += ["--where", where]
    assert main(arguments) == 130
    (model,) = models
    assert (
        model.data[participant].astype(str).tolist() == expected[participant].astype(str).tolist()
    )
    assert_allclose(model.data[rt], expected[rt])
    is_answered = expected[rt].notna()
    assert model.data[correct][is_answered].tolist() == expected[correct][is_answered].tolist()
