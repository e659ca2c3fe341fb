"""The fixed effects that participants' effects can offset exactly, such as intercepts."""

import numpy as np
import scipy.sparse

from hslba.engine.posterior import LogPosterior
from hslba.kernels.likelihood.linear_predictors import LinkCode
from hslba.kernels.sampling.centered_updates import CenteredMoves

_TOLERANCE = 1e-9  # of the squared residual of a column, relative to the column's squared norm


def build_centered_moves(log_posterior: LogPosterior) -> CenteredMoves:
    """Return the centered moves of a whitened posterior whose first block is the participants'."""
    spec = log_posterior.likelihood.spec
    layout = spec.coefficient_layout
    data = log_posterior.data
    block = data.blocks[0]
    candidates = block.global_indices.astype(int)
    matrix = scipy.sparse.csc_array(spec.cell_design.matrix)
    columns = matrix[:, candidates]
    squared_norms = columns.multiply(columns).sum(axis=0)

    # Participants' columns of one effect are orthogonal, so projection is a ratio of sums.
    compensations = np.zeros((candidates.size, *block.coefficient_indices.shape))
    is_offset = np.zeros(candidates.size, bool)
    for effect in block.pooled_effects:
        effect_columns = matrix[:, block.coefficient_indices[effect]]
        products = (columns.T @ effect_columns).toarray()
        effect_norms = effect_columns.multiply(effect_columns).sum(axis=0)
        weights = np.divide(products, effect_norms, np.zeros_like(products), where=effect_norms > 0)
        residuals = squared_norms - np.vecdot(weights, products)
        is_match = (abs(residuals) < _TOLERANCE * squared_norms) & ~is_offset
        compensations[is_match, effect] = weights[is_match]
        is_offset |= is_match

    # A slope's unconstrained value also moves the baselines that are centered on it.
    centering = layout.centering_matrix.tocsc()[:, candidates].toarray()
    is_blocked = np.ones(len(centering), bool)
    is_blocked[candidates[is_offset]] = False
    compensations -= np.tensordot(centering[candidates].T, compensations, 1)
    priors = layout.prior_table
    is_linear = (
        np.isinf(priors.lower) & np.isinf(priors.upper) & (priors.link_codes == LinkCode.IDENTITY)
    )
    is_movable = is_offset & is_linear[candidates] & ~centering[is_blocked].any(axis=0)

    indices = np.append(candidates[is_movable], block.covariance.sd_indices)
    directions = np.zeros((indices.size, layout.non_group_count))
    directions[np.arange(indices.size), indices] = 1 / data.scale[indices]
    dense = data.dense_indices
    directions[:, dense] = np.linalg.solve(data.dense_transform, directions[:, dense].T).T
    return CenteredMoves(candidates[is_movable], compensations[is_movable], directions)
