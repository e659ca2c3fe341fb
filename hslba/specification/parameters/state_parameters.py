"""A model's parameters, the states that share each one, and the formula line that it follows."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hslba.errors import FormulaError, HslbaError, PriorError
from hslba.families import FAMILIES, Family, Parameter, logit
from hslba.specification.formula.formula import Formula, FormulaLine, ParameterReference
from hslba.specification.options import ModelOptions
from hslba.utils.formatting import format_list, suggest_name

PI = Parameter("pi", logit, "initial probability of the state", 0.5, 0.7, 0.4, by_state=True)
RHO = Parameter(
    "rho", logit, "self-transition probability", 0.85, 1.0, 0.5, by_state=True, reach=2.5
)
SWITCH = Parameter(
    "switch", logit, "transition probability, given a switch", 0.5, 1.0, 0.4, by_state=True
)
LAPSE = Parameter("lapse", logit, "probability of a lapse response", 0.007, 1.0, 0.6)

_TRANSITION_PARAMETERS = RHO, SWITCH


@dataclass(frozen=True, eq=False)
class StateParameter:
    """A parameter of one state, or shared by several: one row of the summary."""

    parameter: Parameter
    state: str | None  # None if shared; "from>to" for a switch probability
    states: tuple[str, ...]  # all states that use it
    line: FormulaLine | None = None  # None if it is fixed by default
    value: float | None = None  # None if it is estimated
    is_displayed: bool = True

    @property
    def reference(self) -> ParameterReference:
        return ParameterReference(self.parameter.name, self.state)

    @property
    def prefix(self) -> str:
        """The prefix of its coefficients' names."""
        if not self.state:
            return self.parameter.name
        return f"{self.parameter.name}_{self.state.replace('>', '_to_')}"

    @property
    def is_estimated(self) -> bool:
        return self.value is None

    def __str__(self) -> str:
        return str(self.reference)

    def matches_reference(self, reference: ParameterReference) -> bool:
        """Return whether `reference` names this parameter, with its state or with no state."""
        return reference.name == self.parameter.name and reference.state in (None, self.state)


def resolve_families(options: ModelOptions) -> dict[str, Family]:
    """Return each state's family, from the names or `Family` objects in `options.family`."""
    requested = options.family
    if not isinstance(requested, Mapping):
        requested = dict.fromkeys(options.states, requested)
    if set(requested) != set(options.states):
        raise HslbaError(
            f"`family` must name each of the states {format_list(options.states)}; "
            f"got {format_list(requested)}."
        )
    families = {}
    for state in options.states:
        family = requested[state]
        if not isinstance(family, Family):
            if not isinstance(family, str) or family not in FAMILIES:
                raise HslbaError(f"No family {family!r}. {suggest_name(family, FAMILIES)}")
            family = FAMILIES[family]
        if options.choice_count > family.most_choices:
            raise HslbaError(
                f"Family {family.name!r} takes at most {family.most_choices} choices; "
                f"got {options.choice_count}."
            )
        families[state] = family
    return families


def enumerate_state_parameters(
    families: Mapping[str, Family],
    by_state: Sequence[str] | None,
    references: Iterable[ParameterReference],
) -> list[StateParameter]:
    """List a model's parameters, without their formula lines or fixed values.

    Parameters
    ----------
    families
        Each state's family.
    by_state
        The names of the parameters to split by state, or None for the families' defaults.
    references
        The references in formula lines and priors. One with a state splits its parameter.

    Returns
    -------
    list of StateParameter
        The families' parameters, then the HMM's, then the lapse rate.
    """
    states = tuple(families)
    definitions_by_name: dict[str, dict[str, Parameter]] = {}
    for state, family in families.items():
        for parameter in family.parameters:
            definitions_by_name.setdefault(parameter.name, {})[state] = parameter
    definitions_by_name[LAPSE.name] = dict.fromkeys(states, LAPSE)
    for name in by_state or ():
        if name not in (*definitions_by_name, RHO.name, PI.name):
            raise HslbaError(
                f"`by_state`: no parameter {name!r}. {suggest_name(name, definitions_by_name)}"
            )

    split_names = {reference.name for reference in references if reference.state is not None}
    state_parameters = []
    for name, definitions in definitions_by_name.items():
        first_definition = next(iter(definitions.values()))
        is_by_state = first_definition.by_state if by_state is None else name in by_state
        has_distinct_definitions = any(other != first_definition for other in definitions.values())
        if is_by_state or name in split_names or has_distinct_definitions:
            state_parameters += [
                StateParameter(parameter, state, (state,))
                for state, parameter in definitions.items()
            ]
        else:
            state_parameters.append(StateParameter(first_definition, None, tuple(definitions)))

    lapse_rates = [item for item in state_parameters if item.parameter is LAPSE]
    return state_parameters[: -len(lapse_rates)] + _enumerate_hmm_parameters(states) + lapse_rates


def _enumerate_hmm_parameters(states: Sequence[str]) -> list[StateParameter]:
    """List the initial and transition probabilities, without the last of each simplex."""
    hmm_parameters = [StateParameter(PI, state, (state,)) for state in states[:-1]]
    if len(states) > 1:
        hmm_parameters += [StateParameter(RHO, state, (state,)) for state in states]
    for state in states:
        destinations = [other for other in states if other != state]
        hmm_parameters += [
            StateParameter(SWITCH, f"{state}>{destination}", (state,))
            for destination in destinations[:-1]
        ]
    return hmm_parameters


