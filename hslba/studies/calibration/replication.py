"""One simulated study: draws true values, simulates responses, fits and summarizes the fit."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hslba.engine.likelihood import Likelihood
from hslba.engine.simulation import Simulator
from hslba.inference.runner import run_inference
from hslba.inference.settings import InferenceSettings
from hslba.results.aggregation import compute_level_draws
from hslba.results.coefficient_datasets import convert_partial_correlations
from hslba.results.contraction import compute_coefficient_contraction, compute_parameter_contraction
from hslba.results.decoding import compute_mean_state_probabilities
from hslba.results.partitions import TrialPartition
from hslba.results.posterior_draws import PosteriorDraws, compute_thinning_indices
from hslba.specification.design.coefficient_blocks import CoefficientBlock, CoefficientKind
from hslba.specification.specification import Specification
from hslba.specification.user_values import ResolvedValues
from hslba.studies.calibration.true_values import sample_true_values
from hslba.studies.executors import SerializedModel
from hslba.utils.chain_statistics import compute_r_hat_and_ess

INTERVAL_PROBABILITIES = (0.5, 0.8, 0.9, 0.95)
RANKED_DRAW_COUNT = 99  # few enough that the thinned draws are nearly independent
_LOG_LIKELIHOOD = "log-likelihood"


class ReplicationTask(NamedTuple):
    """One study to simulate and fit; `settings.random_seed` is the seed of the whole run."""

    study_index: int
    values: Mapping[str, Any] | None
    settings: InferenceSettings


def _get_levels(spec: Specification) -> list[str]:
    """Return the levels at which the parameters are evaluated."""
    return ["population", "participant"] if len(spec.trials.participants) > 1 else ["population"]


def _is_effect(block: CoefficientBlock) -> bool:
    """Return whether zero is the null value of the block's coefficients, so that power applies."""
    if block.kind is CoefficientKind.BASELINE:
        return block.state_parameter is not None and block.state_parameter.parameter.held == 0
    return block.kind in (CoefficientKind.SLOPE, CoefficientKind.CORRELATION)


def build_quantity_table(spec: Specification) -> pd.DataFrame:
    """List the quantities that a study evaluates, in the order of the arrays in its outcome.

    Parameters
    ----------
    spec : Specification
        The model and its design.

    Returns
    -------
    pandas.DataFrame
        The columns `parameter` (a unique name), `level`, `label` (the name without the
        participant) and `is_effect`.
    """
    names = [str(state_parameter) for state_parameter in spec.designs]
    rows = [(name, "population", name, False) for name in names]
    if "participant" in _get_levels(spec):
        rows += [
            (f"{name} of {participant}", "participant", name, False)
            for name in names
            for participant in spec.trials.participants
        ]
    for block in spec.coefficient_layout.blocks:
        if block.kind is not CoefficientKind.GROUP_EFFECT:
            rows += [(name, "coefficients", name, _is_effect(block)) for name in block.names]
    rows.append((_LOG_LIKELIHOOD, _LOG_LIKELIHOOD, _LOG_LIKELIHOOD, False))
    return pd.DataFrame(rows, columns=["parameter", "level", "label", "is_effect"])


def _compute_true_values(spec: Specification, values: ResolvedValues) -> np.ndarray:
    """Return the (quantity,) values of the quantities at the generating `values`."""
    state_parameters = list(spec.designs)
    layout = spec.coefficient_layout
    cell_index = values.cell_index
    trial_values = np.array(
        [values.theta[cell_index.get_trial_theta_indices(item)] for item in state_parameters]
    )
    population_values = compute_level_draws(
        PosteriorDraws(spec, values.coefficients[None, None]),
        TrialPartition.from_columns(spec, "population"),
        state_parameters,
    ).values.ravel()
    # Values that replace a linear predictor are stored after the model's own cells.
    model_cell_count = spec.cell_design.cell_index.cell_count
    is_overridden = [
        cell_index.theta_indices[item][0] >= model_cell_count for item in state_parameters
    ]
    parts = [np.where(is_overridden, trial_values.mean(axis=1), population_values)]
    if "participant" in _get_levels(spec):
        averaging_matrix = TrialPartition.from_columns(spec, "participant").trial_averaging_matrix
        parts.append((trial_values @ averaging_matrix.T).ravel())
    coefficients = convert_partial_correlations(layout, values.coefficients)
    log_likelihoods = Likelihood(spec, values).compute_participant_log_likelihoods(values.theta)
    return np.concatenate([*parts, coefficients[: layout.non_group_count], [log_likelihoods.sum()]])


