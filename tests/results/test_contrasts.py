"""Contrasts at known coefficients, against their closed forms."""

import re
from functools import partial

import numpy as np
import pytest
from scipy.special import expit

from hslba import Formula, HslbaError, HslbaWarning, Model
from tests.support.known_draws import make_known_draws
from tests.support.models import POOLED_FORMULA, make_design

pytestmark = pytest.mark.filterwarnings("ignore:.*stands alone")

assert_allclose = partial(np.testing.assert_allclose, equal_nan=False)

DESIGN = make_design(4, 60).assign(
    age=lambda frame: frame["participant"].map({0: 20, 1: 45, 2: 30, 3: 60}),
    dose=lambda frame: frame["trial"] % 3,
    is_late=lambda frame: frame["trial"] > 30,
)


def build_study(*lines, values=None, **options):
    """Return a model of `DESIGN`, 20 draws from its prior, and those draws by name."""
    model = Model(Formula(POOLED_FORMULA, *lines), DESIGN, **options)
    idata = make_known_draws(model, values, 20)
    return (
        model,
        idata,
        {name: item.to_numpy().ravel() for name, item in idata["posterior"].items()},
    )


def test_a_contrast_adjusts_for_a_confounder():
    model, idata, draws = build_study("alpha[controlled] ~ group + age + (1|participant)")
    ages = DESIGN["age"].to_numpy()[:, None]
    first = np.exp(draws["alpha_controlled_Intercept"] + draws["alpha_controlled_age"] * ages)
    expected = first.mean(axis=0) * np.expm1(draws["alpha_controlled_group"])
    row = model.contrast(idata, "alpha[controlled]", "group", prob=0.95).loc["b - a"]
    assert_allclose(row[["mean", "p_positive"]], [expected.mean(), (expected > 0).mean()])
    assert_allclose(row[["q2.5", "q97.5"]], np.quantile(expected, [0.025, 0.975]))


@pytest.mark.parametrize("label", ["occupancy[guessing]", "dwell[guessing]"])
def test_sampled_participants_do_not_make_a_group_difference(label):
    no_effect = {"rho_controlled_group": 0.0, "rho_guessing_group": 0.0}
    model, idata, _ = build_study("rho ~ group + (1|participant)", values=no_effect)
    assert_allclose(model.contrast(idata, label, "group")[["q5", "q95"]], 0, atol=1e-12)


@pytest.mark.parametrize("level", ["population", "participant"])
def test_an_occupancy_contrast_sets_the_level_on_every_trial(level):
    model, idata, draws = build_study("rho ~ condition + (1|participant)")

    def compute_linear_predictor(prefix):
        effects = draws[f"{prefix}_1|participant"].reshape(20, 4)[:, 0]
        return draws[f"{prefix}_Intercept"] + effects * (level == "participant")

    def compute_occupancy(is_hard):
        stay_controlled, stay_guessing = (
            expit(compute_linear_predictor(prefix) + is_hard * draws[f"{prefix}_condition"])
            for prefix in ("rho_controlled", "rho_guessing")
        )
        stationary = (1 - stay_controlled) / (2 - stay_controlled - stay_guessing)
        decay = (stay_controlled + stay_guessing - 1) ** np.arange(60)[:, None]
        initial = expit(-compute_linear_predictor("pi_controlled"))
        return stationary + (initial - stationary) * decay.mean(axis=0)

    table = model.contrast(idata, "occupancy[guessing]", "condition", level=level)
    assert_allclose(table["mean"].iloc[0], (compute_occupancy(1) - compute_occupancy(0)).mean())


def test_an_interaction_is_the_difference_of_differences():
    model, idata, draws = build_study("tau ~ group*x")

    def compute_tau(is_b, x):
        slope = draws["tau_x"] + is_b * draws["tau_group:x"]
        return np.exp(draws["tau_Intercept"] + is_b * draws["tau_group"] + slope * x)

    table = model.contrast(idata, "tau", ["group", "x"], values={"x": [-1, 0, 2]})
    assert table.index.tolist() == [("b - a", "0 - -1"), ("b - a", "2 - -1")]
    expected = compute_tau(1, 2) - compute_tau(0, 2) - compute_tau(1, -1) + compute_tau(0, -1)
    assert_allclose(table["mean"].iloc[1], expected.mean())


