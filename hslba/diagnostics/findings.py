"""The record of a failed diagnostic check."""

from typing import NamedTuple

import numpy as np

from hslba.specification.specification import Specification
from hslba.utils.formatting import format_list


class Finding(NamedTuple):
    """One row of `Model.diagnose`: the check's name, what failed it, and the recommended action."""

    check: str
    where: str
    advice: str


def format_participants(spec: Specification, mask: np.ndarray) -> str:
    """Name the participants that the boolean (participant,) `mask` selects."""
    participants = spec.trials.participants
    if mask.all() and len(participants) > 1:
        return "all participants"
    noun = "participants" if mask.sum() > 1 else "participant"
    return f"{noun} {format_list(participants[mask].tolist(), 12)}"
