import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from hslba import Model
from tests.support.models import POOLED_FORMULA, make_design
from tests.support.oracles import REFERENCE_VALUES, compute_lapse_density, compute_slba_density


@pytest.mark.parametrize("choice_count", [2, 4])
def test_simulated_trials_follow_the_density_with_lapses_and_deadline(choice_count):
    design = make_design(1, 100_000)
    model = Model(POOLED_FORMULA, design, deadline=900, rt_unit="ms", choices=choice_count)
    data = model.simulate(REFERENCE_VALUES | {"lapse": 0.1}, random_seed=1)
    data = data.query("state == 'controlled'")
    bin_edges = [0, 0.04, 0.3, 0.4, 0.5, 0.6, 0.9]
    rt = np.linspace(0, 0.9, 9001)
    counts = []
    probabilities = []
    for correct in (0, 1):
        density = 0.9 * compute_slba_density(rt, correct, 0.62, 0.3, 0.18, 0.04, choice_count)
        density += 0.1 * compute_lapse_density(rt, correct, choice_count)
        cdf = integrate.cumulative_trapezoid(density, rt, initial=0)
        probabilities.extend(np.diff(np.interp(bin_edges, rt, cdf)))
        counts.extend(np.histogram(data.query("correct == @correct")["rt"] / 1000, bin_edges)[0])
    counts.append(data["rt"].isna().sum())
    probabilities.append(1 - sum(probabilities))
    assert stats.chisquare(counts, len(data) * np.array(probabilities)).pvalue > 1e-3


def test_simulated_states_follow_the_initial_and_transition_probabilities():
    values = {
        "pi[a]": 0.5,
        "pi[b]": 0.2,
        "rho": 0.6,
        "switch[a>b]": 0.25,
        "switch[b>a]": 0.5,
        "switch[c>a]": 1.0,
    }
    model = Model(POOLED_FORMULA, make_design(4000, 10), states=list("abc"))
    states = model.simulate(values, 1)["state"].to_numpy().reshape(4000, 10)
    initial = pd.Series(states[:, 0]).value_counts(normalize=True).sort_index()
    assert_allclose(initial, [0.5, 0.2, 0.3], atol=0.03)
    transitions = pd.crosstab(states[:, :-1].ravel(), states[:, 1:].ravel(), normalize="index")
    assert_allclose(transitions, [[0.6, 0.1, 0.3], [0.2, 0.6, 0.2], [0.4, 0, 0.6]], atol=0.02)


def test_simulated_errors_are_uniform_over_the_error_responses():
    design = make_design(1, 30_000)
    model = Model("c(rt, key) ~ 1", design, correct_response="b", choices=list("abc"))
    data = model.simulate(REFERENCE_VALUES, random_seed=1)
    counts = data["key"].value_counts()
    assert counts["b"] > counts["a"] + counts["c"]
    assert stats.binomtest(counts["a"], counts["a"] + counts["c"]).pvalue > 1e-3
    pd.testing.assert_frame_equal(data, model.simulate(REFERENCE_VALUES, random_seed=1))
