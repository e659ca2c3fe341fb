"""A copied or unpickled specification equals the original, including a derived one."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import hslba
from hslba.engine.likelihood import Likelihood
from hslba.specification.formatting import format_specification
from tests.support.small_models import build_model, make_trials

DATA = make_trials()
# The transforms are stateful, so a specification rebuilt from changed data would differ.
LINE = "tau ~ b + scale(x) + bs(z, df=4) + (1|participant)"


def round_trip_pickle(value):
    return pickle.loads(pickle.dumps(value))


def exclude_trials(spec):
    excluded = np.arange(len(spec.trials)) % 3 == 0
    rt = np.where(excluded, np.nan, spec.trials.responses.rt)
    return spec.with_responses(excluded=excluded, rt=rt)


def replace_responses(spec):
    rng = np.random.default_rng(1)
    trial_count = len(spec.trials)
    return spec.with_responses(
        rt=rng.uniform(0.3, 1, trial_count), correct=rng.random(trial_count) < 0.5, is_observed=True
    )


def replace_predictors(spec):
    return spec.with_predictors(spec.trials.data.assign(b="w", x=2.5))


def replace_data(spec):
    return spec.with_data(DATA[:24].query("b != 'u'").assign(participant="Z"))


def assert_specifications_equal(actual, expected):
    pd.testing.assert_frame_equal(actual.trials.data, expected.trials.data)
    np.testing.assert_equal(vars(actual.trials.responses), vars(expected.trials.responses))
    assert actual.coefficient_layout.names == expected.coefficient_layout.names
    assert format_specification(actual) == format_specification(expected)
    np.testing.assert_array_equal(
        actual.cell_design.matrix.toarray(), expected.cell_design.matrix.toarray()
    )


@pytest.fixture(params=[copy.copy, copy.deepcopy, round_trip_pickle])
def make_copy(request):
    return request.param


@pytest.mark.parametrize(
    "derivations",
    [
        [],
        [exclude_trials],
        [replace_responses],
        [replace_predictors],
        [replace_data],
        [replace_responses, exclude_trials, replace_predictors],
        [replace_data, replace_responses, exclude_trials],
    ],
    ids=lambda derivations: "-".join(derive.__name__ for derive in derivations) or "original",
)
def test_copy_keeps_the_changes_of_a_derived_specification(derivations, make_copy):
    spec = build_model(LINE, data=DATA.sample(frac=1, random_state=0), trial="trial").spec
    for derive in derivations:
        spec = derive(spec)
    assert_specifications_equal(make_copy(spec), spec)
    assert_specifications_equal(make_copy(make_copy(spec)), spec)


def test_unpickled_likelihood_keeps_exclusions():
    spec = build_model(LINE).spec
    theta = spec.cell_design.compute_theta(np.full(spec.coefficient_layout.coefficient_count, -1.0))
    likelihood = Likelihood(exclude_trials(spec))
    expected = likelihood.compute_participant_log_likelihoods(theta)
    assert np.isfinite(expected).all()
    assert not np.isclose(
        expected, Likelihood(spec).compute_participant_log_likelihoods(theta)
    ).any()
    np.testing.assert_array_equal(
        round_trip_pickle(likelihood).compute_participant_log_likelihoods(theta), expected
    )


@pytest.mark.parametrize("method_name", ["with_predictors", "with_data"])
def test_copy_ignores_later_changes_to_the_frame(method_name, make_copy):
    data = DATA.assign(x=2.5)
    spec = getattr(build_model(LINE).spec, method_name)(data)
    data["x"] = 1.5
    assert_specifications_equal(make_copy(spec), spec)


def test_copy_ignores_later_changes_to_the_priors_and_families(make_copy):
    priors = {"tau": {"x": hslba.Prior("Normal", mu=0, sigma=1)}}
    families = {"controlled": "slba", "guessing": "slba"}
    spec = build_model("tau ~ x", priors=priors, family=families).spec
    priors["tau"]["x"] = hslba.Prior("Normal", mu=5, sigma=1)
    families["controlled"] = "lnr"
    assert_specifications_equal(make_copy(spec), spec)


def test_copy_does_not_repeat_warnings(make_copy):
    with pytest.warns(hslba.HslbaWarning):
        spec = build_model("alpha ~ a", first="c(rt, correct) ~ (1|participant)").spec
    with warnings.catch_warnings(record=True, action="always") as caught:
        make_copy(spec)
    assert not caught
