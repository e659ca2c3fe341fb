"""Consistency checks between the formula, the options and the data."""

import warnings
from collections.abc import Mapping, Sequence

from hslba.errors import FormulaError, HslbaWarning
from hslba.families import BIAS
from hslba.specification.design.design_matrices import Design
from hslba.specification.formula.formula import Formula
from hslba.specification.options import ModelOptions
from hslba.specification.parameters.state_parameters import LAPSE, StateParameter
from hslba.specification.trials.column_parsing import raise_for_invalid_rows
from hslba.specification.trials.predictor_data import PredictorData
from hslba.specification.trials.trials import Trials


def check_bias(
    state_parameters: Sequence[StateParameter], trials: Trials, options: ModelOptions
) -> None:
    """Raise `FormulaError` if `bias` may be nonzero and the data cannot define it."""
    if any(
        state_parameter.parameter == BIAS and state_parameter.value != 0
        for state_parameter in state_parameters
    ):
        require_two_response_options(trials, options)


def require_two_response_options(trials: Trials, options: ModelOptions) -> None:
    """Raise `FormulaError` unless the data is response-coded with two response options."""
    if not options.choice_count == len(trials.responses.response_options) == 2:
        raise FormulaError(
            "`bias` compares two responses, so it needs response-coded data with "
            "`correct_response`, and two `choices`."
        )


def check_response_time_support(
    state_parameters: Sequence[StateParameter], trials: Trials, states: Sequence[str]
) -> None:
    """Raise `DataError` for response times whose density is zero at all parameter values."""
    has_lapses = any(
        state_parameter.parameter is LAPSE and state_parameter.value != 0
        for state_parameter in state_parameters
    )
    if has_lapses or not trials.responses.is_observed:
        return
    min_non_decision_time = min(
        sum(
            state_parameter.value or 0.0
            for state_parameter in state_parameters
            if state_parameter.parameter.delay and state in state_parameter.states
        )
        for state in states
    )
    raise_for_invalid_rows(
        trials.data[trials.responses.columns[0]],
        (trials.responses.rt <= min_non_decision_time)[trials.row_to_trial],
        "has a response time that is impossible with lapse = 0 and tau fixed at "
        f"{min_non_decision_time:g} s",
        "Estimate `lapse` or `tau`, or mark such trials with `exclude`.",
    )


def warn_about_complete_pooling(
    formula: Formula, designs_by_text: Mapping[str, Design], predictor_data: PredictorData
) -> None:
    """Warn about each line that omits the participant when the first line includes it."""
    participant_column = predictor_data.trials.participant_column

    def has_participant_term(predictors: str | None) -> bool:
        return participant_column in designs_by_text[predictors or ""].get_columns(predictor_data)

    if not has_participant_term(formula.first.predictors):
        return
    for line in formula.lines:
        if line.predictors is not None and not has_participant_term(line.predictors):
            warnings.warn(
                f"{line.text!r} stands alone (it inherits no terms), so all participants share its "
                "coefficients. For participant effects as in the first line, add "
                f"(1|{participant_column}).",
                HslbaWarning,
                stacklevel=4,  # the caller of Model()
            )
