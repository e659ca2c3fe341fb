"""`Specification.digest` changes with the model, and with nothing else."""

import copy
import dataclasses
import decimal

import numpy as np
import pandas as pd
import pytest

from hslba import Prior
from hslba.families import FAMILIES
from tests.support.small_models import build_model, make_trials

LINE = "tau ~ a + scale(x) + (1|block)"


def get_digest(line=LINE, **options):
    return build_model(line, **options).spec.digest


def replace_first_value(column, value):
    data = make_trials()
    data.loc[0, column] = value
    return data


def test_every_change_of_the_model_or_its_used_data_changes_the_digest():
    data = make_trials()
    variants = [
        {},
        {"line": "tau ~ a + x + (1|block)"},
        {"exclude": "flag"},
        {"exclude": "flag", "data": replace_first_value("flag", not data["flag"][0])},
        {"sequence": "block"},
        {"sequence": "c"},
        {"deadline": 2.0},
        {"choices": 3},
        {"chance": []},
        {"time_scale": 2},
        {"family": "lba"},
        {"family": dataclasses.replace(FAMILIES["lba"], most_choices=8)},
        {"priors": {"sigma": Prior("Exponential", lam=5)}},
        {"priors": {"sigma": Prior("Exponential", lam=5.001)}},
        {"priors": {"sigma": {"Intercept": Prior("Exponential", lam=5)}}},
        {"data": replace_first_value("rt", data["rt"][0] + 1e-9)},
        {"data": replace_first_value("correct", 1 - data["correct"][0])},
        {"data": replace_first_value("x", 2.5)},
        {"data": replace_first_value("block", 2)},
        {"data": data.replace({"participant": {"C": "D"}})},
        {"data": data.assign(a=pd.Categorical(data["a"], ["q", "p"]))},
        {"data": data.drop(columns="trial")[::-1]},
    ]
    assert len({get_digest(**variant) for variant in variants}) == len(variants)


@pytest.mark.parametrize(
    "options",
    [
        {"keep_columns": ["z"]},
        {"data": make_trials().drop(columns=["z", "flag"]).iloc[:, ::-1]},
        {"data": make_trials().set_axis(np.arange(72) + 100)},
        {"data": make_trials().convert_dtypes()},
        {"data": make_trials().astype({"a": "category", "block": float, "x": object})},
        {"data": make_trials().assign(x=lambda data: data["x"].astype(str).map(decimal.Decimal))},
        {"priors": build_model(LINE).priors},
        {"family": FAMILIES["slba"], "choices": np.int64(2), "states": ["controlled", "guessing"]},
    ],
)
def test_unused_data_and_equivalent_arguments_leave_the_digest_unchanged(options):
    assert get_digest(**options) == get_digest()


def test_derived_specifications_have_their_own_digests_which_copies_keep():
    data = make_trials()
    spec = build_model(LINE).spec
    other_scale = build_model(LINE, data=data.assign(x=2 * data["x"])).spec
    specs = [
        spec,
        spec.with_responses(rt=2 * spec.trials.responses.rt),
        spec.with_responses(rt=3 * spec.trials.responses.rt),
        spec.with_predictors(data.assign(x=1.0)),
        spec.with_predictors(data.assign(x=2.0)),
        other_scale.with_predictors(data.assign(x=2.0)),
        spec.with_data(data),
        spec.with_data(data[:30]),
    ]
    digests = [item.digest for item in specs]
    assert len(set(digests)) == len(specs)
    assert [copy.deepcopy(item).digest for item in specs] == digests


def test_the_digest_of_a_fixed_model_never_changes():
    """Saved fits store digests, so this value must hold in every process and later version."""
    data = pd.DataFrame(
        {
            "participant": ["A", "A", "B", "B"],
            "rt": [0.5, 0.25, 0.75, 0.375],
            "correct": [1, 0, 1, 1],
            "a": ["p", "q", "q", "p"],
            "x": [1.0, 2.0, 4.0, 3.0],
        }
    )
    digest = get_digest("tau ~ a + x + (1|participant)", data=data)
    assert digest == "ebc601f3b09f73cbf689a47411710f210547a178f039adddef4033310b4a4eae"
