"""The allowlist of functions and operators inside a term.

formulae calls any function in scope and ignores constructs that it does not support. Terms are
therefore validated here first, and evaluated in an environment that holds only the allowlist.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from formulae import expr
from formulae.categorical import ENCODINGS
from formulae.environment import Environment
from formulae.transforms import TRANSFORMS
from scipy.interpolate import BSpline

from hslba.errors import FormulaError
from hslba.specification.formula.parser import (
    Node,
    get_column_name,
    get_function_name,
    get_operator,
    strip_parentheses,
    unparse_node,
)
from hslba.utils.formatting import suggest_name

MAX_BASIS_COLUMN_COUNT = 50
FACTOR_FUNCTIONS = {"C", "S", "T"}

_MATH_FUNCTIONS = {
    name: getattr(np, name) for name in ("abs", "exp", "log", "log1p", "log2", "log10", "sqrt")
}
_BASIS_FUNCTIONS = {"bs", "cc", "cr", "poly"}
_CATEGORICAL_FUNCTIONS = {*FACTOR_FUNCTIONS, "binary"}
_FORMULAE_FUNCTIONS = {"I", "center", "scale", "standardize", *FACTOR_FUNCTIONS, *_BASIS_FUNCTIONS}
_COMPARISON_OPERATORS = {"==", "!=", "<", "<=", ">", ">="}


def _encode_binary(x: pd.Series, success: Any = None) -> pd.Series:
    """Implement `binary()`; formulae's version selects the default level anew for each data set."""
    return x == (x.cat.categories[0] if success is None else success)


