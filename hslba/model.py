"""`Model` and `load`: the public interface, which delegates to the layers below."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hslba.diagnostics.checks import diagnose_fit
from hslba.engine.likelihood import Likelihood
from hslba.engine.simulation import Simulator, build_simulated_frame
from hslba.errors import HslbaError, HslbaWarning
from hslba.families import Family
from hslba.fitting import fit_specification
from hslba.inference.initialization.initial_points import compute_initial_coefficients
from hslba.inference.settings import InferenceSettings
from hslba.results import (
    contrasts,
    decoding,
    hypotheses,
    log_prior,
    predictions,
    serialization,
    summaries,
)
from hslba.results.aggregation import compute_natural_draws, compute_transition_draws
from hslba.results.inference_data import build_observed_dataset
from hslba.results.partitions import By
from hslba.results.posterior_draws import PosteriorDraws
from hslba.results.summary_statistics import DEFAULT_PROB
from hslba.specification.formatting import format_specification
from hslba.specification.formula.formula import Formula
from hslba.specification.options import DEFAULT_STATES, ModelOptions
from hslba.specification.specification import Specification, build_specification
from hslba.specification.user_values import resolve_values
from hslba.utils.arguments import require_count, resolve_seed
from hslba.utils.atomic_io import PathLike
from hslba.utils.formatting import format_list


class Model:
    """A hidden Markov model of response times and choices, specified by a formula.

    Parameters
    ----------
    formula
        A `Formula`, or its first line alone.
    data
        One row per trial. With neither response column it is a design, to simulate from.
    participant
        The column that identifies the participant; `None` for a single participant's data.
    sequence
        A column or columns. Within a participant, the state sequence restarts from the initial
        probabilities wherever one of them changes.
    trial
        The column that orders the trials of a sequence; by default, the order of the rows.
    exclude
        A boolean column. Excluded trials still have a state transition, but their responses are
        not used.
    deadline
        A number or column, in `rt_unit`. A trial with no response time is censored there.
    correct_response
        If the response column holds responses and not accuracy: the column with each trial's
        correct response, or one value.
    choices
        The number of response options, or a list of them.
    rt_unit
        "s" or "ms". Parameters and priors are always in seconds.
    family
        A name, a `Family`, or a dict of them by state.
    states
        The names of the states. One name gives an accumulator model with no HMM.
    chance
        The state or states fixed at chance; by default, the one named "guessing" and no other.
    by_state
        The parameters that differ between states; by default, those that the family declares.
    priors
        "kucharsky2021", or a dict by parameter. Each value is a `Prior` on the natural scale, or a
        dict by term of priors on the link scale.
    correlated
        Whether to estimate the correlations among a participant's group-level effects.
    categorical
        Numeric columns to treat as factors.
    time_scale
        Multiplies the default priors of times and the scale of the lapse distribution. By default
        it is set from the median response time, and is 1 for speeded decisions.
    keep_columns
        Columns that the model does not use, but that `save` is to store.
    """

    def __init__(
        self,
        formula: Formula | str,
        data: pd.DataFrame,
        *,
        participant: str | None = "participant",
        sequence: str | Sequence[str] | None = None,
        trial: str | None = None,
        exclude: str | None = None,
        deadline: float | str | None = None,
        correct_response: Any = None,
        choices: int | Sequence[Any] = 2,
        rt_unit: str = "s",
        family: str | Family | Mapping[str, str | Family] = "slba",
        states: Sequence[str] = DEFAULT_STATES,
        chance: str | Sequence[str] | None = None,
        by_state: Sequence[str] | None = None,
        priors: str | Mapping[str, Any] | None = None,
        correlated: bool = False,
        categorical: str | Sequence[str] | None = None,
        time_scale: float | None = None,
        keep_columns: str | Sequence[str] | None = None,
    ) -> None:
        options = ModelOptions(
            participant=participant,
            sequence=() if sequence is None else sequence,
            trial=trial,
            exclude=exclude,
            deadline=deadline,
            correct_response=correct_response,
            choices=choices,
            rt_unit=rt_unit,
            family=family,
            states=states,
            by_state=by_state,
            priors=priors,
            correlated=correlated,
            categorical=() if categorical is None else categorical,
            chance=chance,
            time_scale=time_scale,
            keep_columns=() if keep_columns is None else keep_columns,
        )
        self.spec: Specification = build_specification(
            formula if isinstance(formula, Formula) else Formula(formula), data, options
        )

    def __repr__(self) -> str:
        return format_specification(self.spec)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached `pymc_model`, which `pickle` cannot serialize; a copy rebuilds it."""
        if added_names := self._get_added_pymc_names():
            warnings.warn(
                f"The variables added to `pymc_model` ({format_list(added_names)}) are not copied "
                "or pickled with the model. Add them to the copy's `pymc_model` again.",
                HslbaWarning,
                stacklevel=2,
            )
        cached_names = ("pymc_model", "_pymc_variable_names")
        return {name: value for name, value in vars(self).items() if name not in cached_names}

    @property
    def formula(self) -> Formula:
        """The model's formula."""
        return self.spec.formula

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the data."""
        return self.spec.trials.data.copy()

    @property
    def priors(self) -> dict[str, Any]:
        """Every prior, defaults included, in the form that the argument `priors` takes."""
        return serialization.get_resolved_priors(self.spec)

    @cached_property
    def pymc_model(self) -> Any:
        """The `pm.Model` of the posterior that `fit` samples, for use with PyMC's own functions."""
        from hslba.pymc_backend.pymc_model import build_pymc_model  # PyMC takes seconds to import

        likelihood = Likelihood(self.spec)
        pymc_model = build_pymc_model(likelihood, compute_initial_coefficients(likelihood))
        self._pymc_variable_names = set(pymc_model.named_vars)
        return pymc_model

    def _get_added_pymc_names(self) -> list[str]:
        """Return the names of the variables that the user added to `pymc_model`."""
        if "pymc_model" not in vars(self):
            return []
        return sorted(set(self.pymc_model.named_vars) - self._pymc_variable_names)

    def _read_posterior(self, idata: xr.DataTree) -> PosteriorDraws:
        """Return the draws of `idata`, checked against this model."""
        return PosteriorDraws.from_inference_data(self.spec, idata)

    def fit(
        self,
        draws: int = 1000,
        tune: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        random_seed: int | None = None,
        progressbar: bool = True,
        inference_method: str | None = None,
        initvals: Mapping[str, Any] | None = None,
        checkpoint: PathLike | None = None,
        **sampler_options: Any,
    ) -> xr.DataTree:
        """Sample the posterior, and issue an `HslbaWarning` for each finding of `diagnose`.

        If the draws have not converged, the default sampler runs on, and thins to `draws`.

        Parameters
        ----------
        draws
            The number of draws to keep in each chain.
        tune
            The number of warm-up draws in each chain; by default 300, or 500 for "pymc".
        chains
            The number of chains.
        cores
            The number of cores; by default all. Cores beyond one per chain evaluate participants
            in parallel.
        random_seed
            The same seed gives the same draws. The seed used is stored in the result.
        progressbar
            Whether to show a progress bar.
        inference_method
            "gibbs" (the default), "nutpie", "pymc", or "map" for the posterior mode of a model
            with no group terms. With an option that only nutpie has, the default is "nutpie".
        initvals
            A further initial point for the mode search, in the form of `loglik`'s values.
        checkpoint
            A file in which the default sampler saves its progress. The same call resumes it.
        **sampler_options
            Passed to the sampler, such as `target_accept`.

        Returns
        -------
        xarray.DataTree
            ArviZ's groups `posterior`, `sample_stats` and `observed_data`.
        """
        settings = InferenceSettings.from_arguments(
            draws,
            tune,
            chains,
            cores,
            random_seed,
            progressbar,
            inference_method,
            initvals,
            checkpoint,
            **sampler_options,
        ).apply_model_defaults(self.spec)
        if added_names := self._get_added_pymc_names():
            raise HslbaError(
                f"`pymc_model` has been extended with {format_list(added_names)}, which `fit` "
                "would ignore. Use pm.sample."
            )
        return fit_specification(self.spec, settings)

    def draws(
        self, idata: xr.DataTree, parameter: str, level: str = "participant", by: By = None
    ) -> xr.DataArray:
        """Return the natural-scale draws of a parameter, averaged over trials.

        Parameters
        ----------
        idata
            The result of `fit`.
        parameter
            A label such as "alpha[guessing]", "occupancy[guessing]" or "dwell[guessing]". A name
            without a state selects all states.
        level
            "participant", or "population" for group-level effects of zero.
        by
            Columns to split the trials by, or `{column: values}` to set a predictor to each value.

        Returns
        -------
        xarray.DataArray
            Dimensions `chain` and `draw`, then `participant`, the columns of `by` and `state`
            where they apply. A combination with no trials is NaN.
        """
        return compute_natural_draws(self._read_posterior(idata), parameter, level, by)

    def summary(
        self,
        idata: xr.DataTree,
        level: str = "participant",
        by: By = None,
        prob: float = DEFAULT_PROB,
    ) -> pd.DataFrame:
        """Tabulate estimates, credible intervals, convergence diagnostics and contraction.

        Parameters
        ----------
        idata
            The result of `fit`.
        level
            "participant", "population", or "coefficients" for terms on the link scale.
        by
            As in `draws`.
        prob
            The mass of the central interval. With 0.95, its columns are `q2.5` and `q97.5`.

        Returns
        -------
        pandas.DataFrame
            The columns `mean`, `median`, `sd`, `q5`, `q95`, `r_hat`, `ess_bulk`, `ess_tail` and
            `contraction`; for coefficients, `p_positive` too.
        """
        return summaries.build_summary(self._read_posterior(idata), level, by, prob)

    def contrast(
        self,
        idata: xr.DataTree,
        parameter: str,
        column: str | Sequence[str],
        by: By = None,
        level: str = "population",
        values: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
        prob: float = DEFAULT_PROB,
    ) -> pd.DataFrame:
        """Summarize the natural-scale difference between each level of a predictor and its first.

        The predictor is set to each level on every trial, which adjusts for the other predictors.

        Parameters
        ----------
        idata
            The result of `fit`.
        parameter
            A label, as in `draws`. States that `column` cannot affect are omitted.
        column
            A predictor of `parameter`; for occupancy and dwell time, of the transitions. A list
            gives the interaction: differences of differences.
        by
            Columns within whose levels to compare, as in `draws`.
        level
            "population" or "participant".
        values
            The values to compare, which a numeric column requires. For an interaction, a dict by
            column.
        prob
            As in `summary`.

        Returns
        -------
        pandas.DataFrame
            One row per difference, with the columns of `summary` except `contraction`, and
            `p_positive`, the posterior probability that the difference is positive.
        """
        posterior = self._read_posterior(idata)
        return contrasts.build_contrast(posterior, parameter, column, by, level, values, prob)

    def transition_matrix(
        self, idata: xr.DataTree, level: str = "population", by: By = None
    ) -> xr.DataArray:
        """Return the draws of the transition probabilities, averaged over trials.

        Parameters
        ----------
        idata
            The result of `fit`.
        level, by
            As in `draws`.

        Returns
        -------
        xarray.DataArray
            The dimensions of `draws`, with `from_state` and `to_state` in place of `state`.
        """
        return compute_transition_draws(self._read_posterior(idata), level, by)

    def hypothesis(
        self, idata: xr.DataTree, statements: str | Sequence[str], prob: float = DEFAULT_PROB
    ) -> pd.DataFrame:
        """Evaluate statements about the coefficients, on the link scale.

        Parameters
        ----------
        idata
            The result of `fit`.
        statements
            Each compares linear combinations of the rows of `summary(idata, "coefficients")` with
            `<`, `>` or `=`. Backticks quote a name. The text is never evaluated as code.
        prob
            As in `summary`.

        Returns
        -------
        pandas.DataFrame
            One row per statement: `mean`, `sd` and the interval of the left side minus the right,
            `probability`, and its odds `evidence_ratio`. For `=`, that is the Savage-Dickey Bayes
            factor for equality, and `probability` assumes prior odds of 1.
        """
        return hypotheses.build_hypothesis_table(self._read_posterior(idata), statements, prob)

    def diagnose(self, idata: xr.DataTree) -> pd.DataFrame:
        """Check the sampler, the states, the parameters and the priors of a fit.

        Parameters
        ----------
        idata
            The result of `fit`.

        Returns
        -------
        pandas.DataFrame
            One row per finding, with `check`, `where` and `advice`; empty if all checks pass.
        """
        return diagnose_fit(self._read_posterior(idata))

    def loglik(self, values: Mapping[str, Any]) -> pd.Series:
        """Compute each participant's log-likelihood at the given parameter values.

        Parameters
        ----------
        values
            Natural-scale values by label: each a number, a Series by participant or an array by
            row. Coefficients can be given by name instead.

        Returns
        -------
        pandas.Series
            The log-likelihoods, indexed by participant.
        """
        resolved = resolve_values(self.spec, values, None)
        likelihood = Likelihood(self.spec, resolved)
        log_likelihoods = likelihood.compute_participant_log_likelihoods(resolved.theta)
        return pd.Series(log_likelihoods, self.spec.trials.participants, name="loglik")

    def simulate(
        self, values: Mapping[str, Any] | None = None, random_seed: int | None = None
    ) -> pd.DataFrame:
        """Simulate one data set on the model's design.

        Parameters
        ----------
        values
            As in `loglik`. Coefficients that they do not determine are sampled from the prior.
        random_seed
            The same seed gives the same trials.

        Returns
        -------
        pandas.DataFrame
            The data with simulated responses and a column `state`.
        """
        rng = np.random.default_rng(resolve_seed(random_seed))
        resolved = resolve_values(self.spec, values, rng)
        simulated = Simulator(self.spec, resolved.cell_index)(resolved.theta[None], rng)
        return build_simulated_frame(self.spec, simulated, rng)

    def decode(self, idata: xr.DataTree) -> pd.DataFrame:
        """Infer the state of each trial.

        Parameters
        ----------
        idata
            The result of `fit`.

        Returns
        -------
        pandas.DataFrame
            On the index of the data: each state's probability `p_<state>`, the most probable
            (Viterbi) path `state`, and the probability of a lapse `p_lapse`.
        """
        return decoding.decode_states(self._read_posterior(idata))

    def prior_predictive(self, draws: int = 500, random_seed: int | None = None) -> xr.DataTree:
        """Sample parameters from the prior, and simulate every trial once for each draw.

        Parameters
        ----------
        draws
            The number of draws.
        random_seed
            The same seed gives the same draws.

        Returns
        -------
        xarray.DataTree
            ArviZ's groups `prior` and `prior_predictive`, and `observed_data` if there is any.
        """
        require_count("draws", draws)
        return predictions.sample_prior_predictive(self.spec, draws, resolve_seed(random_seed))

    def predict(
        self, idata: xr.DataTree, data: pd.DataFrame | None = None, random_seed: int | None = None
    ) -> xr.DataTree:
        """Simulate the state and the response of every trial once for each posterior draw.

        Parameters
        ----------
        idata
            The result of `fit`. It is modified in place.
        data
            Another design, which may have new participants.
        random_seed
            The same seed gives the same predictions.

        Returns
        -------
        xarray.DataTree
            `idata`, with the group `posterior_predictive`, or `predictions` if `data` is given.
            The coordinate `simulated_state_index` is each simulated trial's state, as an index
            into `states`. It is not conditioned on the observed responses; see `decode`.
        """
        posterior = self._read_posterior(idata)
        seed = resolve_seed(random_seed)
        if data is None:
            idata["posterior_predictive"] = predictions.build_predictive_dataset(posterior, seed)
            idata["observed_data"] = build_observed_dataset(self.spec)  # ArviZ pairs them by name
        else:
            transferred = predictions.transfer_to_new_data(posterior, data, seed)
            idata["predictions"] = predictions.build_predictive_dataset(transferred, seed)
        return idata

    def compute_log_likelihood(self, idata: xr.DataTree, kind: str = "ahead") -> xr.DataTree:
        """Compute the log-likelihood of each trial that is not excluded, for each draw.

        Parameters
        ----------
        idata
            The result of `fit`. It is modified in place.
        kind
            "ahead" conditions on the earlier trials only, and sums to the log-likelihood.
            "left_out" conditions on all other trials, so it is valid only if no predictor depends
            on earlier responses.

        Returns
        -------
        xarray.DataTree
            `idata`, with the group `log_likelihood`.
        """
        posterior = self._read_posterior(idata)
        idata["log_likelihood"] = decoding.build_log_likelihood_dataset(posterior, kind)
        idata["observed_data"] = build_observed_dataset(self.spec)  # ArviZ pairs them by name
        return idata

    def compute_log_prior(self, idata: xr.DataTree) -> xr.DataTree:
        """Compute the log prior density of each draw, for `az.psense_summary`.

        Parameters
        ----------
        idata
            The result of `fit`. It is modified in place.

        Returns
        -------
        xarray.DataTree
            `idata`, with the group `log_prior`.
        """
        idata["log_prior"] = log_prior.build_log_prior_dataset(self._read_posterior(idata))
        return idata

    def save(self, idata: xr.DataTree, path: PathLike) -> None:
        """Write the formula, priors, data and draws to one netCDF file, for `hslba.load`.

        Of the data, it stores only the columns that the model uses and `keep_columns`.

        Parameters
        ----------
        idata
            The result of `fit`.
        path
            The output file. An existing file is replaced atomically.
        """
        serialization.save_fit(self._read_posterior(idata), path)

    def report(self, idata: xr.DataTree, path: PathLike) -> None:
        """Write one self-contained HTML page: findings, tables, figures and a methods paragraph.

        Parameters
        ----------
        idata
            The result of `fit`.
        path
            The output file.
        """
        from hslba.reporting import write_report  # matplotlib is slow to import

        write_report(self, idata, path)


def load(path: PathLike, families: Iterable[Family] = ()) -> tuple[Model, xr.DataTree]:
    """Read a file that `Model.save` wrote.

    Parameters
    ----------
    path
        The netCDF file.
    families
        The custom families that the model uses, since the file holds no code.

    Returns
    -------
    model : Model
        The model, with its data.
    idata : xarray.DataTree
        The draws, and any other groups that were saved.
    """
    model = Model.__new__(Model)
    model.spec, idata = serialization.load_fit(path, families)
    return model, idata
