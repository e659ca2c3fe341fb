"""The search for the best mode: several states, their order, and the user's initial values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hslba import Formula, HslbaError, Model
from hslba.engine.likelihood import Likelihood
from hslba.engine.posterior import LogPosterior
from hslba.inference.initialization.mode_search import ModeSearch
from hslba.inference.initialization.varied_points import build_user_point
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, UNPOOLED_FORMULA, make_design, simulate_study
from tests.support.references import compute_rat_shortfall

STATES = ["a", "b", "c"]


def build_search(model):
    return ModeSearch(LogPosterior.from_likelihood(Likelihood(model.spec)))


@pytest.mark.sampling
@pytest.mark.usefixtures("data_directory")
def test_four_state_map_of_a_rat_is_near_the_published_likelihood():
    assert compute_rat_shortfall("Denna") < 15


@pytest.mark.sampling
def test_states_that_differ_only_in_bias_are_found():
    design = make_design(1, 1500).assign(side=np.tile([0, 1], 750))
    formula = Formula("c(rt, choice) ~ 1", "bias ~ 1", "lapse = 0.01")
    options = {"states": STATES, "by_state": ["bias"], "correct_response": "side"}
    values = {"nu": 0.6, "alpha": 0.3, "sigma": 0.2, "tau": 0.1, "rho": 0.97, "switch": 0.5}
    values |= {"bias[a]": -0.8, "bias[b]": 0.0, "bias[c]": 0.8}
    data = Model(formula, design, **options).simulate(values, random_seed=1)
    model = Model(formula, data, **options)
    bias = fit_quietly(model, 1, inference_method="map")["posterior"]["bias"]
    assert_allclose(np.sort(bias, axis=None), [-0.8, 0, 0.8], atol=0.15)


@pytest.mark.parametrize("first_line", [POOLED_FORMULA, UNPOOLED_FORMULA])
def test_sorting_exchangeable_states_orders_them_and_keeps_the_likelihood(first_line):
    model = Model(first_line, simulate_study(3, 50, seed=1), states=STATES)
    search = build_search(model)
    likelihood = search.base_posterior.likelihood
    rng = np.random.default_rng(0)
    unordered_count = 0
    for _ in range(10):
        coefficients = search.mean_map.prior_median_coefficients
        coefficients += 0.3 * rng.normal(size=coefficients.size)
        layout = model.spec.coefficient_layout
        coefficients[layout.fixed_effect_count : layout.non_group_count] = 0.2
        unordered_count += not search.state_order.is_ordered(coefficients).all()
        ordered = search.base_posterior.compute_coefficients(
            search.state_order.sort_states(coefficients)
        )
        assert search.state_order.is_ordered(ordered).all()
        expected = likelihood.compute_value_and_gradient(coefficients)[0]
        assert_allclose(likelihood.compute_value_and_gradient(ordered)[0], expected, rtol=1e-9)
    assert unordered_count >= 5


@pytest.mark.sampling
def test_every_chain_names_exchangeable_states_slowest_first():
    model = Model("c(rt, correct) ~ 1", simulate_study(1, 400, seed=1), states=["a", "b"])
    alpha = fit_quietly(model, 1, draws=300)["posterior"]["alpha"]
    assert (alpha.sel(state="a") > alpha.sel(state="b")).all()


def test_initial_values_set_the_natural_scale_means():
    search = build_search(Model(POOLED_FORMULA, simulate_study(3, 50, seed=1)))
    default = search.mean_map.prior_median_coefficients
    initvals = {"alpha[guessing]": 0.7, "rho": 0.6, "sigma_1|participant_sigma": 0.33}
    point = build_user_point(search.mean_map, default, initvals)
    coefficients = search.base_posterior.compute_coefficients(point)
    means = {
        str(parameter): parameter.parameter.link.inverse(mean)
        for parameter, mean in search.mean_map.compute_means(coefficients).items()
    }
    assert_allclose([means["alpha[guessing]"], means["rho[controlled]"]], [[0.7] * 3, [0.6] * 3])
    assert_allclose(means["tau"], 0.12)
    names = search.spec.coefficient_layout.names
    assert_allclose(coefficients[names.index("sigma_1|participant_sigma")], 0.33)


@pytest.mark.sampling
def test_initial_values_lead_the_search_to_a_mode_that_it_would_miss():
    """The best use of the free state is a tight cluster of very slow trials."""
    data = simulate_study(1, 200, seed=1)
    data.loc[:59, ["rt", "correct"]] = np.c_[np.linspace(39, 41, 60), np.ones(60)]
    lines = ["nu = 0.6", "sigma = 0.2", "tau = 0.1", "lapse = 0.2", "pi = 0.5", "rho = 0.9"]
    formula = Formula("c(rt, correct) ~ 1", "alpha[controlled] = 0.3", *lines)
    model = Model(formula, data.assign(correct=data["correct"].astype(int)), time_scale=1)
    initvals = {"alpha[guessing]": 20.0}
    idata = fit_quietly(model, 1, inference_method="map", initvals=initvals)
    assert 15 < idata["posterior"]["alpha"].sel(state="guessing").item() < 30


@pytest.mark.parametrize(
    ("initvals", "message"),
    [
        ({"alpah": 1.0}, "alpah"),
        ({"rho": 1.0}, "`initvals`: rho.* strictly between 0 and 1"),
        ({"tau": 5.0}, "impossible at `initvals`"),
        (0.5, "`initvals` must be a dict"),
    ],
)
def test_invalid_initial_values_are_rejected(initvals, message):
    model = Model(Formula(POOLED_FORMULA, "lapse = 0"), simulate_study(2, 30, seed=1))
    with pytest.raises(HslbaError, match=message):
        model.fit(initvals=initvals, progressbar=False)
