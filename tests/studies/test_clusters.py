"""The independent units of `compare`'s standard errors."""

import numpy as np
import pandas as pd
import pytest

from hslba import Model
from hslba.studies.comparison.clusters import find_trial_clusters
from tests.support.models import make_design


def find_clusters(design, *option_sets):
    models = [Model("c(rt, correct) ~ 1", design, **options) for options in option_sets]
    return find_trial_clusters([model.spec for model in models])


@pytest.mark.filterwarnings("ignore::hslba.HslbaWarning")
@pytest.mark.parametrize(
    ("participant_count", "option_sets", "expected_kind", "expected_length"),
    [
        (5, [{"sequence": "session"}], "participants", 60),
        (5, [{"participant": None}, {}], "participants", 60),
        (2, [{"sequence": "trial"}, {"sequence": "session"}], "sequences", 20),
        (1, [{"sequence": "session"}], "blocks of consecutive trials", 6),
        (2, [{"sequence": "trial"}], "blocks of consecutive trials", 12),
        (2, [{"sequence": "session"}, {}], "blocks of consecutive trials", 12),
    ],
)
def test_clusters_are_the_coarsest_with_five_members(
    participant_count, option_sets, expected_kind, expected_length
):
    design = make_design(participant_count, 60).assign(session=lambda rows: rows["trial"] // 20)
    clusters = find_clusters(design, *option_sets)
    assert clusters.kind == expected_kind
    np.testing.assert_array_equal(clusters.row_to_cluster, design.index // expected_length)


def test_blocks_follow_trial_order_and_omit_excluded_trials():
    design = pd.DataFrame({"participant": 1, "trial": np.random.default_rng(1).permutation(50)})
    design["skip"] = design["trial"] >= 30
    clusters = find_clusters(design, {"trial": "trial", "exclude": "skip"})
    np.testing.assert_array_equal(clusters.row_to_cluster, design.query("~skip")["trial"] // 3)


@pytest.mark.filterwarnings("ignore::hslba.HslbaWarning")
def test_standard_error_matches_the_spread_of_totals_over_new_participants():
    clusters = find_clusters(make_design(8, 50), {})
    rng = np.random.default_rng(1)
    studies = rng.normal(size=(2000, 8)).repeat(50, axis=1) + rng.normal(size=(2000, 400))
    variances = [clusters.compute_standard_error(terms) ** 2 for terms in studies]
    assert np.mean(variances) == pytest.approx(8 * 50**2 + 400, rel=0.04)
