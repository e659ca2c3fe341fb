"""A copied `Likelihood` evaluates the same cells as the original."""

import copy

import pytest

from hslba.engine.likelihood import Likelihood
from hslba.specification.user_values import resolve_values
from tests.support.small_models import VALUES, build_model, make_trials


def test_a_copy_keeps_the_cells_of_its_values():
    spec = build_model().spec
    values = resolve_values(spec, VALUES | {"tau": make_trials()["x"] / 20}, None)
    likelihood = Likelihood(spec, values)
    expected = likelihood.compute_participant_log_likelihoods(values.theta)
    copied = copy.deepcopy(likelihood)
    assert copied.compute_participant_log_likelihoods(values.theta) == pytest.approx(expected)