class _BSplineBasis:
    """R's `bs()`; formulae's basis differs between its versions, which would change a saved fit."""

    __stateful_transform__ = True  # formulae then keeps one instance for each call in a formula
    knots: np.ndarray | None = None

    def __call__(
        self,
        x: Any,
        df: int,
        degree: int = 3,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> np.ndarray:
        """Return the (trial, df) basis at `x`; the first call sets the knots."""
        x = np.asarray(x, float)
        if self.knots is None:
            if df < degree:
                raise ValueError(f"df must be at least the degree, {degree}; got {df}")
            knots = np.quantile(x, np.linspace(0, 1, df - degree + 2))
            knots[0] = knots[0] if lower_bound is None else lower_bound
            knots[-1] = knots[-1] if upper_bound is None else upper_bound
            self.knots = np.pad(knots, degree, "edge")
        return BSpline.design_matrix(x, self.knots, degree, extrapolate=True).toarray()[:, 1:]


_ALLOWED_FUNCTIONS = {
    **{name: function for name, function in TRANSFORMS.items() if name in _FORMULAE_FUNCTIONS},
    "binary": _encode_binary,
    "bs": _BSplineBasis,
    **_MATH_FUNCTIONS,
}
ENVIRONMENT = Environment(
    [{**_ALLOWED_FUNCTIONS, **ENCODINGS, "np": SimpleNamespace(**_MATH_FUNCTIONS)}]
)


def validate_component(node: Node) -> list[str]:
    """Check a component of a term against the allowlist, without evaluating it.

    Parameters
    ----------
    node : Node
        A variable or a call.

    Returns
    -------
    list of str
        The distinct column names that the component reads; at least one.
    """
    is_categorical = get_function_name(node) in _CATEGORICAL_FUNCTIONS
    column_names = _validate_call(node) if is_categorical else _validate_expression(node)
    if not column_names:
        raise FormulaError("a term must use a column.")
    return list(dict.fromkeys(column_names))


def _validate_expression(node: Node) -> list[str]:
    """Validate a column, literal, numeric call or operation, and return its column names."""
    node = strip_parentheses(node)
    if (column_name := get_column_name(node)) is not None:
        return [column_name]
    function_name = get_function_name(node)
    if function_name in _CATEGORICAL_FUNCTIONS:
        raise FormulaError(f"{function_name}() cannot be nested in another call.")
    if function_name is not None:
        return _validate_call(node)
    if isinstance(node, expr.Literal):
        return []
    return _validate_operation(node)


def _validate_operation(node: Node) -> list[str]:
    """Validate an arithmetic operation or a comparison, and return its column names."""
    operator = get_operator(node)
    if operator not in {"+", "-", "*", "/", "**", *_COMPARISON_OPERATORS}:
        raise FormulaError(f"'{operator or '='}' is not valid inside a call.")
    operands = [node.right] if isinstance(node, expr.Unary) else [node.left, node.right]
    column_names = [name for operand in operands for name in _validate_expression(operand)]
    if any(map(_is_string_literal, operands)) and operator not in _COMPARISON_OPERATORS:
        raise FormulaError(f"a string can only be compared; got the operator '{operator}'.")
    # formulae or pandas would evaluate the following differently from Python's arithmetic.
    if operator == "**" and isinstance(node.left, expr.Unary):
        raise FormulaError("'-x**2' is ambiguous; write -(x**2) or (-x)**2.")
    if operator == "**" and get_operator(node.left) == "**":
        raise FormulaError("'x**a**b' is ambiguous; add parentheses.")
    if operator in _COMPARISON_OPERATORS and get_operator(node.left) in _COMPARISON_OPERATORS:
        raise FormulaError("for 'a < x < b' write (a < x) * (x < b).")
    if operator in ("+", "-") and all(map(_is_comparison, operands)):
        raise FormulaError("to add or subtract a comparison, write it as 1 * (x > 0).")
    if len(operands) == 2 and not column_names and operator != "/":
        raise FormulaError(f"write '{unparse_node(node)}' as one number.")
    return column_names


def _validate_call(call: Node) -> list[str]:
    """Validate a call's function and arguments, and return its column names."""
    name = get_function_name(call) or ""
    qualified_names = {f"np.{function_name}" for function_name in _MATH_FUNCTIONS}
    if name not in _ALLOWED_FUNCTIONS and name not in qualified_names:
        raise FormulaError(
            f"there is no transform {name!r}. {suggest_name(name, sorted(_ALLOWED_FUNCTIONS))}"
        )
    if not call.args or isinstance(call.args[0], expr.Assign) or _is_string_literal(call.args[0]):
        raise FormulaError(f"the first argument of {name}() must be a column.")
    first_argument, *extra_arguments = call.args
    if name == "binary" and get_column_name(first_argument) is None:
        raise FormulaError("binary() takes a plain column; for a comparison write I(x > 0).")
    keywords = [
        unparse_node(argument.name)
        for argument in extra_arguments
        if isinstance(argument, expr.Assign)
    ]
    if len(set(keywords)) < len(keywords):
        raise FormulaError(f"{name}() got the same keyword argument twice.")
    if name in _CATEGORICAL_FUNCTIONS:
        if len(extra_arguments) > 1 or "levels" in keywords:
            raise FormulaError(f"{name}() takes no list of levels; make the column a Categorical.")
    elif extra_arguments and name not in _BASIS_FUNCTIONS:
        raise FormulaError(f"{name}() takes one argument; got {len(call.args)}.")
    for argument in extra_arguments:
        _validate_extra_argument(name, argument)
    if name in _BASIS_FUNCTIONS:
        _check_basis_size(name, extra_arguments)
    return _validate_expression(first_argument)


def _check_basis_size(function_name: str, extra_arguments: list[Node]) -> None:
    """Reject a basis without columns; its size is the second argument, by position or keyword."""
    size_keyword = "degree" if function_name == "poly" else "df"
    for i, argument in enumerate(extra_arguments):
        is_keyword = isinstance(argument, expr.Assign)
        is_size = unparse_node(argument.name) == size_keyword if is_keyword else i == 0
        literal = argument.value if is_keyword else argument
        if is_size and literal.value < 1:
            raise FormulaError(
                f"the {size_keyword} of {function_name}() must be at least 1; got {literal.value}."
            )


def _validate_extra_argument(function_name: str, argument: Node) -> None:
    """Validate an argument after the first, which must be a constant or a contrast."""
    keyword = unparse_node(argument.name) if isinstance(argument, expr.Assign) else None
    value = argument.value if keyword else argument
    is_bound_or_period = keyword in ("lower_bound", "upper_bound", "period")
    if function_name in _BASIS_FUNCTIONS and not is_bound_or_period:
        number = value.value if isinstance(value, expr.Literal) else None
        if not (isinstance(number, int | float) and number <= MAX_BASIS_COLUMN_COUNT):
            raise FormulaError(
                f"{function_name}() takes numeric literals up to {MAX_BASIS_COLUMN_COUNT}."
            )
    elif function_name == "C" and get_function_name(value) in ENCODINGS:
        for level in value.args:
            _validate_extra_argument(unparse_node(value.callee), level)
    elif function_name == "C" and get_column_name(value) in ENCODINGS:
        return  # a contrast class, as in C(a, Sum)
    elif _validate_expression(value):
        raise FormulaError(
            f"only the first argument of {function_name}() can be a column; quote a level."
        )


def _is_comparison(node: Node) -> bool:
    """Return whether `node` is a comparison, ignoring parentheses."""
    return get_operator(strip_parentheses(node)) in _COMPARISON_OPERATORS


def _is_string_literal(node: Node) -> bool:
    """Return whether `node` is a quoted string, ignoring parentheses."""
    return isinstance(getattr(strip_parentheses(node), "value", None), str)
