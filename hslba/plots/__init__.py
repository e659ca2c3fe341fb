"""Figures of a fit, of the priors and of calibration studies. Each returns a matplotlib Figure."""

from hslba.plots.calibration.rank_ecdf import plot_rank_ecdf
from hslba.plots.calibration.ranks import plot_ranks
from hslba.plots.calibration.recovery import plot_recovery
from hslba.plots.calibration.sensitivity import plot_sensitivity
from hslba.plots.densities import plot_densities
from hslba.plots.distributions import plot_distributions
from hslba.plots.effect import plot_effect
from hslba.plots.forest import plot_forest
from hslba.plots.prior_accuracy import plot_prior_accuracy
from hslba.plots.prior_posterior import plot_prior_posterior
from hslba.plots.prior_times import plot_prior_times
from hslba.plots.quantiles import plot_quantiles
from hslba.plots.speed_accuracy import plot_speed_accuracy
from hslba.plots.states import plot_states
from hslba.plots.trial_accuracy import plot_trial_accuracy
from hslba.plots.trial_times import plot_trial_times

__all__ = [
    "plot_densities",
    "plot_distributions",
    "plot_effect",
    "plot_forest",
    "plot_prior_accuracy",
    "plot_prior_posterior",
    "plot_prior_times",
    "plot_quantiles",
    "plot_rank_ecdf",
    "plot_ranks",
    "plot_recovery",
    "plot_sensitivity",
    "plot_speed_accuracy",
    "plot_states",
    "plot_trial_accuracy",
    "plot_trial_times",
]
