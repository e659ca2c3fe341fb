"""Which factors of a term get a column for every level, and which only their contrasts.

A product of factors spans one subspace for each subset of them: the product of that subset's
contrasts. A term adds the subspaces that no earlier term spans, so the design has full rank and
spans every term. formulae's own choice loses columns, as in `1 + a:b:c`.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

type _Subspace = frozenset[str]  # the components whose contrasts or values are multiplied


class ContrastCoding(NamedTuple):
    """One block of design columns."""

    component_names: tuple[str, ...]  # the components to multiply
    indicator_factors: frozenset[str]  # the factors among them with a column for every level


def choose_contrast_codings(
    terms: Sequence[Sequence[str]], factors: Collection[str], has_intercept: bool
) -> list[ContrastCoding]:
    """Choose the column blocks that span `terms` with full rank.

    Parameters
    ----------
    terms
        Each term's component names.
    factors
        The names of the categorical components.
    has_intercept
        Whether the design has an intercept.

    Returns
    -------
    list of ContrastCoding
        In the order of `terms`. A term may have several blocks, or none.
    """
    spanned: set[_Subspace] = {frozenset()} if has_intercept else set()
    codings_by_term = {}
    for term in sorted(terms, key=len):  # as in R, main effects come before interactions
        term_factors = [name for name in term if name in factors]
        continuous_names = frozenset(term) - set(term_factors)
        subspaces = [
            continuous_names.union(subset)
            for size in range(len(term_factors) + 1)
            for subset in itertools.combinations(term_factors, size)
        ]
        new_subspaces = [subspace for subspace in subspaces if subspace not in spanned]
        spanned.update(new_subspaces)
        codings_by_term[tuple(term)] = [
            ContrastCoding(tuple(name for name in term if name in names), indicator_factors)
            for names, indicator_factors in _merge_subspaces(new_subspaces, term_factors).items()
        ]
    return [coding for term in terms for coding in codings_by_term[tuple(term)]]


def _merge_subspaces(
    subspaces: list[_Subspace], factors: list[str]
) -> dict[_Subspace, frozenset[str]]:
    """Merge each pair of subspaces that differ by one factor's contrasts into its indicators."""
    indicator_factors: dict[_Subspace, frozenset[str]] = dict.fromkeys(subspaces, frozenset())
    for factor in reversed(factors):
        for subspace in [subspace for subspace in indicator_factors if factor in subspace]:
            if indicator_factors.get(subspace - {factor}) == indicator_factors[subspace]:
                del indicator_factors[subspace - {factor}]
                indicator_factors[subspace] |= {factor}
    return indicator_factors
