"""The plotted values against independent results from pandas, `summary` and `decode`."""

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from scipy.special import expit

import hslba
from hslba.families import FAMILIES
from hslba.plots.base.plot_data import compute_quantiles
from hslba.plots.base.style import get_state_colors
from hslba.plots.speed_accuracy import compute_median_rt_and_accuracy
from tests.support.models import UNPOOLED_FORMULA
from tests.support.plot_studies import (
    get_edge_case_study,
    get_large_study,
    get_line_data,
    get_standard_study,
    make_cue_design,
    make_synthetic_draws,
    simulate_study,
)


def get_panel_titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def get_participant_trials(model, participant):
    return model.data[model.data["participant"] == participant]


def assert_close(actual, expected, **tolerances):
    """Assert approximate equality; unlike NumPy's default, NaN in both arrays fails."""
    np.testing.assert_allclose(actual, expected, equal_nan=False, **tolerances)


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_compute_quantiles_equals_nanquantile():
    values = np.random.default_rng(1).normal(size=(9, 4))
    values[::2, 1] = np.nan
    values[:, 2] = np.nan
    expected = np.nanquantile(values, [0, 0.3, 1], axis=0)
    np.testing.assert_allclose(compute_quantiles(values, (0, 0.3, 1)), expected)


def test_trial_times_equal_the_data_and_predictions_depend_on_the_decoded_states():
    model, idata = get_standard_study()
    figure = hslba.plot_trial_times(model, idata, ["c", "a"], first=100)
    assert get_panel_titles(figure) == ["c", "a"]
    assert "first 100 trials" in figure.note
    assert "decoded states" in figure.note
    trials = get_participant_trials(model, "c")[:100]
    axes = figure.axes[0]
    assert_close(get_line_data(axes, "observed")[0][1], trials["rt"].clip(upper=axes.get_ylim()[1]))
    p_guessing = model.decode(idata)["p_guessing"][trials.index]
    predicted_median = get_line_data(axes, "predicted")[0][1]
    assert predicted_median[p_guessing > 0.95].max() < predicted_median[p_guessing < 0.05].min()


def test_pooled_trial_times_are_medians_over_participants():
    model, idata = get_large_study()
    figure = hslba.plot_trial_times(model, idata)
    expected = model.data["rt"].groupby(np.tile(range(20), 50)).median()
    assert_close(get_line_data(figure.axes[0], "observed")[0][1], expected)
    assert "Pooled over all 50 participants" in figure.note


def test_moving_accuracy_skips_excluded_trials_and_counts_timeouts_as_errors():
    model, idata = get_edge_case_study()
    trials = get_participant_trials(model, "long")
    correct = trials["correct"].astype(float).fillna(0).mask(trials["skip"])
    (axes,) = hslba.plot_trial_accuracy(model, idata, "long", window=7).axes
    expected = correct.rolling(7, center=True, min_periods=1).mean()
    assert_close(get_line_data(axes, "observed")[0][1], expected, atol=1e-12)


def test_densities_are_histograms_of_the_included_trials_in_rt_unit():
    model, idata = get_edge_case_study()
    trials = get_participant_trials(model, "long").query("not skip")
    figure = hslba.plot_densities(model, idata, "long")
    for correct, (step_edges, density) in enumerate(get_line_data(figure.axes[0], "observed")):
        edges = np.unique(step_edges)
        counts, _ = np.histogram(trials["rt"][trials["correct"] == correct], edges)
        assert_close(abs(density[::2]) * edges[1] * len(trials), counts)
    assert 300 < edges[-1] < 5000, "the outlier must not extend the axis"
    assert f"{(trials['rt'] >= edges[-1]).sum()} slower response" in figure.note
    assert f"{trials['rt'].isna().sum()} timeout" in figure.note
    assert "4 excluded trials" in figure.note


