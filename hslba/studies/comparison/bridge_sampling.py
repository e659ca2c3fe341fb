"""The marginal likelihood by bridge sampling (Meng and Wong, 1996), in whitened coordinates."""

from typing import NamedTuple

import numpy as np
import scipy.special
import scipy.stats

from hslba.engine.posterior import LogPosterior
from hslba.errors import HslbaError
from hslba.inference.convergence import MAX_PARTICIPANT_R_HAT
from hslba.inference.gibbs.draw_approximation import DrawApproximation, whiten_draws
from hslba.inference.initialization.mode_search import ModeSearch
from hslba.results.posterior_draws import PosteriorDraws
from hslba.utils.chain_statistics import compute_r_hat_and_ess

_MIN_DRAWS_PER_CHAIN = 100
_ORDER_DRAW_COUNT = 100
_MAX_ITERATIONS = 1000
_TOLERANCE = 1e-8


class MarginalLikelihoodEstimate(NamedTuple):
    """A log marginal likelihood and its Monte Carlo standard error."""

    log_marginal: float
    mcse: float


def estimate_marginal_likelihood(
    model_name: str, posterior: PosteriorDraws, rng: np.random.Generator
) -> MarginalLikelihoodEstimate:
    """Estimate the log marginal likelihood with a proposal that covers every visited mode.

    Parameters
    ----------
    model_name : str
        The model's name in error messages.
    posterior : PosteriorDraws
        At least two converged chains.
    rng : numpy.random.Generator
        The source of the proposal draws.

    Returns
    -------
    MarginalLikelihoodEstimate
    """
    _require_convergence(model_name, posterior)
    search = ModeSearch(LogPosterior.from_likelihood(posterior.likelihood))
    blocks, positions = whiten_draws(search, posterior.coefficients)
    log_posterior = blocks.log_posterior
    # Fitting the proposal to the draws that enter the estimator would bias it.
    training_chains, evaluation_chains = np.array_split(positions, 2, axis=1)
    proposal = DrawApproximation.from_positions(blocks, np.concatenate(training_chains))

    def compute_log_ratios(points: np.ndarray) -> np.ndarray:
        """Return log(posterior / proposal) at (point, dimension) positions."""
        log_densities = np.array([log_posterior(point)[0] for point in points])
        return log_densities - proposal.compute_log_densities(points)

    posterior_log_ratios = np.array([compute_log_ratios(chain) for chain in evaluation_chains])
    shape = posterior_log_ratios.size, positions.shape[-1]
    proposal_log_ratios = compute_log_ratios(proposal.sample_positions(shape, rng))
    estimate = _iterate_bridge_estimator(posterior_log_ratios, proposal_log_ratios)
    order_draws = posterior.thin(_ORDER_DRAW_COUNT).flat_coefficients
    log_constant = log_posterior.constant + search.state_order.estimate_log_copy_count(order_draws)
    return MarginalLikelihoodEstimate(estimate.log_marginal + log_constant, estimate.mcse)


def _iterate_bridge_estimator(
    posterior_log_ratios: np.ndarray, proposal_log_ratios: np.ndarray
) -> MarginalLikelihoodEstimate:
    """Find the fixed point from (chain, draw) posterior log ratios and as many proposal ones."""
    log_marginal = float(np.median(posterior_log_ratios))
    for _ in range(_MAX_ITERATIONS):
        numerator_terms = scipy.special.expit(proposal_log_ratios - log_marginal)
        denominator_terms = scipy.special.expit(log_marginal - posterior_log_ratios)
        step = float(np.log(numerator_terms.mean() / denominator_terms.mean()))
        log_marginal += step
        if abs(step) < _TOLERANCE:
            break
    # The relative mean squared error of Frühwirth-Schnatter (2004).
    _, ess = compute_r_hat_and_ess(denominator_terms[..., None])
    effective_draw_count = min(ess[0], denominator_terms.size)
    variance = (
        numerator_terms.var() / numerator_terms.mean() ** 2 / numerator_terms.size
        + denominator_terms.var() / denominator_terms.mean() ** 2 / effective_draw_count
    )
    return MarginalLikelihoodEstimate(log_marginal, float(np.sqrt(variance)))


def _require_convergence(model_name: str, posterior: PosteriorDraws) -> None:
    """Raise `HslbaError` if `posterior` has too few chains or draws, or a high R-hat."""
    chain_count, draws_per_chain = posterior.shape
    if chain_count < 2 or draws_per_chain < _MIN_DRAWS_PER_CHAIN:
        raise HslbaError(
            f"Bridge sampling needs at least 2 chains of {_MIN_DRAWS_PER_CHAIN} draws; "
            f"{model_name!r} has {chain_count} of {draws_per_chain}."
        )
    r_hat, _ = compute_r_hat_and_ess(posterior.coefficients)
    if not (r_hat <= MAX_PARTICIPANT_R_HAT).all():
        worst_index = int(np.argmax(r_hat))
        coefficient_name = posterior.spec.coefficient_layout.names[worst_index]
        raise HslbaError(
            f"The chains of {model_name!r} have not converged (R-hat = {r_hat[worst_index]:.2f} "
            f"for {coefficient_name}; maximum {MAX_PARTICIPANT_R_HAT}), so their marginal "
            "likelihood would be unreliable. See `diagnose`."
        )
