"""Resolution of formula lines and options into each parameter's predictors or fixed value."""

import numpy as np
import pytest

import hslba
from tests.support.small_models import (
    INTERCEPT_FORMULA,
    POOLED_FORMULA,
    VALUES,
    build_model,
    compute_participant_logliks,
    make_trials,
)


def get_right_hand_sides(model):
    """Return each displayed parameter's predictors, or its fixed value."""
    designs = model.spec.designs
    return {
        str(parameter): designs[parameter].text if parameter.is_estimated else parameter.value
        for parameter in model.spec.state_parameters
        if parameter.is_displayed
    }


def test_first_line_applies_to_all_parameters_not_fixed_at_chance():
    assert get_right_hand_sides(build_model()) == dict.fromkeys(VALUES, "1") | {"nu[guessing]": 0.5}


@pytest.mark.parametrize("step", [1, -1])
def test_most_specific_line_takes_precedence_in_any_order(step):
    lines = get_right_hand_sides(
        build_model(*["alpha ~ a", "alpha[guessing] ~ x", "rho = 0.8"][::step])
    )
    assert (lines["alpha[controlled]"], lines["alpha[guessing]"], lines["tau"]) == ("a", "x", "1")
    assert lines["rho[controlled]"] == lines["rho[guessing]"] == 0.8


@pytest.mark.parametrize(
    ("lines", "priors", "expected"),
    [
        (["nu ~ a"], None, 0.5),
        (["nu = 0.7"], None, 0.5),
        ([], {"nu": hslba.Prior("Beta", alpha=2, beta=2)}, 0.5),
        (["nu[guessing] ~ a"], None, "a"),
        (["nu [ guessing ] = 0.6"], None, 0.6),
        (["nu ~ a"], {"nu[guessing]": hslba.Prior("Beta", alpha=2, beta=2)}, "a"),
        ([], "kucharsky2021", "1"),
    ],
)
def test_guessing_drift_is_fixed_at_chance_unless_named_exactly(lines, priors, expected):
    assert get_right_hand_sides(build_model(*lines, priors=priors))["nu[guessing]"] == expected


def test_chance_level_depends_on_choice_count():
    assert get_right_hand_sides(build_model(choices=4))["nu[guessing]"] == 0.25


def test_naming_a_state_splits_a_shared_parameter():
    lines = get_right_hand_sides(build_model("sigma[guessing] ~ a"))
    assert (lines["sigma[controlled]"], lines["sigma[guessing]"]) == ("1", "a")
    assert "sigma" not in lines


def test_by_state_overrides_the_family_default():
    assert {"alpha", "tau[controlled]", "tau[guessing]", "nu[guessing]"} <= set(
        get_right_hand_sides(build_model(by_state=["nu", "tau"]))
    )


def test_single_state_has_no_hmm_parameters():
    assert list(get_right_hand_sides(build_model(states="only"))) == [
        "nu[only]",
        "alpha[only]",
        "sigma",
        "tau",
        "lapse",
    ]


def test_three_states_have_one_hmm_parameter_per_free_probability():
    names = get_right_hand_sides(build_model(states=["slow", "middle", "guessing"]))
    assert sum(name.startswith(("pi", "rho", "switch")) for name in names) == 2 + 3 * 2


def test_likelihood_uses_fixed_values():
    free_values = {name: value for name, value in VALUES.items() if name not in ("tau", "lapse")}
    actual = build_model("tau = 0.05", "lapse = 0").loglik(free_values)
    np.testing.assert_allclose(
        actual,
        compute_participant_logliks(make_trials(), values=free_values | {"tau": 0.05, "lapse": 0}),
    )


def test_line_without_the_participant_term_of_the_first_line_warns():
    with pytest.warns(hslba.HslbaWarning, match=r"'alpha ~ a' stands alone") as caught:
        build_model("alpha ~ a", "tau ~ 0 + participant", "lapse = 0", first=POOLED_FORMULA)
    assert [warning.filename.endswith("small_models.py") for warning in caught] == [True]


