"""Equivalent encodings of the data give one likelihood, and invalid data raises `DataError`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hslba
from tests.support.small_models import (
    VALUES,
    build_model,
    compute_participant_logliks,
    compute_sequence_loglik,
    get_design_table,
    make_trials,
)

DATA = make_trials()
EXPECTED = compute_participant_logliks(DATA)


def compute_logliks(data, values=VALUES, **options):
    return build_model(data=data, **options).loglik(values).to_numpy()


def replace_cell(column, value, data=DATA):
    """Return `data` with `value` in row 7 of `column`."""
    return data.assign(**{column: data[column].astype(object).mask(data.index == 7, value)})


def make_response_coded(data=DATA):
    key = data["a"].map({"p": "left", "q": "right"})
    error_key = data["a"].map({"p": "right", "q": "left"})
    return data.assign(key=key, correct=key.where(data["correct"] == 1, error_key))


EQUIVALENT_DATA = {
    "unchanged": (DATA, {}),
    "interleaved": (DATA.sort_values("trial"), {}),
    "shuffled": (DATA.sample(frac=1, random_state=0), {"trial": "trial"}),
    "trial as text": (DATA[::-1].astype({"trial": str}), {"trial": "trial"}),
    "constant index": (DATA.set_axis([5] * len(DATA)), {"trial": "trial"}),
    "MultiIndex": (DATA.set_index(["participant", "a"], drop=False), {}),
    "nullable": (DATA.convert_dtypes(), {"trial": "trial"}),
    "Arrow": (DATA.convert_dtypes(dtype_backend="pyarrow"), {"trial": "trial"}),
    "objects": (DATA.astype(object), {"trial": "trial"}),
    "categories": (DATA.astype("category"), {"trial": "trial"}),
    "uppercase names": (DATA.rename(columns=str.upper), {"trial": "trial"}),
    "milliseconds": (DATA.assign(rt=(DATA["rt"] * 1000).round().astype(int)), {"rt_unit": "ms"}),
    "booleans": (DATA.astype({"correct": bool}), {}),
    "floats": (DATA.astype({"correct": float}), {}),
    "accuracy as text": (DATA.assign(correct=DATA["correct"].map({1: "Correct", 0: "ERROR "})), {}),
    "response-coded": (make_response_coded(), {"correct_response": "key"}),
    "listed choices": (
        make_response_coded(),
        {"correct_response": "key", "choices": ["RIGHT", "left"]},
    ),
    "constant correct response": (
        DATA.assign(correct=2.0 - DATA["correct"]),
        {"correct_response": 1},
    ),
    "unreached deadline": (DATA, {"deadline": 5}),
}


@pytest.mark.parametrize("name", EQUIVALENT_DATA)
def test_equivalent_data_gives_the_same_likelihood_and_is_not_modified(name):
    data, options = EQUIVALENT_DATA[name]
    original = data.copy()
    model = build_model(data=data, **options)
    np.testing.assert_allclose(model.loglik(VALUES), EXPECTED)
    assert model.simulate(VALUES, random_seed=0).index.equals(data.index)
    pd.testing.assert_frame_equal(data, original)


@pytest.mark.parametrize("name", ["nullable", "Arrow", "objects", "constant index", "MultiIndex"])
def test_design_matrix_is_independent_of_dtypes_and_index(name):
    line = "tau ~ b * x + flag + block + (z|participant)"
    pd.testing.assert_frame_equal(
        get_design_table(build_model(line, data=EQUIVALENT_DATA[name][0]).spec),
        get_design_table(build_model(line).spec),
    )


def test_later_changes_to_the_frame_do_not_affect_the_model():
    data = make_trials()
    model = build_model(data=data)
    data["rt"] *= 2
    np.testing.assert_allclose(model.loglik(VALUES), EXPECTED)


def test_single_participant_needs_no_participant_column():
    data = DATA[:24].drop(columns="participant")
    np.testing.assert_allclose(compute_logliks(data, participant=None), EXPECTED[:1])


def test_a_participant_may_have_one_trial():
    np.testing.assert_allclose(
        compute_logliks(DATA[23:49]), compute_participant_logliks(DATA[23:49])
    )


@pytest.mark.parametrize("sequence", ["block", "trial"])
def test_each_sequence_restarts_from_the_initial_probabilities(sequence):
    np.testing.assert_allclose(
        compute_logliks(DATA, sequence=sequence), compute_participant_logliks(DATA, [sequence])
    )


def test_sequence_label_may_recur():
    data = DATA.assign(odd=DATA["block"] % 2)
    for trial in (None, "trial"):
        np.testing.assert_allclose(
            compute_logliks(data, sequence="odd", trial=trial),
            compute_participant_logliks(DATA, ["block"]),
        )


def test_trial_numbers_may_restart_in_each_sequence():
    data = DATA.assign(trial=(DATA["trial"] - 1) % 8).sample(frac=1, random_state=0)
    expected = compute_participant_logliks(DATA, ["block"])
    np.testing.assert_allclose(compute_logliks(data, sequence="block", trial="trial"), expected)


@pytest.mark.parametrize("rt", [np.nan, -1, "lost", 0.5])
def test_excluded_trial_keeps_its_transition_and_ignores_its_values(rt):
    data = replace_cell("correct", "space", replace_cell("rt", rt)).assign(
        is_invalid=DATA.index == 7
    )
    expected = compute_sequence_loglik(DATA[:24], excluded=np.arange(24) == 7)
    np.testing.assert_allclose(
        compute_logliks(data, exclude="is_invalid"), [expected, *EXPECTED[1:]]
    )


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
@pytest.mark.parametrize("deadline", [800, "limit"])
def test_timeout_is_censored_at_its_deadline(deadline, backend):
    is_timeout = DATA["rt"] > 0.8
    data = DATA.assign(
        rt=DATA["rt"].mask(is_timeout), correct=DATA["correct"].mask(is_timeout), limit=800
    )
    data_in_ms = data.assign(rt=data["rt"] * 1000).convert_dtypes(dtype_backend=backend)
    expected = compute_participant_logliks(data, deadline=0.8)
    np.testing.assert_allclose(
        compute_logliks(data_in_ms, deadline=deadline, rt_unit="ms"), expected
    )


def test_response_coded_error_has_an_equal_fraction_of_the_error_density():
    values = VALUES | {"nu[guessing]": 1 / 3}
    expected = compute_participant_logliks(DATA, values=values, choices=3)
    np.testing.assert_allclose(compute_logliks(DATA, values, choices=3), expected)
    response_coded = compute_logliks(
        make_response_coded(), values, correct_response="key", choices=["left", "right", "up"]
    )
    error_counts = (1 - DATA["correct"]).groupby(DATA["participant"]).sum()
    np.testing.assert_allclose(response_coded, expected - error_counts * np.log(2))


def test_positive_bias_raises_the_threshold_of_the_first_response():
    data = make_response_coded(pd.concat([DATA] * 20))
    for choices in (["left", "right"], ["right", "left"]):
        model = build_model("bias ~ 1", data=data, correct_response="key", choices=choices)
        simulated = model.simulate(VALUES | {"bias": 1.0}, random_seed=0)
        assert set(simulated["correct"]) == set(choices)
        assert (simulated["correct"] == choices[0]).mean() < 0.35


def test_data_without_responses_can_be_simulated_from_but_has_no_likelihood():
    model = build_model(data=DATA.drop(columns=["rt", "correct"]))
    assert list(model.simulate(random_seed=0))[-3:] == ["rt", "correct", "state"]
    with pytest.raises(hslba.DataError, match="a design"):
        model.loglik(VALUES)


RT_IN_MS = DATA["rt"] * 1000
INVALID_DATA = {
    "a pandas DataFrame": (DATA.to_dict(), {}),
    "0 rows": (DATA[:0], {}),
    'rt_unit="ms"': (DATA.assign(rt=RT_IN_MS), {}),
    'rt_unit="s"': (DATA, {"rt_unit": "ms"}),
    "mixes units.*'C'": (DATA.assign(rt=RT_IN_MS.where(DATA.index >= 48, DATA["rt"])), {}),
    "negative or zero response time.*row 7": (replace_cell("rt", -0.1), {}),
    "infinite response time.*row 7": (replace_cell("rt", np.inf), {}),
    "no response time in row 7.*deadline": (replace_cell("rt", None), {}),
    "not a number.*row 7": (replace_cell("rt", "0,5"), {}),
    "durations": (DATA.assign(rt=pd.to_timedelta(DATA["rt"], "s")), {}),
    "booleans, not response times": (DATA.assign(rt=True), {}),
    "past its deadline": (DATA, {"deadline": 0.5}),
    "same unit": (replace_cell("rt", None), {"deadline": 2000}),
    "no response for a response time in row 7": (replace_cell("correct", None), {}),
    r"not accuracy-coded \(2\).*correct_response": (DATA.assign(correct=DATA["correct"] + 1), {}),
    r"not accuracy-coded \(-1\)": (DATA.assign(correct=DATA["correct"] * 2 - 1), {}),
    "Did you mean 'corect'": (DATA.rename(columns={"correct": "corect"}), {}),
    "could be any of": (pd.concat([DATA, DATA["rt"]], axis=1), {}),
    "'participant' has no value in row 7": (replace_cell("participant", None), {}),
    "two ways": (replace_cell("participant", "A "), {}),
    "duplicate trials.*rows 6, 7": (replace_cell("trial", 7), {"trial": "trial"}),
    "no trial number in row 7": (replace_cell("trial", None), {"trial": "trial"}),
    "'block' has no value": (replace_cell("block", None), {"sequence": "block"}),
    "not true or false": (DATA, {"exclude": "block"}),
    "excludes every trial": (DATA.assign(is_invalid=True), {"exclude": "is_invalid"}),
    r"outside 'left', 'right' \('up'\) in row 7": (
        replace_cell("correct", "up", make_response_coded()),
        {"correct_response": "key"},
    ),
    "no correct response in row 7": (
        replace_cell("key", None, replace_cell("rt", None, make_response_coded())),
        {"correct_response": "key", "deadline": 1},
    ),
    "Did you mean 'key'": (make_response_coded(), {"correct_response": "kye"}),
    "twice": (make_response_coded(), {"correct_response": "key", "choices": ["left", "LEFT"]}),
}


@pytest.mark.parametrize("message", INVALID_DATA)
def test_invalid_data_raises_with_its_cause(message):
    data, options = INVALID_DATA[message]
    with pytest.raises(hslba.DataError, match=message):
        build_model(data=data, **options)


def format_csv(**options):
    return DATA.to_csv(index=False, **{"lineterminator": "\n", **options})


FILE_CONTENTS = {
    "plain.csv": format_csv(),
    "semicolons.csv": format_csv(sep=";", decimal=","),
    "tabs.tsv": format_csv(sep="\t"),
    "byte_order_mark.csv": "\ufeff" + format_csv(),
    "windows.csv": format_csv(lineterminator="\r\n"),
    "blanks.csv": format_csv().replace("\nB,1,", "\n\n,,,,,,,,,,\nB,1,") + "\n\n",
    "title.csv": "Pilot study\n\n" + format_csv(),
    "UPPERCASE.CSV": format_csv().upper(),
}


@pytest.mark.parametrize("name", [*FILE_CONTENTS, "workbook.xlsx"])
def test_file_format_does_not_change_the_model(name, tmp_path):
    path = tmp_path / name
    if name in FILE_CONTENTS:
        path.write_bytes(FILE_CONTENTS[name].encode())
    else:
        DATA.to_excel(path, index=False)
    line = "tau ~ b + x + flag"
    model = build_model(line, data=hslba.read_trials(path), trial="trial")
    np.testing.assert_allclose(model.loglik(VALUES), EXPECTED)
    np.testing.assert_array_equal(
        get_design_table(model.spec), get_design_table(build_model(line).spec)
    )


@pytest.mark.parametrize(
    "dtype", ["float16", pd.ArrowDtype(pa.decimal128(21, 1)), pd.ArrowDtype(pa.list_(pa.int64()))]
)
def test_factor_of_a_dtype_that_pandas_cannot_factorize_has_its_levels(dtype):
    is_list = "list" in str(dtype)
    values = pd.Series([[block] if is_list else block for block in DATA["block"]], dtype=dtype)
    actual = get_design_table(build_model("tau ~ C(f)", data=DATA.assign(f=values)).spec)
    np.testing.assert_array_equal(actual, get_design_table(build_model("tau ~ C(block)").spec))


def test_missing_arrow_decimal_raises_with_its_row():
    values = pd.Series([None, *DATA["block"][1:]], dtype=pd.ArrowDtype(pa.decimal128(21, 1)))
    with pytest.raises(hslba.DataError, match="row 0"):
        build_model("tau ~ f", data=DATA.assign(f=values))
