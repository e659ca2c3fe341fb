"""The log prior density of each draw, for power-scaling sensitivity analysis."""

import numpy as np
import xarray as xr

from hslba.results.coefficient_datasets import make_coordinate_array
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.design.coefficient_blocks import CoefficientKind


def build_log_prior_dataset(posterior: PosteriorDraws) -> xr.Dataset:
    """Build ArviZ's group `log_prior`, with one variable for each top-level prior.

    Each density is normalized, and is that of the quantity on which the prior is stated, such as
    an intercept on the natural scale at its predictors' means. Group effects are omitted: their
    distribution is part of the model, and power-scaling it would perturb the group SD once for
    each level (Kallioinen et al., 2024).

    Parameters
    ----------
    posterior
        The draws.

    Returns
    -------
    xarray.Dataset
        Variables with the names and dimensions of the posterior's. The correlations have one joint
        density, with the dimensions `chain` and `draw` only.
    """
    layout = posterior.spec.coefficient_layout
    table = layout.prior_table
    values = layout.transform_to_prior_scale(posterior.coefficients)
    log_normalizers = np.log(table.scale * table.mass_within_bounds)
    log_densities = table.compute_log_density(values) - log_normalizers
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    coords = dict(posterior.coords)
    for block in layout.blocks:
        if block.kind is CoefficientKind.CORRELATION:
            # The LKJ density of the matrix excludes the Jacobian of the partial correlations.
            exponents = table.shape_a[block.indices] - block.prior.args["eta"]
            log_jacobians = exponents * np.log1p(-(values[..., block.indices] ** 2))
            log_density = (log_densities[..., block.indices] - log_jacobians).sum(axis=-1)
            variables[block.name] = (("chain", "draw"), log_density)
        elif block.kind is not CoefficientKind.GROUP_EFFECT:
            dims = ("chain", "draw", *block.coords)
            variables[block.name] = (dims, log_densities[:, :, block.indices])
            coords |= {dim: make_coordinate_array(levels) for dim, levels in block.coords.items()}
    return xr.Dataset(variables, coords)
