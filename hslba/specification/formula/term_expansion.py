"""Expansion of a right-hand side into its fixed-effect terms and its group terms."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from formulae import expr

from hslba.errors import FormulaError
from hslba.specification.formula.parser import (
    Node,
    get_column_name,
    get_operator,
    parse_syntax_tree,
    strip_parentheses,
    unparse_node,
)
from hslba.specification.formula.transforms import validate_component

MAX_TERM_COUNT = 256

# The components of a main effect or an interaction: each one's syntax node, by source text.
type TermComponents = dict[str, Node]


@dataclass
class TermSet:
    """A sum of terms, keyed by component names so that `a:b` and `b:a` are one term."""

    has_intercept: bool = True
    terms: dict[frozenset[str], TermComponents] = field(default_factory=dict)


@dataclass
class ParsedTerms:
    """The terms of one right-hand side."""

    fixed: TermSet
    groups: list[tuple[tuple[str, ...], TermSet]]  # (grouping columns, terms that vary by them)


def parse_terms(text: str) -> ParsedTerms:
    """Expand the right-hand side `text` into fixed-effect terms and group terms."""
    parsed = ParsedTerms(TermSet(), [])
    for is_added, node in _iterate_summands(parse_syntax_tree(text)):
        inner_node = strip_parentheses(node)
        is_group_term = get_operator(inner_node) == "|" and node is not inner_node
        if not is_group_term:
            _apply_summand(parsed.fixed, is_added, node)
            continue
        if not is_added:
            raise FormulaError("a group term cannot be subtracted.")
        for factor_columns in _expand_grouping_factors(inner_node.right):
            group_terms = TermSet()
            for summand in _iterate_summands(inner_node.left):
                _apply_summand(group_terms, *summand)
            _add_group(parsed, factor_columns, group_terms)
    for term_set in [group_terms for _, group_terms in parsed.groups] or [parsed.fixed]:
        if not (term_set.has_intercept or term_set.terms):
            raise FormulaError("there is nothing to estimate. To fix a parameter, write '= value'.")
    return parsed


def _iterate_summands(node: Node, is_added: bool = True) -> Iterator[tuple[bool, Node]]:
    """Yield each operand of a nested sum, with whether it is added or subtracted."""
    if get_operator(node) in ("+", "-"):
        if isinstance(node, expr.Binary):
            yield from _iterate_summands(node.left, is_added)
        yield from _iterate_summands(node.right, is_added == (get_operator(node) == "+"))
    elif isinstance(node, expr.Grouping) and get_operator(strip_parentheses(node)) in ("+", "-"):
        yield from _iterate_summands(strip_parentheses(node), is_added)
    else:
        yield is_added, node


def _apply_summand(term_set: TermSet, is_added: bool, node: Node) -> None:
    """Add the terms of `node` to `term_set`, or remove them."""
    if isinstance(node, expr.Literal) and type(node.value) is int and node.value in (0, 1):
        term_set.has_intercept = is_added == (node.value == 1)
        return
    # As in R, a 0 or 1 in a nested sum sets the intercept, and is crossed with nothing.
    nested = TermSet(term_set.has_intercept == is_added)
    expanded_terms = _expand_node(node, nested)
    term_set.has_intercept = nested.has_intercept == is_added
    for components in expanded_terms:
        key = frozenset(components)
        if is_added:
            term_set.terms.setdefault(key, components)
        elif term_set.terms.pop(key, None) is None:
            raise FormulaError(f"'{':'.join(components)}' is subtracted, but was never added.")
    _check_term_count(len(term_set.terms))


def _check_term_count(term_count: int) -> None:
    """Raise `FormulaError` above `MAX_TERM_COUNT`."""
    if term_count > MAX_TERM_COUNT:
        raise FormulaError(f"the predictors expand to more than {MAX_TERM_COUNT} terms.")


def _expand_node(node: Node, enclosing: TermSet | None = None) -> list[TermComponents]:
    """Return the terms that an expression with `+`, `-`, `:`, `*`, `/` and `**` expands to.

    A 0 or 1 in a sum sets `enclosing.has_intercept`; without `enclosing`, it is an error.
    """
    node = strip_parentheses(node)
    if enclosing is not None and get_operator(node) in ("+", "-"):
        nested = TermSet(enclosing.has_intercept)
        for summand in _iterate_summands(node):
            _apply_summand(nested, *summand)
        if not nested.terms:
            raise FormulaError(f"'({unparse_node(node)})' has no term to cross.")
        enclosing.has_intercept = nested.has_intercept
        return list(nested.terms.values())
    operator = get_operator(node) if isinstance(node, expr.Binary) else None
    if get_column_name(node) is not None or isinstance(node, expr.Call):
        validate_component(node)
        return [{unparse_node(node): node}]
    if operator == "|":
        raise FormulaError(
            "a group term must be a summand in parentheses, with one '|': + (x|participant)."
        )
    if operator == "**" and isinstance(node.right, expr.Literal) and node.right.value in (2, 3, 4):
        return _expand_power(_expand_node(node.left, enclosing), int(node.right.value))
    if operator not in ("+", ":", "*", "/"):
        is_literal = isinstance(node, expr.Literal)
        token = repr(node.value) if is_literal else f"'{get_operator(node) or '='}'"
        raise FormulaError(f"{token} is not valid here. Put arithmetic inside I(...).")
    left_terms = _expand_node(node.left, enclosing)
    right_terms = _expand_node(node.right, enclosing)
    if operator == "/":
        outer_term = {name: component for term in left_terms for name, component in term.items()}
        return _deduplicate_terms(left_terms + _cross_terms([outer_term], right_terms))
    main_effects = [] if operator == ":" else left_terms + right_terms
    interactions = [] if operator == "+" else _cross_terms(left_terms, right_terms)
    return _deduplicate_terms(main_effects + interactions)


def _expand_power(base_terms: list[TermComponents], order: int) -> list[TermComponents]:
    """Return `base_terms` and all their interactions up to `order`."""
    if len(base_terms) == 1:
        raise FormulaError("'**' crosses terms; for a power write I(x**2) or poly(x, 2).")
    terms = base_terms
    for _ in range(order - 1):
        terms = _deduplicate_terms(terms + _cross_terms(terms, base_terms))
    return terms


def _cross_terms(
    left_terms: list[TermComponents], right_terms: list[TermComponents]
) -> list[TermComponents]:
    """Return the interaction of each left term with each right term."""
    return [left | right for left in left_terms for right in right_terms]


def _deduplicate_terms(terms: list[TermComponents]) -> list[TermComponents]:
    """Keep the first term with each set of components."""
    unique_terms: dict[frozenset[str], TermComponents] = {}
    for term in terms:
        unique_terms.setdefault(frozenset(term), term)
    _check_term_count(len(unique_terms))
    return list(unique_terms.values())


def _expand_grouping_factors(node: Node) -> list[tuple[str, ...]]:
    """Return the column names of each grouping factor in the expression after '|'."""
    factors = _expand_node(node)
    if any(isinstance(component, expr.Call) for factor in factors for component in factor.values()):
        raise FormulaError(
            "the grouping factor after '|' must be plain columns, joined by ':', '/' or '+'."
        )
    return [tuple(factor) for factor in factors]


def _add_group(parsed: ParsedTerms, factor_columns: tuple[str, ...], group_terms: TermSet) -> None:
    """Append a group term, unless it repeats an effect for the same grouping factor."""
    for previous_columns, previous_terms in parsed.groups:
        has_duplicate = previous_terms.terms.keys() & group_terms.terms.keys() or (
            previous_terms.has_intercept and group_terms.has_intercept
        )
        if set(previous_columns) == set(factor_columns) and has_duplicate:
            raise FormulaError(
                f"the same effect varies over '{':'.join(factor_columns)}' twice. (x|g) already "
                "includes (1|g); for the slope alone write (0 + x|g)."
            )
    parsed.groups.append((factor_columns, group_terms))
