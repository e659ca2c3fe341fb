"""Small simulated studies with synthetic draws, so that the expected plotted values are known."""

import functools

import numpy as np
import pandas as pd
import xarray as xr

import hslba
from hslba.results.inference_data import build_parameter_dataset
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.user_values import sample_missing_coefficients
from tests.support.models import POOLED_FORMULA

SPECIAL_CHARACTER_NAMES = ["001", "Zoë/2", "=1+1", "<b>", "$x$", "_a", r"$\frac$"]


def get_line_data(axes, gid):
    """Return the (2, point) coordinates of each line in `axes` with this `gid`; at least one."""
    lines = [np.array(line.get_data(), float) for line in axes.lines if line.get_gid() == gid]
    assert lines, f"no line has gid {gid!r}"
    return lines


def find_artist(figure, panel_title, gid):
    """Return the only artist with this `gid` in the panel titled `panel_title`."""
    (axes,) = [axes for axes in figure.axes if axes.get_title("left") == panel_title]
    (artist,) = axes.findobj(lambda artist: artist.get_gid() == gid)
    return artist


def make_cue_design(participants, trial_count):
    """Return a design with a factor `cue` and a numeric `dose`; `trial_count` may be a list."""
    design = pd.DataFrame({"participant": np.repeat(participants, trial_count)})
    position = design.groupby("participant").cumcount()
    return design.assign(cue=np.where(position % 2, "speed", "care"), dose=position % 20 / 4)


def make_synthetic_draws(model, draw_count=40, seed=1, **coefficient_values):
    """Return `idata` with draws near `coefficient_values`, or else near the prior medians."""
    layout = model.spec.coefficient_layout
    rng = np.random.default_rng(seed)
    prior_medians = layout.prior_table.compute_quantiles(np.full(layout.non_group_count, 0.5))
    center = np.full((1, layout.coefficient_count), np.nan)
    center[0, : layout.non_group_count] = layout.prior_table.to_link_scale(prior_medians)
    center = sample_missing_coefficients(layout, center, rng)
    for name, value in coefficient_values.items():
        center[0, layout.names.index(name)] = value
    shape = (2, draw_count // 2) if draw_count > 1 else (1, 1)
    noise = 0.02 * rng.standard_normal((*shape, layout.coefficient_count))
    posterior = PosteriorDraws(model.spec, center + noise)
    return xr.DataTree.from_dict({"posterior": build_parameter_dataset(posterior)})


def simulate_study(
    design, *formula_lines, edit_data=None, draw_count=40, coefficient_values=None, **options
):
    """Return (model, idata): synthetic draws, and a model of trials simulated from their mean."""
    formula = hslba.Formula(*formula_lines or [POOLED_FORMULA])
    design_model = hslba.Model(formula, design, **options)
    idata = make_synthetic_draws(design_model, draw_count, **coefficient_values or {})
    posterior = PosteriorDraws.from_inference_data(design_model.spec, idata)
    names = design_model.spec.coefficient_layout.names
    true_values = dict(zip(names, posterior.flat_coefficients.mean(axis=0), strict=True))
    data = design_model.simulate(true_values, random_seed=2)
    return hslba.Model(formula, edit_data(data) if edit_data else data, **options), idata


@functools.cache
def get_standard_study():
    """Return a study of three participants, with a factor and a continuous predictor."""
    return simulate_study(
        make_cue_design(list("abc"), 300),
        POOLED_FORMULA,
        "alpha ~ cue + (1|participant)",
        "rho[controlled] ~ dose + (1|participant)",
        coefficient_values={"alpha_controlled_cue[speed]": -0.3, "rho_controlled_dose": 0.4},
    )


@functools.cache
def get_special_character_study():
    """Return a study whose names are special in HTML, mathtext, legends or spreadsheets."""
    design = make_cue_design(SPECIAL_CHARACTER_NAMES, 30)
    return simulate_study(
        design.replace({"speed": r"$\oops$", "care": "<i>"}),
        POOLED_FORMULA,
        "alpha ~ cue + (1|participant)",
        states=("_slow", "guessing"),
    )


def _add_timeout_and_outlier(data):
    data.loc[data["skip"], "rt"] = np.nan
    data.loc[[3, 4], ["rt", "correct"]] = [[np.nan, 0], [1_175_000, 1]]
    return data


@functools.cache
def get_edge_case_study():
    """Return a study with an outlier, timeouts, blocks, and participants with 1 and 0 trials."""
    design = make_cue_design(["long", "once", "unused"], [200, 1, 5])
    design["skip"] = (design["participant"] == "unused") | (design.index % 50 == 7)
    design["limit"] = np.where(design.index == 4, np.nan, 1500)
    design["block"] = design.index // 100
    options = {"exclude": "skip", "deadline": "limit", "sequence": "block", "rt_unit": "ms"}
    return simulate_study(design, edit_data=_add_timeout_and_outlier, **options)


@functools.cache
def get_large_study():
    """Return a study of 50 participants, above the limit for tick labels."""
    return simulate_study(make_cue_design(range(50), 20))
