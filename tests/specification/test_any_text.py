"""Fuzz tests: any formula text gives a model or an `HslbaError`, and never executes code."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hslba
from tests.support.small_models import (
    INTERCEPT_FORMULA,
    build_model,
    make_trials,
)

DATA = make_trials()
ATOMS = [
    "a",
    "b",
    "x",
    "z",
    "flag",
    "participant",
    "`x`",
    "0",
    "1",
    "2",
    ".5",
    "'q'",
    "True",
    "None",
]
FUNCTIONS = ["I", "C", "S", "T", "Sum", "Treatment", "binary", "bs", "poly", "scale", "np.log"]
OPERATORS = ["+", "-", "*", "/", ":", "**", "|", "==", ">", ",", "=", "~"]
TOKENS = [*ATOMS, *FUNCTIONS, *OPERATORS, *"()[]{}`'.%!", "df", "rt", "eval", "__import__"]

atoms = st.sampled_from(ATOMS)
expressions = st.recursive(
    atoms,
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(OPERATORS), inner)
        | st.builds("{}({})".format, st.sampled_from([*FUNCTIONS, "", "-"]), inner)
        | st.builds("{}({}, {})".format, st.sampled_from(FUNCTIONS), atoms, inner)
    ),
    max_leaves=5,
)


def assert_model_or_hslba_error(*lines):
    try:
        spec = hslba.Model(hslba.Formula(*lines), DATA).spec
    except hslba.HslbaError as error:
        assert str(error)
    else:
        assert np.isfinite(spec.cell_design.matrix.data).all()


@settings(max_examples=100)
@given(st.text())
def test_arbitrary_text_in_each_position(text):
    assert_model_or_hslba_error(text)
    assert_model_or_hslba_error(INTERCEPT_FORMULA, text)
    assert_model_or_hslba_error(INTERCEPT_FORMULA, f"tau ~ {text}")


@settings(max_examples=300)
@given(st.lists(st.sampled_from(TOKENS), max_size=8), st.sampled_from(["", " "]))
def test_arbitrary_token_sequence(tokens, separator):
    assert_model_or_hslba_error(INTERCEPT_FORMULA, f"tau ~ {separator.join(tokens)}")


@settings(max_examples=400)
@given(expressions)
def test_arbitrary_balanced_expression(text):
    assert_model_or_hslba_error(INTERCEPT_FORMULA, f"tau ~ {text}")


@pytest.mark.parametrize(
    "text",
    [
        "open('{path}', 'w')",
        "I(x + open('{path}', 'w'))",
        "np.save('{path}', x)",
        "np.log.__self__.save('{path}', x)",
        "x.to_csv('{path}')",
        "C(a, contrast=open('{path}', 'w'))",
        "C(a, Treatment(open('{path}', 'w')))",
        "bs(x, df=4, lower_bound=open('{path}', 'w'))",
        "(1|open('{path}', 'w'))",
        "touch(x)",
    ],
)
def test_call_outside_the_allowlist_raises_without_executing(text, tmp_path, monkeypatch):
    path = tmp_path / "created.npy"
    monkeypatch.setattr("builtins.touch", lambda x: path.touch(), raising=False)
    with pytest.raises(hslba.FormulaError, match="no transform"):
        build_model(f"tau ~ {text.format(path=path.as_posix())}")
    assert not path.exists()


def test_building_a_model_compiles_nothing_and_loads_no_sampler():
    script = """
import sys
from numba.core import event
import hslba
with event.install_recorder("numba:compile") as compiled:
    data = hslba.load_data("dutilh2010_simulated")
    str(hslba.Model("c(rt, correct) ~ payoff + (1|participant)", data))
print(len(compiled.buffer), sorted({"pymc", "pytensor", "nutpie"} & set(sys.modules)))
"""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert process.stdout == "0 []\n"
