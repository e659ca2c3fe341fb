"""A study's true values, with exchangeable states in the order that `fit` gives them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hslba.engine.likelihood import Likelihood
from hslba.engine.posterior import LogPosterior
from hslba.errors import HslbaError
from hslba.inference.initialization.mode_search import ModeSearch
from hslba.specification.specification import Specification
from hslba.specification.user_values import ResolvedValues, resolve_values
from hslba.utils.formatting import format_list

_ATTEMPTS_PER_PERMUTATION = 100


def sample_true_values(
    spec: Specification, user_values: Mapping[str, Any] | None, rng: np.random.Generator
) -> ResolvedValues:
    """Draw what `user_values` leaves unspecified, conditional on the order of exchangeable states.

    `fit` labels exchangeable states slowest first. Rejection sampling restricts the prior to that
    order, so that each estimate and its true value belong to the same state.

    Parameters
    ----------
    spec : Specification
        The model and its design.
    user_values : mapping or None
        As in `Model.simulate`.
    rng : numpy.random.Generator

    Returns
    -------
    ResolvedValues

    Raises
    ------
    HslbaError
        If `user_values` contradicts the order.
    """
    values = resolve_values(spec, user_values, rng)
    if not spec.exchangeable_states:
        return values
    # The order does not depend on the responses, but a likelihood requires some.
    placeholder_rt = np.where(spec.trials.responses.excluded, np.nan, spec.time_scale)
    likelihood = Likelihood(spec.with_responses(rt=placeholder_rt, is_observed=True))
    search = ModeSearch(LogPosterior.from_likelihood(likelihood))
    permutation_count = math.prod(math.factorial(len(group)) for group in spec.exchangeable_states)
    for _ in range(_ATTEMPTS_PER_PERMUTATION * permutation_count):
        is_ordered = search.state_order.is_ordered(values.coefficients)
        if is_ordered.all():
            return values
        candidate = resolve_values(spec, user_values, rng)
        if search.state_order.is_by_participant and search.participant_indices is not None:
            indices = search.participant_indices[:, ~is_ordered]
            candidate = _replace_coefficients(spec, values, indices, candidate)
        values = candidate
    states = format_list(state for group in spec.exchangeable_states for state in group)
    raise HslbaError(
        f"The states {states} are exchangeable, so `fit` labels them slowest first, but the true "
        "values have another order. Exchange their `values`, or give the states different priors."
    )


def _replace_coefficients(
    spec: Specification, values: ResolvedValues, indices: np.ndarray, source: ResolvedValues
) -> ResolvedValues:
    """Return `values` with the coefficients at `indices` taken from `source`."""
    coefficients = values.coefficients.copy()
    coefficients[indices] = source.coefficients[indices]
    # Values that replace a linear predictor follow the model's cells, and are kept.
    model_theta = spec.cell_design.compute_theta(np.nan_to_num(coefficients, neginf=0, posinf=0))
    theta = np.concatenate([model_theta, values.theta[model_theta.size :]])
    return dataclasses.replace(values, theta=theta, coefficients=coefficients)
