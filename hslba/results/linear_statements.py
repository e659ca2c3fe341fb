"""A parser of statements that compare linear combinations of coefficients.

    statement := sum ("<" | ">" | "=") sum
    sum       := product (("+" | "-") product)*
    product   := factor (("*" | "/") factor)*
    factor    := ("+" | "-") factor | number | name | "`" name "`" | "(" sum ")"

The text is never evaluated as code.
"""

import re
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hslba.errors import HslbaError
from hslba.utils.formatting import suggest_name

MAX_STATEMENT_LENGTH = 2000
MAX_NESTING_DEPTH = 20
_COMPARISONS = {"<": "<", "<=": "<", ">": ">", ">=": ">", "=": "=", "==": "="}
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    r"|`(?P<quoted>[^`]*)`"
    r"|(?P<name>[^\W\d][\w.:|]*(?:\[[^\]]*\])?)"
    r"|(?P<symbol>[<>=]=?|\S)"
)


class LinearStatement(NamedTuple):
    """The statement `weights @ coefficients + constant <operator> 0`."""

    weights: np.ndarray  # (coefficient,)
    constant: float
    operator: str  # "<", ">" or "="


class _Parser:
    """Recursive descent. A value is an array of the coefficients' weights, then a constant."""

    def __init__(self, text: str, indices_by_name: Mapping[str, int], size: int) -> None:
        self._tokens = deque(_TOKEN.finditer(text))
        self._indices_by_name = indices_by_name
        self._size = size + 1

    def parse_statement(self) -> LinearStatement:
        left = self._parse_sum(0)
        operator = self._accept_symbol(*_COMPARISONS)
        if operator is None:
            raise self._build_syntax_error("'<', '>' or '='")
        difference = left - self._parse_sum(0)
        if self._tokens:
            raise self._build_syntax_error("the end of the statement")
        if not np.isfinite(difference).all():
            raise HslbaError("it divides by zero, or a number is too large.")
        if not difference[:-1].any():
            raise HslbaError("it does not depend on any coefficient.")
        return LinearStatement(difference[:-1], difference[-1], _COMPARISONS[operator])

    def _build_syntax_error(self, expected: str) -> HslbaError:
        found = repr(self._tokens[0][0]) if self._tokens else "the end"
        return HslbaError(
            f"expected {expected}; got {found}. Put a name with other symbols in backticks."
        )

    def _accept_symbol(self, *symbols: str) -> str | None:
        """Consume and return the next token if it is one of `symbols`."""
        is_match = self._tokens and self._tokens[0]["symbol"] in symbols
        return self._tokens.popleft()[0] if is_match else None

    def _parse_sum(self, depth: int) -> np.ndarray:
        total = self._parse_product(depth)
        while symbol := self._accept_symbol("+", "-"):
            operand = self._parse_product(depth)
            total = total + operand if symbol == "+" else total - operand
        return total

    def _parse_product(self, depth: int) -> np.ndarray:
        product = self._parse_factor(depth)
        while symbol := self._accept_symbol("*", "/"):
            operand = self._parse_factor(depth)
            if not operand[:-1].any():
                product = product * operand[-1] if symbol == "*" else product / operand[-1]
            elif symbol == "*" and not product[:-1].any():
                product = operand * product[-1]
            else:
                raise HslbaError("it is not linear: multiply or divide only by numbers.")
        return product

    def _parse_factor(self, depth: int) -> np.ndarray:
        if depth > MAX_NESTING_DEPTH:
            raise HslbaError(f"it is nested more than {MAX_NESTING_DEPTH} deep.")
        if sign := self._accept_symbol("+", "-"):
            return self._parse_factor(depth + 1) * (1 if sign == "+" else -1)
        if self._accept_symbol("("):
            value = self._parse_sum(depth + 1)
            if not self._accept_symbol(")"):
                raise self._build_syntax_error("')'")
            return value
        if not self._tokens or self._tokens[0]["symbol"]:
            raise self._build_syntax_error("a coefficient or a number")
        token = self._tokens.popleft()
        value = np.zeros(self._size)
        if token["number"]:
            value[-1] = float(token["number"])
            return value
        name = token["name"] or token["quoted"]
        if name not in self._indices_by_name:
            raise HslbaError(
                f"no coefficient {name!r}. {suggest_name(name, self._indices_by_name)} "
                "Put a name with parentheses or spaces in backticks."
            )
        value[self._indices_by_name[name]] = 1
        return value


def parse_statement(text: str, indices_by_name: Mapping[str, int], size: int) -> LinearStatement:
    """Parse a comparison of two linear combinations.

    Parameters
    ----------
    text
        The statement, such as "a - 2 * b > 0.1".
    indices_by_name
        The index of each coefficient.
    size
        The number of coefficients.

    Returns
    -------
    LinearStatement
        The left side minus the right.

    Raises
    ------
    HslbaError
        If `text` is malformed, too long or not linear, or names an unknown coefficient.
    """
    if len(text) > MAX_STATEMENT_LENGTH:
        raise HslbaError(
            f"A statement has {len(text):,} characters; the limit is {MAX_STATEMENT_LENGTH:,}."
        )
    try:
        with np.errstate(all="ignore"):  # non-finite values are refused at the end
            return _Parser(text, indices_by_name, size).parse_statement()
    except HslbaError as error:
        raise HslbaError(f"{text!r}: {error}") from None
