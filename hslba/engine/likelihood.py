"""The compiled likelihood of one model's trials: totals, gradient and per-trial outputs."""

import numpy as np

from hslba.engine.likelihood_data import build_likelihood_data
from hslba.kernels.hmm.viterbi import compute_viterbi_path
from hslba.kernels.likelihood.likelihood import compute_log_likelihood
from hslba.kernels.likelihood.linear_predictors import backpropagate_theta
from hslba.kernels.likelihood.structs import LikelihoodOutput
from hslba.specification.design.cells import CellIndex
from hslba.specification.specification import Specification
from hslba.specification.user_values import ResolvedValues


class Likelihood:
    """The likelihood of a specification's trials, as a function of `theta`.

    `theta` is the (cell,) array of every parameter's natural-scale value in each of its cells.

    Parameters
    ----------
    spec
        A specification with responses.
    values
        Values with their own cell index, which then defines `theta` instead of the model's cells.

    Attributes
    ----------
    data
        The struct that the kernel reads.
    constant
        (participant,) terms of the log-likelihood that the kernel omits.
    """

    def __init__(self, spec: Specification, values: ResolvedValues | None = None) -> None:
        spec.require_responses()
        self.spec = spec
        self._values = values
        if values is None:
            origin = np.zeros(spec.coefficient_layout.coefficient_count)
            cell_design = spec.cell_design
            values = ResolvedValues(
                cell_design.compute_theta(origin), cell_design.cell_index, origin
            )
        self.data = build_likelihood_data(spec, values.cell_index, values.theta)
        responses = spec.trials.responses
        # The kernel's density is that of any error; a response-coded error is one specific error.
        error_count = spec.options.choice_count - 1 if responses.response_options else 1
        is_error = ~np.isnan(responses.rt) & ~responses.correct
        self._trial_constants = -np.log(error_count) * is_error
        self.constant = np.add.reduceat(self._trial_constants, spec.trials.participant_offsets[:-1])

    def __reduce__(self) -> tuple[object, ...]:
        """Rebuild `data` on unpickling, since its addresses are invalid in another process."""
        values = self._values
        if values is None:
            return Likelihood, (self.spec,)
        # The copy of `spec` has new `StateParameter` objects, so the cells are listed in its order.
        index = values.cell_index
        cells = [
            (index.theta_indices[key], index.trial_to_cell[key])
            for key in self.spec.state_parameters
        ]
        return _rebuild_likelihood, (self.spec, values.theta, cells, values.coefficients)

    def _call_kernel(
        self, theta: np.ndarray, output_kind: LikelihoodOutput, *output_shape: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the kernel's output for all participants, and the gradient for `theta`."""
        theta = np.ascontiguousarray(theta, dtype=float)
        out = np.empty(output_shape)
        d_theta = np.zeros(theta.size)
        compute_log_likelihood(self.data, theta, d_theta, output_kind, out, 0, self.constant.size)
        return out, d_theta

    def compute_participant_log_likelihoods(self, theta: np.ndarray) -> np.ndarray:
        """Return the (participant,) log-likelihoods at the (cell,) array `theta`."""
        totals, _ = self._call_kernel(
            theta, LikelihoodOutput.PARTICIPANT_TOTALS, self.constant.size
        )
        return totals + self.constant

    def compute_value_and_gradient(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the total log-likelihood and its gradient at the (coefficient,) array."""
        theta = self.spec.cell_design.compute_theta(coefficients)
        totals, d_theta = self._call_kernel(
            theta, LikelihoodOutput.PARTICIPANT_TOTALS, self.constant.size
        )
        design = self.spec.cell_design.sparse_design
        gradient = np.zeros(coefficients.size)
        backpropagate_theta(design, theta, d_theta, gradient, 0, self.constant.size)
        return totals.sum() + self.constant.sum(), gradient

    def compute_state_probabilities(self, theta: np.ndarray) -> np.ndarray:
        """Return (trial, state + 1) smoothed probabilities: of each state, then of a lapse."""
        shape = len(self.spec.trials), len(self.spec.states) + 1
        return self._call_kernel(theta, LikelihoodOutput.STATE_PROBABILITIES, *shape)[0]

    def compute_pointwise_log_likelihood(
        self, theta: np.ndarray, output_kind: LikelihoodOutput
    ) -> np.ndarray:
        """Compute each trial's conditional log-likelihood.

        Parameters
        ----------
        theta
            (cell,) natural-scale values.
        output_kind
            `LEAVE_ONE_OUT` conditions on all other trials, `ONE_STEP_AHEAD` on earlier trials.

        Returns
        -------
        numpy.ndarray
            (trial,) log-likelihoods.
        """
        terms, _ = self._call_kernel(theta, output_kind, len(self.spec.trials))
        return terms + self._trial_constants

    def compute_emission_densities(self, theta: np.ndarray) -> np.ndarray:
        """Return (trial, state) emission densities, up to a factor per trial."""
        shape = len(self.spec.trials), len(self.spec.states)
        return self._call_kernel(theta, LikelihoodOutput.EMISSION_DENSITIES, *shape)[0]

    def compute_viterbi_path(self, theta: np.ndarray) -> np.ndarray:
        """Return the (trial,) state indices of the most probable state sequence."""
        theta = np.ascontiguousarray(theta, dtype=float)
        densities = self.compute_emission_densities(theta)
        return compute_viterbi_path(theta, self.data.transition_cells, densities)


def _rebuild_likelihood(
    spec: Specification,
    theta: np.ndarray,
    cells: list[tuple[np.ndarray, np.ndarray]],
    coefficients: np.ndarray,
) -> Likelihood:
    """Build a copy from the `theta_indices` and `trial_to_cell` of each state parameter."""
    theta_indices, trial_to_cell = (
        dict(zip(spec.state_parameters, arrays, strict=True)) for arrays in zip(*cells, strict=True)
    )
    cell_index = CellIndex(theta_indices, trial_to_cell, theta.size)
    return Likelihood(spec, ResolvedValues(theta, cell_index, coefficients))
