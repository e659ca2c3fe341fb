"""Checks that a family's density, survivor function, partials and sampler are consistent."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from hslba.errors import HslbaError
from hslba.families.family import Family, Responses
from hslba.families.parameter import Parameter
from hslba.kernels.emissions.emission import SegmentKind
from hslba.utils.formatting import suggest_name

_PROBABILITY_TOLERANCE = 1e-6
_PARTIAL_TOLERANCE = 1e-5
_RELATIVE_STEP = 1e-5
_DRAW_COUNT = 200_000
_FALSE_POSITIVE_RATE = 1e-9  # for each comparison of the draws with the density
_QUANTILE_PROBABILITIES = 0.001, 0.02, 0.2, 0.45, 0.7, 0.9, 0.99, 0.999
_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = np.polynomial.legendre.leggauss(8)
_RESPONSE_LABELS = {True: "correct responses", False: "errors"}


def check_family(
    family: Family,
    values: Mapping[str, float] | None = None,
    choices: int = 2,
    random_seed: int | None = 0,
) -> None:
    """Check a family's functions against each other, at one set of parameter values.

    The density must integrate to 1 over times and responses, and the survivor function must be
    its tail integral. Their partials must match finite differences and be finite far into the
    tails. The sampler must follow the density, and `guess` must return values within range. With
    two choices, the checks run for `side` 0, +1 and -1, so pass a `bias` if the family has one.

    Parameters
    ----------
    family : Family
        The family to check.
    values : mapping of str to float, optional
        Natural-scale values by parameter name. An omitted parameter takes its `held` value or
        an ordinary state's prior median.
    choices : int
        The number of response alternatives.
    random_seed : int or None
        The sampler's seed. A correct sampler fails for fewer than 1 seed in 10^8.

    Raises
    ------
    HslbaError
        With the first failed check, the response time and the values that differ.
    """
    if not isinstance(family, Family):
        raise HslbaError(f"`family` must be a Family, such as FAMILIES['lba']; got {family!r}.")
    if not isinstance(choices, numbers.Integral) or not 2 <= choices <= family.most_choices:
        raise HslbaError(
            f"`choices` must be an integer from 2 to {family.most_choices} for family "
            f"{family.name!r}; got {choices!r}."
        )
    defaults = {item.name: _get_default_value(item, choices) for item in family.parameters}
    all_values = defaults | dict(values or {})
    _check_values(family, all_values, "`values`")
    float_values = {name: float(value) for name, value in all_values.items()}
    rng = np.random.default_rng(random_seed)
    for side in (0.0, 1.0, -1.0) if choices == 2 else (0.0,):
        case = _ValidationCase(family, float_values, choices, side)
        rt, cdf = _integrate_density(case)
        _check_integrals(case, rt, cdf)
        _check_partials(case, np.interp(_QUANTILE_PROBABILITIES, cdf.sum(axis=0), rt))
        _check_extreme_times(case)
        _check_sampler(case, rt, cdf, rng)
    responses = Responses(
        median=np.array([0.6, 0.25]),
        spread=np.array([0.3, 0.5]),
        accuracy=np.array([0.9, 0.4]),
        delay=np.array([0.2, 0.1]),
        choices=choices,
    )
    _check_values(family, family.guess(responses), "`guess`")


def _get_default_value(parameter: Parameter, choice_count: int) -> float:
    """Return the parameter's `held` value, or an ordinary state's natural-scale prior median."""
    if parameter.held is not None:
        return parameter.held
    return float(parameter.link.inverse(parameter.compute_prior_location(choice_count)))


def _check_values(family: Family, values: Mapping[str, Any], source: str) -> None:
    """Raise if `values` has an unknown parameter name or a value out of range."""
    parameters = {parameter.name: parameter for parameter in family.parameters}
    for name, value in values.items():
        if name not in parameters:
            raise HslbaError(
                f"{source}: no parameter {name!r} in family {family.name!r}. "
                f"{suggest_name(name, parameters)}"
            )
        description = f"{source}: {name!r} of family {family.name!r}"
        parameters[name].check_range(value, description, include_bounds=True)


@dataclass(frozen=True)
class _ValidationCase:
    """A family with the parameter values, choice count and side at which it is checked."""

    family: Family
    values: Mapping[str, float]
    choice_count: int
    side: float

    @property
    def non_decision_time(self) -> float:
        return sum(self.values[item.name] for item in self.family.parameters if item.delay)

    def evaluate_kernel(
        self, correct: bool | None, rt: np.ndarray, overrides: Mapping[str, Any] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the log density, or the log survivor if `correct` is None, and its partials."""
        values = {**self.values, **(overrides or {})}
        ordered_values = [values[parameter.name] for parameter in self.family.parameters]
        kind = SegmentKind.CENSORED if correct is None else SegmentKind.VARYING
        with np.errstate(invalid="ignore"):
            log_values, partials = self.family.get_emission(self.choice_count).evaluate(
                kind, ordered_values, rt, correct is not False, self.side, self.choice_count
            )
        is_valid = log_values < math.inf
        if not np.all(is_valid):
            invalid_rt = np.broadcast_to(rt, log_values.shape)[~is_valid][0]
            self.raise_error(
                f"{_describe_function(correct)} is negative, infinite or NaN at "
                f"rt = {invalid_rt:.6g}"
            )
        return log_values, partials

    def raise_error(self, problem: str) -> NoReturn:
        """Raise `HslbaError` with `problem` and the case's values."""
        values = ", ".join(f"{name} = {value:.4g}" for name, value in self.values.items())
        side = f", side {self.side:+g}" if self.side else ""
        raise HslbaError(
            f"Family {self.family.name!r}: {problem} ({values}; {self.choice_count} choices{side})."
        )


