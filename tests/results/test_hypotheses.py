"""Linear statements: their parser, their probabilities and the Savage-Dickey ratio."""

import contextlib

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import hslba
from hslba import Formula, HslbaError, Model, Prior
from hslba.results.hypotheses import compute_log_prior_density, estimate_log_density_at_zero
from hslba.results.linear_statements import parse_statement
from tests.support.fitting import fit_quietly
from tests.support.known_draws import make_known_draws
from tests.support.models import make_design

INDICES = {"a": 0, "b:c[x, y]": 1, "scale(x)": 2}


@pytest.fixture(scope="module")
def prior_study():
    formula = Formula(
        "c(rt, correct) ~ 1",
        "tau ~ condition + shifted + (1|participant)",
        "alpha ~ 1 + (1|participant)",
    )
    priors = {
        "sigma": Prior("Gamma", mu=0.3, sigma=0.1),
        "pi": Prior("Beta", alpha=2, beta=5),
        "tau": {"condition": Prior("StudentT", nu=3, sigma=0.2)},
    }
    design = make_design(3, 20).eval("shifted = x + 4")
    model = Model(formula, design, priors=priors, correlated=True)
    return model, make_known_draws(model, draw_count=50)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a > 0", [1, 0, 0, 0, ">"]),
        ("1 - a - 2*b:c[x, y] < `scale(x)`/4", [-1, -2, -0.25, 1, "<"]),
        ("-(a - -1e-1) * 2 == .5", [-2, 0, 0, -0.7, "="]),
    ],
)
def test_a_statement_is_the_left_side_minus_the_right(text, expected):
    weights, constant, operator = parse_statement(text, INDICES, 3)
    assert [*weights, constant, operator] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a", "expected '<', '>' or '='"),
        ("0 < a < 1", "expected the end"),
        ("a * a > 0", "not linear"),
        ("1 / a > 0", "not linear"),
        ("a / 0 > 0", "divides by zero"),
        ("a - a > 0", "does not depend"),
        ("(a > 0", r"expected '\)'"),
        ("scale(x) > 0", "backticks"),
        ("print(1) > 0", "no coefficient 'print'"),
        ("(" * 30 + "a" + ")" * 30 + " > 0", "nested"),
        ("a+" * 2000 + "a > 0", "the limit is 2,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_statement_is_refused(text, message):
    with pytest.raises(HslbaError, match=message):
        parse_statement(text, INDICES, 3)


@given(st.lists(st.sampled_from([*"a`()+-*/<>= .e[]²٣", "0", "1e999", "b:c[x, y]"])).map("".join))
def test_any_text_is_parsed_or_refused(text):
    with contextlib.suppress(HslbaError):
        assert np.isfinite(parse_statement(text, INDICES, 3).weights).all()


def test_a_directional_statement_counts_the_draws(prior_study):
    model, idata = prior_study
    draws = idata["posterior"]
    expected = (draws["tau_condition"].squeeze() - 2 * draws["tau_shifted"]).to_numpy()
    statements = ["tau_condition > 2 * tau_shifted", "tau_condition[hard] < 2 * tau_shifted"]
    table = model.hypothesis(idata, statements, prob=0.8)
    probability = (expected > 0).mean()
    assert table.index.tolist() == statements
    assert table["probability"].tolist() == pytest.approx([probability, 1 - probability])
    assert table.iloc[0][["mean", "q90", "evidence_ratio"]].tolist() == pytest.approx(
        [expected.mean(), np.quantile(expected, 0.9), probability / (1 - probability)]
    )


@pytest.mark.parametrize("text", ["tau_1|participant_sigma = 0", "tau_1|participant_sigma = -1"])
def test_an_equality_outside_the_support_is_refused(prior_study, text):
    model, idata = prior_study
    with pytest.raises(HslbaError, match="method='bridge'"):
        model.hypothesis(idata, text)


def test_the_prior_density_equals_that_of_prior_draws(prior_study):
    """Covers a centered intercept, natural-scale priors, a heavy tail and a correlation."""
    model, _ = prior_study
    layout = model.spec.coefficient_layout
    names = layout.names[: layout.non_group_count]
    prior = model.prior_predictive(40_000, random_seed=1)["prior"]
    draws = np.hstack([prior[block.name].to_numpy().reshape(40_000, -1) for block in layout.blocks])
    for text in [
        "tau_condition[hard] = 0",
        "tau_Intercept = -2",
        "sigma_Intercept = -1.2",
        "pi_controlled_Intercept = -1",
        "2 * sigma_Intercept + 2 = tau_condition[hard]",
        "tau_1|participant_sigma = alpha_guessing_1|participant_sigma + 0.1",
        f"`{names[-1]}` = 0",
    ]:
        statement = parse_statement(text, {name: i for i, name in enumerate(names)}, len(names))
        values = draws[:, : len(names)] @ statement.weights + statement.constant
        expected = 0.1 / (2 * np.quantile(np.abs(values), 0.1))
        actual = np.exp(compute_log_prior_density(layout, statement))
        assert actual == pytest.approx(expected, rel=0.06), text


@pytest.mark.parametrize(
    ("distribution", "tolerance"),
    [
        (scipy.stats.norm(0.5), 0.05),
        (scipy.stats.norm(5), 0.75),  # beyond all draws
        (scipy.stats.gamma(8, loc=-4), 0.1),
        (scipy.stats.t(5, loc=2), 0.1),
    ],
)
def test_the_density_estimate_is_accurate(distribution, tolerance):
    estimate = estimate_log_density_at_zero(distribution.rvs(10_000, random_state=0))
    assert estimate == pytest.approx(distribution.logpdf(0), abs=tolerance)


@pytest.mark.sampling
@pytest.mark.parametrize("slope", [0.0, 0.015])
def test_the_savage_dickey_ratio_equals_the_bridge_sampling_bayes_factor(slope):
    null_formula = Formula("c(rt, correct) ~ 1", "lapse = 0")
    formula = Formula("c(rt, correct) ~ 1", "lapse = 0", "alpha ~ x")
    values = {"nu": 0.65, "sigma": 0.2, "tau": 0.1, "alpha_Intercept": -1.2, "alpha_x": slope}
    options = {"states": ["controlled"], "by_state": []}
    data = Model(formula, make_design(1, 300), **options).simulate(values, random_seed=1)
    null_model = Model(null_formula, data, **options)
    model = Model(formula, data, **options)
    idata = fit_quietly(model, 1, draws=1500, cores=1)
    fits = {"null": (null_model, fit_quietly(null_model, 1, cores=1)), "full": (model, idata)}
    actual = np.log(model.hypothesis(idata, "alpha_x = 0")["evidence_ratio"].item())
    evidence = hslba.compare(fits, "bridge", random_seed=1)["log_marginal"]
    assert actual == pytest.approx(evidence["null"] - evidence["full"], abs=0.25)