def test_printing_shows_lines_links_priors_and_counts():
    data = make_trials().assign(is_invalid=lambda frame: frame["trial"] == 2)
    data.loc[5, "rt"] = np.nan
    text = str(
        build_model("alpha ~ a", data=data, sequence="block", exclude="is_invalid", deadline=1)
    )
    assert "3 participants, 9 sequences, 72 trials, 3 excluded, 1 censored" in text
    assert "alpha[guessing] ~ a  (threshold; log link)" in text
    assert "    a ~ Normal(mu=0, sigma=0.5)" in text
    assert "nu[guessing] = 0.5" in text


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["alpah ~ a"], "'alpah ~ a'.*Did you mean 'alpha'"),
        (["alpha[guesing] ~ a"], "Did you mean 'guessing'"),
        (["alpha ~ blokc"], "'alpha ~ blokc'.*Did you mean 'block'"),
        (["alpha ~ a", "alpha = 1"], "more than one line"),
        (["alpha ~ a", "alpha[guessing] ~ 1", "alpha[controlled] ~ 1"], "applies to nothing"),
        (["pi[guessing] ~ 1"], "no state 'guessing' for 'pi'"),
        (["alpha"], "a line must be"),
        (["alpha = a"], "takes a finite number"),
        (["alpha = nan"], "takes a finite number"),
        (["alpha = 0"], "above 0"),
        (["rho = 1.2"], "between 0 and 1"),
        (["tau = -0.1"], "at least 0"),
        (["alpha ~"], "there are none"),
        (["alpha ~ 0"], "nothing to estimate"),
        (["alpha ~ poly(x, 0)"], "degree of poly.. must be at least 1; got 0"),
        (["alpha ~ bs(x, degree=0, df=0)"], "df of bs.. must be at least 1; got 0"),
        (["alpha ~ rt"], "is a response variable"),
        (["alpha ~ (1|CORRECT)"], "is a response variable"),
        (["bias ~ 1"], "correct_response"),
        (["tau = 0.3", "lapse = 0"], "impossible with lapse = 0"),
        ([["alpha ~ a"]], "a separate string"),
        (
            [f"{name} = 0.1" for name in ["nu", "alpha", "sigma", "tau", "pi", "rho", "lapse"]],
            "is fixed",
        ),
    ],
)
def test_invalid_line_raises_with_its_cause(lines, message):
    with pytest.raises(hslba.HslbaError, match=message):
        build_model(*lines)


@pytest.mark.parametrize("first", ["rt ~ 1", "c(rt) ~ 1", "c(rt, correct)", "alpha ~ 1", ""])
def test_first_line_must_name_both_response_columns(first):
    with pytest.raises(hslba.FormulaError, match="the first line names"):
        hslba.Formula(first)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "slab"}, "Did you mean 'slba'"),
        ({"family": {"controlled": "lba"}}, "each of the states"),
        ({"family": "ddm", "choices": 3}, "at most 2 choices"),
        ({"by_state": ["sigam"]}, "Did you mean 'sigma'"),
        ({"states": ["a", "a"]}, "distinct"),
        ({"states": list("abcdefghi")}, "1 to 8"),
        ({"states": {"slow", "fast"}}, "not a set"),
        ({"choices": 1}, "at least two"),
        ({"choices": 2.5}, "number of response options"),
        ({"choices": [0, 1]}, "correct_response"),
        ({"rt_unit": "sec"}, "'s' or 'ms'"),
        ({"correlated": "yes"}, "True or False"),
        ({"correlated": True}, "needs 2 to 40 effects"),
        ({"correct_response": ["left"] * 72}, "in a column"),
        ({"exclude": np.zeros(72, bool)}, "in a column"),
        ({"deadline": True}, "positive number"),
        ({"deadline": [1, 2]}, "positive number"),
        ({"sequence": "blokc"}, "Did you mean 'block'"),
        ({"categorical": "blokc"}, "Did you mean 'block'"),
        ({"participant": "subject"}, "participant=None"),
    ],
)
def test_invalid_option_raises_with_its_cause(options, message):
    with pytest.raises(hslba.HslbaError, match=message):
        hslba.Model(INTERCEPT_FORMULA, make_trials(), **options)
