"""Design matrices, compared with explicitly constructed columns."""

import itertools
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline

import hslba
from hslba.specification.design.design_matrices import find_predictor_columns
from hslba.specification.parameters.state_parameters import (
    group_names_by_reference,
    split_parameter_name,
)
from tests.support.small_models import (
    build_model,
    get_design_table,
    has_same_span,
    make_indicators,
    make_trials,
)

DATA = make_trials()
INTERCEPT_COLUMN = np.ones((len(DATA), 1))


def build_design_table(text, data=DATA, **options):
    return get_design_table(build_model(f"tau ~ {text}", data=data, **options).spec)


def build_interaction(names):
    """Return the cell indicators of the factors among `names`, times the continuous columns."""
    factors = [name for name in names if name in ("a", "b", "c", "flag")]
    numeric = DATA[[name for name in names if name not in factors]].prod(axis=1).to_numpy()
    return (make_indicators(DATA, *factors) if factors else INTERCEPT_COLUMN) * numeric[:, None]


# Each of these has the name of its column in the formulas.
a = DATA["a"]
b = DATA["b"]
x = DATA["x"]
z = DATA["z"]
is_q = a == "q"
is_v = b == "v"
is_w = b == "w"
EXPECTED_COLUMNS = {
    "b": {"Intercept": 1, "b[v]": is_v, "b[w]": is_w},
    "0 + a": {"a[p]": ~is_q, "a[q]": is_q},
    "a - 1": {"a[p]": ~is_q, "a[q]": is_q},
    "0 + S(a)": {"S(a)[p]": ~is_q, "S(a)[q]": is_q},
    "a * x": {"Intercept": 1, "a[q]": is_q, "x": x, "a:x[q]": is_q * x},
    "a / x": {"Intercept": 1, "a[q]": is_q, "a:x[p]": ~is_q * x, "a:x[q]": is_q * x},
    "a * x - a:x": {"Intercept": 1, "a[q]": is_q, "x": x},
    "a * b": {
        "Intercept": 1,
        "a[q]": is_q,
        "b[v]": is_v,
        "b[w]": is_w,
        "a:b[q, v]": is_q & is_v,
        "a:b[q, w]": is_q & is_w,
    },
    "x:z": {"Intercept": 1, "x:z": x * z},
    "T(b, 'w')": {"Intercept": 1, "T(b, 'w')[u]": b == "u", "T(b, 'w')[v]": is_v},
    "C(a, Treatment('q'))": {"Intercept": 1, "C(a, Treatment('q'))[p]": ~is_q},
    "S(b)": {"Intercept": 1, "S(b)[u]": 1 * (b == "u") - is_w, "S(b)[v]": 1 * is_v - is_w},
    "C(a, Sum)": {"Intercept": 1, "C(a, Sum)[p]": 1 - 2 * is_q},
    "C(x > 2)": {"Intercept": 1, "C(x > 2)[True]": x > 2},
    "binary(a)": {"Intercept": 1, "binary(a)": ~is_q},
    "flag": {"Intercept": 1, "flag[True]": DATA["flag"]},
    "0 + flag": {"flag[False]": ~DATA["flag"], "flag[True]": DATA["flag"]},
    "center(flag)": {"Intercept": 1, "center(flag)": DATA["flag"] - DATA["flag"].mean()},
    "scale(x)": {"Intercept": 1, "scale(x)": (x - x.mean()) / x.std(ddof=0)},
    "center(np.log(x))": {"Intercept": 1, "center(np.log(x))": np.log(x) - np.log(x).mean()},
    "0 + {x**2 / 3 - z}": {"I(x ** 2 ÷ 3 - z)": x**2 / 3 - z},
    "0 + I((x + 1) * z) + I(x + 1 * z)": {"I((x + 1) * z)": (x + 1) * z, "I(x + 1 * z)": x + z},
    "0 + I(b == 'v')": {"I(b == 'v')": is_v},
    "0 + C(block) + block:x": {
        **{f"C(block)[{n}]": DATA["block"] == n for n in (1, 2, 3)},
        "block:x": DATA["block"] * x,
    },
    "0 + (x|a)": {"1|a[p]": ~is_q, "1|a[q]": is_q, "x|a[p]": ~is_q * x, "x|a[q]": is_q * x},
    "(0 + a|c)": {
        "Intercept": 1,
        **{f"a|c[{j}, {i}]": (DATA["c"] == j) & (a == i) for j in "lm" for i in "pq"},
    },
}


