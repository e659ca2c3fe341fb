import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hslba
from hslba.results.aggregation import compute_level_draws
from hslba.results.partitions import TrialPartition
from hslba.results.posterior_draws import PosteriorDraws, compute_thinning_indices
from tests.support.oracles import REFERENCE_DIRECTORY


@pytest.fixture(scope="module")
def posterior():
    """Two chains of 20 draws."""
    model, idata = hslba.load(REFERENCE_DIRECTORY / "format1_default.nc")
    return PosteriorDraws.from_inference_data(model.spec, idata)


def test_thinning_indices_are_evenly_spaced_and_distinct():
    assert compute_thinning_indices(9, 3).tolist() == [0, 4, 8]
    assert compute_thinning_indices(3, 10).tolist() == [0, 1, 2]


def test_thin_keeps_at_least_one_draw_of_each_chain(posterior):
    assert_array_equal(posterior.thin(4).coefficients, posterior.coefficients[:, [0, 19]])
    assert posterior.thin(1).shape == (2, 1)


def test_resample_returns_one_chain_and_repeats_draws_if_necessary(posterior):
    draws = posterior.flat_coefficients
    assert_array_equal(posterior.resample(4).coefficients, draws[None, ::10])
    assert_array_equal(posterior.resample(80).coefficients, draws.repeat(2, axis=0)[None])


def test_only_a_single_draw_is_a_point_estimate(posterior):
    assert posterior.select_draws(np.array([3])).is_point_estimate
    assert not posterior.thin(1).is_point_estimate


def test_map_chunks_covers_all_draws_in_order(posterior):
    resampled = posterior.resample(5001)
    chunks = list(resampled.map_chunks(lambda chunk, theta: chunk))
    assert len(chunks) > 2
    assert_array_equal(np.r_[*chunks], np.arange(5001))


def test_level_draws_equal_the_stored_participant_draws(posterior):
    spec = posterior.spec
    partition = TrialPartition.from_columns(spec, "participant")
    parameters = spec.find_state_parameters("alpha")
    draws = compute_level_draws(posterior, partition, parameters, ["occupancy[guessing]"]).to_dict()
    assert list(draws) == ["alpha[controlled]", "alpha[guessing]", "occupancy[guessing]"]
    for name in ("alpha", "occupancy"):
        expected = posterior.idata["posterior"][name].sel(state="guessing").to_numpy()
        assert_allclose(draws[f"{name}[guessing]"], expected.reshape(40, 3), equal_nan=False)
