"""Priors: their assignment to terms, their distributions, and their validation."""

import numpy as np
import pytest
from scipy import stats

import hslba
from hslba import Prior
from hslba.specification.user_values import sample_missing_coefficients
from tests.support.small_models import POOLED_FORMULA, build_model, make_trials

NORMAL_PRIOR = Prior("Normal", mu=0, sigma=0.2)
GROUP_PRIOR = Prior("Normal", mu=0, sigma=Prior("HalfNormal", sigma=0.3))


def sample_prior(model):
    layout = model.spec.coefficient_layout
    missing = np.full((2000, layout.coefficient_count), np.nan)
    draws = sample_missing_coefficients(layout, missing, np.random.default_rng(0))
    return dict(zip(layout.names, draws.T, strict=True))


def has_distribution(draws, distribution):
    return stats.kstest(draws, distribution.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("prior", "distribution"),
    [
        (Prior("Exponential", lam=5), stats.expon(scale=0.2)),
        (Prior("Exponential", scale=0.2), stats.expon(scale=0.2)),
        (Prior("Gamma", alpha=3, beta=20), stats.gamma(3, scale=0.05)),
        (Prior("Gamma", mu=0.2, sigma=0.1), stats.gamma(4, scale=0.05)),
        (Prior("InverseGamma", alpha=3, beta=0.5), stats.invgamma(3, scale=0.5)),
        (Prior("Weibull", alpha=2, beta=0.3), stats.weibull_min(2, scale=0.3)),
        (Prior("LogNormal", mu=-2, sigma=0.5), stats.lognorm(0.5, scale=np.exp(-2))),
        (Prior("HalfNormal", sigma=0.3), stats.halfnorm(scale=0.3)),
        (Prior("HalfCauchy", beta=0.3), stats.halfcauchy(scale=0.3)),
        (Prior("Uniform", lower=0.1, upper=0.3), stats.uniform(0.1, 0.2)),
        (Prior("Beta", alpha=2, beta=8), stats.beta(2, 8)),
        (Prior("Beta", mu=0.25, sigma=0.25), stats.beta(0.5, 1.5)),
        (Prior("Normal", mu=0.1, sigma=0.1), stats.truncnorm(-1, np.inf, 0.1, 0.1)),
        (Prior("TruncatedNormal", mu=0.2, sigma=0.1, upper=0.3), stats.truncnorm(-2, 1, 0.2, 0.1)),
    ],
    ids=lambda value: str(value) if isinstance(value, Prior) else "",
)
def test_a_bare_prior_is_on_the_natural_scale(prior, distribution):
    assert has_distribution(
        np.exp(sample_prior(build_model(priors={"tau": prior}))["tau_Intercept"]), distribution
    )


@pytest.mark.parametrize(
    ("prior", "distribution"),
    [
        (Prior("Normal", mu=-2, sigma=0.5), stats.norm(-2, 0.5)),
        (Prior("StudentT", nu=3, mu=-2, sigma=0.5), stats.t(3, -2, 0.5)),
        (Prior("Cauchy", alpha=-2, beta=0.5), stats.cauchy(-2, 0.5)),
        (Prior("Laplace", mu=-2, b=0.5), stats.laplace(-2, 0.5)),
        (Prior("Logistic", mu=-2, s=0.5), stats.logistic(-2, 0.5)),
    ],
    ids=lambda value: str(value) if isinstance(value, Prior) else "",
)
def test_a_prior_by_term_is_on_the_link_scale(prior, distribution):
    model = build_model(priors={"tau": {"Intercept": prior}})
    assert has_distribution(sample_prior(model)["tau_Intercept"], distribution)


def test_a_list_gives_each_cell_mean_its_own_prior():
    draws = sample_prior(
        build_model("tau ~ 0 + a", priors={"tau": Prior("Exponential", lam=[5, 50])})
    )
    assert has_distribution(np.exp(draws["tau_a[p]"]), stats.expon(scale=0.2))
    assert has_distribution(np.exp(draws["tau_a[q]"]), stats.expon(scale=0.02))


def test_the_intercept_prior_applies_at_the_predictor_means():
    draws = sample_prior(build_model("tau ~ x", priors={"tau": {"Intercept": NORMAL_PRIOR}}))
    at_mean = draws["tau_Intercept"] + draws["tau_x"] * make_trials()["x"].mean()
    assert has_distribution(at_mean, stats.norm(0, 0.2))


def test_a_default_slope_prior_scales_with_its_predictor():
    sigma = build_model("tau ~ x").priors["tau"]["x"].args["sigma"]
    assert sigma == pytest.approx(0.8 / make_trials()["x"].std(ddof=0))


def test_group_effects_are_normal_with_an_estimated_or_a_fixed_sd():
    priors = {"tau": {"1|participant": GROUP_PRIOR}, "sigma": {"1 | participant": NORMAL_PRIOR}}
    draws = sample_prior(build_model(first=POOLED_FORMULA, priors=priors))
    group_sd = draws["tau_1|participant_sigma"]
    assert has_distribution(group_sd, stats.halfnorm(scale=0.3))
    assert has_distribution(draws["tau_1|participant[B]"] / group_sd, stats.norm())
    assert has_distribution(draws["sigma_1|participant[B]"], stats.norm(0, 0.2))


