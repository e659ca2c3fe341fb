"""The hash that ties draws to their model.

Saved fits store it, so what is hashed for an existing model must never change. A new option or
array is added only where it differs from its default.
"""

import hashlib
import json
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hslba.specification.priors.prior import Prior
from hslba.specification.trials.column_parsing import parse_numbers

if TYPE_CHECKING:
    from hslba.specification.specification import Specification

# `family` and `priors` are hashed in their resolved form, and `keep_columns` affects no result.
_OPTION_NAMES = (
    "participant",
    "sequence",
    "trial",
    "exclude",
    "deadline",
    "correct_response",
    "choices",
    "rt_unit",
    "states",
    "by_state",
    "correlated",
    "categorical",
    "chance",
    "time_scale",
    "center_cell_means",
    "data_rules_version",
)
_SIGNIFICANT_DIGIT_COUNT = 12  # a default prior's last bits depend on the platform's logarithm


def compute_specification_digest(spec: Specification) -> str:
    """Return the hexadecimal SHA-256 hash that `Specification.digest` documents."""
    trials = spec.trials
    responses = trials.responses
    layout = spec.coefficient_layout
    description = {
        "formula": spec.formula.texts,
        "options": {name: getattr(spec.options, name) for name in _OPTION_NAMES},
        "families": [family.digest for family in spec.families.values()],
        "priors": [(block.name, block.link.name, block.prior) for block in layout.blocks],
        "participants": [trials.participants.astype(str).tolist(), trials.participant_index],
        "order": [trials.trial_to_row, trials.is_sequence_start, trials.trial_number],
        "responses": [responses.rt, responses.correct, responses.excluded, responses.deadline],
        "coding": [responses.response_options, responses.correct_response_index],
        "is_observed": responses.is_observed,
        "predictors": [_parse_predictor(trials.data[name]) for name in spec.predictor_columns],
        # A derived specification takes the levels, knots and scales of its parent.
        "parent": spec.derivation and spec.derivation.parent.digest,
    }
    text = json.dumps(_convert_to_canonical(description), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _parse_predictor(column: pd.Series) -> Any:
    """Return a column's numbers, or its levels and codes, whichever dtype stores them."""
    column = column.infer_objects()
    if column.dtype.kind in "biufmM" or pd.api.types.infer_dtype(column) == "decimal":
        return parse_numbers(column)
    if column.dtype != "category":
        column = column.astype("str").astype("category")
    factor = column.cat.remove_unused_categories()
    return factor.cat.categories.astype(str).tolist(), factor.cat.codes.to_numpy()


def _convert_to_canonical(value: Any) -> Any:
    """Convert `value` to JSON types that do not depend on its container or numeric type."""
    match value:
        case Prior():
            return value.name, _convert_to_canonical(value.args)
        case dict():
            return {key: _convert_to_canonical(item) for key, item in value.items()}
        case tuple() | list():
            return [_convert_to_canonical(item) for item in value]
        case np.ndarray():
            # NaN has many bit patterns, and adding 0 converts -0.0 to 0.0.
            numbers = np.where(np.isnan(value), np.nan, value + 0.0).astype("<f8")
            return hashlib.sha256(numbers.tobytes()).hexdigest()
        case int() | float() | np.number() | np.bool():
            return f"{float(value) + 0.0:.{_SIGNIFICANT_DIGIT_COUNT}g}"
    return None if value is None else str(value)
