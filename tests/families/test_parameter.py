"""`Parameter`'s range check and default prior location."""

import numpy as np
import pytest
from scipy.special import expit

from hslba.errors import HslbaError
from hslba.families import BIAS, FAMILIES, TAU

NU, ALPHA, SIGMA = FAMILIES["slba"].parameters[:3]


@pytest.mark.parametrize(
    ("parameter", "value"),
    [(NU, 0.0), (NU, 1.0), (TAU, 0.0), (BIAS, -3.0), (ALPHA, np.array([[1e-9, 5.0]]))],
)
def test_value_within_range_is_accepted(parameter, value):
    parameter.check_range(value, parameter.name)


@pytest.mark.parametrize(
    ("parameter", "value", "message"),
    [
        (NU, 1.5, "nu must be between 0 and 1 on the natural scale; got 1.5"),
        (ALPHA, 0.0, "alpha must be above 0 .* got 0.0"),
        (ALPHA, np.array([[1.0, -2.0, -3.0]]), "alpha must be above 0 .* got -2.0"),
        (TAU, -0.1, "tau must be at least 0 .* got -0.1"),
        (BIAS, np.inf, "bias must be a finite number .* got inf"),
        (NU, np.nan, "nu must be between 0 and 1 .* got nan"),
    ],
)
def test_value_out_of_range_raises(parameter, value, message):
    with pytest.raises(HslbaError, match=message):
        parameter.check_range(value, parameter.name)


def test_include_bounds_accepts_zero_under_the_log_link():
    ALPHA.check_range(0.0, "alpha", include_bounds=True)
    with pytest.raises(HslbaError, match="at least 0"):
        ALPHA.check_range(-1e-9, "alpha", include_bounds=True)


def test_prior_location_interpolates_between_states_on_the_link_scale():
    locations = [ALPHA.compute_prior_location(2, state_rank) for state_rank in (0, 0.5, 1)]
    assert np.exp(locations) == pytest.approx([0.4, np.sqrt(0.4 * 0.13), 0.13])
    assert np.exp(SIGMA.compute_prior_location(2, 0.5)) == pytest.approx(0.25)


@pytest.mark.parametrize("choice_count", [2, 3, 12])
def test_prior_location_shifts_with_chance_accuracy(choice_count):
    assert expit(NU.compute_prior_location(choice_count, 1)) == pytest.approx(1 / choice_count)
