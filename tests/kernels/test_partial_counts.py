import dataclasses

import pandas as pd
import pytest

from hslba import HslbaError, Model, check_family
from hslba.families import FAMILIES, Accumulator, Kernel, Scaled, inline, race

TRIALS = pd.DataFrame({"rt": [0.4, 0.5, 0.7, 0.6] * 5, "correct": [1, 1, 0, 1] * 5})
VALUES = {"nu": 0.6, "alpha": 0.3, "sigma": 0.2, "tau": 0.1, "rho": 0.9, "pi": 0.5, "lapse": 0.01}
PARAMETER_COUNT = 5  # of "slba": three of the accumulator, `tau` and `bias`
ACCUMULATOR_PARTIAL_COUNT = 4  # those three and time


def build_function(partials):
    @inline
    def compute_constant(parameters, inputs):
        return Scaled(-1.0, 1.0, partials)

    return compute_constant


def build_family(kernel):
    return dataclasses.replace(FAMILIES["slba"], name="custom", kernel=kernel)


def build_kernel(function_name, partials):
    valid = build_function((0.0,) * PARAMETER_COUNT)
    functions = {"density": valid, "survivor": valid, function_name: build_function(partials)}
    return Kernel(**functions, draw=FAMILIES["slba"].kernel.draw)


def build_model(family):
    return Model("c(rt, correct) ~ 1", TRIALS, family=family, participant=None)


ENTRY_POINTS = {
    "check_family": check_family,
    "loglik": lambda family: build_model(family).loglik(VALUES),
    "fit": lambda family: build_model(family).fit(draws=5, tune=5, chains=1, random_seed=1),
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize("partial_count", [PARAMETER_COUNT - 1, PARAMETER_COUNT + 1])
@pytest.mark.parametrize("function_name", ["density", "survivor"])
def test_a_wrong_partial_count_names_the_family_and_both_counts(
    function_name, partial_count, entry_point
):
    family = build_family(build_kernel(function_name, (0.0,) * partial_count))
    expected = (
        f"Family 'custom': `{function_name}` returns {partial_count} partial derivatives; "
        f"expected a tuple of {PARAMETER_COUNT} "
    )
    with pytest.raises(HslbaError, match=expected):
        ENTRY_POINTS[entry_point](family)


@pytest.mark.parametrize("partial_count", [0, 3, 5])
@pytest.mark.parametrize("function_name", ["finishing", "running"])
def test_an_accumulator_is_checked_against_its_own_partial_count(function_name, partial_count):
    valid = build_function((0.0,) * ACCUMULATOR_PARTIAL_COUNT)
    invalid = build_function((0.0,) * partial_count)
    functions = {"finishing": valid, "running": valid, function_name: invalid}
    family = build_family(race(Accumulator(**functions, draw=None)))
    expected = (
        f"Family 'custom': `{function_name}` returns {partial_count} partial derivatives; "
        f"expected a tuple of {ACCUMULATOR_PARTIAL_COUNT} "
    )
    with pytest.raises(HslbaError, match=expected):
        check_family(family)


def test_partials_that_are_not_a_tuple_are_rejected():
    with pytest.raises(HslbaError, match="`density` returns `partials` of type float64"):
        check_family(build_family(build_kernel("density", 0.0)))


def test_the_expected_partial_count_is_accepted():
    family = build_family(build_kernel("density", (0.0,) * PARAMETER_COUNT))
    assert family.log_density(VALUES, 0.5, True) == -1
