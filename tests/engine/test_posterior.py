import copy
from functools import partial

import numpy as np
import pymc as pm
import pytest
from pytensor.compile.mode import Mode
from scipy import stats

from hslba import Formula, HslbaError, Model, Prior
from hslba.engine.likelihood import Likelihood
from hslba.engine.posterior import LogPosterior
from hslba.inference.gibbs.blocks import GibbsBlocks
from hslba.inference.initialization.initial_points import generate_initial_points
from hslba.inference.initialization.mode_search import ModeSearch
from hslba.inference.initialization.participant_means import ParticipantMeanMap
from hslba.inference.whitening.whitener import whiten_parameters
from hslba.specification.design.coefficient_blocks import CoefficientKind
from tests.support.models import POOLED_FORMULA, UNPOOLED_FORMULA, simulate_study
from tests.support.oracles import compute_numerical_gradient
from tests.support.thread_tracing import ThreadTracer, requires_two_threads

assert_allclose = partial(np.testing.assert_allclose, equal_nan=False)

FIXED_LINES = ["nu = 0.6", "pi = 0.5", "rho = 0.9", "lapse = 0.01"]
MODELS = {
    "default": ([POOLED_FORMULA], {}),
    "paper": ([UNPOOLED_FORMULA, "lapse = 0"], {"priors": "kucharsky2021"}),
    "completely pooled": (["c(rt, correct) ~ 1"], {"by_state": ["nu", "alpha", "tau", "lapse"]}),
    "predictors": (
        [POOLED_FORMULA, "tau ~ x + (1|participant)", "rho ~ x * condition + (x|participant)"],
        {"sequence": "block", "exclude": "excluded"},
    ),
    "crossed and censored": (
        [POOLED_FORMULA, "alpha ~ (1|participant) + (1|item)"],
        {"deadline": 0.6},
    ),
    "correlated": (
        [POOLED_FORMULA, "alpha ~ condition + (condition|participant)", "lapse = 0.01"],
        {"correlated": True},
    ),
    "partly unpooled": ([POOLED_FORMULA, "tau ~ 0 + participant:condition"], {"choices": 3}),
    "four states": (
        ["c(rt, correct) ~ 1", "switch ~ x", "pi[a] ~ group"],
        {"states": list("abcd")},
    ),
    "mixture": ([POOLED_FORMULA, "pi ~ x + (1|participant)"], {"sequence": "trial"}),
    "family by state": ([POOLED_FORMULA], {"family": {"controlled": "lba", "guessing": "guess"}}),
}


