"""True values for `calibrate`, drawn from the posterior of a pilot study."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from hslba.errors import HslbaError
from hslba.results.coefficient_datasets import convert_partial_correlations
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.design.coefficient_blocks import CoefficientKind
from hslba.specification.specification import Specification
from hslba.specification.user_values import partition_values
from hslba.studies.arguments import is_fit_pair
from hslba.utils.formatting import format_list


def read_pilot_draws(
    spec: Specification, pilot: Any, values: Mapping[str, Any] | None
) -> pd.DataFrame:
    """Read the pilot's draws of the population-level coefficients that `values` does not set.

    Parameters
    ----------
    spec : Specification
        The planned study's model and design.
    pilot : (Model, xarray.DataTree)
        The argument `pilot` of `calibrate`.
    values : mapping or None
        The argument `values` of `calibrate`, already validated.

    Returns
    -------
    pandas.DataFrame
        One row for each draw, and one column for each coefficient.

    Raises
    ------
    HslbaError
        If the pilot is not a posterior sample, lacks a coefficient, or defines one differently.
    """
    if not is_fit_pair(pilot):
        raise HslbaError(f"`pilot` must be a fit, as (model, idata); got {type(pilot).__name__}.")
    model, idata = pilot
    posterior = PosteriorDraws.from_inference_data(model.spec, idata)
    if posterior.is_point_estimate:
        raise HslbaError(
            "`pilot` is a point estimate, which has no uncertainty to draw from. Sample its "
            "posterior, or pass its coefficients as `values`."
        )
    _require_same_parameter_definitions(spec, model.spec)
    pilot_layout = model.spec.coefficient_layout
    pilot_count = pilot_layout.non_group_count
    draws = pd.DataFrame(
        convert_partial_correlations(pilot_layout, posterior.flat_coefficients[:, :pilot_count]),
        columns=pilot_layout.names[:pilot_count],
    )
    layout = spec.coefficient_layout
    specified_names = _find_specified_coefficients(spec, values or {})
    names = [name for name in layout.names[: layout.non_group_count] if name not in specified_names]
    if missing_names := [name for name in names if name not in draws]:
        raise HslbaError(
            f"`pilot` has no coefficient {format_list(missing_names)}. Use the pilot's terms and "
            "factor levels in `model`, or set these coefficients in `values`."
        )
    return draws[names]


def build_study_values(
    values: Mapping[str, Any] | None, pilot_draws: pd.DataFrame | None, seed: int, study_index: int
) -> Mapping[str, Any] | None:
    """Return `values` with one row of `pilot_draws`, chosen by `seed` and `study_index` alone."""
    if pilot_draws is None:
        return values
    rng = np.random.default_rng([seed, study_index, 1])  # distinct from the study's own stream
    return {**pilot_draws.iloc[rng.integers(len(pilot_draws))], **(values or {})}


def _require_same_parameter_definitions(spec: Specification, pilot_spec: Specification) -> None:
    """Raise `HslbaError` if coefficients with equal names would describe different responses."""
    for state, family in spec.families.items():
        pilot_family = pilot_spec.families.get(state, family)
        if pilot_family.name != family.name:
            raise HslbaError(
                f"The state {state!r} has the family {family.name!r} in `model`, but "
                f"{pilot_family.name!r} in `pilot`. Use the same `family`."
            )
    options = {
        "chance": (spec.options.chance, pilot_spec.options.chance),
        "time_scale": (spec.time_scale, pilot_spec.time_scale),
    }
    for name, (value, pilot_value) in options.items():
        if value != pilot_value:
            raise HslbaError(
                f"`model` has {name}={value!r}, which differs from the pilot's. Build it with "
                f"{name}={pilot_value!r}."
            )


def _find_specified_coefficients(spec: Specification, values: Mapping[str, Any]) -> set[str]:
    """Return the names of the coefficients that `values` sets; a label sets its baseline."""
    layout = spec.coefficient_layout
    natural_values, coefficients = partition_values(spec, dict(values))
    is_specified = ~np.isnan(coefficients)
    for block in layout.select_blocks(CoefficientKind.BASELINE):
        is_specified[block.indices] |= block.state_parameter in natural_values
    return set(compress(layout.names, is_specified))
