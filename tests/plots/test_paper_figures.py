"""The figures of participants A, D and H under the paper's model agree with the paper's text."""

from itertools import pairwise

import numpy as np
import pytest

import hslba
from tests.support.models import build_paper_model
from tests.support.plot_studies import get_line_data

pytestmark = [pytest.mark.sampling, pytest.mark.filterwarnings("ignore::hslba.HslbaWarning")]


@pytest.fixture(scope="module")
def paper_fit(dutilh):
    model = build_paper_model(dutilh[dutilh["participant"].isin(["A", "D", "H"])])
    return model, model.fit(draws=500, chains=2, random_seed=1, progressbar=False)


def compute_median_error_rt(axes, gid):
    rt, defective_cdf = get_line_data(axes, gid)[0]
    return np.interp(0.5, defective_cdf / defective_cdf[-1], rt)


def test_correct_rt_density_is_bimodal(paper_fit):
    for axes in hslba.plot_densities(*paper_fit).axes:
        for gid in "observed", "predicted":
            rt, density = get_line_data(axes, gid)[1]
            guessing, antimode, controlled = (
                density[(lower < rt) & (rt < upper)]
                for lower, upper in pairwise([0.15, 0.28, 0.4, 0.65])
            )
            assert antimode.min() < 0.6 * min(guessing.max(), controlled.max())


def test_model_overestimates_the_rt_of_controlled_errors(paper_fit):
    for axes in hslba.plot_distributions(*paper_fit).axes:
        observed_median = compute_median_error_rt(axes, "observed controlled")
        assert compute_median_error_rt(axes, "predicted controlled") > observed_median + 0.03
