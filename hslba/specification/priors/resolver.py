"""Each term's prior: the user's, a preset's, or the default."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hslba.errors import PriorError
from hslba.families import Family
from hslba.specification.formula.formula import ParameterReference
from hslba.specification.options import FAST_STATE, ModelOptions
from hslba.specification.parameters.state_parameters import PI, SWITCH, StateParameter
from hslba.specification.priors.defaults import build_baseline_prior
from hslba.specification.priors.prior import Prior
from hslba.utils.formatting import format_list, suggest_name

PAPER_PRESET = "kucharsky2021"
CORRELATION_KEY = "correlation"
NATURAL_SCALE_KEY = "natural scale"  # the key of such a prior in a dict of priors by term
_NORMALIZED_NATURAL_SCALE_KEY = NATURAL_SCALE_KEY.replace(" ", "")


class ResolvedPrior(NamedTuple):
    """A term's prior and its scale."""

    prior: Prior
    is_natural_scale: bool


class PriorResolver:
    """Returns each term's prior, and tracks which of the user's priors have been used.

    Parameters
    ----------
    options
        The model's options, with the user's `priors`.
    families
        Each state's family.
    has_transitions
        Whether any sequence has more than one trial.
    """

    def __init__(
        self, options: ModelOptions, families: Mapping[str, Family], has_transitions: bool
    ) -> None:
        self._options = options
        self._is_preset = isinstance(options.priors, str)
        priors: Any = {} if options.priors is None else options.priors
        if self._is_preset:
            if priors != PAPER_PRESET:
                raise PriorError(
                    f"No set of priors {priors!r}. {suggest_name(priors, [PAPER_PRESET])}"
                )
            priors = _build_paper_priors(families)
            if not has_transitions:
                del priors["rho"]
        if not isinstance(priors, Mapping):
            raise PriorError(
                f"`priors` must be {PAPER_PRESET!r} or a dict by parameter; got {priors!r}."
            )
        self._user_priors: dict[tuple[ParameterReference, str], Prior] = {}
        self._unused_terms: dict[tuple[ParameterReference, str], str] = {}  # as the user wrote them
        for key, entry in priors.items():
            is_by_term = isinstance(entry, Mapping) and entry
            for term, prior in (entry if is_by_term else {NATURAL_SCALE_KEY: entry}).items():
                if not isinstance(prior, Prior):
                    raise PriorError(f"The prior for {key!r} must be a hslba.Prior; got {prior!r}.")
                term_key = ParameterReference.from_text(key), _normalize_term(term)
                if term_key in self._user_priors:
                    raise PriorError(
                        f"{key!r} has two priors for one term: {self._unused_terms[term_key]!r} "
                        f"and {term!r}. Keep one."
                    )
                self._user_priors[term_key] = prior
                self._unused_terms[term_key] = term
        self._requested_terms: dict[StateParameter, list[str]] = {}

    @property
    def references(self) -> list[ParameterReference]:
        """The parameters for which the user or the preset gives a prior."""
        return [
            reference for reference, _ in self._user_priors if reference.name != CORRELATION_KEY
        ]

    def resolve_baseline_prior(self, state_parameter: StateParameter, term: str) -> ResolvedPrior:
        """Return the prior of an intercept or of cell means, which may be on the natural scale."""
        parameter = state_parameter.parameter
        states = self._options.states
        if match := self._find_user_prior(state_parameter, term, allow_natural_scale=True):
            category_count = len(states) - (parameter is SWITCH)
            if match.is_natural_scale and parameter in (PI, SWITCH) and category_count > 2:
                raise PriorError(
                    f"With {len(states)} states, {state_parameter} is one of several probabilities "
                    "that sum to at most 1. Give its prior on the link scale, as "
                    "{'Intercept': Prior(...)}."
                )
            return match
        return ResolvedPrior(build_baseline_prior(state_parameter, self._options), False)

    def resolve_slope_prior(
        self, state_parameter: StateParameter, term: str, column_scales: np.ndarray
    ) -> Prior:
        """Return a slope's prior; the default SD is inversely proportional to `column_scales`."""
        if match := self._find_user_prior(state_parameter, term, allow_natural_scale=False):
            return match.prior
        parameter = state_parameter.parameter
        _, factor = parameter.compute_time_scaling(self._options.time_scale or 1.0)
        sigma = factor * parameter.spread * parameter.reach / column_scales
        return Prior("Normal", mu=0, sigma=_collapse_constant_array(sigma))

    def resolve_group_prior(
        self, state_parameter: StateParameter, term: str, default_sd_means: np.ndarray
    ) -> Prior:
        """Return a group term's prior; `default_sd_means` is each column's default mean SD."""
        match = self._find_user_prior(state_parameter, term, allow_natural_scale=False)
        if match is None:
            # A gamma prior keeps the SD away from 0, which a few participants cannot rule out.
            _, factor = state_parameter.parameter.compute_time_scaling(
                self._options.time_scale or 1.0
            )
            rate = _collapse_constant_array(3 / (factor * default_sd_means))
            return Prior("Normal", mu=0, sigma=Prior("Gamma", alpha=3, beta=rate))
        prior = match.prior
        has_nonzero_mean = np.any(prior.get_distribution_parameters().location)
        if prior.name != "Normal" or has_nonzero_mean or "sigma" not in prior.args:
            raise PriorError(
                f"The prior of {state_parameter}'s term {term!r} must be Prior('Normal', mu=0, "
                "sigma=...), where sigma is a number or the Prior of the standard deviation; "
                f"got {prior}."
            )
        return prior

    def resolve_correlation_prior(self) -> Prior:
        """Return the LKJ prior of the correlations among a participant's effects."""
        key = ParameterReference(CORRELATION_KEY), _NORMALIZED_NATURAL_SCALE_KEY
        self._unused_terms.pop(key, None)
        prior = self._user_priors.get(key, Prior("LKJ", eta=2))
        if prior.name != "LKJ":
            raise PriorError(
                f"The prior of the correlations must be Prior('LKJ', eta=...); got {prior}."
            )
        return prior

    def raise_for_unused_priors(self, state_parameters: Sequence[StateParameter]) -> None:
        """Raise `PriorError` if a user's prior has matched no term of `state_parameters`."""
        for (reference, term_key), term in self._unused_terms.items():
            if reference.name == CORRELATION_KEY:
                raise PriorError("A prior on the correlations needs correlated=True.")
            matches = [
                item
                for item in state_parameters
                if item.matches_reference(reference) and item.is_estimated
            ]
            if not matches and self._is_preset:
                continue
            if not matches:
                raise PriorError(f"'{reference}' is fixed, so it takes no prior.")
            terms = dict.fromkeys(name for item in matches for name in self._requested_terms[item])
            if term_key not in (_NORMALIZED_NATURAL_SCALE_KEY, *map(_normalize_term, terms)):
                raise PriorError(f"'{reference}' has no term {term!r}. {suggest_name(term, terms)}")
            raise PriorError(
                f"The prior for '{reference}' applies to nothing: a more specific one covers it, "
                "or its line has neither an intercept nor cell means."
            )

    def _find_user_prior(
        self, state_parameter: StateParameter, term: str, allow_natural_scale: bool
    ) -> ResolvedPrior | None:
        """Return the most specific of the user's priors for `term`, and mark it as used."""
        self._requested_terms.setdefault(state_parameter, []).append(term)
        term_keys = [_normalize_term(term)]
        if allow_natural_scale:
            term_keys.append(_NORMALIZED_NATURAL_SCALE_KEY)
        bare_reference = ParameterReference(state_parameter.parameter.name)
        for reference in (state_parameter.reference, bare_reference):
            for term_key in term_keys:
                if prior := self._user_priors.get((reference, term_key)):
                    self._unused_terms.pop((reference, term_key), None)
                    return ResolvedPrior(prior, term_key == _NORMALIZED_NATURAL_SCALE_KEY)
        return None


