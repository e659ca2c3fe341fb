"""The priors of cell means, of lines without an intercept, and of interactions."""

import dataclasses
import warnings

import numpy as np
import pytest

from hslba import HslbaWarning, Prior, PriorError
from hslba.engine.likelihood import Likelihood
from hslba.engine.posterior import LogPosterior
from hslba.specification.specification import build_specification
from hslba.specification.user_values import sample_missing_coefficients
from tests.support.small_models import build_model, make_trials


def sample_prior_theta(spec):
    layout = spec.coefficient_layout
    missing = np.full((3, layout.coefficient_count), np.nan)
    coefficients = sample_missing_coefficients(layout, missing, np.random.default_rng(0))
    return coefficients, spec.cell_design.compute_theta(coefficients)


@pytest.mark.parametrize(
    "predictors",
    [
        "0 + a + x",
        "0 + x + a",
        "0 + a:b + x",
        "0 + b + b:x",
        "0 + participant + x",
        "0 + participant + participant:x",
    ],
)
def test_the_posterior_does_not_depend_on_the_origin_of_a_predictor(predictors):
    data = make_trials()
    specs = [
        build_model(f"tau ~ {predictors}", data=data.assign(x=data["x"] + offset)).spec
        for offset in (0, 2000)
    ]
    (coefficients, expected_theta), (_, theta) = map(sample_prior_theta, specs)
    assert theta == pytest.approx(expected_theta, rel=1e-8)
    position = specs[0].coefficient_layout.unconstrain_coefficients(coefficients[0])
    expected, actual = (LogPosterior.from_likelihood(Likelihood(spec))(position) for spec in specs)
    assert actual[0] == pytest.approx(expected[0])
    assert actual[1] == pytest.approx(expected[1], abs=1e-6)


def test_cell_means_and_an_intercept_give_a_slope_the_same_prior():
    expected = build_model("tau ~ 1 + a + x").priors["tau"]["x"]
    assert build_model("tau ~ 0 + a + x").priors["tau"]["x"] == expected


def test_cell_means_are_centered_on_the_fitted_data_within_each_cell():
    data = make_trials()
    spec = build_model("tau ~ 0 + b + x").spec
    expected = data.groupby("b")["x"].mean().to_numpy()
    for item in (spec, spec.with_data(data[:20]).with_data(data[:10])):
        assert item.coefficient_layout.centering_matrix.data == pytest.approx(expected)
    options = dataclasses.replace(spec.options, center_cell_means=False)
    assert (
        build_specification(spec.formula, data, options).coefficient_layout.centering_matrix.nnz
        == 0
    )


@pytest.mark.parametrize("line", ["tau ~ 0 + (1|participant)", "tau ~ 0 + x + (0 + a|participant)"])
def test_group_intercepts_without_an_intercept_warn(line):
    with pytest.warns(HslbaWarning, match="no intercept, so the population's tau is fixed at 1 s"):
        build_model(line)


@pytest.mark.parametrize("line", ["tau ~ 0 + a + (1|participant)", "pi ~ 0 + (1|participant)"])
def test_cell_means_or_a_neutral_zero_do_not_warn(line):
    with warnings.catch_warnings(action="error"):
        build_model(line)


def test_a_prior_finds_an_interaction_in_any_order():
    slope = Prior("Normal", mu=0, sigma=0.123)
    group = Prior("Normal", mu=0, sigma=0.456)
    line = "tau ~ x*a + (x*a|participant:block)"
    priors = {"tau": {"a:x": slope, "a : x|block:participant": group}}
    resolved = build_model(line, priors=priors).priors["tau"]
    assert (resolved["x:a"], resolved["x:a|participant:block"]) == (slope, group)
    with pytest.raises(PriorError, match="two priors for one term: 'a:x' and 'x:a'"):
        build_model(line, priors={"tau": {"a:x": slope, "x:a": slope}})
    with pytest.raises(PriorError, match="has no term 'z:a'"):
        build_model(line, priors={"tau": {"z:a": slope}})
