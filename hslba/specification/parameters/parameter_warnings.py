"""Warnings about formula lines and options that do not mean what they appear to."""

import warnings
from collections.abc import Mapping, Sequence

from hslba.errors import HslbaWarning
from hslba.specification.design.design_matrices import Design
from hslba.specification.options import FAST_STATE, ModelOptions
from hslba.specification.parameters.state_parameters import StateParameter
from hslba.utils.formatting import format_list

_STACK_LEVEL = 4  # the caller of Model()


def warn_about_missing_intercepts(
    designs: Mapping[StateParameter, Design], options: ModelOptions
) -> None:
    """Warn about each line whose group-level intercepts vary around 0 on the link scale."""
    messages: dict[str, str] = {}
    for state_parameter, design in designs.items():
        parameter = state_parameter.parameter
        has_group_baseline = any(group.matrix.baseline_term for group in design.groups)
        if design.fixed_matrix.baseline_term or not has_group_baseline or not state_parameter.line:
            continue
        if parameter.compute_prior_location(options.choice_count) != 0:  # 0 is neutral for `bias`
            value = f"{parameter.link.inverse(0.0):g} {parameter.unit}".strip()
            messages.setdefault(
                state_parameter.line.text,
                f"has group-level intercepts but no intercept, so the population's "
                f"{state_parameter} is fixed at {value} (0 on the link scale). To estimate it, "
                "replace '0' with '1' outside the parentheses.",
            )
    for text, message in messages.items():
        warnings.warn(f"{text!r} {message}", HslbaWarning, stacklevel=_STACK_LEVEL)


def warn_about_ignored_chance(
    state_parameters: Sequence[StateParameter], options: ModelOptions
) -> None:
    """Warn if a state that `chance` names shares its accuracy with a state that it does not."""
    named_states = set(options.chance_states) - {FAST_STATE}
    for state_parameter in state_parameters:
        parameter = state_parameter.parameter
        ignored_states = [state for state in state_parameter.states if state in named_states]
        is_shared = not set(state_parameter.states) <= set(options.chance_states)
        if parameter.chance and ignored_states and is_shared:
            warnings.warn(
                f"`chance` has no effect on {format_list(ignored_states)}, since the states share "
                f"{parameter.name!r}. Add {parameter.name!r} to `by_state`.",
                HslbaWarning,
                stacklevel=_STACK_LEVEL,
            )