def test_predicted_density_equals_the_family_density():
    values = {"nu": 0.7, "alpha": 0.3, "sigma": 0.2}
    fixed_value_lines = [f"{name} = {value}" for name, value in values.items()]
    model, idata = simulate_study(
        make_cue_design(["a"], 900),
        "c(rt, correct) ~ 1",
        *fixed_value_lines,
        "lapse = 0",
        states=["only"],
        draw_count=1,
    )
    values["tau"] = model.summary(idata, "population").loc["tau", "mean"]
    (axes,) = hslba.plot_densities(model, idata).axes
    for correct, (rt, density) in enumerate(get_line_data(axes, "predicted")):
        expected = np.exp(FAMILIES["slba"].log_density(values, rt, correct))
        assert_close(abs(density), expected, atol=0.06)


def test_observed_cdfs_weight_trials_by_their_state_probabilities():
    model, idata = get_standard_study()
    trials = get_participant_trials(model, "b").query("cue == 'speed'")
    weights = model.decode(idata)["p_guessing"][trials.index]
    figure = hslba.plot_distributions(model, idata, "b", by="cue")
    assert get_panel_titles(figure) == ["b, care", "b, speed"]
    for correct, (edges, cdf) in enumerate(get_line_data(figure.axes[1], "observed guessing")):
        has_response = trials["correct"] == correct
        cumulative_weights = [weights[(trials["rt"] < edge) & has_response].sum() for edge in edges]
        assert_close(abs(cdf), cumulative_weights / weights.sum(), atol=1e-9)


def test_predicted_cdfs_of_the_generating_model_match_the_data():
    (axes,) = hslba.plot_distributions(*get_standard_study(), pool=True).axes
    for state in "controlled", "guessing":
        observed = get_line_data(axes, f"observed {state}")
        assert_close(observed, get_line_data(axes, f"predicted {state}"), atol=0.08)


def test_quantile_plot_shows_the_quantiles_and_accuracy_of_each_condition():
    model, idata = get_standard_study()
    figure = hslba.plot_quantiles(model, idata, ["a", "b"], by="cue")
    correct_axes, error_axes, accuracy_axes = figure.axes
    data = model.data.query("participant != 'c'")
    for axes, correct in (correct_axes, 1), (error_axes, 0):
        rt_by_cue = data[data["correct"] == correct].groupby("cue")["rt"]
        expected = [rt_by_cue.quantile(probability) for probability in (0.1, 0.5, 0.9)]
        assert_close([y for _, y in get_line_data(axes, "observed")], expected)
    expected = data.groupby("cue")["correct"].mean()
    assert_close(get_line_data(accuracy_axes, "observed")[0][1], expected)
    assert [label.get_text() for label in accuracy_axes.get_xticklabels()] == ["care", "speed"]


def test_proportion_of_pixels_in_a_state_color_is_the_state_probability():
    model, idata = get_standard_study()
    image = hslba.plot_states(model, idata, "b").axes[0].images[0].get_array()
    guessing_rgb = np.round(255 * np.array(to_rgb(get_state_colors(model.spec.states)["guessing"])))
    expected = model.decode(idata)["p_guessing"][get_participant_trials(model, "b").index]
    assert_close((image[..., :3] == guessing_rgb).all(axis=-1).mean(axis=0), expected, atol=0.003)


def test_every_participant_of_a_large_study_is_plotted():
    model, idata = get_large_study()
    assert hslba.plot_states(model, idata).axes[0].images[0].get_array().shape[:2] == (50, 20)
    (axes,) = hslba.plot_forest(model, idata, parameter="tau").axes
    medians, rows = get_line_data(axes, "participants")[0]
    assert sorted(rows) == list(range(50))
    assert (np.diff(medians[rows.argsort()]) >= 0).all()


