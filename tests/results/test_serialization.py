import inspect
import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import hslba
from hslba import DataError, Formula, HslbaError, Model, Prior
from tests.support.fitting import fit_quietly
from tests.support.models import simulate_study
from tests.support.oracles import REFERENCE_DIRECTORY
from tests.support.simulation_studies import build_miscalibrated_family

pytestmark = pytest.mark.sampling


def format_results(model, idata):
    rt = model.predict(idata, random_seed=5)["posterior_predictive"]["rt"].to_numpy()
    return f"{model}{model.summary(idata).to_csv()}{model.decode(idata).to_csv()}{rt[0].tolist()}"


def build_edge_case_model():
    """A model with special characters, an ordered factor, mixed types and stateful transforms."""
    data = simulate_study(4, 60, seed=1)
    data["participant"] = np.array(["001", "Zoë/2", "=1+1", "<b>"])[data["participant"]]
    data["condition"] = pd.Categorical(data["condition"], ["hard", "easy"], ordered=True)
    data["notes"] = [1, "two", None] * 80
    formula = Formula(
        "c(rt, correct) ~ 1 + (1|participant)",
        "alpha ~ condition + scale(x) + (1|participant)",
        "rho[guessing] ~ bs(trial, df=4) + I(x / 2) + (1|participant)",
        "lapse = 0.01",
    )
    priors = {"tau": Prior("TruncatedNormal", mu=0.1, sigma=0.1, lower=0)}
    return Model(
        formula,
        data.set_index(["group", "item"]),
        priors=priors,
        correlated=True,
        keep_columns="notes",
    )


@pytest.fixture(scope="module")
def saved_fit(tmp_path_factory):
    model = build_edge_case_model()
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    idata = fit_quietly(model, 1, chains=2, draws=10)
    model.save(idata, path)
    return model, idata, path


def test_a_loaded_fit_gives_the_same_results_in_a_new_process(saved_fit):
    model, idata, path = saved_fit
    script = (
        f"import hslba\n{inspect.getsource(format_results)}\n"
        f"print(format_results(*hslba.load({str(path)!r})))"
    )
    process = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", script],
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert process.stdout == format_results(model, idata.copy()) + "\n"


def test_draws_priors_and_data_survive_a_round_trip(saved_fit):
    model, idata, path = saved_fit
    loaded_model, loaded_idata = hslba.load(path)
    assert loaded_idata.identical(idata)
    assert loaded_model.priors == model.priors
    used_columns = ["participant", "trial", "condition", "x", "rt", "correct"]
    pd.testing.assert_frame_equal(loaded_model.data[used_columns], model.data[used_columns])
    assert loaded_model.data["notes"].tolist()[:2] == ["1", "two"]


@pytest.mark.parametrize("read_tree", [xr.load_datatree, az.from_netcdf])
def test_the_file_opens_in_xarray_and_arviz(saved_fit, read_tree):
    _, _, path = saved_fit
    with read_tree(path) as tree:
        assert tree["posterior"]["tau"].sel(participant="Zoë/2").shape == (2, 10)


def test_a_format_1_fit_of_the_edge_case_model_reproduces_its_stored_draws():
    model, idata = hslba.load(REFERENCE_DIRECTORY / "fit_format_1.nc")
    assert model.formula.texts == build_edge_case_model().formula.texts
    assert model.data.attrs["simulated"]
    for name in ("alpha", "rho", "occupancy"):
        stored_draws = idata["posterior"][name]
        del idata["posterior"][name]  # forces recomputation from the coefficients and the data
        assert_allclose(model.draws(idata, name), stored_draws, rtol=1e-8, equal_nan=False)


def test_a_truncated_foreign_newer_or_missing_file_is_rejected(saved_fit, tmp_path):
    _, _, path = saved_fit
    (tmp_path / "truncated").write_bytes(path.read_bytes()[:5000])
    xr.Dataset({"x": 1}).to_netcdf(tmp_path / "foreign", engine="h5netcdf")
    newer_tree = xr.load_datatree(path)
    newer_tree.attrs["hslba_format"] = 99
    newer_tree.to_netcdf(tmp_path / "newer", engine="h5netcdf")
    expected_messages = {
        "truncated": "truncated or damaged",
        "foreign": "not one that hslba saved",
        "newer": "format 99.*Upgrade",
        "missing": "No file",
    }
    for file_name, message in expected_messages.items():
        with pytest.raises(DataError, match=message):
            hslba.load(tmp_path / file_name)


def test_a_failed_save_leaves_the_existing_file_unchanged(saved_fit, tmp_path):
    model, idata, _ = saved_fit
    (tmp_path / "fit.nc").write_text("the existing fit")
    invalid_idata = idata.copy()
    invalid_idata["posterior"].attrs["notes"] = {"a dict": "is not a netCDF attribute"}
    with pytest.raises(HslbaError, match="attributes must be numbers or strings"):
        model.save(invalid_idata, tmp_path / "fit.nc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the existing fit"]


def test_load_requires_the_custom_families_of_the_fit(tmp_path):
    family = build_miscalibrated_family()
    model = Model("c(rt, correct) ~ 1", simulate_study(1, 50, seed=1), family=family)
    path = tmp_path / "fit.nc"
    model.save(fit_quietly(model, 1, inference_method="map"), path)
    with pytest.raises(HslbaError, match=f"your own family {family.name!r}"):
        hslba.load(path)
    loaded_model, _ = hslba.load(path, families=[family])
    assert loaded_model.spec.families["guessing"] is family
