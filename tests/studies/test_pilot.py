"""`calibrate` with true values from a pilot study's posterior."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import hslba
from hslba import Formula, HslbaError, Model, Prior
from hslba.results.inference_data import build_parameter_dataset
from hslba.results.posterior_draws import PosteriorDraws
from hslba.results.predictions import sample_prior
from hslba.specification.user_values import resolve_values
from hslba.studies.calibration.pilot import build_study_values, read_pilot_draws
from tests.support.models import POOLED_FORMULA, make_design

FORMULA = Formula(POOLED_FORMULA, "tau ~ condition + (1|participant)")


def make_pilot(posterior):
    model = Model.__new__(Model)
    model.spec = posterior.spec
    return model, xr.DataTree.from_dict({"posterior": build_parameter_dataset(posterior)})


def make_prior_pilot(draw_count=50, **options):
    spec = Model(FORMULA, make_design(3, 20), **options).spec
    return make_pilot(sample_prior(spec, draw_count, seed=1))


@pytest.mark.parametrize("correlated", [False, True])
def test_each_study_has_one_joint_draw_and_new_participants(correlated):
    pilot = make_prior_pilot(correlated=correlated)
    spec = Model(FORMULA, make_design(8, 10), correlated=correlated).spec
    count = spec.coefficient_layout.non_group_count
    pilot_coefficients = sample_prior(pilot[0].spec, 50, seed=1).flat_coefficients[:, :count]
    draws = read_pilot_draws(spec, pilot, None)
    draw_indices = set()
    for study_index in range(10):
        values = build_study_values(None, draws, 1, study_index)
        first, second = (
            resolve_values(spec, values, np.random.default_rng(seed)).coefficients
            for seed in (1, 2)
        )
        (draw_index,) = np.flatnonzero(np.isclose(pilot_coefficients, first[:count]).all(axis=1))
        draw_indices.add(draw_index)
        assert (first[count:] != second[count:]).all()
    assert len(draw_indices) > 5


@pytest.mark.parametrize(
    "effect",
    [{"tau_condition": 0.3}, {"tau_condition": {"hard": 0.3}}, {"tau_condition[hard]": 0.3}],
)
def test_values_take_precedence_and_the_pilot_supplies_the_other_terms(effect):
    spec = Model(FORMULA, make_design(4, 10)).spec
    values = {"tau": 0.2, **effect}
    draws = read_pilot_draws(spec, make_prior_pilot(), values)
    resolved = resolve_values(
        spec, build_study_values(values, draws, 1, 0), np.random.default_rng(1)
    )
    truth = dict(zip(spec.coefficient_layout.names, resolved.coefficients, strict=True))
    assert truth["tau_Intercept"] == pytest.approx(np.log(0.2))
    assert truth["tau_condition[hard]"] == 0.3
    assert truth["tau_1|participant_sigma"] in draws["tau_1|participant_sigma"].to_numpy()


@pytest.mark.parametrize(
    ("formula", "make_argument", "message"),
    [
        (FORMULA, lambda: make_prior_pilot()[1], r"as \(model, idata\)"),
        (FORMULA, lambda: make_prior_pilot(1), "point estimate"),
        (FORMULA, lambda: make_prior_pilot(family="lba"), "same `family`"),
        (FORMULA, lambda: make_prior_pilot(time_scale=10), "with time_scale=10"),
        (FORMULA, lambda: make_prior_pilot(chance="controlled"), "with chance="),
        (Formula(POOLED_FORMULA, "tau ~ x + (1|participant)"), make_prior_pilot, "'tau_x'"),
    ],
)
def test_incompatible_pilot_is_rejected(formula, make_argument, message):
    with pytest.raises(HslbaError, match=message):
        hslba.calibrate(Model(formula, make_design(4, 10)), 1, pilot=make_argument())


@pytest.mark.sampling
def test_power_matches_the_closed_form_assurance(tmp_path):
    """With a known SD, the estimate of a normal effect is normal with the two variances added."""
    lines = "meanlog ~ condition", "sdlog = 0.3", "accuracy = 0.8", "lapse = 0"
    design = make_design(1, 400).assign(condition=["easy", "hard"] * 200)
    priors = {"meanlog": {"condition": Prior("Normal", mu=0, sigma=5)}}
    model = Model(
        Formula("c(rt, correct) ~ 1", *lines),
        design,
        family="lognormal",
        states=["only"],
        priors=priors,
    )
    effects = stats.norm(0, 0.3).ppf((np.arange(500) + 0.5) / 500)
    pilot = make_pilot(PosteriorDraws(model.spec, np.c_[np.full(500, -0.7), effects][None]))
    options = {"chains": 1, "draws": 200, "tune": 100, "random_seed": 1, "progressbar": False}
    with ThreadPoolExecutor(1) as executor:
        options |= {"executor": executor, "checkpoint": tmp_path}
        result = hslba.calibrate(model, 20, pilot=pilot, **options)
        with pytest.raises(HslbaError, match="different `pilot`"):
            hslba.calibrate(model, 20, pilot=(model, pilot[1].isel(draw=slice(9))), **options)
    standard_error = 0.3 * np.sqrt(2 / 200)
    estimate = stats.norm(0, np.hypot(0.3, standard_error))
    expected = estimate.sf(1.96 * standard_error) + estimate.cdf(-1.96 * standard_error)
    power = hslba.calibration_summary(result)["power"].dropna().item()
    # The power at the pilot's mean alone is 0.05.
    assert power == pytest.approx(expected, abs=3 * np.sqrt(expected * (1 - expected) / 20))
