"""Simulates and fits many studies of one design, for calibration, recovery and power."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hslba.errors import HslbaWarning
from hslba.inference.settings import InferenceSettings
from hslba.results.coefficient_datasets import make_coordinate_array
from hslba.results.posterior_draws import ModelLike
from hslba.specification.specification import Specification
from hslba.specification.user_values import resolve_values
from hslba.studies.calibration.checkpoints import Checkpoint, build_fingerprint
from hslba.studies.calibration.pilot import build_study_values, read_pilot_draws
from hslba.studies.calibration.replication import (
    INTERVAL_PROBABILITIES,
    RANKED_DRAW_COUNT,
    ReplicationTask,
    build_quantity_table,
    run_replication,
)
from hslba.studies.executors import SerializedModel, run_tasks
from hslba.utils.arguments import require_count
from hslba.utils.atomic_io import PathLike
from hslba.utils.formatting import format_list

#: The dimensions of each numeric entry in one study's outcome.
_OUTCOME_DIMS = {
    **dict.fromkeys(["truth", "estimate", "sd", "rank", "contraction"], ("parameter",)),
    **dict.fromkeys(["lower", "upper"], ("parameter", "interval")),
    **dict.fromkeys(["r_hat", "ess_bulk", "divergences", "state_agreement"], ()),
}


def calibrate(
    model: ModelLike,
    n: int,
    values: Mapping[str, Any] | None = None,
    executor: Any = None,
    checkpoint: PathLike | None = None,
    random_seed: int | None = None,
    progressbar: bool = True,
    pilot: tuple[ModelLike, xr.DataTree] | None = None,
    **fit: Any,
) -> xr.Dataset:
    """Simulate and fit `n` studies on the model's design, and record estimates and true values.

    Parameters
    ----------
    model : Model
        The model and its design. Observed responses, if any, are ignored.
    n : int
        The number of studies.
    values : mapping, optional
        True values, as in `Model.simulate`. Unspecified values are drawn for each study, from
        `pilot` or else from the prior.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the fits. The default is one local process per core.
    checkpoint : path-like, optional
        A directory that stores each finished study, so that repeating the call resumes the run.
    random_seed : int, optional
        The same seed gives the same result on any executor.
    progressbar : bool
        Whether to show a progress bar.
    pilot : (Model, xarray.DataTree), optional
        A fit of a pilot study. Each study takes its population-level coefficients from one of the
        posterior draws, except those in `values`, and has new participants.
    **fit
        Arguments of `Model.fit`, applied to each study.

    Returns
    -------
    xarray.Dataset
        By `study` and `parameter`: `truth`, `estimate`, `sd`, `lower` and `upper` (also by
        `interval`), `rank`, `z_score` and `contraction`. By `study`: `r_hat`, `ess_bulk`,
        `divergences`, `state_agreement`, `switched`, `failed` and `error`.
    """
    spec = model.spec
    require_count("n", n)
    if isinstance(values, pd.Series):
        values = values.to_dict()
    settings = InferenceSettings.from_arguments(
        **{"cores": 1, **fit}, random_seed=random_seed, progressbar=False
    ).apply_model_defaults(spec)
    # Also validates `values` before any worker starts.
    example_theta = resolve_values(spec, values, np.random.default_rng(0)).theta
    pilot_draws = None if pilot is None else read_pilot_draws(spec, pilot, values)
    serialized_model = SerializedModel.from_specification(spec)

    outcomes = {}
    store = None
    if checkpoint is not None:
        fingerprint = build_fingerprint(
            spec, serialized_model, values, example_theta, pilot_draws, settings
        )
        store = Checkpoint(
            checkpoint, fingerprint, settings.random_seed, is_seed_explicit=random_seed is not None
        )
        settings = dataclasses.replace(settings, random_seed=store.seed)
        outcomes = store.load_outcomes(n)

    tasks = [
        ReplicationTask(
            index, build_study_values(values, pilot_draws, settings.random_seed, index), settings
        )
        for index in range(n)
        if index not in outcomes
    ]
    progress_label = "Studies" if progressbar else None
    for task_index, outcome in run_tasks(
        run_replication, serialized_model, tasks, executor, progress_label
    ):
        study_index = tasks[task_index].study_index
        outcomes[study_index] = outcome
        if store is not None:
            store.save_outcome(study_index, outcome)

    result = _build_result_dataset(spec, [outcomes[index] for index in range(n)])
    if failure_count := int(result["failed"].sum()):
        distinct_errors = dict.fromkeys(filter(None, result["error"].to_numpy()))
        warnings.warn(
            f"{failure_count} of {n} fits failed: {format_list(distinct_errors, 2)}",
            HslbaWarning,
            stacklevel=2,
        )
    return result.assign_attrs(
        formula=repr(spec.formula),
        simulated_from="pilot" if pilot is not None else "values" if values else "prior",
        inference_method=settings.inference_method,
        random_seed=str(settings.random_seed),
        ranked_draws=min(RANKED_DRAW_COUNT, settings.draws * settings.chains),
    )


def _build_result_dataset(spec: Specification, outcomes: list[dict[str, Any]]) -> xr.Dataset:
    """Stack the studies' outcomes, with NaN for the entries that a study lacks."""
    parameter_coords = {
        name: ("parameter", make_coordinate_array(column))
        for name, column in build_quantity_table(spec).items()
    }
    result = xr.Dataset(coords=parameter_coords).assign_coords(
        study=np.arange(len(outcomes)), interval=list(INTERVAL_PROBABILITIES)
    )
    for name, dims in _OUTCOME_DIMS.items():
        missing = np.full([result.sizes[dim] for dim in dims], np.nan)
        stacked = np.array([outcome.get(name, missing) for outcome in outcomes], float)
        result[name] = (("study", *dims), stacked)
    result["z_score"] = (result["estimate"] - result["truth"]) / result["sd"]
    # Label switching as Kucharský et al. (2021) define it for two states: decoding below chance.
    result["switched"] = result["state_agreement"] < 1 / len(spec.states)
    result["error"] = ("study", np.array([outcome.get("error", "") for outcome in outcomes]))
    result["failed"] = result["error"] != ""
    return result
