"""Checks of the fitted responses for coding errors that a model can fit without failing."""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtr

from hslba.diagnostics.findings import Finding, format_participants
from hslba.results.posterior_draws import PosteriorDraws

_FALSE_ALARM_RATE = 0.001  # over all participants, if each responds at chance
_MAX_ACCURACY_TO_CHANCE_RATIO = 0.9


def check_data(posterior: PosteriorDraws) -> Iterator[Finding]:
    """Report accuracy that is below chance both substantially and significantly."""
    spec = posterior.spec
    trials = spec.trials
    chance = 1 / spec.options.choice_count
    has_response = ~np.isnan(trials.responses.rt)
    response_counts = np.bincount(trials.participant_index, has_response).astype(int)
    is_correct = trials.responses.correct & has_response
    correct_counts = np.bincount(trials.participant_index, is_correct).astype(int)

    has_failed = _is_below_chance(correct_counts, response_counts, chance)
    if _is_below_chance(correct_counts.sum(), response_counts.sum(), chance):
        # Each participant may have too few trials to fail the test alone.
        has_failed = correct_counts < chance * response_counts
    if has_failed.any():
        accuracy = correct_counts[has_failed].sum() / response_counts[has_failed].sum()
        yield Finding(
            "accuracy below chance",
            f"{accuracy:.0%} correct, for {format_participants(spec, has_failed)}",
            f"Their accuracy is below chance, which is {chance:.0%} for "
            f"{spec.options.choice_count} `choices`. Check whether 1 codes an error in column "
            f"{trials.responses.columns[1]!r}, or their response keys were swapped. Recode those "
            "responses, or mark them with `exclude`, and fit again.",
        )


def _is_below_chance(
    correct_counts: np.ndarray, response_counts: np.ndarray, chance: float
) -> np.ndarray:
    """Apply a one-sided binomial test to each count, with the Bonferroni correction."""
    p_values = bdtr(correct_counts, response_counts, chance)
    is_substantial = correct_counts < _MAX_ACCURACY_TO_CHANCE_RATIO * chance * response_counts
    return is_substantial & (p_values < _FALSE_ALARM_RATE / correct_counts.size)
