"""Each participant's link-scale mean of each parameter over trials, and shifts to target means."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import scipy.sparse

from hslba.specification.parameters.state_parameters import RHO, StateParameter
from hslba.specification.specification import Specification

#: A (participant,) array of link-scale means for each state parameter.
type ParticipantMeans = Mapping[StateParameter, np.ndarray]

_TAIL_PROBABILITY = 1e-4  # a value outside its prior's bounds is clipped to this quantile


class ParticipantMeanMap:
    """The linear map from a specification's coefficients to its participant means."""

    def __init__(self, spec: Specification) -> None:
        self.spec = spec
        self._state_parameters = list(spec.designs)
        trials = spec.trials
        cell_index = spec.cell_design.cell_index
        participant_count = len(trials.participants)
        parameter_count = len(self._state_parameters)
        rows = np.concatenate(
            [i * participant_count + trials.participant_index for i in range(parameter_count)]
        )
        cells = np.concatenate(
            [cell_index.get_trial_theta_indices(parameter) for parameter in self._state_parameters]
        )
        trial_weights = 1 / np.diff(trials.participant_offsets)[trials.participant_index]
        averaging_matrix = scipy.sparse.csr_array(
            (np.tile(trial_weights, parameter_count), (rows, cells)),
            (participant_count * parameter_count, cell_index.cell_count),
        )
        # (state parameter x participant, coefficient)
        self._mean_matrix = averaging_matrix @ spec.cell_design.matrix
        self._lower_quantiles, self._prior_medians, self._upper_quantiles = (
            spec.coefficient_layout.prior_table.compute_quantiles(
                np.array([[_TAIL_PROBABILITY], [0.5], [1 - _TAIL_PROBABILITY]])
            )
        )

    @property
    def prior_median_coefficients(self) -> np.ndarray:
        """(coefficient,) link-scale values at the priors' medians, with group effects of 0."""
        layout = self.spec.coefficient_layout
        medians = layout.uncenter_intercepts(layout.prior_table.to_link_scale(self._prior_medians))
        return np.pad(medians, (0, layout.coefficient_count - layout.non_group_count))

    def compute_means(self, coefficients: np.ndarray) -> ParticipantMeans:
        """Return the participant means of the (coefficient,) array `coefficients`."""
        means = (self._mean_matrix @ coefficients).reshape(len(self._state_parameters), -1)
        return dict(zip(self._state_parameters, means, strict=True))

    def compute_mean_draws(self, draws: np.ndarray) -> np.ndarray:
        """Return (chain, draw, parameter x participant) means of the coefficients' `draws`."""
        return np.array([chain @ self._mean_matrix.T for chain in draws])

    def generate_state_swaps(self, coefficients: np.ndarray) -> Iterator[ParticipantMeans]:
        """Yield, for each pair of adjacent states, their participant means exchanged."""
        means = self.compute_means(coefficients)
        for states in itertools.pairwise(self.spec.states):
            first, second = map(self._get_parameters_by_name, states)
            swapped_means = {}
            for name in first.keys() & second.keys():
                if first[name] in means and second[name] in means:
                    swapped_means[first[name]] = means[second[name]]
                    swapped_means[second[name]] = means[first[name]]
            yield swapped_means

    def shift_to_target_means(
        self, coefficients: np.ndarray, target_means: ParticipantMeans, shift_population: bool
    ) -> np.ndarray:
        """Shift baselines and participant intercepts so that the means approach their targets.

        Parameters
        ----------
        coefficients
            (coefficient,) link-scale values.
        target_means
            The targets; parameters without one keep their means.
        shift_population
            Whether population-level baselines absorb the average shift. They always do for a
            parameter without participant intercepts.

        Returns
        -------
        numpy.ndarray
            (coefficient,) unconstrained values, within the priors' bounds.
        """
        spec = self.spec
        means = self.compute_means(coefficients)
        residuals = np.array(
            [target_means.get(parameter, mean) - mean for parameter, mean in means.items()]
        )
        total_weights = np.maximum(self._mean_matrix.sum(axis=0), 1e-12)
        mean_residuals = (self._mean_matrix.T @ residuals.ravel()) / total_weights
        shifted = coefficients.copy()
        for state_parameter, residual in zip(self._state_parameters, residuals, strict=True):
            design = spec.designs[state_parameter]
            fixed_indices, *group_indices = spec.coefficient_layout.matrix_indices[state_parameter]
            participant_intercepts = [
                indices[:, group.matrix.baseline_term.columns]
                for group, indices in zip(design.groups, group_indices, strict=True)
                if group.matrix.baseline_term
                and group.factor_columns == (spec.trials.participant_column,)
            ]
            baseline_term = design.fixed_matrix.baseline_term
            if baseline_term and (shift_population or not participant_intercepts):
                baseline_indices = fixed_indices[baseline_term.columns]
                shifted[baseline_indices] += mean_residuals[baseline_indices]
                residual = residual - residual.mean()
            if participant_intercepts:
                shifted[participant_intercepts[0]] += residual[:, None]
        return self._unconstrain_within_bounds(shifted)

    def _get_parameters_by_name(self, state: str) -> dict[str, StateParameter]:
        """Return the state's emission, lapse and self-transition parameters."""
        self_transition = self.spec.get_state_parameter(RHO.name, state)
        return {
            state_parameter.parameter.name: state_parameter
            for state_parameter in [*self.spec.get_parameter_slots(state), self_transition]
        }

    def _unconstrain_within_bounds(self, coefficients: np.ndarray) -> np.ndarray:
        """Unconstrain `coefficients`, after clipping those outside their priors' bounds."""
        layout = self.spec.coefficient_layout
        prior_table = layout.prior_table
        values = layout.transform_to_prior_scale(coefficients)
        is_inside = (prior_table.lower < values) & (values < prior_table.upper)
        clipped = values.clip(self._lower_quantiles, self._upper_quantiles)
        unconstrained = prior_table.unconstrain_values(np.where(is_inside, values, clipped))
        return np.concatenate([unconstrained, coefficients[layout.non_group_count :]])