def _describe_function(correct: bool | None) -> str:
    """Return the name, for messages, of the function that `correct` selects."""
    if correct is None:
        return "the survivor function"
    return f"the density of {_RESPONSE_LABELS[correct]}"


def _integrate_panels(case: _ValidationCase, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return `(response, panel)` probabilities between log decision times, errors first."""
    half_width = (upper - lower)[:, None] / 2
    time = np.exp(lower[:, None] + half_width * (1 + _QUADRATURE_NODES))
    rt = case.non_decision_time + time
    log_density = np.array([case.evaluate_kernel(correct, rt)[0] for correct in (False, True)])
    return (np.exp(log_density) * time * half_width) @ _QUADRATURE_WEIGHTS


def _integrate_density(case: _ValidationCase) -> tuple[np.ndarray, np.ndarray]:
    """Return response times and the `(response, time)` defective CDF, by adaptive quadrature."""
    edges = np.linspace(math.log(1e-13), math.log(1e11), 1000)
    for _ in range(30):  # bisect the panels with a discontinuity or over 2% of the probability
        lower = edges[:-1]
        upper = edges[1:]
        midpoints = (lower + upper) / 2
        probabilities = _integrate_panels(case, lower, midpoints)
        probabilities += _integrate_panels(case, midpoints, upper)
        error = abs(probabilities - _integrate_panels(case, lower, upper)).sum(axis=0)
        needs_refinement = (error > 1e-9) | (probabilities.sum(axis=0) > 0.02 * probabilities.sum())
        rt = case.non_decision_time + np.exp(upper)
        if not needs_refinement.any() or edges.size > 20_000:
            break
        edges = np.sort(np.concatenate([edges, midpoints[needs_refinement]]))
    return rt, probabilities.cumsum(axis=1)


def _check_integrals(case: _ValidationCase, rt: np.ndarray, cdf: np.ndarray) -> None:
    """Check that the density integrates to 1, and its tail to the survivor function."""
    total = cdf[:, -1].sum()
    if not abs(total - 1) < _PROBABILITY_TOLERANCE:
        case.raise_error(f"the density integrates to {total:.7g} over times and responses, not 1")
    survivor = np.exp(case.evaluate_kernel(None, rt)[0])
    tail_integral = total - cdf.sum(axis=0)
    error = abs(survivor - tail_integral)
    index = np.argmax(error)
    if error[index] > _PROBABILITY_TOLERANCE:
        case.raise_error(
            f"the survivor function is {survivor[index]:.7g} at rt = {rt[index]:.6g}, but the "
            f"density's tail integral is {tail_integral[index]:.7g}"
        )


def _compute_step_scale(case: _ValidationCase, parameter: Parameter, rt: np.ndarray) -> np.ndarray:
    """Return the scale of a finite-difference step, signed to point away from the nearer bound."""
    value = case.values[parameter.name]
    link = parameter.link
    distance_to_bound = min(value - link.lower, link.upper - value)
    default_scale = distance_to_bound if 0 < distance_to_bound < math.inf else 0.1
    scale = rt - case.non_decision_time if parameter.delay else default_scale
    return np.broadcast_to(-scale if link.upper - value < value - link.lower else scale, rt.shape)


def _check_partials(case: _ValidationCase, rt: np.ndarray) -> None:
    """Check the partials of the log density and log survivor against finite differences."""
    for correct in (True, False, None):
        log_values, partials = case.evaluate_kernel(correct, rt)
        for parameter, analytic in zip(case.family.parameters, partials, strict=True):
            # One-sided, so that a value at a bound can be checked too; exact for a cubic.
            value = case.values[parameter.name]
            scale = _compute_step_scale(case, parameter, rt)
            perturbed = {parameter.name: value + _RELATIVE_STEP * scale * np.arange(1, 4)[:, None]}
            with np.errstate(invalid="ignore"):
                differences = case.evaluate_kernel(correct, rt, perturbed)[0] - log_values
                numerical = np.array([3, -3 / 2, 1 / 3]) @ differences / (_RELATIVE_STEP * scale)
                error = abs(analytic - numerical) / (abs(1 / scale) + abs(numerical))
                third_difference = abs(
                    np.array([3, -3, 1]) @ differences / (_RELATIVE_STEP + abs(differences[0]))
                )
            # At a bound, such as a mixture weight of 0, the truncation error can be too large.
            is_at_bound = value in (parameter.link.lower, parameter.link.upper)
            is_unreliable = is_at_bound & (third_difference > _PARTIAL_TOLERANCE)
            is_comparable = np.isfinite(numerical) & ~is_unreliable
            mismatch_indices = np.flatnonzero(is_comparable & ~(error < _PARTIAL_TOLERANCE))
            if mismatch_indices.size:
                index = mismatch_indices[mismatch_indices.size // 2]
                case.raise_error(
                    f"for {_describe_function(correct)} at rt = {rt[index]:.6g}, the partial "
                    f"derivative of the logarithm with respect to {parameter.name!r} is "
                    f"{analytic[index]:.7g}, but finite differences give {numerical[index]:.7g}"
                )


def _check_extreme_times(case: _ValidationCase) -> None:
    """Check for finite partials at extreme times, and no response before the non-decision time."""
    # A lapse can occur at any time, and a weight of 0 times a non-finite partial is NaN.
    non_decision_time = case.non_decision_time
    rt = non_decision_time + np.array([-non_decision_time / 2, 0.0, 1e-6, 1e-3, 30.0, 1200.0])
    rt = rt[rt > 0]
    for correct in (True, False, None):
        log_values, partials = case.evaluate_kernel(correct, rt)
        for parameter_index, time_index in np.argwhere(~np.isfinite(partials)):
            case.raise_error(
                f"for {_describe_function(correct)} at rt = {rt[time_index]:.6g}, the partial "
                f"derivative with respect to {case.family.parameters[parameter_index].name!r} is "
                f"{partials[parameter_index, time_index]}; it must be finite even for a trial "
                "with zero density"
            )
        actual = np.exp(log_values[rt < non_decision_time])
        expected = 1 if correct is None else 0
        if np.any(abs(actual - expected) > _PROBABILITY_TOLERANCE):
            case.raise_error(
                f"{_describe_function(correct)} must be {expected} before the non-decision time; "
                f"got {actual[0]:.7g}"
            )


def _compute_ecdf_tolerance(draw_count: int) -> float:
    """Return the Dvoretzky-Kiefer-Wolfowitz bound on the error of an empirical CDF."""
    return math.sqrt(math.log(2 / _FALSE_POSITIVE_RATE) / (2 * draw_count)) + _PROBABILITY_TOLERANCE


def _check_sampler(
    case: _ValidationCase, rt: np.ndarray, cdf: np.ndarray, rng: np.random.Generator
) -> None:
    """Check the sampler's accuracy and each response's empirical CDF against `cdf`."""
    sampled_rt, is_correct = case.family.draw(
        case.values, _DRAW_COUNT, rng, case.choice_count, case.side
    )
    is_valid = np.isfinite(sampled_rt) & (sampled_rt >= case.non_decision_time)
    if not is_valid.all():
        case.raise_error(
            f"the sampler returned rt = {sampled_rt[~is_valid][0]:.6g}; it must be finite and at "
            "least the non-decision time"
        )
    if abs(is_correct.mean() - cdf[1, -1]) > _compute_ecdf_tolerance(_DRAW_COUNT):
        case.raise_error(
            f"the sampler's accuracy is {is_correct.mean():.4f}, but the density's is "
            f"{cdf[1, -1]:.4f}"
        )
    for correct, defective_cdf in zip((False, True), cdf, strict=True):
        sorted_rt = np.sort(sampled_rt[is_correct == correct])
        if not sorted_rt.size:
            continue
        observed = np.searchsorted(sorted_rt, rt, side="right") / sorted_rt.size
        expected = defective_cdf / max(defective_cdf[-1], 1e-300)
        error = abs(observed - expected)
        index = np.argmax(error)
        if error[index] > _compute_ecdf_tolerance(sorted_rt.size):
            case.raise_error(
                f"the sampler gives {observed[index]:.2%} of {_RESPONSE_LABELS[correct]} by rt = "
                f"{rt[index]:.6g}, but the density gives {expected[index]:.2%}"
            )
