"""Model comparison by PSIS-LOO, K-fold cross-validation and bridge sampling."""

from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hslba
from hslba import Formula, HslbaError, Model, Prior
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, make_design, simulate_study

pytestmark = [pytest.mark.sampling, pytest.mark.filterwarnings("ignore:PSIS-LOO")]


def fit_models(data, **options_by_name):
    models = {
        name: Model(POOLED_FORMULA, data, **options) for name, options in options_by_name.items()
    }
    return {name: (model, fit_quietly(model, 1)) for name, model in models.items()}


@pytest.fixture(scope="module")
def fits_of_hmm_data():
    """Three models, fitted to data from a two-state HMM with high self-transition probabilities."""
    return fit_models(
        simulate_study(4, 150, seed=1),
        one_state={"states": ["controlled"]},
        mixture={"sequence": "trial"},
        hmm={},
    )


@pytest.mark.parametrize(
    ("method", "expected_unit"),
    [("loo", "earlier trials"), ("kfold", "held-out blocks"), ("bridge", "all trials")],
)
def test_hmm_data_rank_the_hmm_above_the_mixture_above_one_state(
    fits_of_hmm_data, method, expected_unit
):
    with ThreadPoolExecutor(1) as executor:
        table = hslba.compare(
            fits_of_hmm_data, method, folds=3, executor=executor, random_seed=1, progressbar=False
        )
    assert table.index.tolist() == ["hmm", "mixture", "one_state"]
    assert np.isfinite(table["log_marginal" if method == "bridge" else "elpd"]).all()
    assert expected_unit in table["unit"].iloc[0]


def test_scores_and_standard_errors_follow_from_the_one_step_ahead_terms():
    data = simulate_study(5, 60, seed=2)
    models = {
        "one_state": Model(POOLED_FORMULA, data, states=["controlled"]),
        "hmm": Model(POOLED_FORMULA, data),
    }
    fits = {
        name: (model, fit_quietly(model, 1, draws=200, chains=2)) for name, model in models.items()
    }
    table = hslba.compare(fits)
    totals = {}
    for name, (model, idata) in fits.items():
        terms = az.loo(model.compute_log_likelihood(idata, "ahead"), pointwise=True).elpd_i
        totals[name] = terms.to_series().groupby(model.data["participant"]).sum()
    t_test = stats.ttest_rel(totals["hmm"], totals["one_state"], alternative="greater")
    row = table.loc["one_state"]
    assert row["se_unit"] == "5 participants"
    assert row["elpd"] == pytest.approx(totals["one_state"].sum(), abs=0.1)
    assert row["se"] == pytest.approx(5 * totals["one_state"].sem(), rel=0.01)
    assert -row["elpd_diff"] / row["dse"] == pytest.approx(t_test.statistic, rel=0.01)
    assert 1 - row["p_worse"] == pytest.approx(t_test.pvalue, rel=0.05)


@pytest.mark.parametrize("method", ["loo", "kfold"])
def test_elpd_equals_the_log_likelihood_if_the_parameters_are_known(method):
    """The chain rule holds only if no trial is scored given a later one."""
    fixed_values = {"nu[controlled]": 0.65, "alpha[controlled]": 0.35, "alpha[guessing]": 0.1}
    fixed_values |= {"sigma": 0.2, "tau": 0.1, "pi": 0.5, "rho": 0.9, "lapse": 0.005}
    data = Model("c(rt, correct) ~ 1", make_design(1, 300)).simulate(fixed_values, random_seed=1)
    lines = [f"{label} = {value}" for label, value in fixed_values.items() if label != "tau"]
    priors = {"tau": Prior("Normal", mu=0.1, sigma=1e-4)}
    model = Model(Formula("c(rt, correct) ~ 1", *lines), data, priors=priors)
    fit = model, fit_quietly(model, 1, draws=200, chains=2)
    with ThreadPoolExecutor(1) as executor:
        table = hslba.compare({"a": fit, "b": fit}, method, 2, executor, 1, progressbar=False)
    expected = model.loglik({"tau": 0.1}).sum()
    np.testing.assert_allclose(table["elpd"], expected, atol=0.1)


def test_one_state_data_rank_the_one_state_model_first():
    values = {"nu": 0.65, "alpha": 0.35, "sigma": 0.2, "tau": 0.15, "lapse": 0.005}
    generating_model = Model(POOLED_FORMULA, make_design(4, 300), states=["controlled"])
    data = generating_model.simulate(values, random_seed=1)
    table = hslba.compare(fit_models(data, two_states={}, one_state={"states": ["controlled"]}))
    assert np.isfinite(table["elpd"]).all()
    assert table.index[0] == "one_state"


def test_bridge_estimate_matches_exact_marginal_likelihoods():
    """Given the group SD, normal log RTs with normal group effects are multivariate normal."""
    rng = np.random.default_rng(1)
    participant_index = np.repeat(np.arange(5), 8)
    log_rt = rng.normal(-0.7 + rng.normal(0, 0.2, 5)[participant_index], 0.3)
    data = pd.DataFrame({"participant": participant_index, "rt": np.exp(log_rt), "correct": 1})

    def compute_marginal_likelihood(group_sd):
        is_same_participant = participant_index[:, None] == participant_index
        covariance = 0.5**2 + group_sd**2 * is_same_participant + 0.3**2 * np.eye(40)
        log_rt_density = stats.multivariate_normal(np.full(40, -1.0), covariance).pdf(log_rt)
        jacobian = np.exp(-log_rt.sum())
        return log_rt_density * jacobian * 0.8**40

    def fit_lognormal_model(first_line, priors):
        formula = Formula(first_line, "sdlog = 0.3", "accuracy = 0.8", "lapse = 0")
        model = Model(
            formula, data, family="lognormal", states=["only"], priors={"meanlog": priors}
        )
        return model, fit_quietly(model, 1)

    intercept_prior = {"Intercept": Prior("Normal", mu=-1, sigma=0.5)}
    group_prior = {"1|participant": Prior("Normal", mu=0, sigma=Prior("HalfNormal", sigma=0.3))}
    fits = {
        "pooled": fit_lognormal_model("c(rt, correct) ~ 1", intercept_prior),
        "varying": fit_lognormal_model(POOLED_FORMULA, intercept_prior | group_prior),
    }
    table = hslba.compare(fits, "bridge", random_seed=1)
    group_sd_prior = stats.halfnorm(scale=0.3)
    expected = {
        "pooled": compute_marginal_likelihood(0),
        "varying": group_sd_prior.expect(compute_marginal_likelihood, ub=3, epsabs=0),
    }
    for name, marginal_likelihood in expected.items():
        error = table.loc[name, "log_marginal"] - np.log(marginal_likelihood)
        assert abs(error) < 3 * table.loc[name, "mcse"]
    assert (table["mcse"] < 0.02).all()


def test_fits_of_different_trials_are_rejected(fits_of_hmm_data, fitted_study):
    with pytest.raises(HslbaError, match="different trials"):
        hslba.compare({"a": fits_of_hmm_data["hmm"], "b": fitted_study})


def test_bridge_sampling_rejects_chains_that_have_not_converged(fits_of_hmm_data):
    model, idata = fits_of_hmm_data["hmm"]
    shifted_idata = idata.copy(deep=True)
    shifted_idata["posterior"]["tau_Intercept"].loc[{"chain": 0}] -= 1
    with pytest.raises(HslbaError, match=r"have not converged .* tau_Intercept"):
        hslba.compare({"a": (model, shifted_idata), "b": fits_of_hmm_data["one_state"]}, "bridge")
