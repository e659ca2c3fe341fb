"""`calibrate` labels exchangeable states as `fit` does."""

import numpy as np
import pytest

from hslba import Formula, HslbaError, Model
from hslba.studies.calibration.true_values import sample_true_values
from tests.support.models import POOLED_FORMULA, UNPOOLED_FORMULA, make_design

OPTIONS = {"family": "lognormal", "states": ["a", "b"]}


def sample_median_log_rts(formula, participant_count, draw_count):
    """Return (draw, state, participant) true values of `meanlog`."""
    spec = Model(formula, make_design(participant_count, 2), **OPTIONS).spec
    rng = np.random.default_rng(1)
    draws = [sample_true_values(spec, {"lapse": 0.0}, rng) for _ in range(draw_count)]
    cell_index = draws[0].cell_index
    indices = [
        cell_index.get_trial_theta_indices(spec.get_state_parameter("meanlog", state))[::2]
        for state in spec.states
    ]
    return np.array([values.theta[np.array(indices)] for values in draws])


def test_pooled_states_are_ordered_for_the_median_participant():
    slower, faster = np.median(sample_median_log_rts(POOLED_FORMULA, 5, 20), axis=2).T
    assert (slower > faster).all()


def test_unpooled_states_are_ordered_for_every_participant():
    draws = sample_median_log_rts(Formula(UNPOOLED_FORMULA), 40, 5)
    assert (draws[:, 0] > draws[:, 1]).all()


def test_values_in_the_opposite_order_are_rejected():
    spec = Model("c(rt, correct) ~ 1", make_design(1, 20), **OPTIONS).spec
    with pytest.raises(HslbaError, match="slowest first"):
        sample_true_values(spec, {"meanlog[a]": -1, "meanlog[b]": 0}, np.random.default_rng(1))
