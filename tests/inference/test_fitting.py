import arviz as az
import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy import stats

from hslba import Formula, Model
from hslba.engine.posterior import LogPosterior
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, build_paper_model, make_design, simulate_study
from tests.support.references import compute_appendix_b_errors, compute_stan_errors
from tests.support.thread_tracing import ThreadTracer, requires_two_threads

pytestmark = pytest.mark.sampling


def test_paper_model_reproduces_appendix_b(dutilh):
    errors = compute_appendix_b_errors(dutilh).abs()
    assert len(errors) == 99
    assert errors["mean"].max(skipna=False) <= 0.015
    contraction_errors = errors["contraction"].unstack().drop(columns="pi[controlled]")
    assert contraction_errors.max(axis=None, skipna=False) <= 0.02


def test_baseline_model_reproduces_the_stan_posterior(dutilh):
    assert compute_stan_errors(dutilh).abs().max(skipna=False) <= 0.25


def test_default_fit_of_dutilh_converges_with_no_findings(dutilh):
    model = Model(POOLED_FORMULA, dutilh)
    idata = fit_quietly(model, 1)
    # nu[guessing] is fixed, so it has no R-hat.
    participant_summary = model.summary(idata).drop("nu[guessing]", level="parameter")
    for summary in (model.summary(idata, "coefficients"), participant_summary):
        assert summary["r_hat"].max(skipna=False) <= 1.01
        assert summary["ess_bulk"].min(skipna=False) >= 400
    assert idata["sample_stats"]["diverging"].sum() <= 4
    assert model.diagnose(idata).empty


def sample_short_chain(seed, cores):
    """Ten draws for a study that is large enough for two threads."""
    model = Model(POOLED_FORMULA, simulate_study(4, 6000, seed=1))
    idata = fit_quietly(model, seed, chains=1, cores=cores, draws=10, tune=30)
    draws = idata["posterior"].to_dataset()
    assert all(np.isfinite(variable).all() for variable in draws.values())
    return draws


def test_different_seeds_give_different_draws():
    assert not sample_short_chain(seed=1, cores=1).equals(sample_short_chain(seed=2, cores=1))


@requires_two_threads
def test_seed_gives_identical_draws_on_one_and_two_threads(monkeypatch):
    tracer = ThreadTracer()
    enable_threads = LogPosterior.enable_threads
    monkeypatch.setattr(
        LogPosterior,
        "enable_threads",
        lambda *arguments: tracer.instrument_posterior(enable_threads(*arguments)),
    )
    serial_draws = sample_short_chain(seed=1, cores=1)
    assert not tracer.worker_ids
    threaded_draws = sample_short_chain(seed=1, cores=2)
    assert tracer.worker_ids
    assert threaded_draws.equals(serial_draws)


def test_pymc_samples_the_same_posterior_as_the_default_sampler(fitted_study):
    model, idata = fitted_study
    pymc_idata = fit_quietly(model, 1, chains=2, draws=500, inference_method="pymc")
    expected = model.summary(idata, "coefficients")
    actual = model.summary(pymc_idata, "coefficients")
    standard_error = np.sqrt(
        expected["sd"] ** 2 / expected["ess_bulk"] + actual["sd"] ** 2 / actual["ess_bulk"]
    )
    assert ((actual["mean"] - expected["mean"]).abs() < 4.5 * standard_error).all()
    assert_allclose(actual["sd"], expected["sd"], rtol=0.2, equal_nan=False)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
def test_arviz_summarizes_and_plots_the_result_without_conversion(fitted_study):
    model, idata = fitted_study
    mean = az.summary(idata, round_to="none").loc["alpha[0, controlled]", "mean"]
    draws = model.draws(idata, "alpha[controlled]").sel(participant=0).to_numpy()
    assert mean == pytest.approx(draws.mean())
    effects = idata["posterior"]["alpha_controlled_1|participant"]
    assert effects.dims == ("chain", "draw", "participant")
    subset = idata.isel(draw=slice(50))
    with az.rc_context({"plot.max_subplots": None}):
        trace_plot = az.plot_trace(subset, var_names=["nu", "alpha_controlled_condition"])
    forest_plot = az.plot_forest(subset, var_names=["nu", "sigma"])
    for plot in (trace_plot, forest_plot):
        assert any(axes.has_data() for axes in plot.viz["figure"].item().axes)


