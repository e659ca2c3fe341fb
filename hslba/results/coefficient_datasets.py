"""Conversion between coefficient arrays and the named variables of an `xarray.Dataset`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from hslba.errors import HslbaError
from hslba.specification.design.coefficients import CoefficientLayout
from hslba.specification.priors.correlations import (
    convert_to_correlations,
    convert_to_partial_correlations,
)


def make_coordinate_array(levels: Iterable[Any]) -> np.ndarray:
    """Return `levels` as a NumPy array of numbers or strings, which netCDF can store."""
    return np.array(list(levels))


def convert_partial_correlations(layout: CoefficientLayout, coefficients: np.ndarray) -> np.ndarray:
    """Replace the partial correlations among `coefficients` with correlations.

    Parameters
    ----------
    layout
        The model's coefficient layout.
    coefficients
        Shape (..., coefficient), with at least the first `layout.non_group_count`.

    Returns
    -------
    numpy.ndarray
        A converted copy, or `coefficients` itself if the model has no correlations.
    """
    if layout.correlation_block is None:
        return coefficients
    indices = layout.correlation_block.indices
    converted = coefficients.copy()
    converted[..., indices] = convert_to_correlations(coefficients[..., indices])
    return converted


def build_coefficient_dataset(layout: CoefficientLayout, coefficients: np.ndarray) -> xr.Dataset:
    """Build a dataset with one variable for each coefficient block.

    Parameters
    ----------
    layout
        The model's coefficient layout.
    coefficients
        Shape (chain, draw, coefficient).

    Returns
    -------
    xarray.Dataset
        The variables, with correlations in place of partial correlations.
    """
    values = convert_partial_correlations(layout, coefficients)
    variables = {
        block.name: (("chain", "draw", *block.coords), values[:, :, block.indices])
        for block in layout.blocks
    }
    coords = {
        dim: make_coordinate_array(levels)
        for block in layout.blocks
        for dim, levels in block.coords.items()
    }
    return xr.Dataset(variables, coords)


def read_coefficient_dataset(layout: CoefficientLayout, dataset: xr.Dataset) -> np.ndarray:
    """Invert `build_coefficient_dataset`.

    Parameters
    ----------
    layout
        The model's coefficient layout.
    dataset
        Draws with a variable for each block of `layout`. Other variables are ignored.

    Returns
    -------
    numpy.ndarray
        Shape (chain, draw, coefficient).

    Raises
    ------
    HslbaError
        If a dimension or variable is missing, or if coordinates differ from the model's.
    """
    for dim in ("chain", "draw"):
        if dim not in dataset.dims:
            raise HslbaError(
                f"`idata` has no dimension {dim!r}. Select with a list, as in {dim}=[0], to keep "
                "both 'chain' and 'draw'."
            )
    values = np.empty((dataset.sizes["chain"], dataset.sizes["draw"], layout.coefficient_count))
    for block in layout.blocks:
        variable = dataset.variables.get(block.name)  # much faster than building a DataArray
        if variable is None or not all(
            dim in variable.dims
            and dim in dataset.variables
            and dataset.variables[dim].to_numpy().tolist() == levels.tolist()
            for dim, levels in block.coords.items()
        ):
            raise HslbaError(
                f"These draws are not from this model: variable {block.name!r} is missing from "
                "`idata` or has different coordinates."
            )
        values[:, :, block.indices] = variable.transpose("chain", "draw", *block.coords).data
    if layout.correlation_block is not None:
        indices = layout.correlation_block.indices
        values[..., indices] = convert_to_partial_correlations(values[..., indices])
    return values
