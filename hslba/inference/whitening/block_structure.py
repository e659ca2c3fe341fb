"""The coefficients that belong to single participants or items, and are whitened together."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from hslba.families import log
from hslba.kernels.posterior.group_covariance import GroupCovariance
from hslba.kernels.posterior.whitening import WhiteningBlock
from hslba.specification.design.coefficient_blocks import CoefficientKind, GroupingFactor
from hslba.specification.design.group_effects import GroupEffectDistribution
from hslba.specification.specification import Specification

#: Beyond this many coefficients, a dense matrix costs more than the leapfrog steps that it saves.
MAX_DENSE_SIZE = 100


@dataclass(frozen=True, eq=False)
class BlockStructure:
    """The fields of a `WhiteningBlock` that do not depend on the location of the mode."""

    coefficient_indices: np.ndarray  # (effect, level), with the nonlinear effects last
    pooled_effects: np.ndarray
    covariance: GroupCovariance
    global_indices: np.ndarray
    expm1_weights: np.ndarray  # (global, nonlinear effect, level)
    is_participant_block: bool  # whether the levels are the participants

    @property
    def nonlinear_indices(self) -> np.ndarray:
        """(nonlinear effect, level) coefficient indices."""
        linear_count = len(self.coefficient_indices) - self.expm1_weights.shape[1]
        return self.coefficient_indices[linear_count:]


def build_group_distribution(block: BlockStructure | WhiteningBlock) -> GroupEffectDistribution:
    """Build the NumPy equivalent of `block.covariance`, for the block's pooled effects."""
    covariance = block.covariance
    effect_count = covariance.sd_indices.size
    start = covariance.partial_correlation_start
    pair_count = effect_count * (effect_count - 1) // 2
    return GroupEffectDistribution(
        effect_indices=block.coefficient_indices[block.pooled_effects],
        sd_indices=covariance.sd_indices,
        fixed_sds=covariance.fixed_sds,
        correlation_indices=None if start < 0 else np.arange(start, start + pair_count),
    )


def find_block_structures(spec: Specification) -> list[BlockStructure]:
    """Return one structure for each grouping factor: participants first, then by level count."""
    layout = spec.coefficient_layout
    trials = spec.trials
    factors = sorted(
        layout.grouping_factors.values(),
        key=lambda factor: (not factor.is_participant, len(factor.levels)),
    )
    unpooled_indices = _find_unpooled_indices(spec)
    if not factors and not len(unpooled_indices) and layout.fixed_effect_count <= MAX_DENSE_SIZE:
        unpooled_indices = np.arange(layout.fixed_effect_count)[:, None]  # one level for all trials
    if len(unpooled_indices) and not layout.participant_factor:
        factors.insert(
            0, GroupingFactor("", "participant", trials.participants, trials.participant_index)
        )
    global_indices = np.setdiff1d(np.arange(layout.fixed_effect_count), unpooled_indices)
    if global_indices.size > MAX_DENSE_SIZE:
        global_indices = global_indices[:0]
    # Only one factor's effects can be conditioned on the global coefficients.
    return [
        _build_structure(spec, factor, unpooled_indices, global_indices)
        if factor_index == 0
        else _build_structure(spec, factor, unpooled_indices[:0], global_indices[:0])
        for factor_index, factor in enumerate(factors)
    ]


def _find_unpooled_indices(spec: Specification) -> np.ndarray:
    """Return the (effect, participant) fixed effects that only one participant's trials use."""
    layout = spec.coefficient_layout
    cell_index = spec.cell_design.cell_index
    participant_count = len(spec.trials.participants)
    if participant_count == 1:
        is_dense = layout.fixed_effect_count <= MAX_DENSE_SIZE
        return np.arange(layout.fixed_effect_count if is_dense else 0)[:, None]
    effects: list[np.ndarray] = []
    for state_parameter, design in spec.designs.items():
        if design.fixed_matrix.has_intercept or not design.fixed_matrix.column_count:
            continue
        indices = layout.matrix_indices[state_parameter][0]
        rows = spec.cell_design.matrix[cell_index.theta_indices[state_parameter]]
        columns = rows[:, indices].tocsc()
        representatives = cell_index.get_representative_trials(state_parameter)
        entry_participants = spec.trials.participant_index[representatives][columns.indices]
        min_participant = np.minimum.reduceat(entry_participants, columns.indptr[:-1])
        max_participant = np.maximum.reduceat(entry_participants, columns.indptr[:-1])
        is_unpooled = min_participant == max_participant
        participants = min_participant[is_unpooled]
        effect_counts = np.bincount(participants, minlength=participant_count)
        if is_unpooled.any() and np.ptp(effect_counts) == 0:
            sorted_indices = indices[is_unpooled][np.argsort(participants, kind="stable")]
            effects.extend(sorted_indices.reshape(participant_count, -1).T)
    return np.array(effects, int).reshape(-1, participant_count)


def _build_structure(
    spec: Specification,
    factor: GroupingFactor,
    unpooled_indices: np.ndarray,
    global_indices: np.ndarray,
) -> BlockStructure:
    """Build the structure of a factor's effects together with `unpooled_indices`."""
    layout = spec.coefficient_layout
    indices = np.array([*factor.effect_indices, *unpooled_indices])
    level_count = indices.shape[1]
    is_nonlinear = np.isin(indices[:, 0], _find_non_decision_intercepts(spec))
    order = np.argsort(is_nonlinear, kind="stable")
    correlation_block = layout.correlation_block if factor.is_participant else None
    covariance = GroupCovariance(
        np.array(factor.sd_indices),
        np.array(factor.fixed_sds),
        int(correlation_block.indices[0]) if correlation_block else -1,
    )
    # A nonlinear effect's distance from the mode includes that of the global terms on its cells.
    cell_matrix = spec.cell_design.matrix
    effect_cells = scipy.sparse.csr_array(cell_matrix[:, indices[is_nonlinear].ravel()].T)
    cell_counts = np.maximum(effect_cells.sum(axis=1), 1)
    weights = (effect_cells @ cell_matrix[:, global_indices]).toarray() / cell_counts[:, None]
    weights -= weights @ layout.centering_matrix.tocsr()[global_indices][:, global_indices]
    return BlockStructure(
        coefficient_indices=indices[order],
        pooled_effects=np.argsort(order)[: len(factor.effect_indices)],
        covariance=covariance,
        global_indices=global_indices,
        expm1_weights=weights.T.reshape(global_indices.size, is_nonlinear.sum(), level_count),
        is_participant_block=factor.is_participant and level_count == len(factor.levels),
    )


def _find_non_decision_intercepts(spec: Specification) -> list[int]:
    """Return the indices of the baseline coefficients of log non-decision times.

    Those with a prior that is bounded on both sides are left out.
    """
    layout = spec.coefficient_layout
    intercepts: list[int] = []
    for state_parameter, design in spec.designs.items():
        if state_parameter.parameter.delay and state_parameter.parameter.link is log:
            matrix_indices = layout.matrix_indices[state_parameter]
            for matrix, indices in zip(design.matrices, matrix_indices, strict=True):
                if matrix.baseline_term:
                    intercepts.extend(indices[..., matrix.baseline_term.columns].flat)
    bounded_indices = [
        block.indices
        for block in layout.select_blocks(CoefficientKind.BASELINE)
        if block.prior.name in ("Uniform", "Beta")
    ]
    return [
        index for index in intercepts if not any(index in indices for indices in bounded_indices)
    ]
