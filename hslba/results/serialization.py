"""A fit as one netCDF file: ArviZ's groups, and a group that holds the model and its data."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from hslba.errors import DataError, HslbaError, HslbaWarning, PriorError
from hslba.families import FAMILIES, Family, identity
from hslba.results.data_serialization import deserialize_data, serialize_data
from hslba.results.migration import migrate_data, migrate_model
from hslba.results.posterior_draws import DIGEST_ATTRIBUTE, PosteriorDraws
from hslba.specification.design.coefficient_blocks import CoefficientKind
from hslba.specification.formula.formula import Formula
from hslba.specification.options import ModelOptions
from hslba.specification.priors.prior import Prior
from hslba.specification.priors.resolver import CORRELATION_KEY, NATURAL_SCALE_KEY
from hslba.specification.specification import Specification, build_specification
from hslba.specification.trials.column_parsing import find_matching_columns
from hslba.utils.atomic_io import PathLike, write_netcdf

FORMAT_VERSION = 2
MODEL_GROUP = "hslba_model"


def get_resolved_priors(spec: Specification) -> dict[str, Any]:
    """Return every prior, defaults included, in the form of `Model`'s argument `priors`."""
    layout = spec.coefficient_layout
    priors: dict[str, Any] = {}
    for block in layout.select_blocks(
        CoefficientKind.BASELINE, CoefficientKind.SLOPE, CoefficientKind.GROUP_EFFECT
    ):
        term = block.term if block.link is identity else NATURAL_SCALE_KEY
        priors.setdefault(str(block.state_parameter), {})[term] = block.prior
    if layout.correlation_block is not None:
        priors[CORRELATION_KEY] = layout.correlation_block.prior
    return priors


def _encode_json_value(value: Any) -> Any:
    """Convert a `Prior` or a NumPy scalar to a type that `json` can write."""
    if isinstance(value, Prior):
        return {"distribution": value.name, **value.args}
    if isinstance(value, np.generic):
        return value.item()
    raise HslbaError(f"Cannot save {value!r}: the model's options must be strings or numbers.")


def decode_priors(value: Any) -> Any:
    """Convert each object with the key "distribution" in parsed JSON to a `Prior`, recursively."""
    if not isinstance(value, Mapping):
        return value
    entries = {key: decode_priors(item) for key, item in value.items()}
    if isinstance(entries.get("distribution"), str):
        if "name" in entries:
            raise PriorError("A prior's distribution goes under 'distribution', not 'name'.")
        return Prior(entries.pop("distribution"), **entries)
    return entries


def serialize_model(spec: Specification) -> str:
    """Return the formula, options and resolved priors as JSON, with families by name."""
    family_names = {state: family.name for state, family in spec.families.items()}
    model = {
        "formula": spec.formula.texts,
        "options": vars(spec.options)
        | {"family": family_names, "priors": get_resolved_priors(spec)},
        "own_families": [
            family.name for family in spec.families.values() if not family.is_built_in
        ],
    }
    return json.dumps(model, default=_encode_json_value)


def deserialize_model(
    model_json: str, data: pd.DataFrame, families: Iterable[Family]
) -> Specification:
    """Rebuild a specification from the output of `serialize_model`.

    Parameters
    ----------
    model_json
        The serialized model.
    data
        The model's trials.
    families
        The custom families that the model names.

    Returns
    -------
    Specification
        The model, built without repeating the warnings of its first construction.
    """
    model = json.loads(model_json)
    custom_families = {family.name: family for family in families}
    # Built-in families stay names: a `Family` holds functions that `pickle` cannot serialize.
    families_by_name: dict[str, str | Family] = {name: name for name in FAMILIES}
    for name in model["own_families"]:
        if name not in custom_families:
            raise HslbaError(
                f"This fit uses your own family {name!r}. Pass it: load(path, families=[...])."
            )
        families_by_name[name] = custom_families[name]
    options = model["options"]
    options["family"] = {state: families_by_name[name] for state, name in options["family"].items()}
    options["priors"] = decode_priors(options["priors"])
    with warnings.catch_warnings(action="ignore", category=HslbaWarning):
        return build_specification(Formula(*model["formula"]), data, ModelOptions(**options))