def test_a_prior_by_state_overrides_the_prior_by_parameter():
    wide_prior = Prior("Normal", mu=0, sigma=3)
    priors = {"alpha[guessing]": {"Intercept": wide_prior}, "alpha": {"Intercept": NORMAL_PRIOR}}
    resolved = build_model(priors=priors).priors
    assert resolved["alpha[guessing]"] == {"Intercept": wide_prior}
    assert resolved["alpha[controlled]"] == {"Intercept": NORMAL_PRIOR}


def test_the_paper_preset_has_the_published_distributions():
    draws = sample_prior(build_model("lapse = 0", priors="kucharsky2021"))
    assert has_distribution(stats.logistic.cdf(draws["rho_guessing_Intercept"]), stats.beta(8, 2))
    assert has_distribution(np.exp(draws["tau_Intercept"]), stats.expon(scale=0.2))


def test_default_priors_are_independent_of_speeded_responses():
    data = make_trials()
    formula = "c(rt, correct) ~ a * x + (x|participant)"
    variants = data.assign(rt=data["rt"] * 3, correct=1), data.drop(columns=["rt", "correct"])
    for variant in variants:
        assert hslba.Model(formula, variant).priors == hslba.Model(formula, data).priors


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (["tau ~ b * x + (a|participant)", "sigma[guessing] ~ 0 + participant"], {}),
        (["tau ~ bs(x, df=4) + T(a, 'q') + (0 + x|participant) + (1|b)"], {}),
        (["lapse = 0"], {"priors": "kucharsky2021"}),
        ([], {"correlated": True, "priors": {"correlation": Prior("LKJ", eta=4)}}),
        ([], {"states": ["slow", "middle", "fast"]}),
        ([], {"sequence": "trial"}),
        ([], {"family": {"controlled": "lba", "guessing": "guess"}}),
    ],
)
def test_resolved_priors_reproduce_the_model(lines, options):
    original = build_model(*lines, first=POOLED_FORMULA, **options)
    rebuilt = build_model(*lines, first=POOLED_FORMULA, **options | {"priors": original.priors})
    assert (str(rebuilt), rebuilt.priors) == (str(original), original.priors)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ("kucharsky", "Did you mean 'kucharsky2021'"),
        ([NORMAL_PRIOR], "a dict by parameter"),
        ({"alpah": NORMAL_PRIOR}, "Did you mean 'alpha'"),
        ({"alpha[guesing]": NORMAL_PRIOR}, "Did you mean 'guessing'"),
        ({"tau": 0.2}, "must be a hslba.Prior"),
        ({"tau": {}}, "must be a hslba.Prior"),
        ({"tau": {"intercpt": NORMAL_PRIOR}}, "Did you mean 'Intercept'"),
        ({"lapse": NORMAL_PRIOR}, "is fixed"),
        (
            {"rho": NORMAL_PRIOR, "rho[guessing]": NORMAL_PRIOR, "rho[controlled]": NORMAL_PRIOR},
            "applies to nothing",
        ),
        ({"tau": Prior("Normal", mu=-2, sigma=0.5)}, "natural scale"),
        ({"tau": {"Intercept": GROUP_PRIOR}}, "for group terms"),
        ({"tau": {"1|participant": Prior("HalfNormal")}}, "must be Prior"),
        ({"tau": {"1|participant": Prior("Normal", mu=1, sigma=1)}}, "must be Prior"),
        ({"tau": Prior("Exponential", lam=[1, 2])}, "1 column"),
        ({"tau": Prior("TruncatedNormal", mu=-9, sigma=1)}, r"between its bounds \(0, inf\)"),
        ({"correlation": Prior("LKJ", eta=2)}, "correlated=True"),
    ],
)
def test_an_invalid_prior_assignment_is_rejected_with_its_cause(priors, message):
    with pytest.raises(hslba.PriorError, match=message):
        build_model("lapse = 0", first=POOLED_FORMULA, priors=priors)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("Normall", {}, "Did you mean 'Normal'"),
        ("Normal", {"sd": 1}, "takes 'mu', 'sigma'"),
        ("Normal", {"name": 1}, "takes 'mu', 'sigma'"),
        ("Normal", {"sigma": 0}, "not a proper"),
        ("Normal", {"mu": None}, "not a proper"),
        ("Normal", {"mu": "high"}, "must be a number"),
        ("Normal", {"mu": NORMAL_PRIOR}, "Only the sigma"),
        ("Normal", {"mu": [1, 2], "sigma": [1, 2, 3]}, "differ in length"),
        ("Uniform", {"lower": 1, "upper": 0}, "not a proper"),
        ("Beta", {"mu": 0.5, "sigma": 0.6}, "not a proper"),
    ],
)
def test_a_malformed_prior_is_rejected_with_its_cause(name, args, message):
    with pytest.raises(hslba.PriorError, match=message):
        Prior(name, **args)
