"""The prior predictive figures against pandas aggregates of the simulated trials."""

import numpy as np
import pandas as pd
import pytest

import hslba
from hslba.results.inference_data import ROW
from tests.support.plot_studies import find_artist

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DESIGN = pd.DataFrame({"participant": list("ba") * 30, "skip": np.arange(60) % 7 == 0})


@pytest.fixture(scope="module")
def model():
    return hslba.Model("c(rt, correct) ~ 1", DESIGN, exclude="skip", deadline=900, rt_unit="ms")


@pytest.fixture(scope="module")
def prior(model):
    return model.prior_predictive(40, random_seed=1)


def test_medians_are_over_participant_means_of_the_included_trials(model, prior):
    trials = prior["prior_predictive"].to_dataset().to_dataframe().dropna().reset_index()
    trials["participant"] = DESIGN["participant"].to_numpy()[trials[ROW]]
    guesses = trials[trials["simulated_state_index"] == 1]

    accuracy = guesses.groupby(["draw", "participant"])["correct"].mean()
    median_line = find_artist(hslba.plot_prior_accuracy(model, prior), "guessing", "median")
    assert median_line.get_xdata()[0] == pytest.approx(accuracy.median())

    error_rts = guesses[guesses["correct"] == 0].groupby(["draw", "participant"])["rt"].mean()
    median_line = find_artist(hslba.plot_prior_times(model, prior), "guessing, error", "median")
    assert median_line.get_xdata()[0] == pytest.approx(error_rts.median())


def test_invalid_prior_raises(model, prior):
    with pytest.raises(hslba.HslbaError, match="different trials"):
        hslba.plot_prior_times(hslba.Model("c(rt, correct) ~ 1", DESIGN), prior)
    with pytest.raises(hslba.HslbaError, match=r"prior_predictive.*got DataFrame"):
        hslba.plot_prior_accuracy(model, DESIGN)
