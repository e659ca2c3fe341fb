"""The commands, run through `main`."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import hslba
from hslba.cli import main
from hslba.cli.arguments import MODEL_OPTIONS
from hslba.inference.samplers import INFERENCE_METHODS
from tests.support.small_models import VALUES, build_model, make_trials

FAST_OPTIONS = ["--draws", "50", "--tune", "100", "--chains", "1", "--cores", "1", "--seed", "1"]


class FitIntercepted(Exception):
    """Raised in place of sampling, with the model and the arguments of `fit`."""


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_trials().to_csv("trials.csv", index=False)
    (tmp_path / "days").mkdir()
    for block, block_trials in make_trials().groupby("block"):
        block_trials.to_csv(f"days/day{block}.csv", index=False)


@pytest.fixture
def mock_fit(monkeypatch):
    def intercept_fit(self, **settings):
        raise FitIntercepted(self, settings)

    monkeypatch.setattr(hslba.Model, "fit", intercept_fit)


@pytest.fixture
def run_until_sampling(mock_fit):
    """A function that runs `hslba fit` up to sampling and returns the model and fit arguments."""

    def run_command(*arguments):
        with pytest.raises(FitIntercepted) as exception_info:
            main(["fit", *arguments, "--out", "out"])
        return exception_info.value.args

    return run_command


@pytest.mark.parametrize(
    ("sources", "sequence_count"),
    [
        (["trials.csv"], 3),
        (["days"], 9),
        (["days/day1.csv", "days/day3.csv"], 6),
        (["days/day[12].csv"], 6),
    ],
)
def test_each_file_starts_a_new_sequence(sources, sequence_count, run_until_sampling, capsys):
    run_until_sampling(*sources)
    assert f"3 participants, {sequence_count} sequences" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("column", "expected_suffix"),
    [("file", "(1|file)"), ("2nd id", "(1|`2nd id`)"), ("2nd", "(1|`2nd`)"), ("None", "~ 1")],
)
def test_the_default_formula_pools_over_the_participant(
    column, expected_suffix, run_until_sampling
):
    make_trials().assign(**{"2nd id": "x", "2nd": "y"}).to_csv("days/day1.csv", index=False)
    model, _ = run_until_sampling(
        "days" if column == "file" else "days/day1.csv", "--participant", column
    )
    assert model.formula.first.text.endswith(expected_suffix)


@pytest.mark.parametrize(("source", "row_label"), [("days", "'3 of day2'"), ("days/day2.csv", "3")])
def test_an_error_names_the_row_within_its_file(source, row_label, capsys):
    day_trials = pd.read_csv("days/day2.csv")
    day_trials.loc[2, "rt"] = -0.5
    day_trials.to_csv("days/day2.csv", index=False)
    assert main(["fit", source, "--out", "out"]) == 2
    assert f"in row {row_label}." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("conditions", "query"),
    [
        ([""], "block > 0"),
        (["block=2"], "block == 2"),
        (["b=u", "b=w"], "b != 'v'"),
        (["a=p", "block=1"], "a == 'p' and block == 1"),
        (["note", "a=q"], "flag and a == 'q'"),
    ],
)
def test_where_keeps_the_rows_that_match_every_column(conditions, query, run_until_sampling):
    trials = make_trials()
    trials.assign(note=trials["c"].where(trials["flag"])).to_csv("notes.csv", index=False)
    model, _ = run_until_sampling("notes.csv", *(f"--where={text}" for text in conditions))
    assert model.data["rt"].tolist() == trials.query(query)["rt"].tolist()


def test_chance_none_fixes_no_state(run_until_sampling):
    model, _ = run_until_sampling("trials.csv", "--chance", "None")
    assert model.spec.options.chance == ()


def test_every_argument_of_model_is_an_option():
    assert list(MODEL_OPTIONS) == list(inspect.signature(hslba.Model).parameters)[2:]


def test_options_specify_the_same_model_as_the_python_arguments(run_until_sampling, tmp_path):
    data = make_trials().rename(columns={"participant": "subject"})[::-1]
    data = data.assign(
        rt=data["rt"] * 1000, key=1, correct=2 - data["correct"], is_outlier=data["x"] > 2.8
    )
    data.to_csv("raw.csv", index=False)
    prior = {"distribution": "Exponential", "lam": 5}
    (tmp_path / "priors.json").write_text(json.dumps({"tau": prior}))
    lines = ["c(rt, correct) ~ 1 + (1|subject)", "alpha ~ block + (1|subject)"]
    options = """--participant subject --sequence block --sequence c
        --trial trial --exclude is_outlier
        --deadline 950 --correct-response key --choices 2,1 --rt-unit ms --states slow,fast
        --family slow=slba,fast=slba --by-state nu,alpha --by-state tau --priors priors.json
        --correlated --categorical block --chance fast --time-scale 2 --keep-column x
        --keep-column z --draws 7 --tune 8 --chains 2 --cores 1 --seed 5
        --target-accept 0.9 --inference-method pymc"""
    model, settings = run_until_sampling(
        "raw.csv", *options.split(), *(f"--formula={line}" for line in lines)
    )
    expected = hslba.Model(
        hslba.Formula(*lines),
        data,
        participant="subject",
        sequence=["block", "c"],
        trial="trial",
        exclude="is_outlier",
        deadline=950,
        correct_response="key",
        choices=["2", "1"],
        rt_unit="ms",
        states=["slow", "fast"],
        by_state=["nu", "alpha", "tau"],
        priors={"tau": hslba.Prior("Exponential", lam=5)},
        correlated=True,
        categorical="block",
        chance="fast",
        time_scale=2,
    )
    assert model.spec.digest == expected.spec.digest
    assert model.spec.options.keep_columns == ("x", "z")
    assert str(model) == str(expected)
    actual_rt = model.simulate(random_seed=0)["rt"]
    expected_rt = expected.simulate(random_seed=0)["rt"]
    assert expected_rt.notna().any()  # excluded and censored trials are NaN
    assert actual_rt.to_numpy() == pytest.approx(expected_rt.to_numpy(), nan_ok=True)
    assert settings == {  # only the default inference method has a checkpoint
        "draws": 7,
        "tune": 8,
        "chains": 2,
        "cores": 1,
        "random_seed": 5,
        "target_accept": 0.9,
        "inference_method": "pymc",
    }


@pytest.mark.parametrize(
    ("arguments", "expected_output"),
    [
        ("trials.csv --choices 4", "nu[guessing] = 0.25"),
        ("trials.csv --family lba", "controlled (lba), guessing (lba)"),
        ("trials.csv --states only", "States: only (slba)\n"),
        ("trials.csv --correct-response 1", "Choices: 2 (0, 1)"),
        ("trials.csv --deadline x", "0 censored"),
        ("trials.csv --priors kucharsky2021", "Exponential(lam=5)"),
        ("dutilh2010_simulated", "(simulated)"),
    ],
)
def test_alternative_option_values_are_parsed(
    arguments, expected_output, run_until_sampling, capsys
):
    run_until_sampling(*arguments.split())
    assert expected_output in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit nowhere.csv", "no file or directory matching 'nowhere.csv'"),
        ("fit trials.csv --rt-unit ms", "Pass --rt-unit s."),
        ("fit trials.csv --participant subject", "pass --participant None"),
        ("fit trials.csv --sequence blokc", "for --sequence. Did you mean 'block'?"),
        ("fit trials.csv --formula alpha~a", "the first line names"),
        ("fit trials.csv --formula c(time,right)~1", "Its columns are 'participant'"),
        ("fit trials.csv --formula c(rt,correct)~1 --formula alpah~`trial`", "'alpah~`trial`'"),
        ("fit trials.csv --family slba,lba", "STATE=NAME"),
        ("fit trials.csv --choices many", "--choices must be the number"),
        ("fit trials.csv --deadline -1", "--deadline must be a positive"),
        ("fit trials.csv --priors paper", "No set of priors"),
        ("fit trials.csv --priors missing.json", "Cannot read the priors"),
        ("fit trials.csv --priors trials.csv", "Cannot read the priors"),
        ("fit trials.csv --keep-column emial", "No column 'emial' for --keep-column"),
        ("fit trials.csv --time-scale 0", "--time-scale must be"),
        ("fit trials.csv --chance guesing", "--chance"),
        ("fit trials.csv --where =1", "--where must be COLUMN or COLUMN=VALUE"),
        ("fit dutilh2010_simulated --where rt", "--where applies to files"),
        ("fit trials.csv --where blokc=1", "Did you mean 'block'?"),
        ("fit *.csv --out .", "into an input directory"),
        ("fit trials.csv --draws 0", "--draws must be an integer"),
        ("fit trials.csv --seed -1", "--seed must be an integer"),
        ("fit trials.csv --target-accept 2", "--target-accept must be between"),
        ("fit trials.csv --inference-method map", "no MAP"),
        ("fit trials.csv --out trials.csv", "Cannot write to --out"),
        ("fit trials.csv --out trials.csv/out", "Cannot write to --out"),
        ("fit days --out days", "into an input directory"),
        ("demo --out trials.csv", "Cannot write to --out"),
        ("compare trials.csv trials.csv", "not a saved fit"),
        ("compare nowhere.nc", "No file"),
    ],
)
def test_invalid_input_prints_one_message_before_sampling(
    arguments, message, mock_fit, capsys, tmp_path
):
    out_option = (
        ["--out", "out"] if arguments.startswith("fit") and "--out" not in arguments else []
    )
    assert main([*arguments.split(), *out_option]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("hslba: ")
    assert message in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required"),
        ("fit trials.csv", "--out"),
        ("fit trials.csv --out out --exclude a --exclude b", "--exclude can be given only once"),
    ],
)
def test_a_malformed_command_exits_with_status_2(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    assert message in capsys.readouterr().err


def test_inference_method_choices_come_from_the_registry(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--help"])
    assert "{" + ",".join(INFERENCE_METHODS) + "}" in capsys.readouterr().out


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "hslba", "fit", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "--correct-response" in process.stdout
    assert "argparse" in imported
    assert not imported & {"numpy", "pandas", "numba", "pymc"}


def test_the_demo_states_that_its_data_are_simulated(mock_fit, capsys):
    with pytest.raises(FitIntercepted):
        main(["demo"])
    assert capsys.readouterr().out.startswith("These data are simulated")


@pytest.mark.sampling
def test_fits_are_written_as_tables_and_can_be_compared(capsys, monkeypatch):
    data = build_model(data=pd.concat([make_trials()[:48]] * 3)).simulate(VALUES, random_seed=0)
    data.replace({"participant": {"A": "=1+1"}}).to_csv("simulated.csv", index=False)
    assert main(["fit", "simulated.csv", *FAST_OPTIONS, "--out", "two"]) == 0
    printed = capsys.readouterr()
    assert "Population" in printed.out
    assert "warning: effective sample size" in printed.err

    model, idata = hslba.load("two/fit.nc")
    summary = pd.read_csv("two/summary.csv")
    assert list(summary["participant"].unique()) == ["'=1+1", "B"]
    assert summary["mean"].to_numpy() == pytest.approx(model.summary(idata)["mean"].to_numpy())
    assert "tau_Intercept" in set(pd.read_csv("two/coefficients.csv")["term"])
    assert "<html" in Path("two/report.html").read_text(encoding="utf-8")

    # Rendering takes seconds.
    monkeypatch.setattr(hslba.Model, "report", lambda model, idata, path: path.write_text(""))
    assert main(["fit", "simulated.csv", *FAST_OPTIONS, "--states", "only", "--out", "one"]) == 0
    capsys.readouterr()
    assert main(["compare", "one/fit.nc", "two/fit.nc"]) == 0
    rows = capsys.readouterr().out.splitlines()[1:]
    assert [row.split()[0] for row in rows] == ["two/fit.nc", "one/fit.nc"]
