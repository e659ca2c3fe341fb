"""One definition for each prior distribution, under PyMC's names for it and its arguments."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hslba.kernels.posterior.prior_densities import DistributionCode

INF = np.inf


class DistributionParameters(NamedTuple):
    """A standard distribution with a location, a scale and bounds; the numbers may be arrays."""

    code: DistributionCode
    location: Any = 0.0
    scale: Any = 1.0
    shape_a: Any = 1.0
    shape_b: Any = 1.0
    lower: Any = -INF
    upper: Any = INF


class DistributionDefinition(NamedTuple):
    """What the kernel, SciPy and PyMC each need to evaluate one distribution."""

    code: DistributionCode  # selects the kernel's standard density
    scipy_name: str  # the same standard density in `scipy.stats`
    # Each maps one set of PyMC's arguments to keyword arguments of `DistributionParameters`.
    parameterizations: list[Callable[..., dict[str, Any]]]
    has_bound_arguments: bool = False  # whether PyMC's distribution takes `lower` and `upper`


def _parameterize_beta(alpha: Any, beta: Any) -> dict[str, Any]:
    return {"shape_a": alpha, "shape_b": beta, "lower": 0, "upper": 1}


def _parameterize_beta_by_moments(mu: Any, sigma: Any) -> dict[str, Any]:
    concentration = mu * (1 - mu) / sigma**2 - 1
    return _parameterize_beta(mu * concentration, (1 - mu) * concentration)


def _parameterize_gamma_by_moments(mu: Any, sigma: Any) -> dict[str, Any]:
    # The scale keeps the sign of sigma, so that a negative sigma is rejected.
    return {"scale": sigma * abs(sigma) / mu, "shape_a": (mu / sigma) ** 2, "lower": 0}


def _parameterize_truncated_normal(
    mu: Any = 0, sigma: Any = 1, lower: Any = -INF, upper: Any = INF
) -> dict[str, Any]:
    return {"location": mu, "scale": sigma, "lower": lower, "upper": upper}


def _parameterize_uniform(lower: Any = 0, upper: Any = 1) -> dict[str, Any]:
    return {"location": lower, "scale": upper - lower, "lower": lower, "upper": upper}


def _parameterize_lkj(eta: Any) -> dict[str, Any]:
    return {"location": -1, "scale": 2, "shape_a": eta, "shape_b": eta, "lower": -1, "upper": 1}


DISTRIBUTIONS = {
    "Normal": DistributionDefinition(
        DistributionCode.NORMAL, "norm", [lambda mu=0, sigma=1: {"location": mu, "scale": sigma}]
    ),
    "HalfNormal": DistributionDefinition(
        DistributionCode.NORMAL, "norm", [lambda sigma=1: {"scale": sigma, "lower": 0}]
    ),
    "TruncatedNormal": DistributionDefinition(
        DistributionCode.NORMAL, "norm", [_parameterize_truncated_normal], has_bound_arguments=True
    ),
    "StudentT": DistributionDefinition(
        DistributionCode.STUDENT,
        "t",
        [lambda nu, mu=0, sigma=1: {"location": mu, "scale": sigma, "shape_a": nu}],
    ),
    "HalfStudentT": DistributionDefinition(
        DistributionCode.STUDENT,
        "t",
        [lambda nu, sigma=1: {"scale": sigma, "shape_a": nu, "lower": 0}],
    ),
    "Cauchy": DistributionDefinition(
        DistributionCode.STUDENT, "t", [lambda alpha, beta: {"location": alpha, "scale": beta}]
    ),
    "HalfCauchy": DistributionDefinition(
        DistributionCode.STUDENT, "t", [lambda beta: {"scale": beta, "lower": 0}]
    ),
    "Laplace": DistributionDefinition(
        DistributionCode.LAPLACE, "laplace", [lambda mu, b: {"location": mu, "scale": b}]
    ),
    "Logistic": DistributionDefinition(
        DistributionCode.LOGISTIC, "logistic", [lambda mu=0, s=1: {"location": mu, "scale": s}]
    ),
    "LogNormal": DistributionDefinition(
        DistributionCode.LOGNORMAL,
        "lognorm",
        [lambda mu=0, sigma=1: {"scale": np.exp(mu), "shape_a": sigma, "lower": 0}],
    ),
    "Exponential": DistributionDefinition(
        DistributionCode.GAMMA,
        "gamma",
        [lambda lam: {"scale": 1 / lam, "lower": 0}, lambda scale: {"scale": scale, "lower": 0}],
    ),
    "Gamma": DistributionDefinition(
        DistributionCode.GAMMA,
        "gamma",
        [
            lambda alpha, beta: {"scale": 1 / beta, "shape_a": alpha, "lower": 0},
            _parameterize_gamma_by_moments,
        ],
    ),
    "InverseGamma": DistributionDefinition(
        DistributionCode.INVERSE_GAMMA,
        "invgamma",
        [lambda alpha, beta: {"scale": beta, "shape_a": alpha, "lower": 0}],
    ),
    "Weibull": DistributionDefinition(
        DistributionCode.WEIBULL,
        "weibull_min",
        [lambda alpha, beta: {"scale": beta, "shape_a": alpha, "lower": 0}],
    ),
    "Beta": DistributionDefinition(
        DistributionCode.BETA, "beta", [_parameterize_beta, _parameterize_beta_by_moments]
    ),
    "Uniform": DistributionDefinition(
        DistributionCode.FLAT, "uniform", [_parameterize_uniform], has_bound_arguments=True
    ),
    "LKJ": DistributionDefinition(DistributionCode.BETA, "beta", [_parameterize_lkj]),
}
