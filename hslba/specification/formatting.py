"""The text of `print(model)`."""

import numpy as np

from hslba.families import BIAS, identity
from hslba.specification.design.coefficient_blocks import CoefficientBlock, CoefficientKind
from hslba.specification.parameters.state_parameters import StateParameter
from hslba.specification.specification import Specification
from hslba.utils.formatting import format_list


def get_data_counts(spec: Specification) -> dict[str, int]:
    """Return the numbers of participants, sequences, and total, excluded and censored trials."""
    trials = spec.trials
    return {
        "participants": len(trials.participants),
        "sequences": int(trials.is_sequence_start.sum()),
        "trials": len(trials),
        "excluded": int(trials.responses.excluded.sum()),
        "censored": int(trials.responses.censored.sum()),
    }


def format_prior(spec: Specification, block: CoefficientBlock) -> str:
    """Return "term ~ prior" for `block`, with a baseline's scale, truncation and centering."""
    text = f"{block.term} ~ {block.prior}"
    if block.kind is not CoefficientKind.BASELINE:
        return text
    layout = spec.coefficient_layout
    if block.link is not identity:
        text += ", on the natural scale"
        lower = layout.prior_table.lower[block.indices.flat[0]]
        upper = layout.prior_table.upper[block.indices.flat[0]]
        distribution = block.prior.get_distribution_parameters()
        if np.any(distribution.lower < lower) or np.any(distribution.upper > upper):
            text += f", truncated to ({lower:g}, {upper:g})"
    if layout.is_centered(block):
        text += ", at the predictors' means"
    return text


def format_specification(spec: Specification) -> str:
    """Return the formula, states, data counts, and every parameter's predictors and priors."""
    response_options = spec.trials.responses.response_options
    options_text = f" ({format_list(response_options)})" if response_options else ""
    states_text = ", ".join(f"{state} ({family.name})" for state, family in spec.families.items())
    lines = [
        f"Formula: {spec.formula.first.text}",
        *(f"         {line.text}" for line in spec.formula.lines),
        f" States: {states_text}",
        f"Choices: {spec.options.choice_count}{options_text}",
        f"   Data: {_format_data_counts(spec)}",
        f"  Times: in seconds, time_scale={spec.time_scale:g}",
        "",
    ]
    for state_parameter in spec.state_parameters:
        if state_parameter.is_displayed:
            lines += _format_state_parameter(spec, state_parameter)
    if correlation_block := spec.coefficient_layout.correlation_block:
        lines.append(f"correlations of a participant's effects ~ {correlation_block.prior}")
    return "\n".join(lines)


def _format_data_counts(spec: Specification) -> str:
    """Return the counts on one line, with a note for a design or for simulated data."""
    text = ", ".join(
        f"{count} {name.removesuffix('s') if count == 1 else name}"
        for name, count in get_data_counts(spec).items()
    )
    if not spec.trials.responses.is_observed:
        return f"{text} (a design, with no responses)"
    return f"{text} (simulated)" if spec.trials.data.attrs.get("simulated") else text


def _format_state_parameter(spec: Specification, state_parameter: StateParameter) -> list[str]:
    """Return a line with the fixed value or the predictors, then one line per prior."""
    parameter = state_parameter.parameter
    description = parameter.about
    if parameter == BIAS:
        response_options = spec.trials.responses.response_options
        description += (
            f", {format_list(response_options[:1])} over {format_list(response_options[1:])}"
        )
    if not state_parameter.is_estimated:
        status = "fixed" if state_parameter.line else "fixed at chance"
        return [f"{state_parameter} = {state_parameter.value:.4g}  ({description}; {status})"]
    blocks = spec.coefficient_layout.select_blocks(
        CoefficientKind.BASELINE, CoefficientKind.SLOPE, CoefficientKind.GROUP_EFFECT
    )
    predictors = spec.designs[state_parameter].text
    return [
        f"{state_parameter} ~ {predictors}  ({description}; {parameter.link.name} link)",
        *(
            f"    {format_prior(spec, block)}"
            for block in blocks
            if block.state_parameter is state_parameter
        ),
    ]
