"""The compiled, NumPy and PyTensor implementations of the priors, compared with each other."""

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import stats

from hslba import Prior
from hslba.engine.likelihood import Likelihood
from hslba.engine.posterior import LogPosterior
from hslba.inference.whitening.whitener import Whitener
from hslba.kernels.posterior.prior_densities import LOG_NORMALIZER, compute_standard_log_density
from hslba.specification.design.group_effects import GroupEffectDistribution
from hslba.specification.priors.correlations import (
    compute_cholesky_factor,
    convert_to_correlations,
    convert_to_partial_correlations,
)
from hslba.specification.priors.distributions import DISTRIBUTIONS
from hslba.specification.priors.prior_table import PriorTable
from hslba.specification.user_values import sample_missing_coefficients
from tests.support.small_models import build_model, make_trials

ARGUMENTS = {
    "Normal": {"mu": 0.3, "sigma": 2},
    "HalfNormal": {"sigma": 2},
    "TruncatedNormal": {"mu": 0.3, "sigma": 2, "lower": -1, "upper": 4},
    "StudentT": {"nu": 4, "mu": 0.3, "sigma": 2},
    "HalfStudentT": {"nu": 4, "sigma": 2},
    "Cauchy": {"alpha": 0.3, "beta": 2},
    "HalfCauchy": {"beta": 2},
    "Laplace": {"mu": 0.3, "b": 2},
    "Logistic": {"mu": 0.3, "s": 2},
    "LogNormal": {"mu": 0.3, "sigma": 0.5},
    "Exponential": {"lam": 3},
    "Gamma": {"alpha": 3, "beta": 2},
    "InverseGamma": {"alpha": 3, "beta": 2},
    "Weibull": {"alpha": 3, "beta": 2},
    "Beta": {"alpha": 3, "beta": 2},
    "Uniform": {"lower": -1, "upper": 4},
    "LKJ": {"eta": 3},
}


@pytest.fixture(scope="module")
def spec():
    """A model with all three links, centered intercepts, and fixed and estimated group SDs."""
    priors = {
        "tau": {
            "natural scale": Prior("Exponential", lam=5),
            "x|participant": Prior("Normal", mu=0, sigma=0.2),
        },
        "rho": Prior("Beta", alpha=8, beta=2),
    }
    lines = "tau ~ x + a + (x|participant)", "sigma ~ z + (1|participant)"
    return build_model(*lines, priors=priors, correlated=True).spec


def sample_coefficients(layout, draw_count):
    missing = np.full((draw_count, layout.coefficient_count), np.nan)
    return sample_missing_coefficients(layout, missing, np.random.default_rng(0))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_the_kernel_density_is_the_derivative_of_the_scipy_cdf(name):
    code, *values = Prior(name, **ARGUMENTS[name]).get_distribution_parameters()
    table = PriorTable(np.array([code]), np.array([0]), np.array([values], float))
    step = 1e-6
    for probability in (0.05, 0.4, 0.9):
        below, point, above = table.compute_quantiles(probability + np.c_[[-step, 0, step]])[:, 0]
        standardized = (point - table.location[0]) / table.scale[0]
        log_density, _ = compute_standard_log_density.py_func(
            code, standardized, table.shape_a[0], table.shape_b[0]
        )
        log_density += table.struct.distribution_parameters[0, LOG_NORMALIZER]
        assert np.exp(log_density) == pytest.approx(2 * step / (above - below), rel=1e-6)


def test_the_kernel_inverts_the_numpy_links_bounds_and_centering(spec):
    layout = spec.coefficient_layout
    log_posterior = LogPosterior.from_likelihood(Likelihood(spec))
    for coefficients in sample_coefficients(layout, 3):
        actual = log_posterior.compute_coefficients(layout.unconstrain_coefficients(coefficients))
        np.testing.assert_allclose(actual, coefficients, rtol=1e-9, equal_nan=False)


