"""Models of the public data sets, which are read from the directory `HSLBA_DATA`."""

import os
from pathlib import Path

import hslba
from hslba import Formula, Model

#: The studies of `build_public_model`. A name with "_intercepts" has no predictors.
STUDY_NAMES = (
    "dutilh2010",
    "size_congruity",
    "size_congruity_intercepts",
    "task_switching",
    "task_switching_intercepts",
    "speed_acc",
    "degee2020",
)
_DRIFT_NAMES = {"slba": "nu", "ddm": "drift"}


def read_public_data(relative_path):
    return hslba.read_trials(Path(os.environ["HSLBA_DATA"], relative_path))


def build_public_model(name, family="slba"):
    if name == "dutilh2010":
        return Model("c(rt, correct) ~ 1 + (1|participant)", hslba.load_data(name), family=family)
    if name == "speed_acc":
        return build_speed_acc_model(family=family)
    if name == "degee2020":
        return build_degee_model(family)
    build = build_size_congruity_model if name.startswith("size") else build_task_switching_model
    return build(family, has_predictors=not name.endswith("_intercepts"))


def build_speed_acc_model(exclude_extremes=False, family="slba"):
    data = read_public_data("speed_acc/speed_acc.csv")
    is_extreme = data["rt"].isin([data["rt"].min(), data["rt"].max()])
    formula = Formula(
        "c(rt, response) ~ 1 + (1|id)",
        "alpha ~ condition + (condition|id)",
        f"{_DRIFT_NAMES[family]}[controlled] ~ frequency + (1|id)",
        "bias ~ 1 + (1|id)",
    )
    data["invalid"] = (data["response"] == "error") | (is_extreme & exclude_extremes)
    return Model(
        formula,
        data,
        participant="id",
        sequence="block",
        exclude="invalid",
        correct_response="stim_cat",
        family=family,
    )


def build_size_congruity_model(family="slba", has_predictors=True):
    lines = [f"{_DRIFT_NAMES[family]}[controlled] ~ congruity * distance + (1|file)"]
    formula = Formula("c(response_time, correct) ~ 1 + (1|file)", *lines * has_predictors)
    data = read_public_data("size_congruity")
    return Model(formula, data, participant="file", rt_unit="ms", family=family)


def build_task_switching_model(family="slba", has_predictors=True):
    lines = ["alpha ~ diagnosis + (1|subject)", "rho ~ diagnosis + (1|subject)"]
    formula = Formula("c(ReactionTime, CorrectResp) ~ 1 + (1|subject)", *lines * has_predictors)
    data = read_public_data("task_switching/task_switching.tsv")
    return Model(formula, data, participant="subject", deadline=2.0, family=family)


def build_degee_model(family="slba"):
    data = read_public_data("degee2020/trials.csv.gz")
    formula = "c(rt, correct) ~ 1 + (1|participant)"
    return Model(formula, data, sequence=["session", "run"], family=family)


def build_rat_model(rat):
    """The four-state diffusion model of Senne et al. (2026), for one rat."""
    data = read_public_data("senne2026/trials.csv.gz")
    return Model(
        Formula("c(rt, choice) ~ 1", "aim = 1", "lapse = 0", "bias ~ 1"),
        data[data["rat"] == rat],
        participant="rat",
        sequence="day",
        correct_response="side",
        family="ddm",
        states=["first", "second", "third", "fourth"],
        by_state=["drift", "alpha", "tau", "bias"],
    )
