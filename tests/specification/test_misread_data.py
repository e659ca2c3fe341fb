"""Logged timeouts, codes, row order, identifiers and duplicates are read correctly or reported."""

import dataclasses
import warnings

import numpy as np
import pandas as pd
import pytest

import hslba
from hslba.specification.specification import build_specification
from tests.support.small_models import VALUES, build_model, compute_participant_logliks

pytestmark = pytest.mark.filterwarnings("error::hslba.HslbaWarning")


def simulate_trials(participant_count=4, trial_count=200, seed=0):
    """Return simulated shifted lognormal times in seconds, to the millisecond."""
    rng = np.random.default_rng(seed)
    row_count = participant_count * trial_count
    return pd.DataFrame(
        {
            "participant": np.repeat([f"S{i:02}" for i in range(participant_count)], trial_count),
            "trial": np.tile(np.arange(1, trial_count + 1), participant_count),
            "condition": rng.choice(["easy", "hard"], row_count),
            "rt": (0.2 + rng.lognormal(-1, 0.5, row_count)).round(3),
            "correct": (rng.random(row_count) < 0.8).astype(int),
        }
    )


DATA = simulate_trials()
DEADLINE = 0.9
IS_TIMEOUT = DATA["rt"] >= DEADLINE
IS_TENTH_ROW = DATA.index % 10 == 3
JITTER = np.random.default_rng(1).integers(0, 17, len(DATA)) / 1000


def log_timeouts(rt, correct=0):
    return DATA.assign(
        rt=DATA["rt"].mask(IS_TIMEOUT, rt), correct=DATA["correct"].mask(IS_TIMEOUT, correct)
    )


def build_format_1_specification(data, *lines, **options):
    spec = build_model(data=DATA).spec
    options = dataclasses.replace(spec.options, data_rules_version=1, **options)
    return build_specification(hslba.Formula("c(rt, correct) ~ 1", *lines), data, options)


LOGGED_TIMEOUTS = {
    "empty": log_timeouts(np.nan),
    "empty and unscored": log_timeouts(np.nan, np.nan),
    "at the deadline": log_timeouts(DEADLINE),
    "at the deadline, unscored": log_timeouts(DEADLINE, np.nan),
    "single precision": log_timeouts(float(np.float32(DEADLINE))),
    "up to a frame late": log_timeouts(DEADLINE + JITTER),
    "up to a frame early, unscored": log_timeouts(DEADLINE - JITTER, np.nan),
    "zero": log_timeouts(0),
    "zero and unscored": log_timeouts(0, np.nan),
}


@pytest.mark.parametrize("name", LOGGED_TIMEOUTS)
@pytest.mark.parametrize(("rt_unit", "scale"), [("s", 1), ("ms", 1000)])
def test_logged_timeout_is_censored(name, rt_unit, scale):
    data = LOGGED_TIMEOUTS[name].assign(rt=lambda frame: frame["rt"] * scale)
    model = build_model(data=data, deadline=DEADLINE * scale, rt_unit=rt_unit)
    expected = compute_participant_logliks(log_timeouts(np.nan), deadline=DEADLINE)
    np.testing.assert_allclose(model.loglik(VALUES), expected)


@pytest.mark.parametrize(("rt", "no_response"), [(0, None), (DEADLINE, 0), (DEADLINE, "None")])
def test_logged_timeout_is_censored_in_response_coded_data(rt, no_response):
    keys = DATA["correct"].map({1: 18, 0: 23}).astype(object).mask(IS_TIMEOUT, no_response)
    data = log_timeouts(rt).assign(correct=keys, limit=DEADLINE)
    responses = build_model(data=data, deadline="limit", correct_response=18).spec.trials.responses
    np.testing.assert_array_equal(responses.censored, IS_TIMEOUT)
    assert responses.response_options == (18, 23)


@pytest.mark.parametrize("timeout_rt", [np.nan, 0])
def test_response_that_rounds_to_the_deadline_is_not_censored(timeout_rt):
    data = log_timeouts(timeout_rt).round({"rt": 1})
    assert (data["rt"] == DEADLINE).any()
    responses = build_model(data=data, deadline=DEADLINE).spec.trials.responses
    np.testing.assert_array_equal(responses.censored, IS_TIMEOUT)


def replace_times(mask, rt, data=DATA):
    return data.assign(rt=data["rt"].mask(mask, rt))


def rename_participant(name, other_name="S00"):
    return DATA.assign(participant=DATA["participant"].replace({"S00": other_name, "S01": name}))