@pytest.mark.parametrize(
    ("terms", "column", "expected"),
    [
        ("C(dose)", "dose", ["1 - 0", "2 - 0"]),
        ("is_late", "is_late", ["True - False"]),
        ("condition + (1|participant:condition)", "condition", ["hard - easy"]),
    ],
)
def test_a_factor_needs_no_values(terms, column, expected):
    model, idata, draws = build_study(f"tau ~ {terms}")
    table = model.contrast(idata, "tau", column)
    assert table.index.tolist() == expected
    slopes = draws[f"tau_{terms.split()[0]}"].reshape(20, -1).T
    assert_allclose(table["mean"], (np.exp(draws["tau_Intercept"]) * np.expm1(slopes)).mean(axis=1))


def test_states_that_the_column_cannot_affect_are_omitted():
    model, idata, _ = build_study("alpha[guessing] ~ condition")
    assert model.contrast(idata, "alpha", "condition").index.tolist() == [
        ("guessing", "hard - easy")
    ]


def test_an_effect_only_on_the_initial_state_is_warned_of():
    model, idata, _ = build_study("pi ~ group")
    with pytest.warns(HslbaWarning, match="only through `pi`"):
        model.contrast(idata, "occupancy", "group")


@pytest.mark.parametrize(
    ("label", "column", "line"),
    [
        ("rho[controlled]", "group", "rho[controlled] ~ group + x + (1|participant)"),
        ("occupancy[guessing]", "group", "rho ~ group + x + (1|participant)"),
        ("dwell", "condition", "rho ~ condition + x + (1|participant)"),
        ("nu[guessing]", "group", "nu[guessing] ~ group + (1|participant)"),
        ("sigma", "condition", "sigma ~ condition + (condition|participant)"),
        ("tau", ["group", "condition"], "tau ~ group*condition + group + condition"),
    ],
)
def test_a_column_without_an_effect_is_refused_with_a_line_that_works(label, column, line):
    lines = [
        "rho ~ x + (1|participant)",
        "sigma ~ 1 + (condition|participant)",
        "tau ~ group + condition",
    ]
    model, idata, _ = build_study(*lines)
    with pytest.raises(HslbaError, match=f"cannot affect.*{re.escape(line)}"):
        model.contrast(idata, label, column)
    other_lines = [item for item in lines if item.split()[0] != line.split()[0]]
    model, idata, _ = build_study(*other_lines, line)
    assert (model.contrast(idata, label, column)["sd"] > 1e-6).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"column": "x"}, r"'x' is numeric.*values=\["),
        ({"column": ["group", "x"]}, r"values=\{'x'"),
        ({"column": ["group", "x"], "values": [0, 1]}, "must be a dict"),
        ({"column": "x", "values": {"y": [0, 1]}}, "`values` has 'y'"),
        ({"column": "x", "values": [1]}, "at least two"),
        ({"column": "x", "values": [1, 1]}, "distinct values"),
        ({"column": "x", "values": range(2000)}, "the limit is 1,000"),
        ({"column": "group", "values": ["a", "c"]}, "fitted data did not"),
        ({"column": "group", "by": "group"}, "in `by` as well"),
        ({"column": ["group", "group"]}, "repeated"),
        ({"column": []}, "`column` must be"),
        ({"column": "participant"}, "is the participant"),
        ({"column": "group", "level": "coefficients"}, "No level"),
    ],
)
def test_invalid_arguments_are_refused(arguments, message):
    model, idata, _ = build_study("tau ~ group*x")
    with pytest.raises(HslbaError, match=message):
        model.contrast(idata, "tau", **arguments)


def test_the_coefficient_summary_has_the_interval_and_p_positive():
    model, idata, draws = build_study("tau ~ x")
    row = model.summary(idata, "coefficients", prob=0.5).loc["tau_x"]
    assert_allclose(row[["q25", "q75"]], np.quantile(draws["tau_x"], [0.25, 0.75]))
    assert row["p_positive"] == (draws["tau_x"] > 0).mean()
