"""Per-trial results: state and lapse probabilities, the Viterbi path and log-likelihoods."""

import numpy as np
import pandas as pd
import xarray as xr

from hslba.errors import HslbaError
from hslba.kernels.likelihood.structs import LikelihoodOutput
from hslba.results.inference_data import RESPONSE_VARIABLE, ROW, get_included_rows
from hslba.results.posterior_draws import PosteriorDraws
from hslba.utils.formatting import suggest_name

LOG_LIKELIHOOD_KINDS = {
    "left_out": LikelihoodOutput.LEAVE_ONE_OUT,
    "ahead": LikelihoodOutput.ONE_STEP_AHEAD,
}


def compute_mean_state_probabilities(posterior: PosteriorDraws) -> np.ndarray:
    """Return (trial, state + 1) posterior mean probabilities; the last column is of a lapse."""
    likelihood = posterior.likelihood
    chunk_totals = posterior.map_chunks(
        lambda _, theta: sum(map(likelihood.compute_state_probabilities, theta))
    )
    return np.clip(sum(chunk_totals) / posterior.draw_count, 0, 1)


def decode_states(posterior: PosteriorDraws) -> pd.DataFrame:
    """Build the table of `Model.decode`, on the index of the data."""
    spec = posterior.spec
    row_to_trial = spec.trials.row_to_trial
    columns = [f"p_{state}" for state in (*spec.states, "lapse")]
    probabilities = compute_mean_state_probabilities(posterior)[row_to_trial]
    table = pd.DataFrame(probabilities, spec.trials.data.index, columns)
    path = posterior.likelihood.compute_viterbi_path(posterior.mean_theta)[row_to_trial]
    table.insert(len(spec.states), "state", pd.Categorical.from_codes(path, spec.states))
    return table


def compute_pointwise_log_likelihood(
    posterior: PosteriorDraws, kind: str, trial_indices: np.ndarray
) -> np.ndarray:
    """Compute the conditional log-likelihood of some trials for each draw.

    Parameters
    ----------
    posterior
        The draws.
    kind
        "left_out" conditions on all other trials; "ahead" on the earlier ones.
    trial_indices
        Shape (trial,): the trials to return.

    Returns
    -------
    numpy.ndarray
        Shape (chain, draw, trial).
    """
    if kind not in LOG_LIKELIHOOD_KINDS:
        raise HslbaError(
            f"No log-likelihood `kind` {kind!r}. {suggest_name(kind, LOG_LIKELIHOOD_KINDS)}"
        )
    output_kind = LOG_LIKELIHOOD_KINDS[kind]
    likelihood = posterior.likelihood
    log_likelihoods = np.empty((posterior.draw_count, trial_indices.size))

    def fill_chunk(chunk: slice, theta: np.ndarray) -> None:
        for draw, output in zip(theta, log_likelihoods[chunk], strict=True):
            by_trial = likelihood.compute_pointwise_log_likelihood(draw, output_kind)
            output[:] = by_trial[trial_indices]

    list(posterior.map_chunks(fill_chunk))
    return log_likelihoods.reshape(*posterior.shape, -1)


def build_log_likelihood_dataset(posterior: PosteriorDraws, kind: str) -> xr.Dataset:
    """Build ArviZ's group `log_likelihood`; `kind` is a key of `LOG_LIKELIHOOD_KINDS`."""
    rows = get_included_rows(posterior.spec)
    trial_indices = posterior.spec.trials.row_to_trial[rows]
    log_likelihoods = compute_pointwise_log_likelihood(posterior, kind, trial_indices)
    # ArviZ pairs the variable with the observed data by its name. The values are joint densities
    # of the response and its time in seconds, so that the kind "ahead" sums to `Model.loglik`.
    variables = {RESPONSE_VARIABLE: (("chain", "draw", ROW), log_likelihoods)}
    return xr.Dataset(variables, {**posterior.coords, ROW: rows}, {"kind": kind})
