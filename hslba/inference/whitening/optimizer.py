"""Mode finding that alternates L-BFGS-B with refitting the whitened coordinates.

With the group effects whitened, the density has a finite mode even in the group SDs, close to that
of their marginal posterior.
"""

import numpy as np
import scipy.optimize

from hslba.engine.posterior import LogPosterior
from hslba.inference.whitening.whitener import WhitenedPoint, Whitener

_ITERATIONS_PER_ROUND = 30
_MAX_LOSS = 1e6  # the line search needs a finite penalty where the density is 0


def maximize_log_density(
    log_posterior: LogPosterior,
    position: np.ndarray,
    max_iterations: int,
    tolerance: float,
    active_mask: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Maximize `log_posterior` by L-BFGS-B.

    Parameters
    ----------
    log_posterior
        The objective.
    position
        The (coefficient,) initial position.
    max_iterations
        The iteration limit.
    tolerance
        Stop when the gradient's maximum norm is below this.
    active_mask
        (coefficient,); coordinates where it is 0 stay fixed.

    Returns
    -------
    numpy.ndarray
        The last iterate.
    """
    initial_log_density = log_posterior(position)[0]

    def compute_loss(iterate: np.ndarray) -> tuple[float, np.ndarray]:
        log_density, gradient = log_posterior(iterate)
        return min(initial_log_density - log_density, _MAX_LOSS), -gradient * active_mask

    options = {"maxiter": max_iterations, "gtol": tolerance, "ftol": 0}
    return scipy.optimize.minimize(
        compute_loss, position, jac=True, method="L-BFGS-B", options=options
    ).x


def refine_mode(
    whitener: Whitener,
    point: WhitenedPoint,
    max_rounds: int,
    active_indices: np.ndarray | None = None,
    tolerance: float = 0.5,
) -> WhitenedPoint:
    """Maximize the log density in rounds, each in the coordinates fitted after the previous one.

    Parameters
    ----------
    whitener
        Fits the coordinates.
    point
        The initial point.
    max_rounds
        The limit on the number of rounds.
    active_indices
        The coefficients to optimize, in an array of any shape; by default all.
    tolerance
        Stop when a round improves the log density by less than this.

    Returns
    -------
    WhitenedPoint
        The last numerically valid iterate, or `point` if there is none.
    """
    size = point.unconstrained.size
    if active_indices is None:
        active_mask = np.ones(size)
    else:
        active_mask = np.bincount(active_indices.flat, minlength=size).astype(float)
    for _ in range(max_rounds):
        log_posterior = point.log_posterior
        position = maximize_log_density(
            log_posterior, point.position, _ITERATIONS_PER_ROUND, tolerance / 10, active_mask
        )
        improvement = log_posterior(position)[0] - log_posterior(point.position)[0]
        unconstrained = np.where(
            active_mask, log_posterior.compute_unconstrained(position), point.unconstrained
        )
        candidate = whitener.build_whitened_point(
            unconstrained, use_dense_transform=active_indices is None
        )
        if not candidate.is_valid:
            break
        point = candidate
        if improvement < tolerance:
            break
    return point
