import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

import hslba
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, TYPICAL_VALUES, make_design

matplotlib.use("Agg")
# No deadline, since a first example may wait for numba; derandomized, so that runs repeat.
settings.register_profile("seeded", deadline=None, derandomize=True, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_directory():
    directory = os.environ.get("HSLBA_DATA")
    if directory is None:
        reason = "needs the public data sets: set HSLBA_DATA (see datasets/README.md)"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return Path(directory)


@pytest.fixture(scope="session")
def dutilh(data_directory):
    return hslba.load_data("dutilh2010")


@pytest.fixture(scope="session")
def fitted_study():
    """A simulated study with a condition on alpha[controlled]: its model and its fit."""
    formula = hslba.Formula(POOLED_FORMULA, "alpha[controlled] ~ condition + (1|participant)")
    values = TYPICAL_VALUES | {"alpha_controlled_condition": 0.2}
    data = hslba.Model(formula, make_design(6, 200)).simulate(values, random_seed=1)
    shuffled = data.set_axis(data.index + 100).sample(frac=1, random_state=1)
    model = hslba.Model(formula, shuffled, trial="trial")
    return model, fit_quietly(model, 1)
