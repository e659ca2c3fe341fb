"""Invariants of all figures across models, data and the caller's matplotlib settings."""

from inspect import signature

import matplotlib
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import hslba
import hslba.plots
from hslba.families import FAMILIES
from hslba.plots.base.plot_data import PlotData
from hslba.plots.base.style import get_state_colors
from tests.support.models import POOLED_FORMULA, UNPOOLED_FORMULA
from tests.support.plot_studies import (
    SPECIAL_CHARACTER_NAMES,
    get_edge_case_study,
    get_large_study,
    get_line_data,
    get_special_character_study,
    get_standard_study,
    make_cue_design,
    simulate_study,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

# The figures whose only required arguments are `model` and `idata`.
PLOT_NAMES = [
    name
    for name in hslba.plots.__all__
    if "idata" in signature(getattr(hslba, name)).parameters and name != "plot_effect"
]
SMALL_DESIGN = make_cue_design(["a", "b"], 40)
STUDY_FACTORIES = {
    "edge cases": get_edge_case_study,
    "50 participants": get_large_study,
    "point estimate": lambda: simulate_study(SMALL_DESIGN, UNPOOLED_FORMULA, draw_count=1),
    "one state": lambda: simulate_study(SMALL_DESIGN, states=["only"]),
    "three states": lambda: simulate_study(SMALL_DESIGN, states=["careful", "hasty", "guessing"]),
    "four choices": lambda: simulate_study(SMALL_DESIGN, choices=4),
    "one participant": lambda: simulate_study(SMALL_DESIGN, "c(rt, correct) ~ 1", participant=None),
}


def find_visible_texts(figure):
    figure.draw_without_rendering()
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def assert_figures_render(model, idata, participant=None, plot_names=PLOT_NAMES):
    plot_data = PlotData.from_model(model, idata)
    for plot_name in plot_names:
        figure = getattr(hslba, plot_name)(plot_data, idata, participant)
        assert figure.get_suptitle() and figure.note
        assert figure.axes and all(axes.has_data() for axes in figure.axes), plot_name
        figure.draw_without_rendering()


def test_package_exports_every_figure():
    exported_names = sorted(name for name in hslba.__all__ if name.startswith("plot_"))
    assert exported_names == hslba.plots.__all__


@pytest.mark.parametrize("study_name", STUDY_FACTORIES)
def test_every_figure_renders(study_name):
    assert_figures_render(*STUDY_FACTORIES[study_name]())


@pytest.mark.parametrize("participant", ["once", "unused"])
def test_every_figure_renders_a_participant_with_at_most_one_included_trial(participant):
    assert_figures_render(*get_edge_case_study(), participant)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_renders_alone_and_in_a_mixed_model(family):
    plot_names = ["plot_densities", "plot_forest", "plot_prior_posterior", "plot_speed_accuracy"]
    assert_figures_render(*simulate_study(SMALL_DESIGN, family=family), plot_names=plot_names)
    mixed_study = simulate_study(SMALL_DESIGN, family={"controlled": "slba", "guessing": family})
    assert_figures_render(*mixed_study, plot_names=["plot_speed_accuracy"])


@pytest.mark.parametrize(
    "plot_name", [name for name in PLOT_NAMES if name != "plot_prior_posterior"]
)
def test_participant_names_are_rendered_literally(plot_name):
    texts = find_visible_texts(getattr(hslba, plot_name)(*get_special_character_study()))
    assert set(SPECIAL_CHARACTER_NAMES) <= {text.get_text() for text in texts}
    assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())


def test_level_and_state_names_are_rendered_literally():
    model, idata = get_special_character_study()
    texts = find_visible_texts(hslba.plot_effect(model, idata, "alpha", "cue", "$x$"))
    assert {"$x$", r"$\oops$", "<i>"} <= {text.get_text() for text in texts}
    texts = find_visible_texts(hslba.plot_states(model, idata))
    assert "_slow" in {text.get_text() for text in texts}