def build_model(lines, options):
    data = simulate_study(3, 60, seed=1)
    data = data.assign(block=data["trial"] // 25, excluded=data["trial"] % 10 == 9)
    data["rt"] = data["rt"].where(data["rt"] <= options.get("deadline", np.inf))
    return Model(Formula(*lines), data, **options)


def build_base_posterior(model_name):
    return LogPosterior.from_likelihood(Likelihood(build_model(*MODELS[model_name]).spec))


def whiten_posterior(model):
    """The log posterior as it is sampled, the same with no skew, and a position near the mode."""
    search = ModeSearch(LogPosterior.from_likelihood(Likelihood(model.spec)))
    mode = search.find_modes()[0]
    position = mode.position + np.random.default_rng(0).uniform(-0.5, 0.5, mode.position.size)
    return search.whitener.fit_skew_correction(mode), mode.log_posterior, position


def draw_position(base_posterior):
    """A perturbed initial point, where the log density and its gradient are finite."""
    mean_map = ParticipantMeanMap(base_posterior.likelihood.spec)
    position = np.random.default_rng(0).normal(0, 0.2, base_posterior.data.coefficient_count)
    position += next(generate_initial_points(base_posterior, mean_map))
    assert np.isfinite(np.hstack(base_posterior(position))).all()
    return position


@pytest.mark.parametrize("model_name", MODELS)
def test_gradient_matches_finite_differences_and_whitening_is_invertible(model_name):
    log_posterior, unskewed, position = whiten_posterior(build_model(*MODELS[model_name]))
    log_density, gradient = log_posterior(position)
    assert np.isfinite(log_density)
    expected = compute_numerical_gradient(lambda point: log_posterior(point)[0], position)
    assert_allclose(gradient, expected, atol=1e-5)
    round_trip = whiten_parameters(unskewed, unskewed.compute_unconstrained(position))
    assert_allclose(round_trip, position, atol=1e-8)


def test_participants_in_several_chunks_give_the_density_of_a_single_pass():
    """Every trial is a cell of three parameters, so 12,000 trials exceed one chunk."""
    formula = Formula(POOLED_FORMULA, "alpha ~ x + (1|participant)", "tau ~ x + (1|participant)")
    likelihood = Likelihood(Model(formula, simulate_study(6, 2000, 0)).spec)
    base_posterior = LogPosterior.from_likelihood(likelihood)
    position = draw_position(base_posterior)
    layout = likelihood.spec.coefficient_layout
    coefficients = base_posterior.compute_coefficients(position)
    expected_value, expected_gradient = likelihood.compute_value_and_gradient(coefficients)
    shifted = position.copy()
    shifted[layout.non_group_count :] += 0.01  # group effects have no prior in this density
    shifted_value, _ = likelihood.compute_value_and_gradient(
        base_posterior.compute_coefficients(shifted)
    )
    value, gradient = base_posterior(position)
    assert_allclose(base_posterior(shifted)[0] - value, shifted_value - expected_value, rtol=1e-8)
    group_effects = slice(layout.non_group_count, None)
    assert_allclose(gradient[group_effects], expected_gradient[group_effects], rtol=1e-9)


@pytest.mark.parametrize("model_name", MODELS)
def test_each_conditional_is_the_posterior_along_its_block(model_name):
    search = ModeSearch(build_base_posterior(model_name))
    blocks = GibbsBlocks(search, search.find_modes()[0].unconstrained, core_count=1)
    rng = np.random.default_rng(0)
    position = blocks.anchor.position + 0.3 * rng.normal(size=blocks.anchor.position.size)
    covered = [item.coordinate_indices.ravel() for item in blocks.conditionals.values()]
    assert set(np.concatenate(covered)) == set(range(position.size))
    for conditionals in blocks.conditionals.values():
        for block, indices in enumerate(conditionals.coordinate_indices):
            moved = position.copy()
            moved[indices] += 0.3 * rng.normal(size=indices.size)
            values = np.array([position[indices], moved[indices]])
            points = conditionals.maximize_blocks(position, np.full(2, block), values, 0)
            expected_value, expected_gradient = blocks.log_posterior(moved)
            expected_change = expected_value - blocks.log_posterior(position)[0]
            assert np.isfinite(expected_change)
            assert_allclose(np.diff(points.log_densities), expected_change, atol=1e-8)
            assert_allclose(points.gradients[1], expected_gradient[indices], atol=1e-8)


@requires_two_threads
@pytest.mark.parametrize("model_name", MODELS)
def test_two_threads_run_and_give_an_identical_density(model_name, monkeypatch):
    monkeypatch.setattr("hslba.engine.posterior._MIN_TRIALS_PER_THREAD", 1)
    serial = build_base_posterior(model_name)
    position = draw_position(serial)
    tracer = ThreadTracer()
    threaded = tracer.instrument_posterior(serial.enable_threads(2, caller_count=1))
    # A work-stealing threading layer may run both chunks of any one call on the same thread.
    for _ in range(100):
        np.testing.assert_array_equal(np.hstack(threaded(position)), np.hstack(serial(position)))
    assert len(tracer.thread_ids) >= 2


def build_pymc_point(model, coefficients):
    """The values of `pymc_model`'s free variables: by name, and as one vector."""
    layout = model.spec.coefficient_layout
    values = np.concatenate(
        [layout.transform_to_prior_scale(coefficients), coefficients[layout.non_group_count :]]
    )
    candidates = {}
    for block in layout.blocks:
        for suffix in ("", "_natural", "_centred", "_natural_centred"):
            candidates[block.name + suffix] = values[block.indices]
        if block.kind is CoefficientKind.CORRELATION:
            candidates[f"{block.name}_partial"] = (values[block.indices] + 1) / 2
            effect_indices = np.array(layout.participant_factor.effect_indices)
            candidates["participant_effects"] = values[effect_indices.T]
    point = {variable.name: candidates[variable.name] for variable in model.pymc_model.free_RVs}
    return point, np.concatenate([np.ravel(value) for value in point.values()])


EVERY_PRIOR = {
    "nu[controlled]": Prior("Beta", mu=0.6, sigma=0.1),
    "nu[guessing]": Prior("Uniform", lower=0.3, upper=0.7),
    "alpha[controlled]": {
        "natural scale": Prior("LogNormal", mu=-1, sigma=0.5),
        "x": Prior("Laplace", mu=0, b=0.3),
    },
    "alpha[guessing]": {
        "natural scale": Prior("Weibull", alpha=2, beta=0.2),
        "x": Prior("Cauchy", alpha=0, beta=1),
    },
    "sigma[controlled]": Prior("InverseGamma", alpha=3, beta=0.5),
    "sigma[guessing]": Prior("Normal", mu=0.2, sigma=0.2),
    "tau": Prior("Gamma", mu=0.1, sigma=0.05),
    "pi": {"Intercept": Prior("Logistic", mu=0.2, s=0.5)},
    "rho[controlled]": {
        "Intercept": Prior("StudentT", nu=4, mu=2, sigma=1),
        "1|item": Prior("Normal", mu=0, sigma=0.2),
    },
    "rho[guessing]": {
        "1|item": Prior("Normal", mu=0, sigma=Prior("HalfStudentT", nu=3, sigma=0.2))
    },
    "lapse": {"Intercept": Prior("TruncatedNormal", mu=-4, sigma=1, upper=-3)},
}


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        MODELS["paper"],
        MODELS["predictors"],
        ([POOLED_FORMULA, *FIXED_LINES], {"correlated": True}),
        (["c(rt, correct) ~ 1", "alpha ~ x", "rho ~ (1|item)"], {"priors": EVERY_PRIOR}),
    ],
)
def test_compiled_density_equals_pymc_density_times_the_numerical_jacobian(lines, options):
    model = build_model(lines, options)
    log_posterior, _, position = whiten_posterior(model)

    def transform_position(position):
        return build_pymc_point(model, log_posterior.compute_coefficients(position))

    point, _ = transform_position(position)
    jacobian = compute_numerical_gradient(lambda shifted: transform_position(shifted)[1], position)
    for variable in model.pymc_model.free_RVs:
        model.pymc_model.set_initval(variable, None)
    untransformed = pm.model.transform.conditioning.remove_value_transforms(model.pymc_model)
    terms = untransformed.compile_logp(sum=False, mode=Mode("py", None))(point)
    expected = sum(map(np.sum, terms)) + np.linalg.slogdet(jacobian)[1]
    assert np.isfinite(expected)
    assert log_posterior(position)[0] + log_posterior.constant == pytest.approx(expected, abs=1e-5)