def _build_paper_priors(families: Mapping[str, Family]) -> dict[str, Prior]:
    """Return the natural-scale priors of `PAPER_PRESET` under the model's state names."""
    family_names = [family.name for family in families.values()]
    if family_names != ["slba", "slba"]:
        raise PriorError(
            f"The priors {PAPER_PRESET!r} are for two states of the family 'slba'; "
            f"got {format_list(family_names)}."
        )
    slow_state, fast_state = sorted(families, key=FAST_STATE.__eq__)
    return {
        f"nu[{slow_state}]": Prior("Beta", alpha=14, beta=6),
        f"nu[{fast_state}]": Prior("Beta", alpha=10, beta=10),
        f"alpha[{slow_state}]": Prior("TruncatedNormal", mu=0.5, sigma=0.1, lower=0),
        f"alpha[{fast_state}]": Prior("TruncatedNormal", mu=0.25, sigma=0.05, lower=0),
        "sigma": Prior("TruncatedNormal", mu=0.4, sigma=0.1, lower=0),
        "tau": Prior("Exponential", lam=5),
        "pi": Prior("Beta", alpha=5, beta=5),
        "rho": Prior("Beta", alpha=8, beta=2),
    }


def _normalize_term(term: object) -> str:
    """Remove whitespace and backticks from a term's name, and sort each interaction's factors."""
    name = "".join(str(term).replace("`", "").split())
    return "|".join(":".join(sorted(side.split(":"))) for side in name.split("|"))


def _collapse_constant_array(values: np.ndarray) -> Any:
    """Return one number if all `values` are equal, and otherwise `values`."""
    return values[0] if np.ptp(values) == 0 else values
