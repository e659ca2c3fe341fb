"""State checks assume no order of speed that the model does not declare."""

import numpy as np
import pytest

from hslba import Model
from hslba.diagnostics.state_checks import check_states
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.user_values import resolve_values
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, make_design

FORMULA = "c(rt, correct) ~ 1"
SHARED_VALUES = {"sigma": 0.2, "tau": 0.15, "pi": 0.5, "rho": 0.9, "lapse": 0.005}
SLOW_FAST = SHARED_VALUES | {"nu": 0.7, "alpha[a]": 0.6, "alpha[b]": 0.2}
FAST_SLOW = SHARED_VALUES | {"nu": 0.7, "alpha[a]": 0.2, "alpha[b]": 0.6}


def check_chains(true_values, chain_values, **options):
    """Return the findings, by check, of chains that each stay at one of `chain_values`."""
    data = Model(FORMULA, make_design(2, 300), **options).simulate(true_values, random_seed=1)
    spec = Model(FORMULA, data, **options).spec
    chains = [[resolve_values(spec, values, None).coefficients] for values in chain_values]
    return {item.check: item for item in check_states(PosteriorDraws(spec, np.array(chains)))}


@pytest.mark.parametrize(
    "values",
    [SLOW_FAST, FAST_SLOW, SHARED_VALUES | {"nu[a]": 0.75, "nu[b]": 0.3, "alpha": 0.3}],
)
def test_distinct_undeclared_states_pass_at_any_speeds(values):
    assert check_chains(values, [values, values], states=["a", "b"]) == {}


def test_chains_that_disagree_on_undeclared_labels_are_reported():
    findings = check_chains(SLOW_FAST, [SLOW_FAST, SLOW_FAST, FAST_SLOW], states=["a", "b"])
    assert list(findings) == ["switched labels"]
    assert findings["switched labels"].where == "all participants, in chain 2"


def test_duplicate_undeclared_states_are_reported():
    values = SHARED_VALUES | {"nu": 0.7, "alpha[a]": 0.3, "alpha[b]": 0.31}
    findings = check_chains(values, [values], states=["a", "b"])
    assert list(findings) == ["state not distinct", "no second state"]


@pytest.mark.parametrize("states", [["a", "guessing"], ["guessing", "a"]])
def test_a_guessing_state_must_be_faster_at_any_position(states):
    fast = SHARED_VALUES | {"nu": 0.7, "alpha[a]": 0.6, "alpha[guessing]": 0.2}
    assert check_chains(fast, [fast], states=states) == {}
    slow = fast | {"alpha[guessing]": 1.2}
    assert {"switched labels", "state not faster"} <= set(check_chains(slow, [slow], states=states))


def test_advice_on_accuracy_names_a_parameter_of_the_family():
    values = {"drift": 3, "alpha[a]": 2, "alpha[b]": 1, "tau[a]": 0.5, "tau[b]": 0.1}
    values |= {"pi": 0.5, "rho": 0.9, "lapse": 0.005}
    options = {"family": "ddm", "states": ["a", "b"], "chance": "b"}
    findings = check_chains(values | {"aim[b]": 1}, [values], **options)
    assert "'aim[b] ~ 1'" in findings["state not at chance"].advice


@pytest.mark.sampling
@pytest.mark.parametrize("states", [["wandering", "focused"], ["focused", "wandering"]])
def test_a_slow_state_at_chance_is_recovered_at_any_position(states):
    values = SHARED_VALUES | {"nu[focused]": 0.72, "alpha[focused]": 0.25, "alpha[wandering]": 0.6}
    options = {"states": states, "chance": "wandering"}
    data = Model(POOLED_FORMULA, make_design(3, 300), **options).simulate(values, random_seed=1)
    model = Model(POOLED_FORMULA, data, **options)
    idata = fit_quietly(model, 1, chains=2, draws=200)
    assert (model.decode(idata)["state"] == data["state"]).mean() > 0.95
    assert not model.diagnose(idata)["check"].str.contains("state|label").any()
