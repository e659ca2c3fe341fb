import numpy as np
import pandas as pd
import pytest

from hslba import HslbaWarning, Model, Prior
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, make_design, simulate_study
from tests.support.multimodal_models import build_bimodal_model
from tests.support.oracles import REFERENCE_VALUES
from tests.support.public_models import build_size_congruity_model

pytestmark = pytest.mark.sampling


def fit_and_diagnose(data, **options):
    """Return the column `where` of a short fit's findings, indexed by check."""
    model = Model(POOLED_FORMULA, data, **options)
    findings = model.diagnose(fit_quietly(model, 1, chains=2, draws=200))
    return findings.groupby("check")["where"].agg("; ".join)


def test_a_converged_fit_of_the_true_model_has_no_findings(fitted_study):
    model, idata = fitted_study
    assert model.diagnose(idata).to_dict("list") == {"check": [], "where": [], "advice": []}


def test_one_state_data_are_reported_to_have_no_second_state():
    values = {"nu": 0.65, "alpha": 0.35, "sigma": 0.2, "tau": 0.15, "lapse": 0.005}
    model = Model(POOLED_FORMULA, make_design(6, 300), states=["controlled"])
    assert "no second state" in fit_and_diagnose(model.simulate(values, random_seed=1))


@pytest.mark.parametrize(
    ("overrides", "expected_check"),
    [
        ({"lapse": 0.25}, "many lapses"),
        ({"rho[guessing]": 0.1, "rho[controlled]": 0.7}, "state not sticky"),
        ({"nu[guessing]": 0.7}, "state not at chance"),
        ({"nu[controlled]": 0.8, "alpha[guessing]": 0.22}, "state not faster"),
    ],
)
def test_a_violated_state_assumption_is_reported(overrides, expected_check):
    values = REFERENCE_VALUES | overrides
    del values["pi[controlled]"]
    data = Model(POOLED_FORMULA, make_design(3, 500)).simulate(values, random_seed=1)
    assert expected_check in fit_and_diagnose(data)


def test_a_participant_who_never_guesses_is_reported():
    values = REFERENCE_VALUES | {"rho[controlled]": pd.Series([0.9] * 9 + [1]), "pi[controlled]": 1}
    data = Model(POOLED_FORMULA, make_design(10, 300)).simulate(values, random_seed=1)
    assert fit_and_diagnose(data)["state nearly empty"] == "'guessing', for participant 9"


def test_trial_gaps_and_prior_data_conflict_are_reported():
    data = simulate_study(3, 200, seed=1).query("participant != 1 or trial != 50")
    sigma_priors = {
        "Intercept": Prior("Normal", mu=0, sigma=0.1),
        "1|participant": Prior("Normal", mu=0, sigma=0.01),
    }
    findings = fit_and_diagnose(data, trial="trial", priors={"sigma": sigma_priors})
    assert findings["gaps in trial"] == "1 in column 'trial', for participant 1"
    assert "sigma_Intercept" in findings["prior at odds with the data"]


def test_default_sampler_reports_divergences_at_a_singularity():
    """With identical response times, the density is unbounded as sigma goes to 0."""
    model = Model(POOLED_FORMULA, simulate_study(3, 40, seed=1).assign(correct=1, rt=0.4))
    idata = fit_quietly(model, 1, chains=2, draws=30, tune=60)
    assert "divergences" in set(model.diagnose(idata)["check"])


def test_fit_warns_of_divergences_and_nonconvergence(fitted_study):
    model, _ = fitted_study
    with pytest.warns(HslbaWarning) as records:
        model.fit(
            60, random_seed=1, progressbar=False, target_accept=0.05, inference_method="nutpie"
        )
    checks = {str(record.message).split(" (")[0] for record in records}
    assert {"divergences", "R-hat", "effective sample size"} <= checks


def test_label_switching_is_reported_with_its_chain_and_participant(fitted_study):
    model, idata = fitted_study
    switched = idata.copy(deep=True)
    switched["posterior"]["alpha_guessing_1|participant"].loc[{"chain": 2, "participant": 4}] += 2
    findings = model.diagnose(switched).set_index("check")
    assert findings.loc["switched labels", "where"] == "participant 4, in chain 2"


def test_chains_that_stay_in_different_modes_are_reported_with_their_participant():
    model = build_bimodal_model([7, 12, 12])
    idata = fit_quietly(model, 1, draws=200)
    effects = idata["posterior"]["alpha_free_1|participant"]
    intercepts = idata["posterior"]["alpha_free_Intercept"]
    noise = np.random.default_rng(0).normal(0, 0.03, intercepts.shape)
    log_alphas = np.log([[0.14], [0.14], [0.7], [0.7]]) + noise  # the two modes, by chain
    effects.loc[{"participant": 0}] = log_alphas - intercepts
    findings = model.diagnose(idata).groupby("check").first()
    assert findings.loc["several modes", "where"] == "participant 0"
    assert "more `draws`" not in findings.loc["R-hat", "advice"]


@pytest.mark.usefixtures("data_directory")
def test_an_easy_task_has_no_second_state():
    model = build_size_congruity_model()
    idata = fit_quietly(model, 1, chains=2, draws=99)
    assert {"nu at its ceiling", "no second state"} <= set(model.diagnose(idata)["check"])
