"""K-fold cross-validation over blocks of consecutive trials."""

import dataclasses
import json
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from hslba.diagnostics.sampler_checks import MAX_PARTICIPANT_R_HAT
from hslba.engine.likelihood import Likelihood
from hslba.errors import HslbaError, HslbaWarning
from hslba.inference.runner import run_inference
from hslba.inference.samplers import DEFAULT_INFERENCE_METHOD
from hslba.inference.settings import InferenceSettings
from hslba.results.decoding import compute_pointwise_log_likelihood
from hslba.results.inference_data import get_included_rows
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.specification import Specification
from hslba.studies.comparison.clusters import select_longest_sequences
from hslba.studies.executors import SerializedModel, run_tasks
from hslba.utils.chain_statistics import compute_r_hat_and_ess


class FoldTask(NamedTuple):
    """One refit without the held-out trials."""

    held_out_mask: np.ndarray  # (trial,)
    settings: InferenceSettings


class FoldResult(NamedTuple):
    """The predictive performance and convergence of one refit."""

    log_predictive_densities: np.ndarray  # (held-out trial,): log p(trial | earlier trials)
    max_r_hat: float


def assign_folds(specs: Sequence[Specification], fold_count: int) -> np.ndarray:
    """Split every sequence into `fold_count` blocks of consecutive trials, one for each fold.

    Parameters
    ----------
    specs : sequence of Specification
        Models of the same rows. The sequences are those of the model with the fewest.
    fold_count : int
        The number of folds.

    Returns
    -------
    numpy.ndarray, shape (row,)
        Each row's fold index, or -1 if the row is excluded.
    """
    trials = select_longest_sequences(specs)
    sequence_starts = np.flatnonzero(trials.is_sequence_start)
    sequence_lengths = np.diff(sequence_starts, append=len(trials))
    sequence_index = np.cumsum(trials.is_sequence_start) - 1
    index_in_sequence = np.arange(len(trials)) - sequence_starts[sequence_index]
    block_index = index_in_sequence * fold_count // sequence_lengths[sequence_index]
    # The rotation distributes first trials, and sequences shorter than `fold_count`, over folds.
    rotated_block_index = (block_index + sequence_index) % fold_count
    trial_to_fold = np.where(trials.responses.excluded, -1, rotated_block_index)
    nonempty_count = np.unique(trial_to_fold[trial_to_fold >= 0]).size
    if nonempty_count < fold_count:
        raise HslbaError(
            f"There are too few trials for {fold_count} folds: only {nonempty_count} would "
            "contain a trial. Reduce `folds`."
        )
    return trial_to_fold[trials.row_to_trial]


def _evaluate_fold(model: SerializedModel, task: FoldTask) -> FoldResult:
    """Refit without the held-out trials and score each given all earlier trials."""
    full_spec = model.get_specification()
    responses = full_spec.trials.responses
    training_spec = full_spec.with_responses(
        excluded=responses.excluded | task.held_out_mask,
        rt=np.where(task.held_out_mask, np.nan, responses.rt),
    )
    coefficients = run_inference(Likelihood(training_spec), task.settings).coefficients
    posterior = PosteriorDraws(full_spec, coefficients)
    log_likelihoods = compute_pointwise_log_likelihood(
        posterior, "ahead", np.flatnonzero(task.held_out_mask)
    )
    log_predictive_densities = scipy.special.logsumexp(
        log_likelihoods, axis=(0, 1), b=1 / posterior.draw_count
    )
    non_group_count = full_spec.coefficient_layout.non_group_count
    r_hat, _ = compute_r_hat_and_ess(coefficients[..., :non_group_count])
    return FoldResult(log_predictive_densities, float(np.nanmax(r_hat)))


def _read_inference_settings(posterior: PosteriorDraws, seed: int) -> InferenceSettings:
    """Return single-core settings that otherwise match those recorded with `posterior`."""
    assert posterior.idata is not None
    attrs = posterior.idata["posterior"].attrs
    chain_count, draws_per_chain = posterior.shape
    settings = InferenceSettings.from_arguments(
        draws=draws_per_chain,
        tune=attrs.get("tuning_steps"),
        chains=chain_count,
        cores=1,
        random_seed=seed,
        progressbar=False,
        inference_method=attrs.get("inference_method", DEFAULT_INFERENCE_METHOD),
        **json.loads(attrs.get("sampler_options", "{}")),
    )
    return settings.apply_model_defaults(posterior.spec)


def cross_validate(
    model_name: str,
    posterior: PosteriorDraws,
    row_to_fold: np.ndarray,
    executor: Any,
    seed: int,
    progressbar: bool,
) -> np.ndarray:
    """Refit a model once for each fold and score the held-out trials.

    Parameters
    ----------
    model_name : str
        The model's name in warnings and on the progress bar.
    posterior : PosteriorDraws
        The fit to all trials; the refits use its sampler settings.
    row_to_fold : numpy.ndarray, shape (row,)
        The result of `assign_folds`.
    executor : concurrent.futures.Executor, distributed.Client or None
        As in `run_tasks`.
    seed : int
        Each refit uses `seed` plus its fold index.
    progressbar : bool
        Whether to show a progress bar.

    Returns
    -------
    numpy.ndarray, shape (included row,)
        Each trial's log predictive density given the earlier trials.
    """
    spec = posterior.spec
    settings = _read_inference_settings(posterior, seed)
    trial_to_fold = row_to_fold[spec.trials.trial_to_row]
    tasks = [
        FoldTask(trial_to_fold == index, dataclasses.replace(settings, random_seed=seed + index))
        for index in range(trial_to_fold.max() + 1)
    ]
    model = SerializedModel.from_specification(spec)
    progress_label = model_name if progressbar else None
    results = dict(run_tasks(_evaluate_fold, model, tasks, executor, progress_label))

    max_r_hat = max(result.max_r_hat for result in results.values())
    if max_r_hat > MAX_PARTICIPANT_R_HAT:
        warnings.warn(
            f"A refit of {model_name!r} has not converged (R-hat = {max_r_hat:.2f}; "
            f"maximum {MAX_PARTICIPANT_R_HAT}).",
            HslbaWarning,
            stacklevel=3,
        )
    log_densities = np.full(len(spec.trials), np.nan)
    for index, task in enumerate(tasks):
        log_densities[task.held_out_mask] = results[index].log_predictive_densities
    return log_densities[spec.trials.row_to_trial[get_included_rows(spec)]]