IS_PART = (DATA["participant"] == "S02") & (DATA["trial"] > 170)
SIGNED = DATA.assign(rt=DATA["rt"] * (2 * DATA["correct"] - 1))
FIRST_PARTICIPANT = DATA[DATA["participant"] == "S00"]
INVALID_DATA = {
    "code": (replace_times(IS_TENTH_ROW, 999), {}, r"code or a deadline \(999"),
    "rare code": (replace_times(DATA.index % 300 == 0, 999), {}, r"code or a deadline \(999"),
    "two codes": (replace_times(IS_TENTH_ROW, 998 + DATA["correct"]), {}, "code.*998"),
    "code in ms": (
        replace_times(IS_TENTH_ROW, 9999, DATA.assign(rt=DATA["rt"] * 1000)),
        {"rt_unit": "ms"},
        "code.*9999",
    ),
    "pile-up": (log_timeouts(DEADLINE), {}, r"piles up.*\(0.9\).*`deadline`"),
    "pile-up with jitter": (log_timeouts(DEADLINE + JITTER), {}, r"piles up.*\(0.9"),
    "pile-up below the deadline": (log_timeouts(DEADLINE), {"deadline": 2}, r"piles up.*\(0.9\)"),
    "pile-up of one participant": (
        replace_times(IS_TIMEOUT & (DATA["participant"] == "S01"), DEADLINE),
        {},
        r"piles up.*'S01' \(0.9\)",
    ),
    "zero without a deadline": (log_timeouts(0), {}, "zero response time.*`deadline`"),
    "zero and correct": (log_timeouts(0, 1), {"deadline": DEADLINE}, "zero response time"),
    "part in ms": (replace_times(IS_PART, DATA["rt"] * 1000), {}, "'S02'.*like milliseconds"),
    "part in seconds": (
        replace_times(~IS_PART, DATA["rt"] * 1000),
        {"rt_unit": "ms"},
        "'S02'.*like seconds",
    ),
    "signed times": (SIGNED, {}, "sign is probably the response"),
    "signed times alone": (SIGNED.drop(columns="correct"), {}, "sign is probably the response"),
    "negative code": (replace_times(IS_TENTH_ROW, -1), {}, "negative or zero.*`exclude`"),
    "case": (rename_participant("s00"), {}, "'S00', 's00'.*letter case"),
    "case in a Categorical": (
        rename_participant("s00").astype({"participant": "category"}),
        {},
        "letter case",
    ),
    "inner spaces": (rename_participant("a  b", "a\u00a0b"), {}, "spaces or Unicode"),
    "Unicode forms": (rename_participant("Zo\u00eb", "Zoe\u0308"), {}, r"Zoe\\u0308.*Unicode"),
    "duplicate participant": (
        pd.concat([DATA, FIRST_PARTICIPANT.assign(participant="S00 (1)")]),
        {},
        r"'S00' and participant 'S00 \(1\)' are identical",
    ),
    "duplicate sequence": (
        pd.concat([DATA.assign(file="a.csv"), FIRST_PARTICIPANT.assign(file="b.csv")]),
        {"sequence": "file"},
        r"a.csv.*b.csv\) are identical",
    ),
}


@pytest.mark.parametrize("name", INVALID_DATA)
def test_misread_data_raises_with_its_cause(name):
    data, options, message = INVALID_DATA[name]
    with pytest.raises(hslba.DataError, match=message):
        build_model(data=data, **options)


def insert_screens(is_followed, **values):
    """Return the timed trials of `DATA`, with a screen before each row of `is_followed`."""
    data = log_timeouts(np.nan).drop(columns="trial").assign(kind="choice")
    screens = data[is_followed].assign(rt=np.nan, correct=np.nan, **values)
    return pd.concat([screens, data]).sort_index(kind="stable").reset_index(drop=True)


SUSPECT_DATA = {
    "no-go": (log_timeouts(np.nan, 1), "scored correct.*no-go"),
    "no-go at the deadline": (log_timeouts(DEADLINE, 1), "scored correct.*no-go"),
    "labeled screens": (insert_screens(DATA.index == 9, kind="Instructions"), "'kind' is 'Instr"),
    "screens without a condition": (
        insert_screens(DATA.index == 9, condition=None),
        "screens.*no value in column 'condition'",
    ),
    "first screens": (insert_screens(DATA["trial"] == 1), "screens.*first row"),
    "alternating screens": (insert_screens(DATA["trial"] > 1), "screens.*every 2 rows"),
    "sorted by time": (log_timeouts(np.nan).sort_values("rt"), "out of order.*trial='trial'"),
    "sorted by condition": (
        log_timeouts(np.nan).sort_values(["condition", "trial"]),
        "out of order.*trial='trial'",
    ),
    "reversed": (log_timeouts(np.nan)[::-1], "out of order.*trial='trial'"),
    "gaps": (DATA[~IS_TIMEOUT], "gaps.*trial='trial'"),
    "zeros": (log_timeouts(0).replace({"participant": {"S00": "7", "S01": "07"}}), "only in zeros"),
}


