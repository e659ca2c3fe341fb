"""Prior and posterior predictive simulation."""

import numpy as np
import pandas as pd
import xarray as xr

from hslba.engine.simulation import SimulatedTrials, Simulator
from hslba.results.inference_data import (
    ROW,
    build_observed_dataset,
    build_parameter_dataset,
    build_response_dataset,
    get_included_rows,
)
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.specification import Specification
from hslba.specification.user_values import sample_missing_coefficients


def simulate_draws(
    posterior: PosteriorDraws, seed: int, trial_indices: np.ndarray | None = None
) -> SimulatedTrials:
    """Simulate states and responses once for each draw, not conditioned on the observed trials.

    Parameters
    ----------
    posterior
        The draws.
    seed
        The random seed. The result does not depend on the number of cores.
    trial_indices
        Shape (trial,): the trials to return; by default all.

    Returns
    -------
    SimulatedTrials
        Arrays with shape (draw, trial), with response times in seconds.
    """
    simulator = Simulator(posterior.spec)
    trial_count = len(posterior.spec.trials)
    is_identity = trial_indices is None or np.array_equal(trial_indices, np.arange(trial_count))
    result = SimulatedTrials.from_shape(
        posterior.draw_count, trial_count if trial_indices is None else trial_indices.size
    )

    def simulate_chunk(chunk: slice, theta: np.ndarray) -> None:
        simulated = simulator(theta, np.random.default_rng([seed, chunk.start]))
        for output, values in zip(result, simulated, strict=True):
            output[chunk] = values if is_identity else values[:, trial_indices]

    list(posterior.map_chunks(simulate_chunk))
    return result


def build_predictive_dataset(posterior: PosteriorDraws, seed: int) -> xr.Dataset:
    """Simulate the included trials as an ArviZ predictive group, in the unit of the data."""
    spec = posterior.spec
    rows = get_included_rows(spec)
    simulated = simulate_draws(posterior, seed, spec.trials.row_to_trial[rows])
    state, rt, correct = (values.reshape(*posterior.shape, -1) for values in simulated)
    description = "simulated state, not conditioned on the observed responses"
    state_coordinate = ("chain", "draw", ROW), state, {"long_name": description}
    dataset = build_response_dataset(spec, rt, correct)
    dataset = dataset.assign_coords({**posterior.coords, "simulated_state_index": state_coordinate})
    return dataset.assign_attrs(random_seed=str(seed))


def sample_prior(spec: Specification, draw_count: int, seed: int) -> PosteriorDraws:
    """Sample one chain of `draw_count` coefficient vectors from the prior."""
    layout = spec.coefficient_layout
    missing = np.full((draw_count, layout.coefficient_count), np.nan)
    coefficients = sample_missing_coefficients(layout, missing, np.random.default_rng(seed))
    return PosteriorDraws(spec, coefficients[None])


def sample_prior_predictive(spec: Specification, draw_count: int, seed: int) -> xr.DataTree:
    """Sample the groups `prior` and `prior_predictive`, and add `observed_data` if there is any."""
    prior = sample_prior(spec, draw_count, seed)
    groups = {
        "prior": build_parameter_dataset(prior).assign_attrs(model_digest=spec.digest),
        "prior_predictive": build_predictive_dataset(prior, seed + 1),
    }
    if spec.trials.responses.is_observed:
        groups["observed_data"] = build_observed_dataset(spec)
    return xr.DataTree.from_dict(groups)


def transfer_to_new_data(
    posterior: PosteriorDraws, data: pd.DataFrame, seed: int
) -> PosteriorDraws:
    """Map the draws to the coefficient layout of another design.

    Parameters
    ----------
    posterior
        The draws of the fitted model.
    data
        The new design, whose grouping factors may have new levels.
    seed
        The random seed for the effects of new levels, which are sampled from their group.

    Returns
    -------
    PosteriorDraws
        Draws of the same model on `data`.
    """
    new_spec = posterior.spec.with_data(data)
    new_layout = new_spec.coefficient_layout
    fitted_layout = posterior.spec.coefficient_layout
    fitted_coefficients = posterior.flat_coefficients
    non_group_count = fitted_layout.non_group_count
    known_coefficients = np.full((posterior.draw_count, new_layout.coefficient_count), np.nan)
    known_coefficients[:, :non_group_count] = fitted_coefficients[:, :non_group_count]
    for key, new_factor in new_layout.grouping_factors.items():
        fitted_factor = fitted_layout.grouping_factors[key]
        level_indices = fitted_factor.levels.astype(str).get_indexer(new_factor.levels.astype(str))
        is_fitted = level_indices >= 0
        source_indices = np.array(fitted_factor.effect_indices)[:, level_indices[is_fitted]]
        target_indices = np.array(new_factor.effect_indices)[:, is_fitted]
        known_coefficients[:, target_indices] = fitted_coefficients[:, source_indices]
    rng = np.random.default_rng([seed, 0, 1])  # distinct from the streams of `simulate_draws`
    coefficients = sample_missing_coefficients(new_layout, known_coefficients, rng)
    return PosteriorDraws(new_spec, coefficients.reshape(*posterior.shape, -1), posterior.idata)
