"""The vectorized convergence diagnostics, against ArviZ."""

import arviz as az
import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose

from hslba.results.summary_statistics import summarize_draws

COLUMNS = ["r_hat", "ess_bulk", "ess_tail"]


@pytest.mark.parametrize("chain_length", [4, 5, 7, 10, 13, 101, 500])
@pytest.mark.parametrize("chain_count", [2, 4])
def test_the_diagnostics_equal_those_of_arviz(chain_count, chain_length):
    noise = np.random.default_rng(0).normal(size=(chain_count, chain_length))
    chain_index = np.arange(chain_count)[:, None]
    quantities = [
        *(scipy.signal.lfilter([1], [1, -weight], noise) for weight in (-0.8, 0, 0.5, 0.99)),
        noise + 3 * chain_index,
        noise * (1 + 3 * chain_index),
        np.round(4 * noise),  # ties
    ]
    expected = [
        [az.rhat(draws), az.ess(draws), az.ess(draws, method="tail", prob=(0.05, 0.95))]
        for draws in quantities
    ]
    actual = summarize_draws(np.stack(quantities, axis=-1))[COLUMNS]
    assert_allclose(actual, expected, rtol=1e-9, equal_nan=False)


def test_a_single_chain_that_drifts_has_a_large_r_hat():
    noise = np.random.default_rng(0).normal(size=400)
    draws = np.column_stack([noise, noise + np.linspace(0, 3, 400)])
    stationary, drifting = summarize_draws(draws[None])["r_hat"]
    assert stationary < 1.03
    assert drifting > 1.3


def test_a_constant_or_undefined_quantity_has_no_diagnostics():
    draws = np.ones((2, 10, 2))
    draws[0, :2, 1] = np.nan, 2
    assert summarize_draws(draws)[COLUMNS].isna().all(axis=None)
