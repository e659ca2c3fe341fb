import subprocess
import sys
from importlib import import_module

import pytest

from hslba import HslbaError, Model
from hslba.inference.samplers import INFERENCE_METHODS
from tests.support.models import POOLED_FORMULA, simulate_study


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inference_method": "map"}, "no MAP"),
        ({"inference_method": "map", "target_accept": 0.9}, "no sampler options; got 'target_"),
        ({"inference_method": "nutpy"}, "Did you mean 'nutpie'"),
        ({"draws": 0}, "`draws` must be an integer of at least 1; got 0"),
        ({"random_seed": -1}, "`random_seed` must be an integer of at least 0; got -1"),
        ({"target_accept": 2}, "`target_accept` must be between 0 and 1; got 2"),
        ({"target_acept": 0.9}, "target_acept"),
    ],
)
def test_invalid_settings_are_rejected(options, message):
    model = Model(POOLED_FORMULA, simulate_study(2, 40, seed=1))
    with pytest.raises(HslbaError, match=message):
        model.fit(**options)


@pytest.mark.parametrize("method", INFERENCE_METHODS.values(), ids=INFERENCE_METHODS)
def test_each_registered_module_defines_its_entry_point(method):
    entry_point = "sample_posterior" if method.is_library_nuts else "run_method"
    assert callable(getattr(import_module(method.module_name), entry_point))


def test_registry_imports_no_numerical_library():
    script = "import sys, hslba.inference.samplers; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "hslba.inference.samplers" in modules
    assert not {"numpy", "numba", "pandas"} & set(modules)
