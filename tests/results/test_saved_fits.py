"""Fits that hslba 0.1.0 saved in format 1 must load completely and give the same results."""

import json
import pickle

import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import hslba
from hslba.results.serialization import MODEL_GROUP, serialize_model
from tests.support.oracles import REFERENCE_DIRECTORY

pytestmark = pytest.mark.parametrize(
    "name", ["default", "paper", "predictors", "families", "ddm_three_states"]
)


def get_fit_path(name):
    return REFERENCE_DIRECTORY / f"format1_{name}.nc"


def test_the_model_data_and_groups_are_restored(name):
    model, idata = hslba.load(get_fit_path(name))
    stored_tree = xr.load_datatree(get_fit_path(name), engine="h5netcdf")
    stored_model = json.loads(stored_tree[MODEL_GROUP].attrs["model"])
    restored_model = json.loads(serialize_model(model.spec))
    restored_model["options"] = {
        name: restored_model["options"][name] for name in stored_model["options"]
    }
    assert restored_model == stored_model
    assert model.data.shape == (360, 10)
    assert model.data.attrs["simulated"]
    assert set(idata.children) == {"posterior", "sample_stats", "observed_data"}
    assert idata["posterior"].attrs.pop("model_digest") == model.spec.digest
    for group_name, group in idata.children.items():
        xr.testing.assert_identical(group.to_dataset(), stored_tree[group_name].to_dataset())
    observed = idata["observed_data"]
    assert_allclose(model.data["rt"].iloc[observed["row"]], observed["rt"])


def test_the_summary_has_the_stored_means(name):
    model, idata = hslba.load(get_fit_path(name))
    del idata["posterior"]["occupancy"]  # forces an evaluation of the likelihood
    summary_path = REFERENCE_DIRECTORY / f"format1_{name}_summary.csv"
    expected = pd.read_csv(summary_path, index_col=["participant", "parameter"])["mean"]
    actual = model.summary(idata)["mean"]
    actual = actual[~actual.index.get_level_values("parameter").str.startswith("dwell")]
    assert actual.index.tolist() == expected.index.tolist()
    assert_allclose(actual, expected, rtol=1e-7, equal_nan=False)  # 8 significant digits are stored


def test_a_loaded_model_can_be_pickled(name):
    model, _ = hslba.load(get_fit_path(name))
    assert repr(pickle.loads(pickle.dumps(model))) == repr(model)