def find_state_parameters(
    state_parameters: Sequence[StateParameter], reference: ParameterReference
) -> list[StateParameter]:
    """Return the state parameters that match `reference`; raise `HslbaError` if none does."""
    if matches := [item for item in state_parameters if item.matches_reference(reference)]:
        return matches
    name = reference.name
    states = [item.state for item in state_parameters if item.parameter.name == name]
    if not states:
        names = dict.fromkeys(item.parameter.name for item in state_parameters)
        raise HslbaError(f"no parameter {name!r} in this model. {suggest_name(name, names)}")
    if states[0] is None:
        raise HslbaError(f"the states share {name!r} in this model; omit the state.")
    raise HslbaError(
        f"no state {reference.state!r} for {name!r}. {suggest_name(reference.state, states)}"
    )


def split_parameter_name(name: str) -> tuple[str, str | None]:
    """Split "nu[fast]" into ("nu", "fast"), and "tau" into ("tau", None)."""
    parameter_name, bracket, remainder = name.partition("[")
    return parameter_name, remainder.removesuffix("]") if bracket else None


def group_names_by_reference(names: Iterable[str]) -> dict[str, list[str]]:
    """Map each reference to the `names` that it matches: "nu[fast]" to itself, "nu" to all."""
    names_by_reference: dict[str, list[str]] = {}
    for name in names:
        names_by_reference.setdefault(split_parameter_name(name)[0], []).append(name)
        names_by_reference[name] = [name]
    return names_by_reference


def resolve_state_parameters(
    formula: Formula,
    options: ModelOptions,
    families: Mapping[str, Family],
    prior_references: Sequence[ParameterReference],
    has_transitions: bool,
) -> tuple[StateParameter, ...]:
    """Assign each parameter its most specific formula line, or its fixed value.

    Parameters
    ----------
    formula, options
        The model's formula and options.
    families
        Each state's family.
    prior_references
        The parameters with a user's prior, which are estimated even if fixed by default.
    has_transitions
        Whether any sequence has more than one trial.

    Returns
    -------
    tuple of StateParameter
        In the order of `enumerate_state_parameters`.
    """
    lines = {line.reference: line for line in formula.lines if line.reference}
    references = [*lines, *prior_references]
    unresolved = enumerate_state_parameters(families, options.by_state, references)
    for reference in references:
        try:
            parameter = find_state_parameters(unresolved, reference)[0].parameter
            if parameter in _TRANSITION_PARAMETERS and not has_transitions:
                raise HslbaError("every sequence is a single trial, so there are no transitions.")
        except HslbaError as error:
            if reference in lines:
                raise FormulaError(f"{lines[reference].text!r}: {error}") from None
            raise PriorError(f"Prior for '{reference}': {error}") from None

    resolved = []
    for state_parameter in unresolved:
        parameter = state_parameter.parameter
        own_reference = state_parameter.reference
        bare_reference = ParameterReference(parameter.name)
        fixed_value = parameter.held
        overriding_references = [own_reference, bare_reference]
        if parameter.chance and set(state_parameter.states) <= set(options.chance_states):
            fixed_value = parameter.chance(options.choice_count)
            overriding_references = [own_reference]
        elif parameter in _TRANSITION_PARAMETERS and not has_transitions:
            fixed_value = 1 / len(families)
        is_overridden = any(reference in references for reference in overriding_references)
        if fixed_value is not None and not is_overridden:
            is_displayed = parameter.held is None and parameter not in _TRANSITION_PARAMETERS
            resolved.append(
                dataclasses.replace(state_parameter, value=fixed_value, is_displayed=is_displayed)
            )
        else:
            line = lines.get(own_reference) or lines.get(bare_reference) or formula.first
            resolved.append(dataclasses.replace(state_parameter, line=line, value=line.value))
    _check_resolved_parameters(formula, resolved)
    return tuple(resolved)


def _check_resolved_parameters(formula: Formula, resolved: Sequence[StateParameter]) -> None:
    """Raise for an unused formula line, a fixed value out of range, or a partly fixed simplex."""
    for line in formula.lines:
        matches = [item for item in resolved if item.line is line]
        if not matches:
            raise FormulaError(f"{line.text!r} applies to nothing: more specific lines cover it.")
        if line.value is not None:
            matches[0].parameter.check_range(line.value, f"{line.text!r}: {matches[0]}")
    for simplex in group_by_simplex(resolved):
        if len({item.is_estimated for item in simplex}) > 1:
            raise FormulaError(
                f"{format_list(map(str, simplex))} are probabilities that sum to at most 1: "
                "fix all or none."
            )
        check_simplex_sum(simplex, [item.value or 0.0 for item in simplex])


def group_by_simplex(state_parameters: Iterable[StateParameter]) -> list[list[StateParameter]]:
    """Group the probabilities of each multinomial logit; any other parameter is its own group."""
    groups: dict[object, list[StateParameter]] = {}
    for item in state_parameters:
        key = {PI: PI.name, SWITCH: item.states}.get(item.parameter, item)
        groups.setdefault(key, []).append(item)
    return list(groups.values())


def check_simplex_sum(
    simplex: Sequence[StateParameter], values: Sequence[float | np.ndarray]
) -> None:
    """Raise `HslbaError` if `values`, one for each parameter of `simplex`, sum to more than 1."""
    if len(simplex) > 1 and np.any(sum(values) > 1 + 1e-12):
        raise HslbaError(
            f"{format_list(map(str, simplex))} sum to more than 1; got {np.max(sum(values)):g}."
        )