def test_forest_shows_the_summary_medians_and_aligns_the_unpooled_fit_by_name():
    model, idata = get_standard_study()
    unpooled_model = hslba.Model(UNPOOLED_FORMULA, model.data.query("participant != 'a'"))
    unpooled_idata = make_synthetic_draws(unpooled_model)
    figure = hslba.plot_forest(
        model, idata, parameter=["alpha", "tau"], unpooled=(unpooled_model, unpooled_idata)
    )
    assert get_panel_titles(figure) == ["alpha[controlled]", "alpha[guessing]", "tau"]
    pooled_medians = model.summary(idata)["median"].unstack()
    unpooled_medians = unpooled_model.summary(unpooled_idata)["median"].unstack()
    population_medians = model.summary(idata, "population")["median"]
    for axes, name in zip(figure.axes, get_panel_titles(figure), strict=True):
        assert_close(get_line_data(axes, "participants")[0][0], pooled_medians[name])
        assert_close(get_line_data(axes, "population")[0][0], population_medians[name])
        missing_median, *overlaid_medians = get_line_data(axes, "unpooled")[0][0]
        assert np.isnan(missing_median)
        assert_close(overlaid_medians, unpooled_medians[name])


def test_continuous_effect_is_the_inverse_link_of_the_linear_predictor():
    model, idata = get_standard_study()
    (axes,) = hslba.plot_effect(model, idata, "rho[controlled]", "dose").axes
    dose, rho = get_line_data(axes, "rho[controlled]")[0]
    intercept, slope = (
        idata.posterior[f"rho_controlled_{term}"].to_numpy().reshape(-1, 1)
        for term in ("Intercept", "dose")
    )
    assert (dose[0], dose[-1]) == (0, 4.75)
    assert_close(rho, np.median(expit(intercept + slope * dose), axis=0))


@pytest.mark.parametrize("name", ["alpha[controlled]", "occupancy[guessing]"])
def test_factor_effect_equals_the_summary_by_that_factor(name):
    model, idata = get_standard_study()
    figure = hslba.plot_effect(model, idata, name.split("[")[0], "cue", ["c", "b"])
    assert get_panel_titles(figure) == ["c", "b"]
    expected = model.summary(idata, by="cue").loc[("c", name), "median"]
    assert_close(get_line_data(figure.axes[0], name)[0][1], expected)


def test_prior_and_posterior_curves_have_the_expected_means():
    priors = {"tau": hslba.Prior("Uniform", lower=0.1, upper=0.3)}
    # The posterior is far from the prior mean, so that exchanging the two curves fails.
    model, idata = simulate_study(
        make_cue_design(["a"], 20),
        "c(rt, correct) ~ 1",
        priors=priors,
        coefficient_values={"tau_Intercept": np.log(0.13)},
    )
    (axes,) = hslba.plot_prior_posterior(model, idata, parameter="tau").axes
    tau, density = axes.patches[0].get_xy().T
    assert_close(
        [tau.min(), np.average(tau, weights=density), tau.max()], [0.1, 0.2, 0.3], atol=0.01
    )
    tau, density = get_line_data(axes, "posterior")[0]
    posterior_mean = idata.posterior["tau"].mean().item()
    assert posterior_mean < 0.15
    assert np.average(tau, weights=density) == pytest.approx(posterior_mean, abs=1e-3)


def test_every_coefficient_has_a_prior_posterior_panel():
    model, idata = get_standard_study()
    figure = hslba.plot_prior_posterior(model, idata, coefficients=True)
    assert get_panel_titles(figure) == model.summary(idata, "coefficients").index.tolist()


def test_speed_accuracy_parameter_panel_plots_nu_against_alpha():
    model, idata = get_standard_study()
    means = model.summary(idata)["mean"].unstack()
    _, axes = hslba.plot_speed_accuracy(model, idata).axes
    for state in model.spec.states:
        assert_close(get_line_data(axes, state)[0], means[[f"alpha[{state}]", f"nu[{state}]"]].T)


@pytest.mark.parametrize("family_name", FAMILIES)
def test_implied_median_rt_and_accuracy_match_the_family_simulator(family_name):
    family = FAMILIES[family_name]
    values = {
        parameter.name: float(np.ravel(parameter.typical)[0]) for parameter in family.parameters
    }
    rt, correct = family.draw(values, 100_000, np.random.default_rng(1))
    median_rt, accuracy = compute_median_rt_and_accuracy(family, values, 2)
    assert median_rt == pytest.approx(np.median(rt), rel=0.01)
    assert accuracy == pytest.approx(correct.mean(), abs=0.006)
