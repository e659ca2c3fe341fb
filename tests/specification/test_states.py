"""`chance`, and what the names and positions of states imply."""

import itertools

import numpy as np
import pytest

from hslba import HslbaError, HslbaWarning, Prior
from hslba.families import FAMILIES
from hslba.specification.parameters.state_symmetry import find_speed_order
from tests.support.small_models import build_model

THREE_STATES = ["a", "b", "c"]


def get_fixed_values(model, name="nu"):
    return {item.state: item.value for item in model.spec.find_state_parameters(name)}


@pytest.mark.parametrize(
    ("states", "chance", "expected_states"),
    [
        (["wandering", "focused"], None, []),
        (["wandering", "focused"], "wandering", ["wandering"]),
        (["guessing", "controlled"], None, ["guessing"]),
        (["controlled", "guessing"], [], []),
        (["controlled", "guessing"], "controlled", ["controlled"]),
        (THREE_STATES, ["c", "a"], ["a", "c"]),
    ],
)
def test_only_chance_or_the_name_guessing_fixes_a_state_at_chance(states, chance, expected_states):
    model = build_model(states=states, chance=chance, choices=4)
    assert get_fixed_values(model) == {
        state: 0.25 if state in expected_states else None for state in states
    }
    assert model.spec.options.chance == tuple(expected_states)


@pytest.mark.parametrize("chance", ["guesing", ["guessing", 1], True, [["guessing"]]])
def test_chance_must_name_states(chance):
    with pytest.raises(HslbaError, match="`chance` takes names of states"):
        build_model(chance=chance)


def test_chance_warns_if_the_states_share_their_accuracy():
    with pytest.warns(HslbaWarning, match="no effect on 'a'.*Add 'nu' to `by_state`"):
        build_model(states=["a", "b"], chance="a", by_state=["alpha"])


@pytest.mark.parametrize("family", FAMILIES)
def test_default_priors_do_not_depend_on_the_positions_of_the_states(family):
    def get_priors(states):
        priors = build_model(states=states, chance=["b", "guessing"], family=family).priors
        return {name: prior for name, prior in priors.items() if not name.startswith(("pi", "sw"))}

    expected = get_priors(["a", "b", "guessing"])
    for states in itertools.permutations(["a", "b", "guessing"]):
        assert get_priors(states) == expected


@pytest.mark.parametrize("family", FAMILIES)
def test_one_state_and_the_default_states_have_the_documented_priors(family):
    for states in (["only"], ["controlled", "guessing"]):
        model = build_model(states=states, family=family)
        for state, rank in zip(states, (0, 1), strict=False):
            for slot in model.spec.get_parameter_slots(state):
                if slot.is_estimated:
                    parameter = slot.parameter
                    median = np.broadcast_to(parameter.typical, 2)[rank]
                    expected = {"mu": parameter.link.forward(median), "sigma": parameter.spread}
                    assert model.priors[str(slot)]["Intercept"].args == pytest.approx(expected)


@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        ([], {}, [("a", "b", "c")]),
        ([], {"states": ["only"]}, []),
        ([], {"states": ["controlled", "guessing"], "chance": []}, []),
        ([], {"states": ["a", "guessing", "b"]}, [("a", "b")]),
        ([], {"states": list("abcd"), "chance": ["b", "d"]}, [("a", "c"), ("b", "d")]),
        ([], {"family": {"a": "lba", "b": "rdm", "c": "lba"}}, [("a", "c")]),
        ([], {"priors": {"alpha[b]": Prior("Exponential", lam=2)}}, [("a", "c")]),
        ([], {"priors": {"rho[a]": Prior("Beta", alpha=9, beta=1)}}, [("b", "c")]),
        ([], {"states": ["a", "b"], "priors": "kucharsky2021"}, []),
        (["alpha ~ x", "rho ~ z", "pi ~ flag", "switch ~ x"], {}, [("a", "b", "c")]),
        (["alpha[a] ~ x+z", "alpha[c] ~ x + z"], {}, [("a", "c")]),
        (["tau[a] = 0.1", "tau[b] = 0.1", "tau[c] = 0.2"], {}, [("a", "b")]),
        (["rho[c] = 1"], {}, [("a", "b")]),
        (["pi[a] = 1", "pi[b] = 0"], {}, [("b", "c")]),
        (["pi = 0.5"], {"states": ["a", "b"]}, [("a", "b")]),
        (["switch = 0.5"], {}, [("a", "b", "c")]),
        (["switch[a>b] = 1"], {}, []),
    ],
)
def test_exchangeable_states(lines, options, expected):
    spec = build_model(*lines, **{"states": THREE_STATES} | options).spec
    assert spec.exchangeable_states == expected


@pytest.mark.parametrize("family", FAMILIES)
def test_only_the_name_guessing_declares_a_speed_by_default(family):
    undeclared = build_model(states=THREE_STATES, chance="b", family=family)
    assert find_speed_order(undeclared.spec) == []
    declared = build_model(states=["a", "guessing", "b"], family=family)
    assert find_speed_order(declared.spec) == [("a", "guessing"), ("b", "guessing")]


def test_priors_and_fixed_values_declare_a_speed():
    preset = build_model(states=["a", "b"], priors="kucharsky2021")
    assert find_speed_order(preset.spec) == [("a", "b")]
    assert find_speed_order(build_model("alpha[guessing] = 2").spec) == [("guessing", "controlled")]
