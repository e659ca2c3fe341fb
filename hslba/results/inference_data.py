"""Draws and observed data as the groups that ArviZ expects."""

import json
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from hslba.inference.result import InferenceResult
from hslba.inference.settings import InferenceSettings
from hslba.results.coefficient_datasets import build_coefficient_dataset, make_coordinate_array
from hslba.results.partitions import TrialPartition
from hslba.results.posterior_draws import PosteriorDraws
from hslba.results.state_statistics import compute_state_statistics
from hslba.specification.parameters.state_parameters import PI, SWITCH
from hslba.specification.specification import Specification

ROW = "row"  # the dimension of trials; its coordinate is the row position in the data
# The one data variable of `observed_data`, `log_likelihood` and the predictive groups. By default
# ArviZ plots every data variable, and requires a log-likelihood of the same name for each.
RESPONSE_VARIABLE = "log_rt"
_VERSIONED_LIBRARIES = ("hslba", "nutpie", "pymc", "numba", "arviz", "formulae")


def get_included_rows(spec: Specification) -> np.ndarray:
    """Return the row positions in the data of the trials that are not excluded."""
    return np.flatnonzero(~spec.trials.responses.excluded[spec.trials.row_to_trial])


def build_response_dataset(spec: Specification, rt: np.ndarray, correct: np.ndarray) -> xr.Dataset:
    """Build a dataset of observed or simulated responses, in the unit of the data.

    Parameters
    ----------
    spec
        The model.
    rt, correct
        Shape (included row,) or (chain, draw, included row). `rt` is in seconds, NaN for a timeout.

    Returns
    -------
    xarray.Dataset
        The data variable `log_rt`, with the coordinates `rt` and `correct`. The log scale keeps the
        heavy tail of simulated times from dominating an axis. A timeout's `log_rt` is that of its
        deadline, so that ArviZ treats timeouts as ties and not as missing values.
    """
    rows = get_included_rows(spec)
    deadline = spec.trials.responses.deadline[spec.trials.row_to_trial[rows]]
    units_per_second = spec.options.units_per_second
    if units_per_second != 1:  # avoids a copy of all draws
        rt = rt * units_per_second
    log_rt = np.fmin(rt, deadline * units_per_second, dtype=np.float32)
    np.log(log_rt, out=log_rt)
    dims = ("chain", "draw", ROW)[-rt.ndim :]
    unit = spec.options.rt_unit
    return xr.Dataset(
        {RESPONSE_VARIABLE: (dims, log_rt, {"units": f"log({unit})"})},
        {ROW: rows, "rt": (dims, rt, {"units": unit}), "correct": (dims, correct)},
    )


def build_observed_dataset(spec: Specification) -> xr.Dataset:
    """Build ArviZ's group `observed_data`."""
    responses = spec.trials.responses
    trial_indices = spec.trials.row_to_trial[get_included_rows(spec)]
    correct = responses.correct[trial_indices].astype(np.int8)
    return build_response_dataset(spec, responses.rt[trial_indices], correct)


def build_parameter_dataset(posterior: PosteriorDraws) -> xr.Dataset:
    """Build a dataset of each participant's natural-scale parameters, then the coefficients."""
    spec = posterior.spec
    names = dict.fromkeys(
        entry.parameter.name for entry in spec.state_parameters if entry.is_estimated
    )
    # A parameter that is estimated in any state is reported for all of its states.
    reported = [entry for entry in spec.state_parameters if entry.parameter.name in names]
    partition = TrialPartition.from_columns(spec, "participant")
    values = np.moveaxis(partition.compute_parameter_draws(posterior, reported), 2, -1)
    dims = ("chain", "draw", "participant")
    coords = {
        **posterior.coords,
        "participant": make_coordinate_array(spec.trials.participants),
        "state": make_coordinate_array(spec.states),
    }
    variables: dict[str, Any] = {}
    for name in names:
        indices = [i for i, entry in enumerate(reported) if entry.parameter.name == name]
        parameter = reported[indices[0]].parameter
        states = [reported[i].state for i in indices]
        draws = values[..., indices]
        if parameter is PI:  # the last state's probability is the remainder
            draws = np.concatenate([draws, 1 - draws.sum(-1, keepdims=True)], -1)
            states = list(spec.states)
        if states == [None]:
            variables[name] = (dims, draws[..., 0])
            continue
        if states == list(spec.states):
            state_dim = "state"
        else:
            state_dim = "route" if parameter is SWITCH else f"{name}_state"
        variables[name] = ((*dims, state_dim), draws)
        coords[state_dim] = make_coordinate_array(states)
    coefficients = build_coefficient_dataset(spec.coefficient_layout, posterior.coefficients)
    dataset = xr.Dataset(variables, coords).merge(coefficients)
    return dataset.assign_attrs(formula=repr(spec.formula))


def build_inference_data(
    posterior: PosteriorDraws,
    result: InferenceResult,
    settings: InferenceSettings,
    elapsed_seconds: float,
) -> xr.DataTree:
    """Build the tree that `Model.fit` returns.

    Parameters
    ----------
    posterior
        The draws.
    result
        The output of inference, for its sampler statistics.
    settings
        The settings of the run, stored as attributes.
    elapsed_seconds
        The duration of the run.

    Returns
    -------
    xarray.DataTree
        The groups `posterior`, `sample_stats` and `observed_data`.
    """
    spec = posterior.spec
    dataset = build_parameter_dataset(posterior)
    if len(spec.states) > 1:
        partition = TrialPartition.from_columns(spec, "participant")
        for name, draws in compute_state_statistics(posterior, partition).items():
            dataset[name] = (("chain", "draw", "participant", "state"), draws.swapaxes(2, 3))
    dataset.attrs |= {
        "model_digest": spec.digest,
        "inference_method": settings.inference_method,
        "random_seed": str(settings.random_seed),
        "tuning_steps": settings.tune,
        "sampler_options": json.dumps(settings.sampler_options, default=str),
        "sampling_time": elapsed_seconds,
        **{f"{name}_version": version(name) for name in _VERSIONED_LIBRARIES},
    }
    groups = {
        "posterior": dataset,
        "sample_stats": result.statistics,
        "observed_data": build_observed_dataset(spec),
    }
    return xr.DataTree.from_dict(groups)
