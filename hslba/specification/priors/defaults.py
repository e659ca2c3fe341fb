"""The default priors of intercepts, and the default time scale."""

import numpy as np

from hslba.specification.options import FAST_STATE, ModelOptions
from hslba.specification.parameters.state_parameters import StateParameter
from hslba.specification.priors.prior import Prior

# The time scale for each range of the median RT, in seconds. The scales are powers of ten, so the
# priors depend on the responses only through their order of magnitude.
_MEDIAN_RT_BOUNDS = 0.1, 2.5, 25.0
_TIME_SCALES = 0.1, 1.0, 10.0, 100.0
_MIN_RESPONSE_COUNT = 20  # the median of fewer may be a lapse


def choose_time_scale(rt: np.ndarray) -> float:
    """Return the default `time_scale` for (trial,) `rt` in seconds, or 1 if few are observed."""
    if np.count_nonzero(~np.isnan(rt)) < _MIN_RESPONSE_COUNT:
        return 1.0
    return _TIME_SCALES[np.searchsorted(_MEDIAN_RT_BOUNDS, np.nanmedian(rt), side="right")]


def build_baseline_prior(state_parameter: StateParameter, options: ModelOptions) -> Prior:
    """Build the default link-scale prior of an intercept or of cell means.

    The second value of `Parameter.typical` is for the declared states: those at chance for a
    parameter with `chance`, and `FAST_STATE` for any other. All other states have one prior,
    centered on the first value, so they are exchangeable.

    Parameters
    ----------
    state_parameter : StateParameter
    options : ModelOptions
        With `chance` and `time_scale` resolved.

    Returns
    -------
    Prior
    """
    parameter = state_parameter.parameter
    state_count = len(options.states)
    declared = set(options.states) & set(
        options.chance_states if parameter.chance else [FAST_STATE]
    )
    is_declared = [state in declared for state in state_parameter.states]
    first, second = (
        parameter.compute_prior_location(options.choice_count, rank) for rank in (0, 1)
    )
    sigma = parameter.spread
    if state_count > 1 and any(is_declared):
        state_rank = 1.0 if all(is_declared) else 0.5
        location = parameter.compute_prior_location(options.choice_count, state_rank)
    else:
        # An undeclared state may have any of the evenly spaced ranks that no declared state has,
        # so the variance includes their mean squared distance from `first`.
        ranks = np.linspace(0, 1, state_count)[: max(state_count - len(declared), 1)]
        location = first
        sigma = np.hypot(sigma, (second - first) * np.sqrt(np.mean(ranks**2)))
    shift, factor = parameter.compute_time_scaling(options.time_scale or 1.0)
    return Prior("Normal", mu=factor * location + shift, sigma=factor * sigma)
