"""Draws, state probabilities and simulations of a fit, cached across its figures."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr

from hslba.engine.simulation import SimulatedTrials, Simulator
from hslba.errors import HslbaError
from hslba.results.aggregation import compute_level_draws
from hslba.results.decoding import compute_mean_state_probabilities
from hslba.results.partitions import TrialPartition
from hslba.results.posterior_draws import ModelLike, PosteriorDraws
from hslba.results.predictions import simulate_draws
from hslba.results.state_statistics import list_state_labels
from hslba.specification.specification import Specification

RANDOM_SEED = 0  # fixed, so that a figure depends only on the fit
INTERVAL_QUANTILES = 0.05, 0.5, 0.95
_TARGET_SIMULATED_TRIAL_COUNT = 2_000_000
_MIN_SIMULATION_COUNT = 50
_MAX_SIMULATION_COUNT = 1000
_MAX_DECODING_DRAW_COUNT = 200

#: (draw, subset) arrays by parameter name.
type ParameterDraws = dict[str, np.ndarray]


def compute_quantiles(
    values: np.ndarray, probabilities: tuple[float, ...], axis: int = 0
) -> np.ndarray:
    """Compute `np.nanquantile` without its Python loop or its warning for all-NaN slices.

    Parameters
    ----------
    values
        An array of any shape; NaN is ignored.
    probabilities
        Probabilities from 0 to 1.
    axis
        The axis of `values` to reduce.

    Returns
    -------
    numpy.ndarray
        (probability, ...) linearly interpolated quantiles; NaN for an all-NaN slice.
    """
    sorted_values = np.sort(np.moveaxis(values, axis, -1))
    last_index = np.maximum((~np.isnan(sorted_values)).sum(axis=-1, keepdims=True) - 1, 0)
    fractional_index = last_index * np.array(probabilities)
    lower = np.take_along_axis(sorted_values, np.floor(fractional_index).astype(int), -1)
    upper = np.take_along_axis(sorted_values, np.ceil(fractional_index).astype(int), -1)
    return np.moveaxis(lower + (upper - lower) * (fractional_index % 1), -1, 0)


def compute_estimated_draws(
    posterior: PosteriorDraws, level: str, include_state_statistics: bool = True
) -> ParameterDraws:
    """Compute natural-scale draws of every estimated parameter.

    Parameters
    ----------
    posterior
        Posterior or prior draws of the coefficients.
    level
        "population" or "participant".
    include_state_statistics
        Whether to add the occupancy and the dwell time of each state, if there are several.

    Returns
    -------
    dict
        (draw, subset) arrays by parameter name; the population level has one subset.
    """
    spec = posterior.spec
    partition = TrialPartition.from_columns(spec, level)
    estimated = [parameter for parameter in spec.state_parameters if parameter.is_estimated]
    has_statistics = include_state_statistics and len(spec.states) > 1
    state_labels = list_state_labels(spec.states) if has_statistics else []
    return compute_level_draws(posterior, partition, estimated, state_labels).to_dict()


@dataclass(frozen=True, eq=False)
class PlotData:
    """Lazily computed inputs of the figures of one fit, with times in the data's `rt_unit`.

    Every `plot_*` function accepts an instance as `model`, so a report computes each input once.
    """

    posterior: PosteriorDraws

    @classmethod
    def from_model(cls, model: ModelLike, idata: xr.DataTree) -> Self:
        """Wrap the fit `idata` of `model`, or return `model` if it is already an instance."""
        if not hasattr(model, "spec"):
            raise HslbaError(
                f"`model` must be a Model; got {type(model).__name__}. "
                "Pass the model first and `idata` second."
            )
        if isinstance(model, cls):
            return model
        return cls(PosteriorDraws.from_inference_data(model.spec, idata))

    @property
    def spec(self) -> Specification:
        """The model's specification."""
        return self.posterior.spec

    @cached_property
    def participant_draws(self) -> ParameterDraws:
        """(draw, participant) values of each estimated parameter and state statistic."""
        return compute_estimated_draws(self.posterior, "participant")

    @cached_property
    def population_draws(self) -> ParameterDraws:
        """(draw, 1) values of each estimated parameter and state statistic."""
        return compute_estimated_draws(self.posterior, "population")

    @cached_property
    def state_probabilities(self) -> np.ndarray:
        """(trial, state) smoothed probabilities, averaged over the posterior."""
        thinned_posterior = self.posterior.thin(_MAX_DECODING_DRAW_COUNT)
        return compute_mean_state_probabilities(thinned_posterior)[:, :-1]

    @cached_property
    def rt(self) -> np.ndarray:
        """(trial,) observed response times."""
        return self.spec.trials.responses.rt * self.spec.options.units_per_second

    @cached_property
    def deadline(self) -> np.ndarray:
        """(trial,) response deadlines."""
        return self.spec.trials.responses.deadline * self.spec.options.units_per_second

    @cached_property
    def unconditional_simulations(self) -> SimulatedTrials:
        """(simulation, trial) posterior predictive data, with states simulated from the HMM."""
        return self._convert_to_rt_unit(simulate_draws(self._simulation_draws, RANDOM_SEED))

    @cached_property
    def conditional_simulations(self) -> SimulatedTrials:
        """(simulation, trial) data with each trial's state sampled from `state_probabilities`."""
        simulator = Simulator(self.spec)
        # (state - 1, 1, trial) thresholds for inverse-CDF sampling
        thresholds = self.state_probabilities.cumsum(axis=1).T[:-1, None]

        def simulate_chunk(draw_slice: slice, theta: np.ndarray) -> SimulatedTrials:
            rng = np.random.default_rng([RANDOM_SEED, draw_slice.start])
            states = (rng.random((len(theta), thresholds.shape[-1])) > thresholds).sum(axis=0)
            return simulator(theta, rng, states)

        chunks_by_field = zip(*self._simulation_draws.map_chunks(simulate_chunk), strict=True)
        return self._convert_to_rt_unit(SimulatedTrials(*map(np.concatenate, chunks_by_field)))

    def drop_excluded_trials(self, trial_indices: np.ndarray) -> np.ndarray:
        """Return the (trial,) `trial_indices` that the likelihood includes."""
        return trial_indices[~self.spec.trials.responses.excluded[trial_indices]]

    def compute_rt_axis_limit(self, trial_indices: np.ndarray) -> float:
        """Return an upper RT limit that covers nearly all `trial_indices` but ignores outliers."""
        simulated_rt = self.unconditional_simulations.rt[:20, trial_indices]
        predicted_quantile = compute_quantiles(simulated_rt.ravel(), (0.95,))[0]
        observed_quantile = compute_quantiles(self.rt[trial_indices], (0.995,))[0]
        larger_quantile = np.fmax(observed_quantile, predicted_quantile)
        axis_limit = 1.1 * np.fmin(larger_quantile, 2.5 * predicted_quantile)
        return float(np.fmin(axis_limit, self.deadline[trial_indices].max()))

    @cached_property
    def _simulation_draws(self) -> PosteriorDraws:
        """One draw per simulated data set, with repeats if the posterior has too few."""
        target_count = _TARGET_SIMULATED_TRIAL_COUNT // len(self.spec.trials)
        simulation_count = int(np.clip(target_count, _MIN_SIMULATION_COUNT, _MAX_SIMULATION_COUNT))
        return self.posterior.resample(simulation_count)

    def _convert_to_rt_unit(self, simulations: SimulatedTrials) -> SimulatedTrials:
        """Convert `simulations.rt` from seconds in place."""
        simulations.rt[:] *= self.spec.options.units_per_second
        return simulations
