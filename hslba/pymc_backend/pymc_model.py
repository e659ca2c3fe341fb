"""The model as a PyMC graph: proper priors on named variables, and the kernel as a potential."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from hslba.engine.likelihood import Likelihood
from hslba.families import identity, log, logit
from hslba.pymc_backend.log_density_op import LogDensityOp
from hslba.specification.design.coefficient_blocks import (
    CoefficientBlock,
    CoefficientKind,
    GroupingFactor,
)
from hslba.specification.design.coefficients import CoefficientLayout
from hslba.specification.priors.correlations import compute_cholesky_factor

_LINK_FUNCTIONS = {identity: lambda value: value, log: pt.log, logit: pm.math.logit}


def build_pymc_model(likelihood: Likelihood, initial_coefficients: np.ndarray) -> pm.Model:
    """Build the PyMC model of a likelihood and its specification's priors.

    Parameters
    ----------
    likelihood
        The likelihood, which becomes the potential "likelihood".
    initial_coefficients
        (coefficient,) link-scale values with a finite log posterior, for the variables' `initval`.

    Returns
    -------
    pymc.Model
        The model, with centered group effects and no whitening.
    """
    layout = likelihood.spec.coefficient_layout
    initial_values = initial_coefficients.copy()
    initial_values[: layout.non_group_count] = layout.transform_to_prior_scale(initial_coefficients)
    coords = {dim: levels for block in layout.blocks for dim, levels in block.coords.items()}
    blocks = [block for block in layout.blocks if block.kind is not CoefficientKind.GROUP_EFFECT]
    with pm.Model(coords=coords) as model:
        variables = [
            _add_prior(layout, block, initial_values[block.indices]).ravel() for block in blocks
        ]
        non_group = pt.concatenate(variables or [pt.zeros(0)])
        coefficients = pt.zeros(layout.coefficient_count)[: layout.non_group_count].set(non_group)
        centering = layout.centering_matrix
        if centering.nnz:
            offsets = centering.data * non_group[centering.col]
            coefficients = coefficients[centering.row].inc(-offsets)
        for block in blocks:
            if block.name not in model and block.kind is not CoefficientKind.CORRELATION:
                pm.Deterministic(block.name, coefficients[block.indices], dims=tuple(block.coords))
        for factor in layout.grouping_factors.values():
            coefficients = _add_group_effects(
                layout, factor, non_group, coefficients, initial_values
            )
        log_likelihood, _ = LogDensityOp(likelihood.compute_value_and_gradient)(coefficients)
        pm.Potential("likelihood", log_likelihood)
    return model


def _add_prior(
    layout: CoefficientLayout, block: CoefficientBlock, initial_values: np.ndarray
) -> Any:
    """Add the block's random variable on its prior's scale, and return it on the link scale."""
    options = {"dims": tuple(block.coords), "initval": initial_values}
    prior_table = layout.prior_table
    if block.kind is CoefficientKind.CORRELATION:
        options["initval"] = (initial_values + 1) / 2
        shapes = prior_table.shape_a[block.indices], prior_table.shape_b[block.indices]
        return 2 * pm.Beta(f"{block.name}_partial", *shapes, **options) - 1

    name = block.name
    if block.link is not identity:
        name += "_natural"
    if layout.is_centered(block):
        name += "_centred"
    prior = block.prior
    distribution = getattr(pm, prior.name)
    support = prior.get_distribution_parameters()
    bounds = {"lower": prior_table.lower[block.indices], "upper": prior_table.upper[block.indices]}
    finite_bounds = {key: bound for key, bound in bounds.items() if np.isfinite(bound).all()}
    if np.all(bounds["lower"] == support.lower) and np.all(bounds["upper"] == support.upper):
        arguments = {
            key: value for key, value in prior.args.items() if np.isfinite(np.array(value)).all()
        }
        variable = distribution(name, **arguments, **options)
    elif prior.definition.has_bound_arguments:
        variable = distribution(name, **(prior.args | finite_bounds), **options)
    else:
        variable = pm.Truncated(name, distribution.dist(**prior.args), **finite_bounds, **options)
    return _LINK_FUNCTIONS[block.link](variable)


def _add_group_effects(
    layout: CoefficientLayout,
    factor: GroupingFactor,
    non_group: Any,
    coefficients: Any,
    initial_values: np.ndarray,
) -> Any:
    """Add the factor's effects as random variables, and return `coefficients` with them set."""
    distribution = layout.get_group_distribution(factor)
    indices = distribution.effect_indices
    effect_count = len(indices)
    sds = distribution.get_sds(non_group, pt)
    correlation_block = layout.correlation_block if factor.is_participant else None
    if correlation_block:
        cholesky = compute_cholesky_factor(non_group[correlation_block.indices], effect_count, pt)
        correlations = (cholesky @ cholesky.T)[np.tril_indices(effect_count, -1)]
        pm.Deterministic(correlation_block.name, correlations, dims=tuple(correlation_block.coords))
        effects = pm.MvNormal(
            "participant_effects",
            np.zeros(effect_count),
            chol=sds[:, None] * cholesky,
            shape=indices.T.shape,
            initval=initial_values[indices.T],
        )
        coefficients = coefficients[indices.T].set(effects)
    for block in layout.select_blocks(CoefficientKind.GROUP_EFFECT):
        block_effects = np.flatnonzero(np.isin(indices[:, 0], block.indices))
        if not block_effects.size:
            continue
        dims = tuple(block.coords)
        if correlation_block:
            pm.Deterministic(block.name, coefficients[block.indices], dims=dims)
        else:
            sigma = sds[block_effects].reshape(block.indices.shape[1:])
            effects = pm.Normal(
                block.name, 0, sigma, dims=dims, initval=initial_values[block.indices]
            )
            coefficients = coefficients[block.indices].set(effects)
    return coefficients
