"""The Methods text states only what the model and the fit record."""

import re

import numpy as np
import pytest
import xarray as xr

from hslba import Model
from hslba.families import FAMILIES
from hslba.inference.samplers import INFERENCE_METHODS
from hslba.reporting.methods_text import build_methods_text
from hslba.reporting.references import FAMILY_DESCRIPTIONS, REFERENCES
from hslba.results.inference_data import build_parameter_dataset
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.user_values import resolve_values
from tests.support.models import POOLED_FORMULA, TYPICAL_VALUES, simulate_study

pytestmark = pytest.mark.filterwarnings("ignore::hslba.HslbaWarning")

DATA = simulate_study(3, 40, seed=1)


def make_fit(data=DATA, **options):
    """Return a model and independent synthetic draws, which pass the convergence checks."""
    model = Model(POOLED_FORMULA, data, **options)
    rng = np.random.default_rng(1)
    center = resolve_values(model.spec, None if options else TYPICAL_VALUES, rng).coefficients
    coefficients = center * np.exp(rng.normal(0, 0.01, (2, 600, center.size)))
    posterior = build_parameter_dataset(PosteriorDraws(model.spec, coefficients))
    return model, xr.DataTree.from_dict({"posterior": posterior})


def write_methods(model, idata):
    posterior = PosteriorDraws.from_inference_data(model.spec, idata)
    summary = model.summary(idata, "coefficients")
    methods = build_methods_text(posterior, summary, model.diagnose(idata))
    return " ".join([*methods.paragraphs, *methods.references])


def test_trimmed_data_are_not_described_as_complete():
    text = write_methods(*make_fit(DATA.query("trial < 30")))
    assert "analyzed 90 simulated trials" in text
    assert not re.search("exclu|censor|not converged", text)


def test_excluded_participant_is_not_counted_as_analyzed():
    data = DATA.assign(skip=DATA["participant"] == 0)
    text = write_methods(*make_fit(data, exclude="skip"))
    assert "analyzed 80 simulated trials from 2 participants, in 2 sequences" in text


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"sequence": "trial"}, "finite mixture"), ({"states": ["only"]}, "a single state")],
)
def test_model_without_transitions_is_not_described_as_an_hmm(options, expected):
    text = write_methods(*make_fit(**options))
    assert expected in text
    assert not re.search("hidden Markov model|sequence", text)


def test_chance_and_time_scale_are_those_of_the_model():
    text = write_methods(*make_fit(states=["a", "b"], chance="a", time_scale=10))
    assert "nu[a] at 0.5 (chance)" in text
    assert "scale 20 s" in text


def test_r_hat_of_one_participant_is_reported_as_diagnose_reports_it():
    model, idata = make_fit()
    idata["posterior"]["tau_1|participant"][0, :, 0] += 0.02
    assert model.summary(idata, "coefficients")["r_hat"].max() < 1.01
    location = model.diagnose(idata).set_index("check").loc["R-hat", "where"]
    text = write_methods(model, idata)
    assert f"R-hat was at most {re.search(r'\d\.\d+', location)[0]}," in text
    assert "had not converged" in text


def test_thinning_and_discarded_iterations_come_from_the_sampler_statistics():
    model, idata = make_fit()
    idata["posterior"].attrs |= {
        "inference_method": "nutpie",
        "sampler_options": "{}",
        "random_seed": "1",
        "tuning_steps": 300,
    }
    assert "thinning" not in write_methods(model, idata)
    idata["sample_stats"] = xr.Dataset(attrs={"thinning": 4, "warmup_iterations": 1300})
    text = write_methods(model, idata)
    assert "thinning by a factor of 4" in text
    assert "1,300 warm-up iterations" in text


def test_every_citation_has_a_reference_with_pages_or_a_doi():
    assert set(FAMILY_DESCRIPTIONS) <= set(FAMILIES)
    descriptions = [method.description for method in INFERENCE_METHODS.values()]
    text = " ".join([*descriptions, *FAMILY_DESCRIPTIONS.values()])
    assert set(re.findall(r"\(([^()]+, \d{4})\)", text)) <= set(REFERENCES)
    assert all(re.search(r"doi:|\d+-\d+\.$", reference) for reference in REFERENCES.values())