def test_pymc_differentiates_the_op_and_samples_the_prior():
    model = build_model(["c(rt, correct) ~ 1", *FIXED_LINES], {})
    initial_point = model.pymc_model.initial_point()
    logp = model.pymc_model.compile_logp()
    expected = compute_numerical_gradient(
        lambda values: logp(dict(zip(initial_point, values, strict=True))),
        np.array([*initial_point.values()]),
    )
    assert_allclose(model.pymc_model.compile_dlogp()(initial_point), expected, atol=1e-4)
    draws = pm.draw(model.pymc_model["tau_Intercept"], 2000, random_seed=1)
    prior = model.priors["tau"]["Intercept"]
    assert stats.kstest(draws, stats.norm(prior.args["mu"], prior.args["sigma"]).cdf).pvalue > 1e-3


def test_fit_rejects_an_extended_pymc_model():
    model = build_model(["c(rt, correct) ~ 1", *FIXED_LINES], {})
    with model.pymc_model:
        pm.Potential("penalty", -(model.pymc_model["tau_Intercept"] ** 2))
    with pytest.raises(HslbaError, match=r"pm\.sample"):
        model.fit()


def test_every_default_correlation_follows_the_lkj_marginal():
    model = build_model([POOLED_FORMULA, *FIXED_LINES], {"correlated": True})
    correlations = model.prior_predictive(3000, 1)["prior"]["participant_correlation"][0].T
    assert len(correlations) == 6  # the pairs of 4 effects
    shape = 2 - 1 + 4 / 2  # eta - 1 + effect count / 2
    for draws in correlations:
        assert stats.kstest(draws, stats.beta(shape, shape, -1, 2).cdf).pvalue > 1e-4


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "sampler", [{"nuts_sampler": "nutpie"}, {"nuts_sampler": "pymc", "mp_ctx": "spawn"}], ids=str
)
def test_pm_sample_of_the_pymc_model_matches_fit(sampler):
    lines = ["c(rt, correct) ~ 1", "tau = 0.1", "alpha[guessing] = 0.1", *FIXED_LINES]
    model = build_model(lines, {})
    options = {
        "tune": 200,
        "draws": 300,
        "chains": 2,
        "cores": 2,
        "random_seed": 1,
        "progressbar": False,
    }
    pymc_idata = pm.sample(model=copy.deepcopy(model).pymc_model, **options, **sampler)
    actual = pymc_idata["posterior"]["sigma_Intercept"].to_numpy()
    expected = model.fit(**options | {"draws": 1000})["posterior"]["sigma_Intercept"].to_numpy()
    assert abs(actual.mean() - expected.mean()) < 0.25 * expected.std()
