"""The layout of the coefficient vector: names, indices and priors.

The vector holds the fixed effects, then the group-level SDs and partial correlations, and then
the group effects. Each coefficient before the group effects has an independent prior.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from hslba.errors import FormulaError
from hslba.families import Parameter, identity
from hslba.families.parameter import Link
from hslba.specification.design.centering import Centering, compute_centering
from hslba.specification.design.coefficient_blocks import (
    CoefficientBlock,
    CoefficientKind,
    GroupingFactor,
    broadcast_to_columns,
    build_prior_table,
    escape_variable_name,
)
from hslba.specification.design.design_matrices import Design, DesignMatrix, GroupTerms, Term
from hslba.specification.design.group_effects import GroupEffectDistribution
from hslba.specification.options import ModelOptions
from hslba.specification.parameters.state_parameters import StateParameter
from hslba.specification.priors.prior import Prior
from hslba.specification.priors.prior_table import PriorTable
from hslba.specification.priors.resolver import PriorResolver
from hslba.specification.trials.predictor_data import PredictorData

MAX_COEFFICIENT_COUNT = 200_000
MAX_CORRELATED_EFFECT_COUNT = 40


class _GroupTerm(NamedTuple):
    """A group term whose SDs are in the layout, and whose effects are added after all SDs."""

    name: str
    factor: GroupingFactor
    column_coords: dict[str, pd.Index]
    prior: Prior


class CoefficientLayout:
    """The blocks of the coefficient vector.

    Parameters
    ----------
    designs
        The design of each estimated parameter.
    predictor_data
        The data, which determine the levels of each grouping factor.
    prior_resolver
        Supplies each term's prior.
    options
        The model's options.
    fitted_data
        The data from which `designs` were built, which determine the predictors' means.

    Attributes
    ----------
    coefficient_count, fixed_effect_count, non_group_count : int
        The number of all coefficients, of fixed effects, and of those before the group effects.
    matrix_indices : dict
        For each parameter, the coefficient indices of each of `Design.matrices`: (column,) for
        the fixed effects, then (level, column) for each group.
    centering_matrix : (coefficient, coefficient) sparse array
        The predictor's mean at [intercept, slope], or its mean within the cell at [cell mean,
        slope]. A baseline's prior applies at those means, that is to `x + centering_matrix @ x`.
    prior_table : PriorTable
        The priors of the first `non_group_count` coefficients.
    """

    def __init__(
        self,
        designs: Mapping[StateParameter, Design],
        predictor_data: PredictorData,
        prior_resolver: PriorResolver,
        options: ModelOptions,
        fitted_data: PredictorData,
    ) -> None:
        self.fitted_data = fitted_data
        self.blocks: list[CoefficientBlock] = []
        self.coefficient_count = 0
        self.matrix_indices: dict[StateParameter, list[np.ndarray]] = {}
        self.grouping_factors: dict[frozenset[Any], GroupingFactor] = {}
        self.correlation_block: CoefficientBlock | None = None

        centerings = {
            design: compute_centering(design.fixed_matrix, fitted_data, options.center_cell_means)
            for design in set(designs.values())
        }
        for state_parameter, design in designs.items():
            self._add_fixed_effects(
                state_parameter, design.fixed_matrix, centerings[design], prior_resolver
            )
        self.fixed_effect_count = self.coefficient_count

        pending_groups = []
        for state_parameter, design in designs.items():
            for group in design.groups:
                group_terms = [
                    self._add_group_sds(
                        state_parameter, group, term, predictor_data, prior_resolver
                    )
                    for term in group.matrix.terms
                ]
                pending_groups.append((state_parameter, group_terms))
        if options.correlated:
            self._add_correlations(prior_resolver.resolve_correlation_prior())
        self.non_group_count = self.coefficient_count

        for state_parameter, group_terms in pending_groups:
            indices = [self._add_group_effects(state_parameter, term) for term in group_terms]
            self.matrix_indices[state_parameter].append(np.hstack(indices))
        if self.coefficient_count > MAX_COEFFICIENT_COUNT:
            raise FormulaError(
                f"The model has {self.coefficient_count:,} coefficients; the limit is "
                f"{MAX_COEFFICIENT_COUNT:,}."
            )
        self.centering_matrix = self._build_centering_matrix(designs, centerings)
        self.prior_table = PriorTable.from_tables(
            [
                build_prior_table(block)
                for block in self.blocks
                if block.kind is not CoefficientKind.GROUP_EFFECT
            ]
        )

    @property
    def participant_factor(self) -> GroupingFactor | None:
        factors = self.grouping_factors.values()
        return next((factor for factor in factors if factor.is_participant), None)

    @cached_property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]

    def select_blocks(self, *kinds: CoefficientKind) -> list[CoefficientBlock]:
        """Return the blocks of any of `kinds`, in order."""
        return [block for block in self.blocks if block.kind in kinds]

    def get_group_distribution(self, factor: GroupingFactor) -> GroupEffectDistribution:
        """Return the distribution of the effects that vary over `factor`."""
        correlation_block = self.correlation_block if factor.is_participant else None
        return GroupEffectDistribution(
            np.array(factor.effect_indices, int).reshape(-1, len(factor.levels)),
            np.array(factor.sd_indices, int),
            np.array(factor.fixed_sds, float),
            correlation_block.indices if correlation_block else None,
        )

    def is_centered(self, block: CoefficientBlock) -> bool:
        """Return whether `block` is a baseline whose prior applies at its predictors' means."""
        return bool(np.isin(block.indices, self.centering_matrix.row).any())

    def center_intercepts(self, coefficients: np.ndarray) -> np.ndarray:
        """Return (..., coefficient) values with each baseline at its predictors' means."""
        return self._shift_intercepts(coefficients, 1.0)

    def uncenter_intercepts(self, coefficients: np.ndarray) -> np.ndarray:
        """Invert `center_intercepts`."""
        return self._shift_intercepts(coefficients, -1.0)

    def transform_to_prior_scale(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the first `non_group_count` coefficients, centered and on their priors' scales."""
        centered = self.center_intercepts(coefficients[..., : self.non_group_count])
        return self.prior_table.to_prior_scale(centered)

    def unconstrain_coefficients(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the unconstrained values that the kernel transforms to `coefficients`."""
        values = self.prior_table.unconstrain_values(self.transform_to_prior_scale(coefficients))
        return np.concatenate([values, coefficients[..., self.non_group_count :]], axis=-1)

    def _shift_intercepts(self, coefficients: np.ndarray, sign: float) -> np.ndarray:
        """Add `sign * centering_matrix @ x` to each vector x, which may omit the group effects."""
        matrix = self.centering_matrix
        shifted = coefficients.copy()
        np.add.at(shifted.T, matrix.row, (sign * matrix.data * coefficients[..., matrix.col]).T)
        return shifted

    def _build_centering_matrix(
        self, designs: Mapping[StateParameter, Design], centerings: Mapping[Design, Centering]
    ) -> scipy.sparse.coo_array:
        """Collect the pairs of all parameters, with explicit entries for means of 0."""
        entries = []
        for state_parameter, design in designs.items():
            baselines, slopes, means, _ = centerings[design]
            indices = self.matrix_indices[state_parameter][0]
            entries.append((indices[baselines], indices[slopes], means))
        rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
        shape = self.coefficient_count, self.coefficient_count
        return scipy.sparse.coo_array((values, (rows, columns)), shape)

    def _add_block(
        self,
        state_parameter: StateParameter | None,
        term_name: str,
        kind: CoefficientKind,
        coords: dict[str, pd.Index],
        prior: Prior,
        link: Link = identity,
    ) -> CoefficientBlock:
        """Append a block with a coefficient for each combination of `coords`, and return it."""
        name = _format_variable_name(state_parameter, term_name) if state_parameter else term_name
        if any(block.name == name for block in self.blocks):
            raise FormulaError(f"Two terms would both be called {name!r}. Rename a column.")
        shape = tuple(map(len, coords.values()))
        indices = (self.coefficient_count + np.arange(np.prod(shape, dtype=int))).reshape(shape)
        self.coefficient_count += indices.size
        block = CoefficientBlock(
            name, kind, state_parameter, term_name, coords, indices, prior, link
        )
        self.blocks.append(block)
        return block

    def _add_fixed_effects(
        self,
        state_parameter: StateParameter,
        matrix: DesignMatrix,
        centering: Centering,
        resolver: PriorResolver,
    ) -> None:
        """Append a block for each term of `matrix`."""
        start = self.coefficient_count
        for term in matrix.terms:
            coords = _build_coords(term, f"{_format_variable_name(state_parameter, term.name)}_dim")
            if term is matrix.baseline_term:
                kind = CoefficientKind.BASELINE
                prior, is_natural = resolver.resolve_baseline_prior(state_parameter, term.name)
                link = state_parameter.parameter.link if is_natural else identity
            else:
                kind = CoefficientKind.SLOPE
                scales = centering.column_scales[term.columns]
                prior = resolver.resolve_slope_prior(state_parameter, term.name, scales)
                link = identity
            self._add_block(state_parameter, term.name, kind, coords, prior, link)
        self.matrix_indices[state_parameter] = [np.arange(start, self.coefficient_count)]

    def _add_group_sds(
        self,
        state_parameter: StateParameter,
        group: GroupTerms,
        term: Term,
        predictor_data: PredictorData,
        resolver: PriorResolver,
    ) -> _GroupTerm:
        """Register `term` with its grouping factor, and append its SDs unless they are fixed."""
        columns = group.factor_columns
        key = frozenset(columns)
        if key not in self.grouping_factors:
            self.grouping_factors[key] = GroupingFactor.from_columns(columns, predictor_data)
        factor = self.grouping_factors[key]
        name = f"{'1' if term.name == 'Intercept' else term.name}|{':'.join(map(str, columns))}"
        variable_name = _format_variable_name(state_parameter, name)
        coords = _build_coords(term, f"{variable_name}__expr_dim")
        column_count = term.columns.stop - term.columns.start

        sd_means = _compute_default_sd_means(state_parameter.parameter, group.matrix, factor)
        prior = resolver.resolve_group_prior(state_parameter, name, sd_means[term.columns])
        sigma = prior.args["sigma"]
        if isinstance(sigma, Prior):
            kind = CoefficientKind.GROUP_SD
            block = self._add_block(state_parameter, f"{name}_sigma", kind, coords, sigma)
            factor.sd_indices.extend(block.indices.flat)
            factor.fixed_sds.extend([np.nan] * column_count)
        else:
            factor.sd_indices.extend([-1] * column_count)
            factor.fixed_sds.extend(broadcast_to_columns(sigma, column_count, variable_name, prior))
        level_names = [f"{variable_name}[{level}]" for level in term.levels or ()]
        factor.effect_names.extend(level_names or [variable_name])
        return _GroupTerm(name, factor, coords, prior)

    def _add_correlations(self, prior: Prior) -> None:
        """Append the partial correlations of each pair of a participant's effects."""
        names = self.participant_factor.effect_names if self.participant_factor else []
        if not 2 <= len(names) <= MAX_CORRELATED_EFFECT_COUNT:
            raise FormulaError(
                f"correlated=True needs 2 to {MAX_CORRELATED_EFFECT_COUNT} effects that vary over "
                f"the participant, as in (1|participant); this model has {len(names)}."
            )
        pairs = zip(*np.tril_indices(len(names), -1), strict=True)
        coords = {"effect_pair": pd.Index([f"{names[j]}, {names[i]}" for i, j in pairs])}
        self.correlation_block = self._add_block(
            None, "participant_correlation", CoefficientKind.CORRELATION, coords, prior
        )

    def _add_group_effects(self, state_parameter: StateParameter, term: _GroupTerm) -> np.ndarray:
        """Append the effects of `term`, and return their (level, column) indices."""
        factor = term.factor
        coords = {factor.dim: factor.levels, **term.column_coords}
        kind = CoefficientKind.GROUP_EFFECT
        block = self._add_block(state_parameter, term.name, kind, coords, term.prior)
        indices = block.indices.reshape(len(factor.levels), -1)
        factor.effect_indices.extend(indices.T)
        return indices


def _compute_default_sd_means(
    parameter: Parameter, matrix: DesignMatrix, factor: GroupingFactor
) -> np.ndarray:
    """Return the default prior mean of each column's group-level SD."""
    # Intercepts vary more than slopes, and participants more than items.
    intercept_sd = parameter.deviation * (1 if factor.is_participant else 0.5)
    sd_means = 0.5 * intercept_sd * parameter.reach / matrix.column_scales
    if baseline := matrix.baseline_term:
        # An intercept applies where the predictors are 0, so varying slopes add to its SD.
        sd_means[baseline.columns] = 0
        slope_contribution = np.linalg.norm(sd_means * matrix.column_means)
        sd_means[baseline.columns] = np.hypot(intercept_sd, slope_contribution)
    return sd_means


def _format_variable_name(state_parameter: StateParameter, term_name: str) -> str:
    """Return the name of a term's posterior variable."""
    return escape_variable_name(f"{state_parameter.prefix}_{term_name}")


def _build_coords(term: Term, dim: str) -> dict[str, pd.Index]:
    """Return the coordinate of a term's columns, which a single continuous column lacks."""
    return {} if term.levels is None else {dim: pd.Index(term.levels)}
