"""Validation of the arguments that `compare` and `calibrate` share."""

from typing import Any


def is_fit_pair(value: Any) -> bool:
    """Return whether `value` has the form `(model, idata)`."""
    return isinstance(value, tuple | list) and len(value) == 2 and hasattr(value[0], "spec")