@pytest.mark.parametrize("text", EXPECTED_COLUMNS)
def test_columns_and_names_match_explicit_construction(text):
    expected = pd.DataFrame(EXPECTED_COLUMNS[text], DATA.index).astype(float)
    pd.testing.assert_frame_equal(build_design_table(text), expected)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("a:b", ["ab"]),
        ("0 + a:b", ["ab"]),
        ("a:b + a", ["ab"]),
        ("a/b/c", ["abc"]),
        ("a:b:c", ["abc"]),
        ("a*b*c", ["abc"]),
        ("(a + b)*c", ["ac", "bc"]),
        ("(a + b):c", ["ac", "bc"]),
        ("a/(b + c)", ["ab", "ac"]),
        ("(a + b + c)**2", ["ab", "ac", "bc"]),
        ("x:z + z:x:a", ["", "axz"]),
    ],
)
def test_operators_span_the_cells_of_their_expansion(text, terms):
    actual = build_design_table(text).to_numpy()
    assert has_same_span(actual, np.hstack([build_interaction(term) for term in terms]))
    assert np.linalg.matrix_rank(actual) == actual.shape[1]


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.sampled_from("abcxz"), min_size=1, max_size=4, unique=True), max_size=4),
    st.booleans(),
)
def test_any_sum_of_products_has_full_rank_and_spans_all_of_them(terms, has_intercept):
    assume(terms)
    actual = build_design_table(
        " + ".join([str(int(has_intercept)), *map(":".join, terms)])
    ).to_numpy()
    assert has_same_span(
        actual, np.hstack([INTERCEPT_COLUMN * has_intercept, *map(build_interaction, terms)])
    )
    assert np.linalg.matrix_rank(actual) == actual.shape[1]


def test_splines_and_polynomials_span_their_bases_in_each_level():
    knots = np.r_[[x.min()] * 4, x.median(), [x.max()] * 4]
    basis = BSpline.design_matrix(x, knots, 3).toarray()
    np.testing.assert_allclose(build_design_table("0 + bs(x, df=4)"), basis[:, 1:])
    linear_basis = (x - x.min()) / (4 - x.min())
    np.testing.assert_allclose(
        build_design_table("0 + bs(x, 1, degree=1, upper_bound=4)").squeeze(), linear_basis
    )
    basis_by_level = np.hstack([basis, basis * is_q.to_numpy()[:, None]])
    assert has_same_span(build_design_table("bs(x, df=4) * a").to_numpy(), basis_by_level)
    assert has_same_span(build_design_table("poly(x, 2)").to_numpy(), np.vander(x, 3))


def test_two_factors_in_a_group_term_have_full_rank():
    actual = build_design_table("0 + (0 + a + b|participant)").to_numpy()
    expected = np.hstack([make_indicators(DATA, "participant", name) for name in "ab"])
    assert has_same_span(actual, expected)
    assert actual.shape[1] == 3 * (2 + 3 - 1)


def test_crossed_groups_have_an_effect_for_each_level_of_each():
    expected = np.hstack(
        [INTERCEPT_COLUMN, make_indicators(DATA, "participant"), make_indicators(DATA, "b")]
    )
    np.testing.assert_array_equal(build_design_table("(1|participant) + (1|b)"), expected)


def test_nested_groups_have_only_the_combinations_that_occur():
    data = DATA.assign(lab=DATA["participant"].map({"A": "north", "B": "north", "C": "south"}))
    actual = build_design_table("0 + (1|lab/participant)", data)
    expected = np.hstack(
        [make_indicators(data, "lab"), make_indicators(data, "lab", "participant")]
    )
    np.testing.assert_array_equal(actual, expected)
    assert actual.columns[-1] == "1|lab:participant[south:C]"


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("text", ["b", "C(b)"])
def test_a_categorical_keeps_its_order_and_drops_unused_levels(text, ordered):
    data = DATA.assign(b=pd.Categorical(b, ["w", "unused", "u", "v"], ordered))
    actual = build_design_table(text, data)
    assert list(actual) == ["Intercept", f"{text}[u]", f"{text}[v]"]
    np.testing.assert_array_equal(actual[f"{text}[v]"], is_v)


