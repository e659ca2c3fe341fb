"""State checks: label order, occupancy, persistence, speed, and chance accuracy of guesses."""

from collections.abc import Iterator

import numpy as np

from hslba.diagnostics.findings import Finding, format_participants
from hslba.diagnostics.state_comparison import StateComparison, compare_states
from hslba.results.decoding import compute_mean_state_probabilities
from hslba.results.partitions import TrialPartition
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.options import FAST_STATE
from hslba.specification.parameters.state_symmetry import MAX_RT_RATIO
from hslba.specification.specification import Specification
from hslba.utils.formatting import format_list

MIN_OCCUPANCY = 0.03
MIN_SELF_TRANSITION = 0.5
MIN_SEPARATION = 0.1  # see `StateComparison.separation`
MAX_CHANCE_DIFFERENCE = 0.1  # between chance and the accuracy of a state in `chance`
_MAX_CHANCE_Z_SCORE = 4
_DECODING_DRAW_COUNT = 200


def compute_median_rts(posterior: PosteriorDraws) -> np.ndarray:
    """Return the (chain, state, participant) median RT at each chain's median parameters."""
    spec = posterior.spec
    partition = TrialPartition.from_columns(spec, "participant")
    median_rts = []
    for state, family in spec.families.items():
        slots = spec.get_parameter_slots(state)
        medians = np.median(partition.compute_parameter_draws(posterior, slots), axis=1)
        values = {slot.parameter.name: medians[:, i] for i, slot in enumerate(slots)}
        median_rts.append(family.median(values, spec.options.choice_count))
    return np.stack(median_rts, axis=1)


def check_states(posterior: PosteriorDraws) -> Iterator[Finding]:
    """Report states that are mislabeled, nearly empty, transient, indistinct or not at chance."""
    spec = posterior.spec
    if len(spec.states) == 1:
        return
    thinned = posterior.thin(_DECODING_DRAW_COUNT)
    chain_probabilities = _compute_chain_state_probabilities(thinned)
    probabilities = chain_probabilities.mean(axis=0)
    partition = TrialPartition.from_columns(spec, "participant")
    occupancy = (partition.trial_averaging_matrix @ probabilities).T
    comparison = compare_states(spec, compute_median_rts(thinned), chain_probabilities)

    yield from _check_label_switching(posterior, comparison)
    for state_index, state in enumerate(spec.states):
        state_probability = probabilities[:, state_index]
        self_transition = _compute_mean_self_transition(thinned, state, state_probability)
        slower_states = [slower for slower, faster in comparison.speed_order if faster == state]
        checks = {
            "state nearly empty": (
                occupancy[state_index] < MIN_OCCUPANCY,
                f"Its occupancy is below {MIN_OCCUPANCY:.0%} of their trials, so its parameters "
                "for them are determined by the prior and the other participants.",
            ),
            "state not sticky": (
                self_transition < MIN_SELF_TRANSITION,
                f"Its self-transition probability is below {MIN_SELF_TRANSITION:g}, so it absorbs "
                "isolated errors or outliers. Do not interpret it as runs of trials with another "
                "response strategy.",
            ),
            "state not faster": (
                comparison.rt_ratios[:, state_index].mean(axis=0) > MAX_RT_RATIO,
                f"Its name or priors declare it faster than {format_list(slower_states)}, but its "
                f"median RT is not {1 - MAX_RT_RATIO:.0%} lower. For a state of any speed, use "
                f"default priors and a name other than {FAST_STATE!r}, with `chance` if it is at "
                "chance.",
            ),
            "state not distinct": (
                comparison.separation[state_index] < MIN_SEPARATION,
                "Their responses do not distinguish its trials from those of an earlier state in "
                "`states`, so the two are duplicates or the data are too few.",
            ),
        }
        for check, (has_failed, advice) in checks.items():
            if has_failed.any():
                participants = format_participants(spec, has_failed)
                yield Finding(check, f"{state!r}, for {participants}", advice)
        if np.any([has_failed for has_failed, _ in checks.values()], axis=0).mean() > 0.5:
            ordinal = "second" if len(spec.states) == 2 else "further"
            yield Finding(
                f"no {ordinal} state",
                f"{state!r}, for most participants",
                f"These data show no {ordinal} state, so do not interpret this one. Fit the model "
                "with one name fewer in `states`, and compare the two with hslba.compare.",
            )
        if state in spec.options.chance_states:
            yield from _check_chance_accuracy(spec, state, state_probability)