def test_map_estimate_is_the_mode_on_the_scale_of_the_priors():
    model = build_paper_model(build_paper_model(make_design(1, 300)).simulate(random_seed=3))
    idata = fit_quietly(model, 1, inference_method="map")
    priors = {
        "nu[controlled]": stats.beta(14, 6),
        "nu[guessing]": stats.beta(10, 10),
        "alpha[controlled]": stats.truncate(stats.Normal(mu=0.5, sigma=0.1), 0),
        "alpha[guessing]": stats.truncate(stats.Normal(mu=0.25, sigma=0.05), 0),
        "sigma": stats.truncate(stats.Normal(mu=0.4, sigma=0.1), 0),
        "tau": stats.expon(scale=0.2),
        "pi[controlled]": stats.beta(5, 5),
        "rho[controlled]": stats.beta(8, 2),
        "rho[guessing]": stats.beta(8, 2),
    }

    def compute_loss(point):
        values = dict(zip(priors, point, strict=True))
        log_prior = sum(priors[name].logpdf(value) for name, value in values.items())
        return -model.loglik(values).item() - log_prior

    estimate = model.summary(idata, "population").loc[list(priors)]
    refined = scipy.optimize.minimize(
        compute_loss,
        estimate["mean"],
        method="Nelder-Mead",
        bounds=[(1e-9, 0.999)] * 9,
        options={"maxfev": 250},
    )
    assert compute_loss(estimate["mean"]) - refined.fun < 1e-4
    assert estimate["sd"].isna().all()
    assert model.decode(idata)["p_guessing"].between(0, 1).all()


def truncate_first_participant(data):
    return data.query("participant > 0 or trial == 0")


def exclude_second_participant(data):
    return data.assign(excluded=data["participant"] == 1)


def censor_first_participant(data):
    return data.assign(rt=data["rt"].where((data["participant"] > 0) & (data["rt"] < 1)))


@pytest.mark.parametrize(
    ("lines", "edit_data", "options"),
    [
        ([POOLED_FORMULA], truncate_first_participant, {}),
        ([POOLED_FORMULA], exclude_second_participant, {"exclude": "excluded"}),
        ([POOLED_FORMULA], censor_first_participant, {"deadline": 1}),
        *(
            ([POOLED_FORMULA], lambda data, rt=rt: data.assign(correct=1, rt=rt), {})
            for rt in (0.4, 0.5, 0.61, 0.8, 1.0)
        ),
        (["c(rt, correct) ~ 0 + (1|participant)"], truncate_first_participant, {}),
        (["c(rt, correct) ~ (1|item)"], truncate_first_participant, {}),
        (["c(rt, correct) ~ participant", "lapse = 0"], truncate_first_participant, {}),
        (["c(rt, correct) ~ 0 + participant + (1|item)"], truncate_first_participant, {}),
        ([POOLED_FORMULA, "tau = 0", "rho = 1"], truncate_first_participant, {}),
        (
            [POOLED_FORMULA, "tau ~ x + (x|participant)", "lapse = 0"],
            truncate_first_participant,
            {},
        ),
        ([POOLED_FORMULA], lambda data: data.head(1), {}),
    ],
)
def test_degenerate_designs_are_fitted_summarized_and_decoded(lines, edit_data, options):
    model = Model(Formula(*lines), edit_data(simulate_study(3, 40, seed=1)), **options)
    idata = fit_quietly(model, 1, chains=2, draws=30, tune=60)
    assert np.isfinite(model.summary(idata)["mean"]).all()
    assert model.decode(idata)["p_guessing"].between(0, 1).all()
    assert "effective sample size" in set(model.diagnose(idata)["check"])