def test_numbers_named_as_categorical_are_levels_in_numeric_order():
    actual = build_design_table("0 + n", DATA.assign(n=DATA["block"] * 5.0), categorical="n")
    assert list(actual) == ["n[5]", "n[10]", "n[15]"]


def test_numbered_participants_are_a_factor():
    data = DATA.assign(participant=DATA["participant"].map({"A": 3, "B": 10, "C": 2}))
    assert list(build_design_table("0 + participant", data)) == [
        f"participant[{n}]" for n in (2, 3, 10)
    ]


@pytest.mark.parametrize(
    ("name", "formula_name"),
    [
        ("key_resp.size", "key_resp.size"),
        ("set size (n)", "`set size (n)`"),
        ("a||b", "`a||b`"),
        ("größe", "größe"),
        ("Size", "size"),
        ("log", "log"),
        ("np", "np"),
    ],
)
def test_any_column_name_can_be_used(name, formula_name):
    actual = build_design_table(
        f"0 + {formula_name} + np.log({formula_name})", DATA.rename(columns={"x": name})
    )
    np.testing.assert_allclose(actual, np.c_[x, np.log(x)])


@pytest.mark.parametrize(
    "text",
    [
        "a * b",
        "a:b:c",
        "S(b) + T(a, 'q')",
        "C(block) + C(x > 2) + flag",
        "binary(a) + binary(b, 'w') + I(c == 'm')",
        "scale(x) + center(z)",
        "bs(x, df=4):a",
        "poly(x, 3)",
        "(scale(x) + a|participant) + (1|b)",
    ],
)
def test_new_data_is_coded_as_the_fitted_data_was(text):
    spec = build_model(f"tau ~ {text}", data=DATA).spec
    rows = DATA.index[is_q & is_v & (DATA["participant"] == "B")][::-1]
    actual = get_design_table(spec.with_data(DATA.loc[rows]))
    np.testing.assert_allclose(actual, get_design_table(spec).loc[rows, actual.columns], atol=1e-12)


