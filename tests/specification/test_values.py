"""The `values` of `loglik` and `simulate`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import hslba
from tests.support.small_models import (
    POOLED_FORMULA,
    VALUES,
    build_model,
    compute_participant_logliks,
    compute_sequence_loglik,
    make_trials,
)

DATA = make_trials()


def omit_values(*names):
    return {name: value for name, value in VALUES.items() if name not in names}


def compute_expected_logliks(**row_values):
    """Return each participant's log-likelihood, with `row_values` as Series on the data's index."""
    logliks = []
    for _, rows in DATA.groupby("participant"):
        overrides = {name: series[rows.index] for name, series in row_values.items()}
        logliks.append(compute_sequence_loglik(rows, VALUES | overrides))
    return logliks


@pytest.mark.parametrize("container", [dict, pd.Series])
def test_values_by_participant_are_matched_by_name(container):
    tau = {"C": 0.05, "A": 0.1, "B": 0.15}
    actual = build_model().loglik(VALUES | {"tau": container(tau)})
    np.testing.assert_allclose(actual, compute_expected_logliks(tau=DATA["participant"].map(tau)))
    assert list(actual.index) == ["A", "B", "C"]


@pytest.mark.parametrize("container", [np.array, list, pd.Series])
@pytest.mark.parametrize("name", ["alpha[guessing]", "rho[controlled]", "pi[controlled]", "lapse"])
def test_values_by_row_are_in_data_order(name, container):
    data = DATA.sample(frac=1, random_state=0)
    row_values = DATA["x"] / 4
    actual = build_model(data=data, trial="trial").loglik(
        VALUES | {name: container(row_values[data.index])}
    )
    np.testing.assert_allclose(actual, compute_expected_logliks(**{name: row_values}))


def test_bare_name_sets_each_estimated_state_without_a_specific_key():
    other_values = omit_values("nu[controlled]", "nu[guessing]", "rho[controlled]")
    np.testing.assert_allclose(
        build_model().loglik(other_values | {"nu": 0.7, "rho": 0.9}),
        compute_participant_logliks(DATA),
    )


def test_coefficients_are_mapped_by_the_design_and_the_inverse_link():
    model = build_model("rho[guessing] ~ b + x + (1|participant)")
    effects = {"A": 0.3, "B": -0.2, "C": 0.0}
    levels = {"u": 0.0, "v": 0.5, "w": -1.0}
    coefficients = {
        "rho_guessing_Intercept": 0.4,
        "rho_guessing_b[v]": 0.5,
        "rho_guessing_b": {"w": -1.0},
        "rho_guessing_x": 0.25,
        "rho_guessing_1|participant": effects,
    }
    rho = expit(0.4 + DATA["b"].map(levels) + 0.25 * DATA["x"] + DATA["participant"].map(effects))
    actual = model.loglik(omit_values("rho[guessing]") | coefficients)
    np.testing.assert_allclose(actual, compute_expected_logliks(**{"rho[guessing]": rho}))


def test_natural_value_with_coefficients_is_the_intercept():
    actual = build_model("tau ~ a").loglik(VALUES | {"tau_a": np.log(1.5)})
    np.testing.assert_allclose(
        actual, compute_expected_logliks(tau=DATA["a"].map({"p": 0.1, "q": 0.15}))
    )


def test_simulation_uses_the_values_of_each_row():
    data = pd.concat([DATA] * 10, ignore_index=True).sample(frac=1, random_state=0)
    tau = np.where(data["a"] == "p", 0.1, 2.0)
    simulated = build_model(data=data).simulate(VALUES | {"tau": tau, "lapse": 0}, random_seed=0)
    assert (simulated["rt"] > tau).all()
    assert simulated["rt"][tau < 1].median() < 1


def test_missing_values_are_drawn_reproducibly_from_the_seed():
    model = build_model(first=POOLED_FORMULA)
    first, repeated, other = (model.simulate({"pi": 0, "rho": 1}, seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, repeated)
    assert (first["state"] == "guessing").all()
    assert not np.isin(first["rt"], other["rt"]).any()


def test_simulation_uses_the_rt_unit_response_options_and_deadline():
    data = DATA.drop(columns=["rt", "correct"])
    options = {"correct_response": "b", "choices": list("uvw"), "rt_unit": "ms", "deadline": 500}
    simulated = build_model(data=data, **options).simulate(VALUES, random_seed=0)
    assert 100 < simulated["rt"].median() < simulated["rt"].max() <= 500
    assert simulated["rt"].isna().any()
    assert simulated["correct"].isna().equals(simulated["rt"].isna())
    assert set(simulated["correct"].dropna()) == set("uvw")
    assert np.isfinite(build_model(data=simulated, **options).loglik(VALUES)).all()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([0.5], "a dict by parameter"),
        (omit_values("tau", "sigma"), "missing coefficients of 'sigma', 'tau'"),
        (VALUES | {"sigam": 1}, "Did you mean 'sigma'"),
        (VALUES | {"alpha[guesing]": 1}, "Did you mean 'guessing'"),
        (VALUES | {"tau[guessing]": 0.1}, "the states share"),
        (VALUES | {"sigma": 0}, "above 0"),
        (VALUES | {"sigma": np.nan}, "above 0"),
        (VALUES | {"rho[guessing]": 2}, "between 0 and 1"),
        (VALUES | {"tau": "long"}, "`values` for 'tau'"),
        (VALUES | {"tau": [0.1, 0.2, 0.3]}, "each of the 72 rows"),
        (VALUES | {"tau": pd.Series({"A": 0.1, "B": 0.1})}, "lacks 'C'"),
        (VALUES | {"tau_Intercept": -2}, "both on the natural scale and"),
        (omit_values("tau") | {"tau_Intercept": np.inf}, "finite"),
        (VALUES | {"tau_1|participant": {"Z": 0}}, "no level 'Z'"),
        (VALUES | {"tau_1|participant_sigma": -1}, "cannot be negative"),
        (VALUES | {"bias": 0.3}, "correct_response"),
    ],
)
def test_invalid_values_raise_with_their_cause(values, message):
    with pytest.raises(hslba.HslbaError, match=message):
        build_model(first=POOLED_FORMULA).loglik(values)


def test_derived_summary_rows_are_ignored_only_beside_rho():
    model = build_model()
    derived = {"dwell[guessing]": 4.0, "occupancy[guessing]": 0.3}
    assert model.loglik(VALUES | derived).equals(model.loglik(VALUES))
    with pytest.raises(hslba.HslbaError, match="derived from the transitions; give `rho`"):
        model.simulate(derived)
