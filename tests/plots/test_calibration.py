"""The calibration figures against the result of `calibrate`, and the ECDF band's coverage."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import hslba
from hslba.plots.calibration.rank_ecdf import compute_simultaneous_band
from tests.support.plot_studies import find_artist

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PLOTS_OF_DRAWS = ["plot_ranks", "plot_rank_ecdf", "plot_sensitivity"]


def run_calibration(participant_count=1, **arguments):
    design = pd.DataFrame({"participant": np.repeat(range(participant_count), 80)})
    model = hslba.Model("c(rt, correct) ~ 1", design)
    with ThreadPoolExecutor(1) as executor:
        return hslba.calibrate(
            model, 4, executor=executor, random_seed=1, progressbar=False, **arguments
        )


@pytest.fixture(scope="module")
def result():
    return run_calibration(participant_count=2, draws=100, chains=2)


def compute_exact_coverage(band, fit_count):
    """Return the probability that uniform ranks' cumulative counts are inside `band` everywhere.

    The cumulative count is a Markov chain: given its value, each of the remaining fits has the
    next rank with probability 1 / (number of remaining ranks).
    """
    rank_count = band.shape[1]
    counts = np.array([0])
    probabilities = np.array([1.0])
    for rank, (lower, upper) in enumerate(band.T):
        next_counts = np.arange(lower, upper + 1)
        transition_matrix = scipy.stats.binom.pmf(
            next_counts - counts[:, None], fit_count - counts[:, None], 1 / (rank_count - rank)
        )
        probabilities = probabilities @ transition_matrix
        counts = next_counts
    return probabilities.sum()


@pytest.mark.parametrize(
    ("fit_count", "rank_count"), [(20, 100), (100, 100), (300, 100), (1000, 100), (300, 10)]
)
def test_band_has_95_percent_simultaneous_coverage(fit_count, rank_count):
    band = compute_simultaneous_band(fit_count, rank_count)
    assert compute_exact_coverage(band, fit_count) == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize(("fit_count", "rank_count"), [(1, 100), (3, 100), (4, 2), (50, 2)])
def test_band_is_conservative_when_discreteness_prevents_exact_coverage(fit_count, rank_count):
    band = compute_simultaneous_band(fit_count, rank_count)
    assert compute_exact_coverage(band, fit_count) > 0.94


def test_band_contains_95_percent_of_simulated_uniform_samples():
    lower, upper = compute_simultaneous_band(300, 100)
    samples = np.random.default_rng(5).integers(100, size=(2000, 300))
    counts = np.array([np.bincount(ranks, minlength=100).cumsum() for ranks in samples])
    is_inside = ((lower <= counts) & (counts <= upper)).all(axis=1)
    assert is_inside.mean() == pytest.approx(0.95, abs=0.02)


@pytest.mark.sampling
@pytest.mark.parametrize("level", ["population", "participant", "coefficients"])
@pytest.mark.parametrize("plot_name", [*PLOTS_OF_DRAWS, "plot_recovery"])
def test_failed_fits_are_counted_and_omitted(result, plot_name, level):
    has_failed = result["study"] == 2
    with_failure = result.assign(failed=has_failed, rank=result["rank"].where(~has_failed))
    figure = getattr(hslba, plot_name)(with_failure, level)
    assert "3 fits; 1 of 4 failed" in figure.note
    assert all(axes.has_data() for axes in figure.axes)


@pytest.mark.sampling
def test_plotted_points_and_ranks_equal_the_result(result):
    tau = result.sel(parameter="tau")
    points = find_artist(hslba.plot_recovery(result), "tau", "fits").get_data()
    np.testing.assert_allclose(points, [tau["truth"], tau["estimate"]])
    points = find_artist(hslba.plot_sensitivity(result), "tau", "fits").get_data()
    np.testing.assert_allclose(points, [tau["contraction"], tau["z_score"]])

    counts, edges, _ = find_artist(hslba.plot_ranks(result), "tau", "counts").get_data()
    np.testing.assert_array_equal(counts, np.histogram(tau["rank"], edges)[0])
    uniform_cdf, difference = find_artist(hslba.plot_rank_ecdf(result), "tau", "ranks").get_data()
    expected_ecdf = (tau["rank"].to_numpy()[:, None] < np.arange(101)).mean(axis=0)
    np.testing.assert_allclose(uniform_cdf + difference, expected_ecdf, atol=1e-12)


def test_map_fits_support_only_the_recovery_plot():
    map_result = run_calibration(inference_method="map")
    figure = hslba.plot_recovery(map_result)
    assert "mode" in figure.note
    figure.draw_without_rendering()
    for plot_name in PLOTS_OF_DRAWS:
        with pytest.raises(hslba.HslbaError, match="no draws"):
            getattr(hslba, plot_name)(map_result)


@pytest.mark.sampling
def test_invalid_arguments_raise(result):
    with pytest.raises(hslba.HslbaError, match="from the prior"):
        hslba.plot_ranks(result.assign_attrs(simulated_from="values"))
    with pytest.raises(hslba.HslbaError, match="Did you mean 'population'"):
        hslba.plot_recovery(result, "populaton")
    with pytest.raises(hslba.HslbaError, match="Every fit failed"):
        hslba.plot_recovery(result.assign(failed=result["study"] >= 0))
    with pytest.raises(hslba.HslbaError, match="result of `calibrate`"):
        hslba.plot_sensitivity(hslba.calibration_summary(result))
