"""`time_scale`: a model of rescaled times is the same model."""

import copy
import dataclasses

import numpy as np
import pytest
from scipy.stats import kstest, lomax

from hslba import HslbaError
from hslba.engine.likelihood import Likelihood
from hslba.families import FAMILIES, Parameter, identity, log, logit
from hslba.specification.user_values import sample_missing_coefficients
from tests.support.small_models import VALUES, build_model, make_trials


def scale_times(factor):
    data = make_trials()
    return data.assign(rt=factor * data["rt"])


@pytest.mark.parametrize("states", [["controlled", "guessing"], ["a", "b"]])
@pytest.mark.parametrize("family", FAMILIES)
def test_corresponding_prior_draws_give_rescaled_times_the_same_likelihood(family, states):
    """Equal likelihoods at equal prior quantiles imply equal posteriors, up to the units."""
    log_likelihoods = []
    for factor in (1, 10):
        data = scale_times(factor)
        data.loc[::7, "rt"] = np.nan
        first = "c(rt, correct) ~ z + (z|participant)"
        options = {"family": family, "states": states, "deadline": 1.0 * factor}
        spec = build_model("lapse = 0.02", data=data, first=first, **options).spec
        layout = spec.coefficient_layout
        missing = np.full((5, layout.coefficient_count), np.nan)
        draws = sample_missing_coefficients(layout, missing, np.random.default_rng(1))
        likelihood = Likelihood(spec)
        totals = np.array([likelihood.compute_value_and_gradient(draw)[0] for draw in draws])
        log_likelihoods.append(totals + data["rt"].count() * np.log(factor))
    assert log_likelihoods[1] == pytest.approx(log_likelihoods[0], rel=1e-8)


def test_simulated_lapses_have_the_rescaled_distribution():
    design = (
        make_trials()
        .drop(columns=["rt", "correct", "trial"])
        .sample(2000, replace=True, random_state=0)
    )
    model = build_model(data=design, time_scale=10)
    rt = model.simulate(VALUES | {"lapse": 1}, random_seed=1)["rt"]
    assert kstest(rt, lomax(2, scale=20).cdf).pvalue > 0.001
    assert model.simulate(VALUES | {"lapse": 0}, random_seed=1)["rt"].median() < 1


@pytest.mark.parametrize(
    ("median", "expected"), [(0.05, 0.1), (0.15, 1), (2.4, 1), (2.6, 10), (15, 10), (40, 100)]
)
def test_the_default_is_a_power_of_ten_from_the_median_in_seconds(median, expected):
    factor = median / make_trials()["rt"].median()
    assert build_model(data=scale_times(factor)).spec.time_scale == expected
    model = build_model(data=scale_times(1000 * factor), rt_unit="ms")
    assert f"time_scale={expected}\n" in str(model)


def test_a_design_has_scale_one_and_derived_specifications_keep_their_parents():
    assert build_model(data=make_trials().drop(columns=["rt", "correct"])).spec.time_scale == 1
    assert build_model(data=scale_times(10)[:19]).spec.time_scale == 1
    spec = build_model(data=scale_times(10)).spec
    derived = [
        spec.with_responses(rt=spec.trials.responses.rt / 10),
        spec.with_data(make_trials()),
        spec.with_predictors(make_trials()),
    ]
    assert [item.time_scale for item in derived + copy.deepcopy(derived)] == [10] * 6


@pytest.mark.parametrize("time_scale", [0, -1, np.nan, np.inf, 1e9, "10", True, [10]])
def test_an_invalid_time_scale_raises(time_scale):
    with pytest.raises(HslbaError, match="`time_scale` must be a number from"):
        build_model(time_scale=time_scale)


@pytest.mark.parametrize(
    ("link", "fields", "expected"),
    [
        (log, {}, 0.5),
        (log, {"unit": "s"}, 2.0),
        (identity, {"unit": "s"}, 2.0),
        (log, {"delay": True}, 2.0),
        (log, {"unit": "1/s"}, 0.125),
        (identity, {"unit": "s", "time_exponent": 0.5}, 1.0),
        (identity, {"time_exponent": 1, "is_logarithm": True}, 0.5 + np.log(4)),
    ],
)
def test_a_custom_parameter_scales_by_its_unit_or_exponent(link, fields, expected):
    shift, factor = Parameter("p", link, "", 0.5, 1, 1, **fields).compute_time_scaling(4)
    assert link.inverse(shift + factor * link.forward(0.5)) == pytest.approx(expected)


def test_a_probability_has_no_time_exponent():
    with pytest.raises(HslbaError, match="`time_exponent` must be 0"):
        dataclasses.replace(Parameter("p", logit, "", 0.5, 1, 1), time_exponent=1)