def test_the_centering_matrix_holds_the_predictor_means(spec):
    layout = spec.coefficient_layout
    matrix = layout.centering_matrix
    data = make_trials()
    entries = zip(matrix.row, matrix.col, matrix.data, strict=True)
    assert {(layout.names[i], layout.names[j]): mean for i, j, mean in entries} == pytest.approx(
        {
            ("tau_Intercept", "tau_x"): data["x"].mean(),
            ("tau_Intercept", "tau_a[q]"): 0.5,
            ("sigma_Intercept", "sigma_z"): data["z"].mean(),
        }
    )
    centered_names = {block.name for block in layout.blocks if layout.is_centered(block)}
    assert centered_names == {"tau_Intercept", "sigma_Intercept"}
    (coefficients,) = sample_coefficients(layout, 1)
    centered = layout.center_intercepts(coefficients)
    assert centered == pytest.approx(coefficients + matrix @ coefficients)
    assert layout.uncenter_intercepts(centered) == pytest.approx(coefficients)


def test_the_kernel_group_density_equals_the_numpy_and_scipy_densities(spec):
    layout = spec.coefficient_layout
    distribution = layout.get_group_distribution(layout.participant_factor)
    base_posterior = LogPosterior.from_likelihood(Likelihood(spec))
    start = layout.unconstrain_coefficients(sample_coefficients(layout, 1)[0])
    point = Whitener(base_posterior).build_whitened_point(start)
    rng = np.random.default_rng(1)
    # The whitening Jacobian depends only on the SDs and correlations, which stay fixed here.
    kernel_values, numpy_values, scipy_values = np.empty((3, 4))
    for i in range(4):
        position = point.position.copy()
        position[distribution.effect_indices] += 0.1 * rng.normal(size=(3, 3))
        unconstrained = point.log_posterior.compute_unconstrained(position)
        coefficients = point.log_posterior.compute_coefficients(position)
        kernel_values[i] = point.log_posterior(position)[0] - base_posterior(unconstrained)[0]
        numpy_values[i] = distribution.compute_log_kernel(coefficients).sum()
        factor = distribution.compute_covariance_factor(coefficients)
        effects = coefficients[distribution.effect_indices].T
        scipy_values[i] = stats.multivariate_normal(cov=factor @ factor.T).logpdf(effects).sum()
    assert np.ptp(numpy_values) > 0.01
    assert np.diff(kernel_values) == pytest.approx(np.diff(numpy_values), rel=1e-6)
    assert np.diff(scipy_values) == pytest.approx(np.diff(numpy_values), rel=1e-6)


def test_partial_correlations_follow_the_three_variable_formula():
    partial_correlations = np.array([0.5, -0.3, 0.6])
    expected = [0.5, -0.3, 0.5 * -0.3 + 0.6 * np.sqrt((1 - 0.5**2) * (1 - 0.3**2))]
    correlations = convert_to_correlations(partial_correlations)
    assert correlations == pytest.approx(expected)
    assert convert_to_partial_correlations(correlations) == pytest.approx(partial_correlations)


@pytest.mark.parametrize("sd_indices", [[0, -1, 1], [-1, -1, -1]])
@pytest.mark.parametrize("correlation_indices", [None, np.array([2, 3, 4])])
def test_the_covariance_factor_is_equal_in_numpy_and_pytensor(sd_indices, correlation_indices):
    coefficients = np.array([0.2, 0.7, 0.5, -0.3, 0.6])
    is_estimated = np.array(sd_indices) >= 0
    distribution = GroupEffectDistribution(
        np.empty((3, 0), int),
        np.array(sd_indices),
        np.where(is_estimated, np.nan, 0.4),
        correlation_indices,
    )
    expected = np.diag(np.where(is_estimated, [0.2, np.nan, 0.7], 0.4))
    if correlation_indices is not None:
        expected = expected @ compute_cholesky_factor(coefficients[2:])
    vector = pt.dvector()
    symbolic = distribution.compute_covariance_factor(vector, pt)
    actual = symbolic.eval({vector: coefficients}, mode="FAST_COMPILE", on_unused_input="ignore")
    assert actual == pytest.approx(expected)
    assert distribution.compute_covariance_factor(coefficients) == pytest.approx(expected)


def test_prior_variances_are_the_second_moments_of_the_sds():
    distribution = GroupEffectDistribution(
        np.empty((2, 0), int), np.array([-1, 1]), np.array([0.5, np.nan]), None
    )
    variances = distribution.compute_prior_variances(np.array([9, 2.0]), np.array([9, 3.0]))
    assert variances == pytest.approx([0.25, 7])
