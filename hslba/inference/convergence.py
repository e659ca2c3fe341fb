"""The convergence thresholds, and the test on which the default sampler stops."""

import numpy as np

from hslba.inference.initialization.participant_means import ParticipantMeanMap
from hslba.utils.chain_statistics import compute_r_hat_and_ess

MAX_R_HAT = 1.01
MIN_ESS = 400
# Among thousands of participant-level parameters, a few would fail the limits above by chance.
MAX_PARTICIPANT_R_HAT = 1.05
MIN_PARTICIPANT_ESS = 100

_DEFAULT_DRAW_COUNT = 4000
_MIN_CHAIN_LENGTH = 100  # shorter chains are a trial run
# Participants' means are tested on the link scale, and `diagnose` tests them on the natural one.
_PARTICIPANT_MARGIN = 1.5
_MAX_TESTED_MEAN_COUNT = 100
_BATCHES_PER_CHAIN = 4


def estimate_autocorrelation_times(draws: np.ndarray) -> np.ndarray:
    """Estimate the autocorrelation times of (chain, draw, quantity) `draws` by batch means.

    This is noisy but cheap, and at most a quarter of a chain's length.
    """
    batch_length = draws.shape[1] // _BATCHES_PER_CHAIN
    if batch_length < 2:
        return np.ones(draws.shape[-1])
    batches = draws[:, : batch_length * _BATCHES_PER_CHAIN].reshape(
        len(draws), _BATCHES_PER_CHAIN, batch_length, -1
    )
    between = batches.mean(axis=2).var(axis=(0, 1), ddof=1)
    total = between + np.mean([chain.var(axis=1) for chain in batches], axis=(0, 1))
    return batch_length * np.divide(between, total, np.ones_like(total), where=total > 0)


def compute_shortfall(mean_map: ParticipantMeanMap, coefficients: np.ndarray) -> float:
    """Return the largest ratio of a convergence statistic to its threshold; at most 1 passes.

    It is roughly the factor by which the chains are too short. With fewer draws than the default,
    the thresholds relax in proportion, since no thinning could meet them.

    Parameters
    ----------
    mean_map
        The model's map from coefficients to participants' means.
    coefficients
        (chain, draw, coefficient) draws.
    """
    chain_count, chain_length, _ = coefficients.shape
    if chain_length < _MIN_CHAIN_LENGTH:
        return 0.0
    non_group_count = mean_map.spec.coefficient_layout.non_group_count
    means = mean_map.compute_mean_draws(coefficients)
    deviations = abs(means - means.mean(axis=(0, 1)))
    times = np.maximum(*map(estimate_autocorrelation_times, (means, deviations)))
    slowest = np.argsort(-times)[:_MAX_TESTED_MEAN_COUNT]
    r_hat, ess = compute_r_hat_and_ess(
        np.concatenate([coefficients[..., :non_group_count], means[..., slowest]], axis=-1)
    )
    is_coefficient = np.arange(r_hat.size) < non_group_count
    max_excess = np.where(
        is_coefficient, MAX_R_HAT - 1, (MAX_PARTICIPANT_R_HAT - 1) / _PARTICIPANT_MARGIN
    )
    min_ess = np.where(is_coefficient, MIN_ESS, MIN_PARTICIPANT_ESS * _PARTICIPANT_MARGIN)
    ratios = np.nan_to_num([(r_hat - 1) / max_excess, min_ess / ess])
    return float(ratios.max() * min(chain_count * chain_length / _DEFAULT_DRAW_COUNT, 1))
