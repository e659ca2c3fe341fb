"""Occupancy and dwell time in the figures."""

import numpy as np
import pytest

import hslba
from tests.support.known_draws import make_known_draws
from tests.support.models import POOLED_FORMULA, TYPICAL_VALUES, make_design


@pytest.fixture(scope="module")
def study():
    formula = hslba.Formula(POOLED_FORMULA, "rho ~ group + (1|participant)")
    data = hslba.Model(formula, make_design(4, 60)).simulate(TYPICAL_VALUES, random_seed=1)
    model = hslba.Model(formula, data)
    return model, make_known_draws(model, TYPICAL_VALUES, 21)


def get_line(figure, gid):
    return next(line for line in figure.axes[0].lines if line.get_gid() == gid)


@pytest.mark.parametrize("label", ["occupancy[controlled]", "dwell[guessing]"])
def test_the_figures_show_the_medians_of_the_summary(study, label):
    model, idata = study
    forest = hslba.plot_forest(model, idata, parameter=label)
    expected = model.summary(idata).xs(label, level="parameter")["median"]
    np.testing.assert_allclose(get_line(forest, "participants").get_xdata(), expected)
    expected = model.summary(idata, "population").loc[label, "median"]
    np.testing.assert_allclose(get_line(forest, "population").get_xdata(), expected)
    effect = hslba.plot_effect(model, idata, label, "group")
    expected = model.summary(idata, "population", {"group": ["a", "b"]}).loc[label, "median"]
    np.testing.assert_allclose(get_line(effect, label).get_ydata(), expected)


def test_a_population_effect_needs_a_predictor_of_the_transitions(study):
    with pytest.raises(hslba.HslbaError, match=r"rho ~ condition \+ group"):
        hslba.plot_effect(*study, "occupancy", "condition")
