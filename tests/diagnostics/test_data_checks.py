"""Reversed accuracy coding is a finding, and responding at chance is not."""

import numpy as np
import pandas as pd
import pytest

from hslba.diagnostics.data_checks import check_data
from hslba.results.predictions import sample_prior
from tests.support.small_models import build_model


def check_accuracies(accuracies, trial_count=100, **options):
    """Return the findings for simulated participants with the given expected accuracies."""
    rng = np.random.default_rng(0)
    participants = np.repeat(np.arange(len(accuracies)), trial_count)
    data = pd.DataFrame(
        {
            "participant": participants,
            "rt": rng.lognormal(-0.5, 0.3, participants.size),
            "correct": rng.random(participants.size) < np.array(accuracies)[participants],
        }
    )
    return list(check_data(sample_prior(build_model(data=data, **options).spec, 1, seed=0)))


@pytest.mark.parametrize(
    ("accuracies", "trial_count", "expected"),
    [
        ([0.2] * 4, 100, "for all participants"),
        ([0.8, 0.8, 0.2, 0.8], 100, "for participant 2"),
        ([0.0] * 20, 8, "for all participants"),
    ],
)
def test_reversed_coding_is_reported_with_its_participants(accuracies, trial_count, expected):
    (finding,) = check_accuracies(accuracies, trial_count)
    assert "below chance" in finding.check
    assert finding.where.endswith(expected)


@pytest.mark.parametrize("choice_count", [2, 4])
def test_responding_at_chance_is_not_reported(choice_count):
    assert not check_accuracies([1 / choice_count] * 300, choices=choice_count)
