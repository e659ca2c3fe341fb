"""The design of each estimated parameter, shared between parameters wherever it is the same."""

from collections.abc import Sequence

from hslba.specification.design.design_matrices import Design, build_design
from hslba.specification.formula.formula import Formula
from hslba.specification.parameters.state_parameters import PI, RHO, SWITCH, StateParameter
from hslba.specification.trials.predictor_data import PredictorData

_STATE_PROCESS_NAMES = (PI.name, RHO.name, SWITCH.name)


def build_designs(
    formula: Formula, state_parameters: Sequence[StateParameter], predictor_data: PredictorData
) -> tuple[dict[str, Design], dict[StateParameter, Design]]:
    """Build the designs of a model.

    Only the state process applies on an excluded trial, so only its designs take their levels
    from excluded trials too, and require predictors there.

    Parameters
    ----------
    formula
        The model's formula.
    state_parameters
        Its parameters, with their lines.
    predictor_data
        The fitted data.

    Returns
    -------
    designs_by_text : dict
        A design for each right-hand side in `formula`.
    designs : dict
        The design of each estimated parameter.
    """
    designs_by_key: dict[tuple[str, bool], Design] = {}
    designs = {}
    has_exclusions = not predictor_data.is_included.all()
    for line in (formula.first, *formula.lines):
        if line.predictors is None:
            continue
        line_parameters: list[StateParameter | None] = [
            item for item in state_parameters if item.line == line
        ]
        # A first line that applies to no parameter is still validated.
        for item in line_parameters or [None]:
            is_state_process = item is not None and item.parameter.name in _STATE_PROCESS_NAMES
            key = line.predictors, has_exclusions and is_state_process
            if key not in designs_by_key:
                designs_by_key[key] = build_design(
                    line.text, line.predictors, predictor_data, uses_excluded=key[1]
                )
            if item is not None:
                designs[item] = designs_by_key[key]
    designs_by_text = {text: design for (text, _), design in designs_by_key.items()}
    return designs_by_text, {item: designs[item] for item in state_parameters if item in designs}
