"""A model's compiled log posterior, in unconstrained or in whitened coordinates."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hslba.engine.likelihood import Likelihood
from hslba.kernels.likelihood.linear_predictors import backpropagate_theta, compute_theta
from hslba.kernels.likelihood.parallel import (
    compute_threaded_log_likelihood,
    get_usable_thread_count,
)
from hslba.kernels.posterior.posterior import (
    PosteriorData,
    compute_log_posterior,
    expand_positions,
    transform_position,
)

_MIN_TRIALS_PER_THREAD = 10_000  # fewer do not amortize the threads' startup

type ValueAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True, eq=False)
class LogPosterior:
    """The log posterior density of a *position*, a (coefficient,) array in sampler coordinates.

    `data` maps a position to the unconstrained values, and those to the coefficients.
    """

    likelihood: Likelihood
    data: PosteriorData

    @classmethod
    def from_likelihood(cls, likelihood: Likelihood) -> Self:
        """Build the *base posterior*, whose position is the unconstrained values themselves.

        It omits the group effects' distribution, which whitening blocks add.
        """
        layout = likelihood.spec.coefficient_layout
        centering = layout.centering_matrix
        data = PosteriorData(
            coefficient_count=layout.coefficient_count,
            fixed_effect_count=layout.fixed_effect_count,
            priors=layout.prior_table.struct,
            centering_indices=np.c_[centering.row, centering.col],
            centering_means=centering.data,
            design=likelihood.spec.cell_design.sparse_design,
            likelihood_data=likelihood.data,
            skew=np.zeros(layout.coefficient_count),
            origin=np.zeros(layout.coefficient_count),
            scale=np.ones(layout.coefficient_count),
            dense_indices=np.empty(0),
            dense_transform=np.empty((0, 0)),
            blocks=(),
            theta_address=compute_theta.address,
            likelihood_address=likelihood.data.likelihood_address,
            theta_gradient_address=backpropagate_theta.address,
            transform_address=transform_position.address,
            log_posterior_address=compute_log_posterior.address,
        )
        return cls(likelihood, data)

    def replace_fields(self, **fields: Any) -> LogPosterior:
        """Return a copy in which these fields of `data` are replaced."""
        return LogPosterior(self.likelihood, dataclasses.replace(self.data, **fields))

    def enable_threads(self, thread_count: int, caller_count: int) -> LogPosterior:
        """Distribute the participants among threads, where that is safe and faster.

        Parameters
        ----------
        thread_count
            The maximum number of threads for one evaluation.
        caller_count
            The number of chains that will evaluate the density concurrently.

        Returns
        -------
        LogPosterior
            A threaded copy with identical values, or `self` if only one thread is usable.
        """
        trials = self.likelihood.spec.trials
        thread_count = min(
            thread_count, len(trials.participants), len(trials) // _MIN_TRIALS_PER_THREAD
        )
        thread_count = get_usable_thread_count(thread_count, caller_count)
        if thread_count < 2:
            return self
        likelihood_data = dataclasses.replace(self.data.likelihood_data, thread_count=thread_count)
        return self.replace_fields(
            likelihood_data=likelihood_data,
            likelihood_address=compute_threaded_log_likelihood.address,
        )

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log density minus `constant`, and its gradient; -inf and 0 on failure."""
        gradient = np.empty(self.data.coefficient_count)
        log_density = compute_log_posterior(
            self.data, np.ascontiguousarray(position, float), gradient
        )
        return log_density, gradient if log_density > -np.inf else np.zeros_like(gradient)

    @property
    def constant(self) -> float:
        """The additive term with which the density integrates to the marginal likelihood."""
        log_jacobian = (
            np.log(self.data.scale).sum() + np.linalg.slogdet(self.data.dense_transform)[1]
        )
        return float(log_jacobian + self.likelihood.constant.sum())

    def compute_coefficients(self, positions: np.ndarray) -> np.ndarray:
        """Return the (..., coefficient) link-scale coefficients at `positions`."""
        return self._expand_positions(positions)[0]

    def compute_unconstrained(self, position: np.ndarray) -> np.ndarray:
        """Return the (coefficient,) unconstrained values at `position`."""
        return self._expand_positions(position)[1]

    def _expand_positions(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients, and the unconstrained values of the last position."""
        unconstrained = np.empty(self.data.coefficient_count)
        values = np.array(positions, float, order="C")
        expand_positions(
            self.data, values, values.size // unconstrained.size, values, unconstrained
        )
        return values, unconstrained
