import math

import numba
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erfcx

from hslba.kernels.runtime import special_functions

# An `inline` function has no Python wrapper.
exp = numba.njit(lambda x: special_functions.exp(x))
log = numba.njit(lambda x: special_functions.log(x))
scaled_tail = numba.njit(lambda x: special_functions.scaled_tail(x))


@given(st.floats(-708, 709))
def test_exp_matches_the_standard_library(x):
    assert exp(x) == pytest.approx(math.exp(x), rel=1e-13, abs=0)


@given(st.floats(1e-300, 1e300))
def test_log_matches_the_standard_library(x):
    assert log(x) == pytest.approx(math.log(x), rel=1e-13, abs=1e-300)


@given(st.floats(0, 1e12))
def test_scaled_tail_matches_scipy(x):
    assert scaled_tail(x) == pytest.approx(erfcx(x / math.sqrt(2)) / 2, rel=1e-12, abs=0)


def test_exp_and_log_are_exact_at_zero_probability():
    assert exp(-math.inf) == exp(-1e5) == 0
    assert log(0.0) == -math.inf