def test_new_levels_are_allowed_in_groups_but_not_in_terms():
    spec = build_model("tau ~ a + x + (1|participant)", data=DATA).spec
    assert (
        list(get_design_table(spec.with_data(DATA.assign(participant="Z"))))[-1]
        == "1|participant[Z]"
    )
    with pytest.raises(hslba.DataError, match="'a' has 'r', which the fitted data did not"):
        spec.with_data(DATA.assign(a="r"))
    with pytest.raises(hslba.DataError, match="'x' is numeric in the fitted data"):
        spec.with_data(DATA.assign(x="high"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(x|p|participant)", "one '|'"),
        ("x|participant", "a summand in parentheses"),
        ("a:(1|participant)", "a summand in parentheses"),
        ("(x||participant)", "write '|' for '||'"),
        ("(1|participant) + (x|participant)", "twice"),
        ("participant + (1|participant)", "both a term and a group"),
        ("(1|C(a))", "plain columns"),
        ("x z", "'z' is not joined"),
        ("x) + z", "')' is not joined"),
        ("`x", "not closed"),
        ("a - x", "never added"),
        ("x**2", "I(x**2)"),
        ("2 * x", "inside I(...)"),
        ("b[v]", "whole column"),
        ("I(-x**2)", "ambiguous"),
        ("I(1 < x < 2)", "(a < x) * (x < b)"),
        ("I((x > 2) + (z > 0))", "1 * (x > 0)"),
        ("log(z)", "log(z) is not a finite number"),
        ("C(log(z))", "not a finite number"),
        ("log(a)", "cannot evaluate log(a)"),
        ("I(x * 10.0 ** 2)", "as one number"),
        ("scael(x)", "Did you mean 'scale'"),
        ("T(b, 'y')", "not among 'u', 'v', 'w'"),
        ("T(b, a)", "quote a level"),
        ("bs(x, df=4, df=5)", "twice"),
        ("bs(x, df=2)", "at least the degree"),
        ("bs(block, df=5)", "rank-deficient"),
        ("x + I(2 * x)", "rank-deficient: 'I(2 * x)'"),
        ("block + C(block)", "rank-deficient"),
        ("I(b == 'y')", "rank-deficient"),
        ("constant", "only one level"),
        ("a * lab + participant", "rank-deficient"),
        ("missing_number", "'missing_number' has a missing or infinite value in row 7"),
        ("missing_level", "'missing_level' has no value in row 7"),
        ("(1|missing_level)", "'missing_level' has no value in row 7"),
        ("misspelled", "Use one spelling"),
        ("decimal_commas", "numbers as text"),
        ("day", "dates"),
    ],
)
def test_invalid_terms_and_predictors_are_rejected(text, message):
    data = DATA.assign(
        constant="s",
        lab=DATA["participant"] == "A",
        missing_number=x.mask(DATA.index == 7),
        missing_level=a.mask(DATA.index == 7),
        misspelled=a.mask(DATA.index == 7, "Q"),
        decimal_commas=np.where(is_q, "0,5", "1,25"),
        day=pd.Timestamp("2020-01-01"),
    )
    with pytest.raises(hslba.HslbaError) as error_info:
        build_design_table(text, data)
    assert message in str(error_info.value)
    assert str(error_info.value).startswith(repr(f"tau ~ {text}"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + " * 600 + "x", "limit is 2000"),
        ("(" * 21 + "x" + ")" * 21, "20 deep"),
        ("-" * 1500 + "x", "200 operators"),
        ("*".join(f"x{n}" for n in range(60)), "256 terms"),
        ("bs(x, df=100000000)", "up to 50"),
        ("I(x + 9**9**9**9)", "ambiguous|one number"),
        ("C(x):C(z):b", "5,000 columns"),
    ],
    ids=itertools.count(),
)
def test_formulas_that_exceed_a_limit_are_rejected_quickly(text, message):
    start_time = time.process_time()
    with pytest.raises(hslba.FormulaError, match=message):
        build_design_table(text)
    assert time.process_time() - start_time < 2


def test_predictor_columns_omit_participants_and_the_groups_of_any_line():
    spec = build_model("tau ~ x * b + participant + (z + x|a)", "sigma ~ (1|b)").spec
    designs = [spec.designs[item] for item in spec.find_state_parameters("tau")]
    factors = spec.coefficient_layout.grouping_factors
    assert find_predictor_columns(designs, spec.predictor_data, factors) == ["x", "z"]


def test_a_bare_name_refers_to_the_parameter_of_every_state():
    assert split_parameter_name("switch[slow>fast]") == ("switch", "slow>fast")
    assert split_parameter_name("tau") == ("tau", None)
    assert group_names_by_reference(["nu[slow]", "nu[fast]", "tau"]) == {
        "nu": ["nu[slow]", "nu[fast]"],
        "nu[slow]": ["nu[slow]"],
        "nu[fast]": ["nu[fast]"],
        "tau": ["tau"],
    }


@pytest.mark.parametrize(
    ("text", "expansion"),
    [
        ("(1 + x + z)*a", "x + z + a + x:a + z:a"),
        ("a*(x + 1)", "a + x + a:x"),
        ("(1 + x):a", "x:a"),
        ("(0 + a)*x", "0 + a + x + a:x"),
        ("(a - 1)*x", "0 + a + x + a:x"),
        ("0 + (1 + x)*a", "x + a + x:a"),
        ("(x*z - x:z)*a", "x + z + a + x:a + z:a"),
        ("(1 + x + z)**2", "x + z + x:z"),
        ("a/(1 + x)", "a + a:x"),
        ("((1 + x)*a|participant)", "(x + a + x:a|participant)"),
    ],
)
def test_sum_inside_a_product_expands_as_in_r(text, expansion):
    pd.testing.assert_frame_equal(build_design_table(text), build_design_table(expansion))
