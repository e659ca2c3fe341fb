"""An excluded row determines no level, and needs only the predictors of the state process."""

import numpy as np
import pandas as pd
import pytest

import hslba
from tests.support.small_models import build_model, get_design_table, make_trials

DATA = make_trials().sample(frac=1, random_state=0)
IS_PRACTICE = DATA["trial"] <= 3


def build_with_practice(line, values, **options):
    """Return the model of `DATA` with `values`, by column, on its excluded rows."""
    columns = {name: DATA[name].astype(object).mask(IS_PRACTICE, values[name]) for name in values}
    data = DATA.assign(**columns, is_practice=IS_PRACTICE).infer_objects()
    return build_model(line, data=data, exclude="is_practice", trial="trial", **options)


@pytest.mark.parametrize(
    ("predictors", "values"),
    [
        ("b", {"b": "practice"}),
        ("0 + b", {"b": "practice"}),
        ("S(b)", {"b": "zzz"}),
        ("a * b + (a|participant)", {"a": "demo", "b": None}),
        ("C(block)", {"block": 0}),
        ("C(I(block * 2))", {"block": 0}),
        ("flag", {"flag": None}),
        ("x + z", {"x": np.nan, "z": "n/a"}),
        ("log(x)", {"x": 0}),
        ("(1|b)", {"b": None}),
    ],
)
def test_design_of_included_rows_equals_that_without_the_excluded_rows(predictors, values):
    line = f"tau ~ {predictors}"
    actual = get_design_table(build_with_practice(line, values).spec)
    assert np.isfinite(actual).all(axis=None)
    expected = get_design_table(build_model(line, data=DATA[~IS_PRACTICE], trial="trial").spec)
    pd.testing.assert_frame_equal(actual[~IS_PRACTICE.to_numpy()].reset_index(drop=True), expected)


def test_transitions_keep_a_level_of_excluded_rows_but_not_as_the_reference():
    spec = build_with_practice("lapse = 0", {"a": "demo"}, first="c(rt, correct) ~ a").spec
    assert list(get_design_table(spec)) == ["Intercept", "a[q]"]
    transitions = get_design_table(spec, "rho[guessing]")
    assert list(transitions) == ["Intercept", "a[q]", "a[demo]"]
    np.testing.assert_array_equal(transitions["a[demo]"], IS_PRACTICE)


@pytest.mark.parametrize("predictors", ["x", "b", "(1|b)"])
def test_transitions_require_their_predictors_on_excluded_rows(predictors):
    with pytest.raises(hslba.DataError, match="excluded trial needs only the predictors of"):
        build_with_practice(f"rho ~ {predictors}", {"x": None, "b": None})


def test_cell_that_only_excluded_rows_have_is_empty():
    data = DATA.assign(is_invalid=(DATA["a"] == "p") & (DATA["c"] == "l"))
    with pytest.raises(hslba.FormulaError, match="rank-deficient"):
        build_model("tau ~ a * c", data=data, exclude="is_invalid", trial="trial")


def test_excluded_participant_keeps_their_level_but_is_not_the_reference():
    data = DATA.assign(is_invalid=DATA["participant"] == "A")
    spec = build_model("tau ~ participant", data=data, exclude="is_invalid", trial="trial").spec
    assert list(get_design_table(spec)) == ["Intercept", "participant[C]", "participant[A]"]
