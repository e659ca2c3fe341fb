"""Rank-normalized split R-hat and effective sample sizes (ESS), vectorized over quantities.

The values equal ArviZ's, which loops over the quantities and ranks each of them three times.
"""

from collections.abc import Callable

import numpy as np
import scipy.fft
import scipy.special

MIN_CHAIN_LENGTH = 4
_BATCH_SIZE = 16  # quantities; their intermediate arrays stay in the CPU cache
_TAIL_PROBABILITIES = (0.05, 0.95)


def _split_chains(draws: np.ndarray) -> np.ndarray:
    """Return (quantity, chain, draw) `draws` with each half of a chain as a chain."""
    half_length = draws.shape[2] // 2
    return np.concatenate([draws[..., :half_length], draws[..., -half_length:]], axis=1)


def _normalize_ranks(draws: np.ndarray) -> np.ndarray:
    """Replace each quantity's draws by the normal scores of their ranks, averaged over ties."""
    flat_draws = draws.reshape(len(draws), -1)
    size = flat_draws.shape[1]
    order = (flat_draws.argsort(axis=1) + size * np.arange(len(draws))[:, None]).ravel()
    sorted_draws = flat_draws.ravel()[order]
    is_tie_start = np.append(True, sorted_draws[1:] != sorted_draws[:-1])
    is_tie_start[::size] = True
    starts = np.flatnonzero(is_tie_start)
    lengths = np.diff(starts, append=order.size)
    half_step_ranks = np.arange(2 * size - 1) / 2 + 1
    table = scipy.special.ndtri((half_step_ranks - 3 / 8) / (size + 1 / 4))  # Blom's offset
    scores = np.empty(order.size)
    scores[order] = np.repeat(table[2 * (starts % size) + lengths - 1], lengths)
    return scores.reshape(draws.shape)


def _compute_r_hat(draws: np.ndarray) -> np.ndarray:
    """Return the potential scale reduction of (quantity, chain, draw) `draws`."""
    between_variance = draws.mean(axis=2).var(axis=1, ddof=1)
    within_variance = draws.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between_variance / within_variance + 1 - 1 / draws.shape[2])


def _compute_ess(draws: np.ndarray) -> np.ndarray:
    """Return the ESS of (quantity, chain, draw) `draws`, by Geyer's initial monotone sequence."""
    quantity_count, chain_count, length = draws.shape
    means = draws.mean(axis=2)
    fft_length = scipy.fft.next_fast_len(2 * length, real=True)
    spectra = scipy.fft.rfft(draws - means[..., None], fft_length)
    power = (spectra.real**2 + spectra.imag**2).mean(axis=1)
    covariances = scipy.fft.irfft(power, fft_length)[:, :length] / length
    within_variance = covariances[:, :1] * length / (length - 1)
    total_variance = covariances[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
    correlations = 1 - (within_variance - covariances) / total_variance
    correlations[:, 0] = 1

    pair_count = max((length - 1) // 2, 1)
    pair_sums = correlations[:, : 2 * pair_count].reshape(quantity_count, -1, 2).sum(axis=2)
    is_kept = np.logical_and.accumulate(pair_sums > 0, axis=1)
    is_kept[:, -1] = False
    kept_sum = np.minimum.accumulate(pair_sums, axis=1).sum(axis=1, where=is_kept)
    # The next even lag improves the estimate for antithetic chains.
    quantities = np.arange(quantity_count)
    next_pair = is_kept.sum(axis=1)
    next_correlation = correlations[quantities, 2 * next_pair]
    next_correlation *= (next_correlation > 0) | (pair_sums[quantities, next_pair] >= 0)
    size = chain_count * length
    ess = size / np.maximum(2 * kept_sum - 1 + next_correlation, 1 / np.log10(size))
    return np.where(total_variance[:, 0] > 0, ess, size)


def compute_diagnostics(draws: np.ndarray, include_tail: bool) -> np.ndarray:
    """Compute R-hat, the bulk ESS and optionally the tail ESS.

    Parameters
    ----------
    draws
        Shape (quantity, chain, draw). The R-hat of a single chain compares its two halves.
    include_tail
        Whether to add the smaller ESS of the 5% and 95% quantiles.

    Returns
    -------
    numpy.ndarray
        Shape (2 or 3, quantity); NaN for a quantity that is constant or has a NaN, and for chains
        shorter than `MIN_CHAIN_LENGTH`.
    """
    diagnostics = np.full((2 + include_tail, len(draws)), np.nan)
    is_varying = draws.max(axis=(1, 2)) > draws.min(axis=(1, 2))
    if draws.shape[2] < MIN_CHAIN_LENGTH or not is_varying.any():
        return diagnostics
    draws = draws[is_varying]
    halves = _split_chains(draws)
    with np.errstate(all="ignore"):
        scores = _normalize_ranks(halves)
        deviations = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
        r_hat = np.fmax(_compute_r_hat(scores), _compute_r_hat(_normalize_ranks(deviations)))
        rows = [r_hat, _compute_ess(scores)]
        if include_tail:
            bounds = np.quantile(draws, _TAIL_PROBABILITIES, axis=(1, 2), keepdims=True)
            rows.append(np.minimum(*(_compute_ess(halves <= bound) for bound in bounds)))
    diagnostics[:, is_varying] = rows
    return diagnostics


def map_batches(
    function: Callable[[np.ndarray], list[np.ndarray]], draws: np.ndarray
) -> np.ndarray:
    """Apply `function` to (quantity, chain, draw) batches; return (statistic, quantity) values."""
    starts = range(0, draws.shape[-1], _BATCH_SIZE)
    batches = (draws[..., start : start + _BATCH_SIZE] for start in starts)
    return np.hstack([function(np.moveaxis(batch, -1, 0).copy()) for batch in batches])


def compute_r_hat_and_ess(draws: np.ndarray) -> np.ndarray:
    """Compute R-hat and the bulk effective sample size.

    Parameters
    ----------
    draws
        Shape (chain, draw, quantity).

    Returns
    -------
    numpy.ndarray
        Shape (2, quantity); NaN for a constant quantity, or for chains of fewer than 4 draws.
    """
    return map_batches(lambda batch: [*compute_diagnostics(batch, include_tail=False)], draws)
