"""`check_family` accepts a correct custom family and reports each injected defect."""

import dataclasses
import math

import pytest

from hslba import HslbaError
from hslba.families import (
    FAMILIES,
    TAU,
    Family,
    Kernel,
    Parameter,
    Scaled,
    check_family,
    identity,
    inline,
    log,
)

# The parameter `defect` selects the defect, so that all tests share one compiled family.
MESSAGE_BY_DEFECT = {
    1: "density integrates to 1.001",
    2: "the survivor function is .* but the density's tail integral is",
    3: "density of correct responses .* logarithm with respect to 'rate'",
    4: "the survivor .* logarithm with respect to 'tau'",
    5: "the sampler gives .* of errors",
    6: "the sampler's accuracy",
    7: "derivative with respect to 'rate' is nan; it must be finite",
    8: "density of errors is negative, infinite or NaN",
    9: "the sampler returned rt = inf",
}


@inline
def density(parameters, trial):
    rate, tau, defect_code = parameters
    defect = round(defect_code)
    time = trial.rt - tau
    factor = rate * (0.75 if trial.correct else -0.25 if defect == 8 else 0.25)
    d_rate = (1 / rate - time) * (1.001 if defect == 3 else 1.0)
    d_rate = math.nan if defect == 7 and time < 0 else d_rate
    exponent = -rate * time if time > 0 else -math.inf
    return Scaled(exponent, factor * (1.001 if defect == 1 else 1.0), (d_rate, rate, 0.0))


@inline
def survivor(parameters, trial):
    rate, tau, defect_code = parameters
    defect = round(defect_code)
    time = max(trial.rt - tau, 0.0) * (1.001 if defect == 2 else 1.0)
    return Scaled(-rate * time, 1.0, (-time, rate if time > 0 and defect != 4 else 0.0, 0.0))


@inline
def draw(rng, parameters, trial):
    rate, tau, defect_code = parameters
    defect = round(defect_code)
    correct = rng.random() < (0.77 if defect == 6 else 0.75)
    time = rng.standard_exponential() / rate * (1.1 if defect == 5 and not correct else 1.0)
    return math.inf if defect == 9 and time > 3 else tau + time, correct


EXPONENTIAL = Family(
    "exponential",
    (
        Parameter("rate", log, "responses per second", 2.0, 0.5, 0.2),
        TAU,
        Parameter("defect", identity, "index of the injected defect", 0.0, 1.0, 1.0, held=0.0),
    ),
    Kernel(density, survivor, draw),
    guess=lambda responses: {"rate": 1 / responses.median},
)


def test_a_correct_family_passes():
    assert check_family(EXPONENTIAL) is None


@pytest.mark.parametrize(("defect", "message"), MESSAGE_BY_DEFECT.items())
def test_injected_defect_is_reported(defect, message):
    with pytest.raises(HslbaError, match=f"Family 'exponential': .*{message}"):
        check_family(EXPONENTIAL, {"defect": defect})


@pytest.mark.parametrize(
    ("initial_values", "message"),
    [({"sdlg": 1.0}, "Did you mean 'sdlog'"), ({"sdlog": -1.0}, "must be at least 0 .* got -1.0")],
)
def test_invalid_initial_values_are_reported(initial_values, message):
    family = dataclasses.replace(FAMILIES["lognormal"], guess=lambda responses: initial_values)
    with pytest.raises(HslbaError, match=f"`guess`.*{message}"):
        check_family(family)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("lba",), "`family` must be a Family"),
        ((FAMILIES["ddm"], None, 3), "from 2 to 2 for family 'ddm'; got 3"),
        ((FAMILIES["lba"], {"alpah": 1.0}), "Did you mean 'alpha'"),
        ((FAMILIES["lba"], {"start": 1.5}), "between 0 and 1 .* got 1.5"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(HslbaError, match=message):
        check_family(*arguments)