def select_saved_columns(spec: Specification) -> pd.DataFrame:
    """Return the columns that the model uses or that `keep_columns` names, in the data's order."""
    data = spec.trials.data
    options = spec.options
    names = [
        *spec.trials.responses.columns,
        *spec.input_columns,
        *options.sequence,
        *options.categorical,
        *options.keep_columns,
        *(options.participant, options.trial, options.exclude),
    ]
    saved_columns = {
        column for name in names if name is not None for column in find_matching_columns(data, name)
    }
    return data.loc[:, [column in saved_columns for column in data.columns]]


def save_fit(posterior: PosteriorDraws, path: PathLike) -> None:
    """Write `posterior.idata`, the model and the saved columns of its data to `path` atomically."""
    assert posterior.idata is not None
    spec = posterior.spec
    model_json = serialize_model(spec)
    stream = serialize_data(select_saved_columns(spec))
    tree = posterior.idata.copy()
    try:  # repeats the steps of `load_fit`, so that no file is written that it would reject
        restored = deserialize_model(model_json, deserialize_data(stream), spec.families.values())
        _attach_draws(restored, tree.copy())
    except HslbaError as error:
        raise HslbaError(
            f"Cannot save {os.fspath(path)!r}, because the model cannot be rebuilt from its saved "
            f"form. Convert its columns to numbers, strings or categoricals. {error}"
        ) from None
    tree[MODEL_GROUP] = xr.Dataset(
        {"data": ("byte", np.frombuffer(stream, np.uint8))}, attrs={"model": model_json}
    )
    tree.attrs["hslba_format"] = FORMAT_VERSION
    write_netcdf(tree, path)


def _attach_draws(spec: Specification, tree: xr.DataTree) -> None:
    """Give the draws in `tree` the digest of `spec`, and raise if their variables do not match it.

    The file itself ties the draws to the model. A stored digest is not compared, because it can
    change with the platform's rounding and with the version of Python.
    """
    if "posterior" in tree.children:
        stored_digest = tree["posterior"].attrs.get(DIGEST_ATTRIBUTE)
        for name, group in tree.children.items():
            if name == "posterior" or group.attrs.get(DIGEST_ATTRIBUTE, "") == stored_digest:
                group.attrs[DIGEST_ATTRIBUTE] = spec.digest
    PosteriorDraws.from_inference_data(spec, tree)


def load_fit(path: PathLike, families: Iterable[Family]) -> tuple[Specification, xr.DataTree]:
    """Read a file that `save_fit` wrote.

    Parameters
    ----------
    path
        The netCDF file.
    families
        The custom families that the model names.

    Returns
    -------
    spec : Specification
        The model.
    idata : xarray.DataTree
        The saved groups, without that of the model.

    Raises
    ------
    DataError
        If the file is missing, damaged, not a saved fit, or in a newer format.
    """
    file_path = Path(path).expanduser()
    if not file_path.is_file():
        raise DataError(f"No file {str(path)!r}.")
    try:
        tree = xr.load_datatree(file_path, engine="h5netcdf")
    except Exception as error:  # the HDF5 libraries raise many unrelated exception types
        raise DataError(
            f"{str(path)!r} is not a saved fit, or is truncated or damaged ({error})."
        ) from None
    format_version = tree.attrs.pop("hslba_format", None)
    if not isinstance(format_version, int | np.integer):
        raise DataError(f"{str(path)!r} is a netCDF file, but not one that hslba saved.")
    if format_version > FORMAT_VERSION:
        raise DataError(
            f"{str(path)!r} is in format {format_version}; this version of hslba reads formats up "
            f"to {FORMAT_VERSION}. Upgrade hslba."
        )
    try:
        stream = tree[MODEL_GROUP]["data"].to_numpy().tobytes()
        model_json = tree[MODEL_GROUP].attrs["model"]
        if format_version == 1:
            spec = deserialize_model(migrate_model(model_json), migrate_data(stream), families)
        else:
            spec = deserialize_model(model_json, deserialize_data(stream), families)
    except HslbaError:
        raise
    except (LookupError, OSError, TypeError, ValueError, pa.ArrowException) as error:
        raise DataError(f"The model in {str(path)!r} is damaged ({error!r}).") from None
    del tree[MODEL_GROUP]
    _attach_draws(spec, tree)
    return spec, tree
