"""Parsing of a right-hand side into formulae's syntax tree, without evaluating it."""

import itertools
from typing import Any

import numpy as np
from formulae import expr
from formulae.parser import Parser
from formulae.scanner import Scanner

from hslba.errors import FormulaError

MAX_NESTING_DEPTH = 20
MAX_OPERATOR_COUNT = 200

# An instance of a class in `formulae.expr`, which have no common base class.
type Node = Any


def parse_syntax_tree(text: str) -> Node:
    """Parse all of `text`; raise `FormulaError` if it is malformed or exceeds the size limits."""
    try:
        tokens = Scanner(text).scan(add_intercept=False)
    except Exception as error:  # formulae has no common exception class
        reason = "a '`' is not closed" if isinstance(error, IndexError) else error
        raise FormulaError(
            f"cannot parse the predictors ({reason if text else 'there are none'})."
        ) from None
    _check_lexemes([token.lexeme for token in tokens[:-1]])  # the last token is EOF
    parser = Parser(tokens)
    try:
        tree = parser.parse()
    except Exception as error:
        raise FormulaError(f"cannot parse the predictors ({error}).") from None
    if not parser.at_end():
        raise FormulaError(
            f"{parser.peek().lexeme!r} is not joined to the preceding term. Join terms with "
            "'+', and put a name that has spaces in backticks."
        )
    return tree


def _check_lexemes(lexemes: list[str]) -> None:
    """Reject '||', and input large enough to overflow the recursive parser's stack."""
    if ("|", "|") in itertools.pairwise(lexemes):
        raise FormulaError("write '|' for '||': effects are independent unless correlated=True.")
    depth_changes = [(lexeme in "({[") - (lexeme in ")}]") for lexeme in lexemes]
    if np.cumsum([0, *depth_changes]).max() > MAX_NESTING_DEPTH:
        raise FormulaError(f"brackets are nested more than {MAX_NESTING_DEPTH} deep.")
    if sum(not lexeme[-1].isalnum() for lexeme in lexemes) > MAX_OPERATOR_COUNT:
        raise FormulaError(f"there are more than {MAX_OPERATOR_COUNT} operators and brackets.")


def get_operator(node: Node) -> str | None:
    """Return the operator of a unary or binary expression, or `None` for another node."""
    return node.operator.lexeme if isinstance(node, expr.Binary | expr.Unary) else None


def strip_parentheses(node: Node) -> Node:
    """Return the expression inside any enclosing parentheses."""
    while isinstance(node, expr.Grouping):
        node = node.expression
    return node


def get_column_name(node: Node) -> str | None:
    """Return the name of a plain or backticked variable, or `None` for another node."""
    if isinstance(node, expr.QuotedName):
        return node.expression.lexeme[1:-1]
    if isinstance(node, expr.Variable):
        if node.level is not None:
            raise FormulaError(
                f"'{node.name.lexeme}[...]' is not a predictor; use the whole column."
            )
        return node.name.lexeme
    return None


def get_function_name(node: Node) -> str | None:
    """Return a call's function name ("" if the callee is no name), or `None` for another node."""
    if not isinstance(node, expr.Call):
        return None
    return node.callee.name.lexeme if isinstance(node.callee, expr.Variable) else ""


def unparse_node(node: Node) -> str:
    """Return the source text of `node`; unlike formulae's term names, it keeps parentheses."""
    match node:
        case expr.Call():
            return f"{node.callee.name.lexeme}({', '.join(map(unparse_node, node.args))})"
        case expr.Assign():
            return f"{unparse_node(node.name)}={unparse_node(node.value)}"
        case expr.Binary():
            return f"{unparse_node(node.left)} {get_operator(node)} {unparse_node(node.right)}"
        case expr.Unary():
            return f"{get_operator(node)}{unparse_node(node.right)}"
        case expr.Grouping():
            return f"({unparse_node(node.expression)})"
        case expr.Literal():
            return repr(node.value)
        case _:
            return str(get_column_name(node))
