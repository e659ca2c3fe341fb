"""What a model declares about its states: which are exchangeable, and which are faster."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from hslba.specification.design.coefficient_blocks import CoefficientKind
from hslba.specification.options import FAST_STATE
from hslba.specification.parameters.state_parameters import (
    PI,
    RHO,
    SWITCH,
    StateParameter,
    group_by_simplex,
)

if TYPE_CHECKING:
    from hslba.specification.specification import Specification

MAX_RT_RATIO = 0.9  # of a faster state's median RT to that of a slower state
_PROBABILITY_DECIMAL_COUNT = 9


def find_exchangeable_states(spec: Specification) -> list[tuple[str, ...]]:
    """Return the groups that `Specification.exchangeable_states` documents."""
    signatures = {state: _build_state_signature(spec, state) for state in spec.states}
    probabilities = _describe_simplex_entries(spec)

    def is_exchangeable(first: str, second: str) -> bool:
        swap = {first: second, second: first}
        return signatures[first] == signatures[second] and probabilities == {
            tuple(swap.get(state, state) for state in key): description
            for key, description in probabilities.items()
        }

    # Invariance under a transposition is an equivalence relation, so these groups are disjoint.
    groups = dict.fromkeys(
        tuple(other for other in spec.states if is_exchangeable(state, other))
        for state in spec.states
    )
    return [group for group in groups if len(group) > 1]


def find_speed_order(spec: Specification) -> list[tuple[str, str]]:
    """Find the pairs of states whose order of speed the model declares.

    For two states of one family, priors or fixed values declare it if their median RTs differ by
    `MAX_RT_RATIO`. Otherwise only the name `FAST_STATE` does.

    Parameters
    ----------
    spec : Specification

    Returns
    -------
    list of tuple of str
        Each (slower, faster) pair.
    """
    median_rts = {state: _compute_prior_median_rt(spec, state) for state in spec.states}
    prior_order = {
        (slower, faster)
        for slower, faster in itertools.permutations(spec.states, 2)
        if spec.families[slower] is spec.families[faster]
        and median_rts[faster] < MAX_RT_RATIO * median_rts[slower]
    }
    return [
        (slower, faster)
        for slower, faster in itertools.permutations(spec.states, 2)
        if (slower, faster) in prior_order
        or (faster == FAST_STATE and (faster, slower) not in prior_order)
    ]


def _compute_prior_median_rt(spec: Specification, state: str) -> float:
    """Return the median RT at the prior medians, at chance so that accuracy implies no speed."""
    layout = spec.coefficient_layout
    table = layout.prior_table
    link_medians = table.to_link_scale(table.compute_quantiles(np.full(len(table), 0.5)))
    baselines = {
        block.state_parameter: link_medians[block.indices].mean()
        for block in layout.select_blocks(CoefficientKind.BASELINE)
    }
    choice_count = spec.options.choice_count
    values = {}
    for slot in spec.get_parameter_slots(state):
        parameter = slot.parameter
        if parameter.chance:
            values[parameter.name] = parameter.chance(choice_count)
        elif slot.value is None:
            values[parameter.name] = parameter.link.inverse(baselines.get(slot, 0.0))
        else:
            values[parameter.name] = slot.value
    return float(spec.families[state].median(values, choice_count))


def _describe_line(spec: Specification, state_parameter: StateParameter) -> float | str:
    """Return a parameter's fixed value, or its predictors without whitespace."""
    if state_parameter.value is not None:
        return state_parameter.value
    return "".join(spec.designs[state_parameter].text.split())


def _build_state_signature(spec: Specification, state: str) -> list[Any]:
    """Return the state's family, and the lines and priors of its emission parameters and `rho`."""
    state_parameters = spec.get_parameter_slots(state)
    if len(spec.states) > 1:
        state_parameters.append(spec.get_state_parameter(RHO.name, state))
    signature: list[Any] = [spec.families[state]]
    for state_parameter in state_parameters:
        signature.append(_describe_line(spec, state_parameter))
        signature += [
            (block.link, block.prior)
            for block in spec.coefficient_layout.blocks
            if block.state_parameter is state_parameter
        ]
    return signature


def _describe_simplex_entries(spec: Specification) -> Mapping[tuple[str, ...], Any]:
    """Describe each `pi` by (state,) and each `switch` by (from, to), with the implied last one."""
    descriptions: dict[tuple[str, ...], Any] = {}
    members = [item for item in spec.state_parameters if item.parameter in (PI, SWITCH)]
    for simplex in group_by_simplex(members):
        source = simplex[0].states if simplex[0].parameter is SWITCH else ()
        keys = [(*source, state) for state in spec.states if state not in source]
        entries: list[Any]
        if simplex[0].is_estimated:
            entries = [_describe_line(spec, member) for member in simplex]
            entries.append(entries[0] if len(set(entries)) == 1 else None)
        else:
            values = [member.value or 0.0 for member in simplex]
            entries = np.round([*values, 1 - sum(values)], _PROBABILITY_DECIMAL_COUNT).tolist()
        descriptions.update(zip(keys, entries, strict=True))
    return descriptions