def test_figure_neither_reads_nor_modifies_the_callers_rc_params():
    model, idata = get_standard_study()
    expected_png = hslba.plot_trial_times(model, idata, "a").render_png(40)
    rc_params = {"text.usetex": True, "axes.facecolor": "black", "figure.autolayout": True}
    with matplotlib.rc_context(rc_params):
        expected_rc_params = matplotlib.rcParams.copy()
        expected_figure_numbers = pyplot.get_fignums()
        assert hslba.plot_trial_times(model, idata, "a").render_png(40) == expected_png
        assert matplotlib.rcParams == expected_rc_params
        assert pyplot.get_fignums() == expected_figure_numbers


def test_notebook_representation_is_a_png():
    assert hslba.plot_states(*get_standard_study())._repr_png_().startswith(b"\x89PNG")


def test_show_registers_the_figure_with_pyplot(monkeypatch):
    shown_figures = []
    monkeypatch.setattr(pyplot, "show", lambda: shown_figures.append(pyplot.gcf()))
    figure = hslba.plot_states(*get_standard_study())
    figure.show()
    pyplot.close(figure)
    assert shown_figures == [figure]


def test_state_colors_are_distinct_and_fixed_for_the_slowest_and_fastest_states():
    colors = get_state_colors(list("abcdefgh"))
    assert len(set(colors.values())) == 8
    assert get_state_colors(["a", "h"]) == {"a": colors["a"], "h": colors["h"]}


def test_pool_false_disables_pooling():
    figure = hslba.plot_densities(*get_large_study(), range(13), pool=False)
    assert len(figure.axes) == 13
    assert "13 of 50 participants" in figure.note


def test_numeric_column_used_as_a_factor_is_evaluated_only_at_its_levels():
    model, idata = simulate_study(SMALL_DESIGN, POOLED_FORMULA, "tau ~ C(dose) + (1|participant)")
    (axes,) = hslba.plot_effect(model, idata, "tau", "dose").axes
    dose, tau = get_line_data(axes, "tau")[0]
    median_by_dose = model.summary(idata, "population", by="dose").loc["tau", "median"]
    assert tau == pytest.approx(median_by_dose[dose].to_numpy())


@pytest.mark.parametrize(
    ("figure_name", "arguments", "message"),
    [
        ("states", {"participant": "A"}, "No participant 'A'. Did you mean 'a'"),
        ("states", {"participant": []}, "`participant` is empty"),
        ("densities", {"by": "cues"}, "Did you mean 'cue'"),
        ("densities", {"by": {"dose": [1]}}, "without values"),
        ("densities", {"pool": "yes"}, "`pool` must be True, False or None; got 'yes'"),
        ("trial_times", {"first": 0}, "`first` must be an integer"),
        ("trial_accuracy", {"window": 2.5}, "`window` must be an integer"),
        ("forest", {"parameter": "sigam"}, "Did you mean 'sigma'"),
        ("forest", {"parameter": "alpah"}, "Did you mean 'alpha'"),
        ("forest", {"parameter": []}, "`parameter` is empty"),
        ("forest", {"unpooled": "other"}, r"\(model, idata\)"),
        ("prior_posterior", {"participant": "a", "coefficients": True}, "must be None"),
        ("effect", {"parameter": "alpah", "predictor": "cue"}, "Did you mean 'alpha'"),
        ("effect", {"parameter": "alpha", "predictor": "dose"}, "not a predictor of alpha.*'cue'"),
        ("effect", {"parameter": "alpha", "predictor": "cue", "by": "cue"}, "cannot be in `by`"),
    ],
)
def test_invalid_argument_is_named_in_the_error(figure_name, arguments, message):
    with pytest.raises(hslba.HslbaError, match=message):
        getattr(hslba, f"plot_{figure_name}")(*get_standard_study(), **arguments)


def test_excess_panels_and_swapped_arguments_raise():
    model, idata = get_large_study()
    with pytest.raises(hslba.HslbaError, match="1000 panels"):
        hslba.plot_densities(model, idata, by="dose", pool=False)
    with pytest.raises(hslba.HslbaError, match="the model first"):
        hslba.plot_states(idata, model)