@pytest.mark.parametrize("name", SUSPECT_DATA)
def test_suspect_data_warns_at_the_caller(name):
    data, message = SUSPECT_DATA[name]
    with pytest.warns(hslba.HslbaWarning, match=message) as records:
        build_model(data=data, deadline=DEADLINE)
    assert [record.filename for record in records] == [build_model.__code__.co_filename]


VALID_DATA = {
    "interleaved": (DATA.sort_values("trial"), {}),
    "sorted by time, with trial": (DATA.sort_values("rt"), {"trial": "trial"}),
    "sorted by time, with one state": (DATA.sort_values("rt"), {"states": ["controlled"]}),
    "numbers restart": (DATA.assign(trial=(DATA["trial"] - 1) % 50), {}),
    "numbers count screens": (DATA.assign(trial=DATA["trial"] * 3), {}),
    "trial codes a type": (DATA.assign(trial=DATA["correct"]), {}),
    "decimal identifiers": (rename_participant("1.1", "1.10"), {}),
    "declared case variants": (rename_participant("s00"), {"categorical": "participant"}),
    "excluded codes": (
        replace_times(IS_TENTH_ROW, 999).assign(is_code=IS_TENTH_ROW),
        {"exclude": "is_code"},
    ),
}


@pytest.mark.parametrize("name", VALID_DATA)
def test_valid_data_is_accepted_silently(name):
    data, options = VALID_DATA[name]
    assert len(build_model(data=data, **options).spec.trials.participants) == 4


@pytest.mark.parametrize("resolution", [0.001, 1 / 60, 0.05, 0.1, 0.25])
@pytest.mark.parametrize("scale", [1, 10])
def test_rounded_simulated_times_with_lapses_are_accepted_silently(resolution, scale):
    for seed, (participant_count, trial_count) in enumerate([(1, 40), (30, 16), (8, 1500)] * 2):
        design = simulate_trials(participant_count, trial_count).drop(columns=["rt", "correct"])
        data = build_model(data=design).simulate(VALUES | {"lapse": 0.05}, random_seed=seed)
        build_model(data=data.assign(rt=np.ceil(data["rt"] / resolution) * resolution * scale))


def test_factor_levels_that_look_identical_raise_and_case_variants_of_items_warn():
    levels = DATA["condition"].map({"easy": "caf\u00e9", "hard": "cafe\u0301"})
    for line in ("tau ~ level", "tau ~ C(level)", "tau ~ (1|level)"):
        with pytest.raises(hslba.DataError, match="Unicode form"):
            build_model(line, data=DATA.assign(level=levels))
    items = DATA.assign(item=DATA["condition"].map({"easy": "Polish", "hard": "polish"}))
    with pytest.warns(hslba.HslbaWarning, match="letter case"):
        build_model("tau ~ (1|item)", data=items)
    build_model("tau ~ (1|item)", data=items, categorical="item")


@pytest.mark.parametrize(
    "name", ["code", "pile-up", "part in ms", "case", "Unicode forms", "duplicate participant"]
)
def test_format_1_data_is_not_refused(name):
    data = INVALID_DATA[name][0]
    trials = build_format_1_specification(data).trials
    np.testing.assert_array_equal(trials.responses.rt[trials.row_to_trial], data["rt"])


def test_format_1_keeps_times_at_the_deadline_and_levels_of_excluded_rows():
    is_practice = DATA["trial"] < 5
    data = log_timeouts(DEADLINE).assign(
        condition=DATA["condition"].mask(is_practice, "demo"), is_practice=is_practice
    )
    with warnings.catch_warnings(action="ignore"):
        spec = build_format_1_specification(
            data, "tau ~ condition", deadline=DEADLINE, exclude="is_practice"
        )
    assert not spec.trials.responses.censored.any()
    assert {"tau_condition[easy]", "tau_condition[hard]"} <= set(spec.coefficient_layout.names)