def _compute_quantity_draws(posterior: PosteriorDraws) -> tuple[np.ndarray, np.ndarray]:
    """Return (chain, draw, quantity) draws and (quantity,) contractions, without log-likelihood."""
    spec = posterior.spec
    state_parameters = list(spec.designs)
    layout = spec.coefficient_layout
    draws = []
    contractions = []
    for level in _get_levels(spec):
        partition = TrialPartition.from_columns(spec, level)
        level_draws = compute_level_draws(posterior, partition, state_parameters).values
        draws.append(level_draws.reshape(*posterior.shape, -1))
        contractions.append(
            compute_parameter_contraction(posterior, partition, state_parameters, level_draws)
        )
    non_group_coefficients = posterior.coefficients[..., : layout.non_group_count]
    draws.append(convert_partial_correlations(layout, non_group_coefficients))
    contractions.append(compute_coefficient_contraction(posterior))
    return np.concatenate(draws, axis=-1), np.concatenate(contractions, axis=None)


def run_replication(model: SerializedModel, task: ReplicationTask) -> dict[str, Any]:
    """Simulate and fit one study.

    Parameters
    ----------
    model : SerializedModel
        The model and its design.
    task : ReplicationTask
        The study's index, generating values and inference settings.

    Returns
    -------
    dict
        The study's outcome as JSON-compatible numbers and lists, keyed by the variable names of
        `calibrate`. If the fit raises, the keys are `truth` and `error`.
    """
    design_spec = model.get_specification()
    rng = np.random.default_rng([task.settings.random_seed, task.study_index])
    values = sample_true_values(design_spec, task.values, rng)
    simulated = Simulator(design_spec, values.cell_index)(values.theta[None], rng)
    is_included = ~design_spec.trials.responses.excluded
    spec = design_spec.with_responses(
        rt=np.where(is_included, simulated.rt[0], np.nan),
        correct=(simulated.correct[0] == 1) & is_included,
        is_observed=True,
    )
    settings = dataclasses.replace(task.settings, random_seed=int(rng.integers(2**31)))
    true_values = _compute_true_values(spec, values)
    outcome: dict[str, Any] = {"truth": true_values}
    try:
        outcome |= _fit_study(spec, settings, true_values, simulated.state[0])
    except Exception as error:  # recorded, since dropping a failed fit would bias the summary
        outcome["error"] = f"{type(error).__name__}: {error}"
    return {name: np.asarray(value).tolist() for name, value in outcome.items()}


def _fit_study(
    spec: Specification,
    settings: InferenceSettings,
    true_values: np.ndarray,
    true_states: np.ndarray,
) -> dict[str, Any]:
    """Fit `spec` and summarize it against (quantity,) true values and (trial,) true states."""
    likelihood = Likelihood(spec)
    inference_result = run_inference(likelihood, settings)
    posterior = PosteriorDraws(spec, inference_result.coefficients)
    draws, contractions = _compute_quantity_draws(posterior)
    flat_draws = draws.reshape(-1, draws.shape[-1])
    thinning_indices = compute_thinning_indices(posterior.draw_count, RANKED_DRAW_COUNT)
    thinned_posterior = posterior.select_draws(thinning_indices)
    log_likelihoods = np.array(
        [
            likelihood.compute_participant_log_likelihoods(theta).sum()
            for theta in spec.cell_design.compute_theta(thinned_posterior.flat_coefficients)
        ]
    )
    # The last column is the lapse probability.
    decoded_states = compute_mean_state_probabilities(thinned_posterior)[:, :-1].argmax(axis=1)
    outcome = {
        "estimate": np.append(flat_draws.mean(axis=0), log_likelihoods.mean()),
        "state_agreement": np.mean(decoded_states == true_states),
    }
    if posterior.is_point_estimate:
        if not np.all(inference_result.statistics.get("converged", True)):
            outcome["error"] = "MAP optimization did not converge."
        return outcome

    quantiles = np.array([[(1 - mass) / 2, (1 + mass) / 2] for mass in INTERVAL_PROBABILITIES]).T
    lower, upper = np.concatenate(
        [
            np.quantile(flat_draws, quantiles, axis=0),
            np.quantile(log_likelihoods[:, None], quantiles, axis=0),
        ],
        axis=-1,
    )
    ranked_draws = np.column_stack([flat_draws[thinning_indices], log_likelihoods])
    ranks = (ranked_draws < true_values).sum(axis=0)
    r_hat, ess = compute_r_hat_and_ess(draws)
    return outcome | {
        "sd": np.append(flat_draws.std(axis=0, ddof=1), log_likelihoods.std(ddof=1)),
        "lower": lower.T,
        "upper": upper.T,
        "rank": np.where(np.isnan(true_values), np.nan, ranks),
        "contraction": np.append(contractions, np.nan),
        "r_hat": np.nanmax(r_hat),
        "ess_bulk": np.nanmin(ess),
        "divergences": int(inference_result.statistics["diverging"].sum()),
    }
