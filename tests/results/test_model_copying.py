import copy
import pickle

import numpy as np
import pymc as pm
import pytest

from hslba import HslbaWarning, Model
from tests.support.models import simulate_study


def copy_by_pickling(model):
    return pickle.loads(pickle.dumps(model))


@pytest.fixture
def model():
    return Model("c(rt, correct) ~ 1", simulate_study(1, 50, seed=1))


@pytest.mark.filterwarnings("error::hslba.HslbaWarning")
@pytest.mark.parametrize("copy_model", [copy.copy, copy.deepcopy, copy_by_pickling])
def test_a_model_can_be_copied_after_its_pymc_model_was_built(model, copy_model):
    pymc_model = model.pymc_model
    duplicate = copy_model(model)
    assert model.pymc_model is pymc_model
    assert duplicate.pymc_model is not pymc_model
    assert set(duplicate.pymc_model.named_vars) == set(pymc_model.named_vars)
    assert repr(duplicate) == repr(model)
    values = {block.name: -1.0 for block in model.spec.coefficient_layout.blocks}
    expected = model.loglik(values).item()
    assert np.isfinite(expected)
    assert duplicate.loglik(values).item() == expected


def test_copying_warns_that_added_pymc_variables_are_dropped(model):
    with model.pymc_model:
        pm.Normal("extra")
    with pytest.warns(HslbaWarning, match="'extra'.*not copied"):
        duplicate = copy_by_pickling(model)
    assert "extra" not in duplicate.pymc_model.named_vars
    assert "extra" in model.pymc_model.named_vars
