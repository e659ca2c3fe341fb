"""Sampler checks: divergences, tree depth, R-hat, effective sample size and multimodality."""

from collections.abc import Iterator

import numpy as np

from hslba.diagnostics.findings import Finding, format_participants
from hslba.engine.posterior import LogPosterior
from hslba.inference.convergence import (
    MAX_PARTICIPANT_R_HAT,
    MAX_R_HAT,
    MIN_ESS,
    MIN_PARTICIPANT_ESS,
)
from hslba.inference.gibbs.draw_approximation import find_visited_modes, whiten_draws
from hslba.inference.initialization.mode_search import ModeSearch
from hslba.results.coefficient_datasets import convert_partial_correlations
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.parameters.state_parameters import StateParameter
from hslba.utils.chain_statistics import compute_r_hat_and_ess
from hslba.utils.formatting import format_list

MAX_DIVERGENT_PROPORTION = 0.001
MAX_DEPTH_LIMIT_PROPORTION = 0.05
_MODE_SEARCH_DRAW_COUNT = 32


def check_sampler_statistics(posterior: PosteriorDraws) -> Iterator[Finding]:
    """Report failed optimization, divergences and tree-depth saturation from `sample_stats`."""
    statistics = posterior.get_group("sample_stats")
    if statistics is None:
        return
    if "converged" in statistics and not statistics["converged"].all():
        yield Finding(
            "optimiser",
            "all parameters",
            "MAP optimization did not converge. Sample the posterior instead.",
        )
    if "diverging" in statistics and statistics["diverging"].mean() > MAX_DIVERGENT_PROPORTION:
        is_divergent = statistics["diverging"].to_numpy().ravel()
        draws = posterior.flat_coefficients
        distances = abs(draws[is_divergent].mean(axis=0) - draws.mean(axis=0))
        distances /= np.maximum(draws.std(axis=0), 1e-12)
        names = [posterior.spec.coefficient_layout.names[i] for i in np.argsort(-distances)[:3]]
        yield Finding(
            "divergences",
            f"{is_divergent.sum()} of {is_divergent.size} draws, most clearly along "
            f"{format_list(names)}",
            "The sampler had divergent transitions, so the posterior's tails may be biased. Fit "
            "again with target_accept=0.99, or give those parameters tighter priors.",
        )
    for name in ("maxdepth_reached", "reached_max_treedepth"):  # nutpie's name, then PyMC's
        proportion = float(statistics[name].mean()) if name in statistics else 0.0
        if proportion > MAX_DEPTH_LIMIT_PROPORTION:
            yield Finding(
                "tree depth",
                f"{proportion:.0%} of draws",
                "The sampler reached its maximum tree depth, which is inefficient but not invalid. "
                "Remove weakly identified or collinear terms.",
            )


def check_convergence(
    posterior: PosteriorDraws, state_parameters: list[StateParameter], natural_draws: np.ndarray
) -> Iterator[Finding]:
    """Check R-hat and the effective sample size, and look for multimodality where R-hat is high.

    Parameters
    ----------
    posterior
        The draws. A point estimate has no findings.
    state_parameters
        The estimated parameters.
    natural_draws
        Their draws, with shape (chain, draw, parameter, participant).

    Yields
    ------
    Finding
        The checks "several modes", "R-hat" and "effective sample size" that fail.
    """
    if posterior.is_point_estimate:
        return
    layout = posterior.spec.coefficient_layout
    participants = posterior.spec.trials.participants
    non_group_count = layout.non_group_count
    coefficient_draws = convert_partial_correlations(
        layout, posterior.coefficients[..., :non_group_count]
    )
    participant_draws = natural_draws.reshape(*posterior.shape, -1)
    participant_names = [
        f"{parameter} of {participant}"
        for parameter in state_parameters
        for participant in participants
    ]
    names = np.array([*layout.names[:non_group_count], *participant_names])
    is_coefficient = np.arange(names.size) < non_group_count
    r_hat, ess = compute_r_hat_and_ess(np.concatenate([coefficient_draws, participant_draws], -1))
    has_high_r_hat = r_hat > np.where(is_coefficient, MAX_R_HAT, MAX_PARTICIPANT_R_HAT)
    # Negated so that NaN fails: the ESS is NaN for constant draws and for very short chains.
    has_low_ess = ~(ess >= np.where(is_coefficient, MIN_ESS, MIN_PARTICIPANT_ESS))

    r_hat_advice = "Fit again with more `draws` and `tune`; if that fails, simplify the model."
    ess_advice = "Fit again with more `draws`."
    is_unconverged = has_high_r_hat[non_group_count:].reshape(len(state_parameters), -1).any(axis=0)
    if is_unconverged.any():
        is_multimodal = is_unconverged & _has_several_modes(posterior)
        if is_multimodal.any():
            r_hat_advice = ess_advice = "Address the finding 'several modes' first."
            yield Finding(
                "several modes",
                format_participants(posterior.spec, is_multimodal),
                "Their trials can be assigned to the states in more than one way, and the chains "
                "moved too rarely between these modes. Their estimates, and the group-level "
                "standard deviations that depend on them, are unreliable. Fit again with "
                "inference_method='gibbs', which jumps between modes, and more `draws`. If the "
                "states are poorly separated, compare with a one-state model.",
            )
    if has_high_r_hat.any():
        high_r_hat = r_hat[has_high_r_hat]
        worst_names = format_list(names[has_high_r_hat][np.argsort(-high_r_hat)], 5)
        yield Finding(
            "R-hat",
            f"up to {np.ceil(high_r_hat.max() * 1000) / 1000:.3f}: {worst_names}",
            f"The chains have not converged, so do not report these estimates yet. {r_hat_advice}",
        )
    if has_low_ess.any():
        low_ess = ess[has_low_ess]
        worst_names = format_list(names[has_low_ess][np.argsort(low_ess)], 5)
        yield Finding(
            "effective sample size",
            f"down to {np.nan_to_num(low_ess).min():.0f}: {worst_names}",
            f"The effective sample size is too low for stable intervals (minimum {MIN_ESS} for a "
            f"coefficient, {MIN_PARTICIPANT_ESS} for a participant's parameter). {ess_advice}",
        )


def _has_several_modes(posterior: PosteriorDraws) -> np.ndarray:
    """Return a (participant,) mask of those whose chains lead to different local modes."""
    search = ModeSearch(LogPosterior.from_likelihood(posterior.likelihood))
    blocks, positions = whiten_draws(search, posterior.thin(_MODE_SEARCH_DRAW_COUNT).coefficients)
    participant_count = len(posterior.spec.trials.participants)
    conditionals = blocks.conditionals.get(str(blocks.multimodal_name))
    if conditionals is None or conditionals.block_count != participant_count:
        return np.zeros(participant_count, bool)
    return np.diff(find_visited_modes(blocks, np.concatenate(positions)).offsets) > 1
