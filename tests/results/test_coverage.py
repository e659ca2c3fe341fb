"""A small version of `benchmarks/coverage.py`."""

import pandas as pd
import pytest

from tests.support.coverage import run_study, summarize_coverage


@pytest.mark.sampling
def test_population_intervals_cover_the_truth():
    studies = [run_study(index % 2 == 1, index, draws=200) for index in range(8)]
    coverage = summarize_coverage(studies)["coverage"]
    # Each mean is of at least 56 correlated indicators, whose expectation is 0.9.
    assert (coverage.drop("age").groupby("estimand").mean() > 0.7).all()
    # Intervals that described only the sample, or ignored age, would give large z-scores.
    table = pd.concat(studies)
    squared_z = ((table["mean"] - table["truth"]) / table["sd"]) ** 2
    for label in ("occupancy[guessing]", "dwell[guessing]", "alpha[controlled]"):
        assert squared_z.xs(("group", label)).mean() < 4  # P(chi-square(8) > 32) = 0.0001
    assert 0.4 < squared_z.median() / 0.455 < 2  # 0.455 is the median of chi-square(1)
