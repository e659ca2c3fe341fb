"""`Family.digest` changes with a custom family's definition, and with nothing else."""

import dataclasses
import os
import subprocess
import sys

import numba
import pytest

from hslba.families import FAMILIES

# The digest does not compile the kernel, so these functions need not define a distribution.
FAMILY_SOURCE = """
import math
import types

import numpy as np

from hslba.families import *

SCALE = 2.0
WEIGHTS = np.array([0.25, 0.75])
time = 10.0  # has the name of an attribute that the kernel reads


@inline
def compute_rate(alpha):
    return SCALE / alpha


@inline
def compute_power(base, count):
    return 1.0 if count in {0, "none", "zero"} else base * compute_power(base, count - 1)


helpers = types.ModuleType("helpers")
helpers.compute_shift = inline(lambda value: value + 0.125)


def build_running(offset):
    @inline
    def running(parameters, runner):
        return Scaled(-compute_rate(parameters[1]) * runner.time + offset, 1.0, (0.0, 0.0, 0.0))

    return running


@inline
def finishing(parameters, runner, floor=1e-9):
    def get_weight():
        return WEIGHTS[0]

    factor = get_weight() * compute_power(runner.time, 3) + floor
    return Scaled(math.sin(runner.time), factor, (0.0, 0.0, 0.0))


@inline
def draw(rng, parameters, runner):
    return helpers.compute_shift(exp(rng.random()))


family = Family(
    "custom",
    (
        Parameter("advantage", identity, "advantage", 1.0, 1.0, 0.4, chance=lambda count: 0.0),
        Parameter("alpha", log, "threshold", 0.7, 0.6, 0.2),
        TAU,
        BIAS,
    ),
    race(Accumulator(finishing, build_running(0.5), draw)),
    guess=lambda responses: {},
)
"""


def compute_digest(source):
    namespace = {"__name__": "custom_family"}
    exec(source, namespace)
    return namespace["family"].digest


def replace_in_source(original, replacement):
    assert original in FAMILY_SOURCE
    return FAMILY_SOURCE.replace(original, replacement)


SIGNIFICANT_EDITS = {
    "family name": ('"custom"', '"renamed"'),
    "parameter name": ('"alpha"', '"beta"'),
    "link": ('"alpha", log', '"alpha", logit'),
    "prior median": ("0.7, 0.6", "0.8, 0.6"),
    "prior SD": ("0.7, 0.6", "0.7, 0.5"),
    "chance": ("count: 0.0", "count: 1 / count"),
    "operator": ("+ floor", "- floor"),
    "constant": ("runner.time, 3", "runner.time, 4"),
    "default argument": ("1e-9", "1e-8"),
    "closure value": ("build_running(0.5)", "build_running(0.6)"),
    "library function": ("math.sin", "math.cos"),
    "compiled helper": ("SCALE / alpha", "SCALE * alpha"),
    "recursive helper": ("count - 1", "count - 2"),
    "helper in a module": ("0.125", "0.25"),
    "global of a helper": ("SCALE = 2.0", "SCALE = 3.0"),
    "array in a nested function": ("[0.25, 0.75]", "[0.75, 0.25]"),
}
INSIGNIFICANT_EDITS = {
    "comment and line numbers": ("    return SCALE", "    # A comment.\n\n    return SCALE"),
    "local variable name": ("factor", "multiplier"),
    "unreferenced global": ("time = 10.0", "time = 20.0"),
    "initial values": ("responses: {}", "responses: {'alpha': 1.0}"),
}


@pytest.mark.parametrize("edit", SIGNIFICANT_EDITS)
def test_significant_edit_changes_the_digest(edit):
    edited_source = replace_in_source(*SIGNIFICANT_EDITS[edit])
    assert compute_digest(edited_source) != compute_digest(FAMILY_SOURCE)


@pytest.mark.parametrize("edit", INSIGNIFICANT_EDITS)
def test_insignificant_edit_preserves_the_digest(edit):
    edited_source = replace_in_source(*INSIGNIFICANT_EDITS[edit])
    assert compute_digest(edited_source) == compute_digest(FAMILY_SOURCE)


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_digest_is_equal_in_another_process(tmp_path, hash_seed):
    script_path = tmp_path / "script.py"
    script_path.write_text(FAMILY_SOURCE + "print(family.digest)\n")
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    output = subprocess.check_output([sys.executable, script_path], env=environment, text=True)
    assert output.strip() == compute_digest(FAMILY_SOURCE)


def test_compilation_preserves_the_digest():
    family = dataclasses.replace(FAMILIES["lognormal"], name="custom")
    expected = family.digest
    family.log_density({"meanlog": -0.5, "sdlog": 0.3, "accuracy": 0.9}, 0.5, True)
    assert dataclasses.replace(family).digest == expected


def test_digest_follows_a_numba_ufunc():
    digests = set()
    for function in (lambda value: value + 1, lambda value: value + 2):
        kernel = dataclasses.replace(FAMILIES["lognormal"].kernel, draw=numba.vectorize(function))
        digests.add(dataclasses.replace(FAMILIES["lognormal"], kernel=kernel).digest)
    assert len(digests) == 2


def test_custom_families_with_different_built_in_kernels_have_different_digests():
    families = [
        dataclasses.replace(FAMILIES["slba"], kernel=family.kernel) for family in FAMILIES.values()
    ]
    digests = {family.digest for family in families} | {FAMILIES["slba"].digest}
    assert len(digests) == len(FAMILIES) + 1


def test_built_in_digest_ignores_the_kernel_and_priors(monkeypatch):
    original = FAMILIES["slba"]
    parameters = tuple(dataclasses.replace(item, spread=9.0) for item in original.parameters)
    upgraded = dataclasses.replace(original, parameters=parameters, kernel=FAMILIES["rdm"].kernel)
    expected = original.digest
    monkeypatch.setitem(FAMILIES, "slba", upgraded)
    assert upgraded.digest == expected


def test_built_in_digests_are_distinct_and_stable_across_releases():
    assert len({family.digest for family in FAMILIES.values()}) == len(FAMILIES)
    expected = "fdb546a7dd8a38e235577baaccfd5b43cd71842484b81a42798f9a8a93ecb603"
    assert FAMILIES["slba"].digest == expected
