"""Fits in format 1 keep their meaning where the defaults have changed since."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hslba
from tests.support.oracles import REFERENCE_DIRECTORY

FIT_PATH = REFERENCE_DIRECTORY / "format1_old_defaults.nc"


@pytest.fixture(params=["loaded", "saved again"])
def old_fit(request, tmp_path):
    model, idata = hslba.load(FIT_PATH)
    if request.param == "loaded":
        return model, idata
    model.save(idata, tmp_path / "fit.nc")
    return hslba.load(tmp_path / "fit.nc")


def test_the_last_state_stays_at_chance_and_times_are_not_rescaled(old_fit):
    model, _ = old_fit
    assert model.spec.options.chance == ("fast",)
    assert model.spec.options.time_scale == 1
    assert model.data["rt"].median() > 3


def test_state_probabilities_equal_those_at_the_time_of_saving(old_fit):
    model, idata = old_fit
    expected = pd.read_csv(REFERENCE_DIRECTORY / "format1_old_defaults_decoded.csv")
    assert expected.isna().sum().tolist() == [0, 2]  # an excluded trial has no `p_lapse`
    assert_allclose(model.decode(idata)[expected.columns], expected, rtol=1e-6)


def test_columns_that_format_1_wrote_but_could_not_read_are_recovered():
    data = hslba.load(REFERENCE_DIRECTORY / "format1_dtypes.nc")[0].data.head(3)
    assert data["cut"].tolist() == ["(5, 10]", "(0, 5]", "(5, 10]"]
    assert data["cut"].cat.categories.tolist() == ["(0, 5]", "(5, 10]"]
    assert data["category of periods"].tolist() == ["2020-01-01", "2020-01-02", "2020-01-03"]
    assert data["dictionary"].tolist() == ["b", "a", "b"]
    assert data["arrow list"][0] == [1, 2]
    assert data["interval"][2] == pd.Interval(2, 3)
    assert data["period"][2] == pd.Period("2020-01-03")