def _compute_chain_state_probabilities(posterior: PosteriorDraws) -> np.ndarray:
    """Return each chain's mean state probabilities, with shape (chain, trial, state)."""
    chains = np.arange(posterior.draw_count).reshape(posterior.shape)
    return np.array(
        [
            compute_mean_state_probabilities(posterior.select_draws(draws))[:, :-1]
            for draws in chains
        ]
    )


def _check_label_switching(
    posterior: PosteriorDraws, comparison: StateComparison
) -> Iterator[Finding]:
    """Report chains that violate a declared order of speed, or whose labels differ."""
    spec = posterior.spec
    order = "; ".join(
        f"{faster!r} faster than {slower!r}" for slower, faster in comparison.speed_order
    )
    checks = [
        (
            (comparison.rt_ratios > 1).any(axis=1),
            f"The states' names or priors declare an order of speed ({order}), but here it does "
            "not hold, so their names are misleading.",
        ),
        (
            comparison.is_swapped,
            f"The states have each other's trials in chain {posterior.coords['chain'][0]}, so "
            "summaries over the chains mix two states.",
        ),
    ]
    for is_switched, explanation in checks:
        if is_switched.any():
            participants = format_participants(spec, is_switched.any(axis=0))
            chains = posterior.coords["chain"][is_switched.any(axis=1)].tolist()
            noun = "chains" if len(chains) > 1 else "chain"
            yield Finding(
                "switched labels",
                f"{participants}, in {noun} {format_list(chains)}",
                f"{explanation} No draws were relabeled or dropped. Give the states priors that "
                "separate them, or compare with fewer states.",
            )


def _compute_mean_self_transition(
    posterior: PosteriorDraws, state: str, state_probability: np.ndarray
) -> np.ndarray:
    """Return each participant's `rho`, weighted by the previous trial's `state_probability`."""
    spec = posterior.spec
    participant_index = spec.trials.participant_index
    weights = (np.roll(state_probability, 1) + 1e-9) * ~spec.trials.is_sequence_start
    theta_indices = spec.cell_design.cell_index.get_trial_theta_indices(
        spec.get_state_parameter("rho", state)
    )
    weighted_sums = np.bincount(participant_index, weights * posterior.mean_theta[theta_indices])
    with np.errstate(invalid="ignore"):  # NaN for a participant with no transitions
        return weighted_sums / np.bincount(participant_index, weights)


def _check_chance_accuracy(
    spec: Specification, state: str, state_probability: np.ndarray
) -> Iterator[Finding]:
    """Report accuracy in `state` that differs from chance both substantially and significantly."""
    responses = spec.trials.responses
    participant_index = spec.trials.participant_index
    chance = 1 / spec.options.choice_count
    weights = state_probability * ~np.isnan(responses.rt)
    trial_counts = np.bincount(participant_index, weights)
    correct_counts = np.bincount(participant_index, weights * responses.correct)

    def is_off_chance(trial_count: np.ndarray, correct_count: np.ndarray) -> np.ndarray:
        binomial_sd = np.sqrt(trial_count * chance * (1 - chance))
        margin = np.maximum(MAX_CHANCE_DIFFERENCE * trial_count, _MAX_CHANCE_Z_SCORE * binomial_sd)
        return abs(correct_count - chance * trial_count) > margin

    # If the pooled trials fail, every participant is reported.
    has_failed = is_off_chance(trial_counts, correct_counts)
    has_failed |= is_off_chance(trial_counts.sum(), correct_counts.sum())
    if has_failed.any():
        accuracy = correct_counts[has_failed].sum() / trial_counts[has_failed].sum()
        yield Finding(
            "state not at chance",
            f"{state!r} is {accuracy:.0%} correct, for {format_participants(spec, has_failed)}",
            f"These trials are not guesses. {_format_accuracy_advice(spec, state)}",
        )


def _format_accuracy_advice(spec: Specification, state: str) -> str:
    """Say how to estimate the accuracy of `state`, with the parameters of its own family."""
    slots = [slot for slot in spec.get_parameter_slots(state) if slot.parameter.chance]
    if not slots:
        return (
            f"The family {spec.families[state].name!r} has no parameter that `chance` fixes, so "
            "describe the state by its estimates or give it another family."
        )
    if slots[0].is_estimated:
        return f"Describe the state by its estimate of {slots[0]}."
    line = f"{slots[0].parameter.name}[{state}] ~ {spec.formula.first.predictors}"
    return f"Estimate the state's accuracy with the formula line {line!r}."
