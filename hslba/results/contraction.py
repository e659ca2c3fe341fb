"""Contraction: 1 - posterior variance / prior variance, on the scale of the prior."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from hslba.families import identity
from hslba.results.coefficient_datasets import convert_partial_correlations
from hslba.results.partitions import TrialPartition
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.design.coefficients import CoefficientLayout
from hslba.specification.parameters.state_parameters import StateParameter


def _compute_contraction(draws: np.ndarray, prior_variances: np.ndarray) -> np.ndarray:
    """Reduce (draw, quantity) draws; NaN for one draw, or a zero or infinite prior variance."""
    if len(draws) < 2:
        return np.full(draws.shape[1], np.nan)
    is_valid = (prior_variances > 0) & np.isfinite(prior_variances)
    return 1 - draws.var(axis=0, ddof=1) / np.where(is_valid, prior_variances, np.nan)


def compute_coefficient_contraction(posterior: PosteriorDraws) -> np.ndarray:
    """Return the contraction of each coefficient that is not a group effect."""
    layout = posterior.spec.coefficient_layout
    _, prior_variances = layout.prior_table.compute_moments(on_link_scale=False)
    if layout.correlation_block is not None:
        # Under LKJ, every correlation is distributed like the first partial correlation.
        indices = layout.correlation_block.indices
        prior_variances[indices] = prior_variances[indices[0]]
    draws = layout.transform_to_prior_scale(posterior.flat_coefficients)
    return _compute_contraction(convert_partial_correlations(layout, draws), prior_variances)


def _pad_group_effects(layout: CoefficientLayout, values: np.ndarray) -> np.ndarray:
    """Extend the `values` of the non-group coefficients with a zero for each group effect."""
    return np.pad(values, (0, layout.coefficient_count - layout.non_group_count))


def _compute_link_variances(layout: CoefficientLayout) -> np.ndarray:
    """Return the link-scale prior variance of each centered coefficient."""
    means, variances = layout.prior_table.compute_moments(on_link_scale=True)
    link_variances = _pad_group_effects(layout, variances)
    for grouping_factor in layout.grouping_factors.values():
        distribution = layout.get_group_distribution(grouping_factor)
        effect_variances = distribution.compute_prior_variances(means, variances)
        link_variances[distribution.effect_indices] = effect_variances[:, None]
    return link_variances


def compute_parameter_contraction(
    posterior: PosteriorDraws,
    partition: TrialPartition,
    state_parameters: Sequence[StateParameter],
    natural_draws: np.ndarray,
) -> np.ndarray:
    """Compute the contraction of each parameter's average over each subset of trials.

    Parameters
    ----------
    posterior
        The draws of the coefficients.
    partition
        The subsets of trials.
    state_parameters
        The parameters.
    natural_draws
        Shape (chain, draw, parameter, subset), from `partition.compute_parameter_draws`.

    Returns
    -------
    numpy.ndarray
        Shape (parameter, subset): on the natural scale if all of the parameter's priors are on
        that scale, and on the link scale otherwise.
    """
    layout = posterior.spec.coefficient_layout
    subset_count = len(partition.index)
    shape = (len(state_parameters), subset_count)
    # (parameter x subset, coefficient): maps coefficients to each subset's mean linear predictor.
    averaging = partition.build_cell_averaging_matrix(state_parameters)
    weights = averaging @ partition.spec.cell_design.matrix
    if partition.level == "population":
        is_non_group = np.arange(layout.coefficient_count) < layout.non_group_count
        weights = weights @ scipy.sparse.diags_array(is_non_group * 1.0)

    # The centered coefficients are uncorrelated under the prior, so their variances add.
    centered_weights = weights - weights @ layout.centering_matrix.tocsr()
    squared_weights = scipy.sparse.csr_array(centered_weights).power(2)
    squared_weights.eliminate_zeros()  # a stored zero times an infinite variance is NaN
    link_variances = (squared_weights @ _compute_link_variances(layout)).reshape(shape)
    _, variances = layout.prior_table.compute_moments(on_link_scale=False)
    natural_variances = (squared_weights @ _pad_group_effects(layout, variances)).reshape(shape)

    contraction = np.empty(shape)
    for i, parameter in enumerate(state_parameters):
        blocks = [block for block in layout.blocks if block.state_parameter is parameter]
        if all(block.link is not identity for block in blocks):  # natural-scale priors only
            draws = natural_draws[:, :, i].reshape(-1, subset_count)
            contraction[i] = _compute_contraction(draws, natural_variances[i])
        else:
            rows = scipy.sparse.csr_array(weights)[i * subset_count : (i + 1) * subset_count]
            columns = np.unique(rows.indices)
            draws = posterior.flat_coefficients[:, columns] @ rows[:, columns].T
            contraction[i] = _compute_contraction(draws, link_variances[i])
    return contraction
