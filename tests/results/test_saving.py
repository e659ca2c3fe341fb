"""What `save` stores, what it leaves out, and what it does when it cannot write."""

import os
import stat

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hslba
from hslba import HslbaError, Prior
from tests.support.dtypes import EXACT_COLUMNS, TEXT_COLUMNS
from tests.support.limits import limit_file_size
from tests.support.oracles import REFERENCE_DIRECTORY
from tests.support.saved_fits import make_fit
from tests.support.small_models import build_model, make_trials

COLUMNS = EXACT_COLUMNS | TEXT_COLUMNS
NON_FACTOR_NAMES = {"float16", "complex", "arrow list", "arrow struct", "arrow decimal"}
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX files")


@pytest.fixture(scope="module")
def fit():
    model = build_model()
    return model, make_fit(model)


def save_and_load(model, directory):
    model.save(make_fit(model), directory / "fit.nc")
    return hslba.load(directory / "fit.nc")


def tile_column(name):
    return COLUMNS[name].iloc[np.arange(len(make_trials())) % 3].reset_index(drop=True)


@pytest.mark.filterwarnings("ignore::hslba.HslbaWarning")
@settings(max_examples=10)
@given(
    name=st.sampled_from(list(COLUMNS)),
    role=st.sampled_from(["predictor", "participant", "sequence"]),
)
def test_a_model_with_columns_of_any_dtype_loads_as_the_same_model(name, role, tmp_path_factory):
    data = make_trials().assign(v=tile_column(name))
    try:
        if name in NON_FACTOR_NAMES:
            model = build_model(data=data, keep_columns="v")
        elif role == "predictor":
            model = build_model("tau ~ v", data=data)
        else:
            model = build_model(data=data, **{role: "v"})
    except HslbaError:  # not valid in this role, so it is only stored
        model = build_model(data=data, keep_columns="v")
    loaded_model, _ = save_and_load(model, tmp_path_factory.mktemp("fit"))
    assert loaded_model.spec.digest == model.spec.digest
    assert "v" in loaded_model.data


def test_only_used_and_kept_columns_are_saved(tmp_path):
    data = make_trials().assign(email="zoe@example.org", Age=30, limit=2.0, key=1, skip=False)
    options = {"deadline": "limit", "correct_response": "key", "exclude": "skip", "trial": "trial"}
    model = build_model("tau ~ a", data=data, sequence="block", keep_columns="age", **options)
    loaded_model, _ = save_and_load(model, tmp_path)
    expected = data.drop(columns=["b", "c", "x", "z", "flag", "email"])
    pd.testing.assert_frame_equal(loaded_model.data, expected)
    content = (tmp_path / "fit.nc").read_bytes()
    assert b"limit" in content  # the file is not compressed
    assert b"email" not in content
    assert b"example.org" not in content


@pytest.mark.parametrize(
    "changes",
    [
        {"data": make_trials().assign(rt=lambda data: data["rt"] + 0.001)},
        {"data": make_trials().assign(skip=lambda data: data["trial"] == 3), "exclude": "skip"},
        {"sequence": "block"},
        {"priors": {"tau": Prior("Exponential", lam=5)}},
    ],
    ids=["data", "exclude", "sequence", "priors"],
)
def test_the_draws_of_another_model_with_the_same_formula_are_refused(changes, fit, tmp_path):
    model, idata = fit
    other_model = build_model(**changes)
    _, loaded_idata = save_and_load(model, tmp_path)
    for draws in (idata, loaded_idata, idata.isel(draw=[0, 1])):
        with pytest.raises(HslbaError, match="not from this model"):
            other_model.summary(draws)
    with pytest.raises(HslbaError, match="not from this model"):
        other_model.save(idata, tmp_path / "other.nc")


def test_an_equal_model_with_further_columns_accepts_loaded_draws(fit, tmp_path):
    model, idata = fit
    _, loaded_idata = save_and_load(model, tmp_path)
    equal_model = build_model(data=make_trials().assign(age=30))
    pd.testing.assert_frame_equal(equal_model.summary(loaded_idata), model.summary(idata))


def test_loaded_draws_of_format_1_are_tied_to_their_model():
    model, idata = hslba.load(REFERENCE_DIRECTORY / "format1_default.nc")
    other_model = hslba.Model(model.formula, model.data.assign(rt=model.data["rt"] + 0.001))
    with pytest.raises(HslbaError, match="not from this model"):
        other_model.summary(idata)


@pytest.mark.parametrize("size_limit", [0, 3000, 20_000])
def test_a_file_size_limit_raises_and_leaves_the_existing_file(size_limit, fit, tmp_path):
    model, idata = fit
    path = tmp_path / "fit.nc"
    path.write_text("the existing fit")
    with pytest.raises(HslbaError, match=r"fit\.nc.*too large"), limit_file_size(size_limit):
        model.save(idata, path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the existing fit"]
    model.save(idata, path)
    assert hslba.load(path)[1].identical(idata)


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_saving_over_a_file_keeps_its_mode(mode, fit, tmp_path):
    model, idata = fit
    path = tmp_path / "fit.nc"
    path.touch()
    path.chmod(mode)
    model.save(idata, path)
    assert stat.S_IMODE(path.stat().st_mode) == mode


@posix_only
def test_a_special_file_is_not_replaced(fit, tmp_path):
    model, idata = fit
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(HslbaError, match="not a regular file"):
        model.save(idata, tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()
