"""Initial points from the data: each participant's RTs split into one quantile band per state."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from hslba.engine.likelihood import Likelihood
from hslba.engine.posterior import LogPosterior
from hslba.errors import DataError
from hslba.families import Responses
from hslba.inference.initialization.participant_means import ParticipantMeanMap, ParticipantMeans
from hslba.specification.parameters.state_parameters import StateParameter
from hslba.specification.specification import Specification

# The proportion of trials in the fastest band, for each initial point.
_FAST_PROPORTIONS = 0.4, 0.1, 0.8
# Multipliers of the non-decision time, tried in order until the log density is finite.
_NON_DECISION_SCALES = 1.0, 0.3, 0.03, 1e-4


def generate_initial_points(
    log_posterior: LogPosterior, mean_map: ParticipantMeanMap
) -> Iterator[np.ndarray]:
    """Yield points with a finite log density, in which the states differ in speed.

    Parameters
    ----------
    log_posterior
        From `LogPosterior.from_likelihood`.
    mean_map
        The map of the same specification.

    Yields
    ------
    numpy.ndarray
        (coefficient,) unconstrained values: three points for each order of speed that is tried,
        or one for a single-state model.
    """
    spec = log_posterior.likelihood.spec
    fast_proportions = _FAST_PROPORTIONS if len(spec.states) > 1 else _FAST_PROPORTIONS[:1]
    orders = [sorted(spec.states, key=lambda state: state == "guessing")]  # slowest first
    if "guessing" not in spec.states and spec.exchangeable_states != [spec.states]:
        orders += [orders[0][::-1]] * (len(spec.states) > 1)
    for order, fast_proportion in itertools.product(orders, fast_proportions):
        for non_decision_scale in _NON_DECISION_SCALES:
            means = _estimate_participant_means(spec, order, fast_proportion, non_decision_scale)
            unconstrained = mean_map.shift_to_target_means(
                mean_map.prior_median_coefficients, means, shift_population=True
            )
            if np.isfinite(log_posterior(unconstrained)[0]):
                yield unconstrained
                break
        else:
            raise DataError(
                "The data are impossible under this model: no initial point has a finite log "
                "density. This happens if `lapse` is 0 and the prior of `tau` lies above the "
                "fastest response time."
            )


def compute_initial_coefficients(likelihood: Likelihood) -> np.ndarray:
    """Return the (coefficient,) link-scale coefficients of the first initial point."""
    base_posterior = LogPosterior.from_likelihood(likelihood)
    initial_points = generate_initial_points(base_posterior, ParticipantMeanMap(likelihood.spec))
    return base_posterior.compute_coefficients(next(initial_points))


def _estimate_participant_means(
    spec: Specification, order: list[str], fast_proportion: float, non_decision_scale: float
) -> ParticipantMeans:
    """Apply each state's `Family.guess` to its RT band, and average over shared parameters."""
    responses = spec.trials.responses
    rt = np.where(responses.censored, responses.deadline, responses.rt)
    participant_rts = pd.Series(rt).groupby(spec.trials.participant_index)
    rank = participant_rts.rank(pct=True, method="first").to_numpy()
    if all(spec.get_state_parameter("lapse", state).value == 0 for state in spec.states):
        fast_rt = participant_rts.min()
    else:
        fast_rt = participant_rts.quantile(0.03)
    non_decision_time = 0.4 * non_decision_scale * fast_rt.fillna(fast_rt.median()).to_numpy()
    band_edges = [*np.linspace(1, fast_proportion, len(spec.states)), 0]

    estimates: dict[StateParameter, list[np.ndarray]] = {}
    for state, family in spec.families.items():
        state_index = order.index(state)
        fixed_times = [
            slot.value
            for slot in spec.get_parameter_slots(state)
            if slot.parameter.delay and slot.value is not None
        ]
        state_time = non_decision_time
        if fixed_times:
            state_time = np.minimum(fixed_times[0], 2 * non_decision_time)
        band_mask = (rank <= band_edges[state_index]) & (rank > band_edges[state_index + 1])
        if not band_mask.any():
            band_mask = ~np.isnan(rt)
        summary = _summarize_rt_band(spec, band_mask, rt, state_time)
        for name, value in family.guess(summary).items():
            estimates.setdefault(spec.get_state_parameter(name, state), []).append(
                np.broadcast_to(value, non_decision_time.shape)
            )
    return {
        state_parameter: state_parameter.parameter.link.forward(np.mean(values, axis=0))
        for state_parameter, values in estimates.items()
        if state_parameter.is_estimated
    }


def _summarize_rt_band(
    spec: Specification, band_mask: np.ndarray, rt: np.ndarray, non_decision_time: np.ndarray
) -> Responses:
    """Summarize each participant's trials in `band_mask`, with shrinkage by two pseudo-trials."""
    participant_index = spec.trials.participant_index[band_mask]
    participant_count = non_decision_time.size
    choice_count = spec.options.choice_count
    trial_counts = np.bincount(participant_index, minlength=participant_count)

    def compute_shrunk_mean(values: np.ndarray, prior_mean: float) -> np.ndarray:
        totals = np.bincount(participant_index, values, participant_count)
        return (totals + 2 * prior_mean) / (trial_counts + 2)

    band_rt = rt[band_mask]
    decision_time = band_rt - non_decision_time[participant_index]
    log_time = np.log(np.clip(decision_time, 0.1 * band_rt, 10 * np.median(band_rt)))
    log_mean = compute_shrunk_mean(log_time, log_time.mean())
    log_sd = np.sqrt(compute_shrunk_mean((log_time - log_mean[participant_index]) ** 2, 0.1))
    accuracy = compute_shrunk_mean(spec.trials.responses.correct[band_mask], 1 / choice_count)
    return Responses(
        median=np.exp(log_mean) + non_decision_time,
        spread=np.clip(log_sd, 0.2, 0.8),
        accuracy=np.clip(accuracy, 0.5 / choice_count, 0.97),
        delay=non_decision_time,
        choices=choice_count,
    )
