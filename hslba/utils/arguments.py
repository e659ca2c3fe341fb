"""Checks and defaults of arguments that several public functions take."""

import os
import secrets
from numbers import Integral
from typing import Any

from hslba.errors import HslbaError


def get_core_count() -> int:
    """Return the number of CPU cores that this process may use."""
    return os.process_cpu_count() or 1


def require_count(name: str, value: Any, minimum: int = 1) -> None:
    """Raise `HslbaError` unless the argument `name` is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise HslbaError(f"`{name}` must be an integer of at least {minimum}; got {value!r}.")


def resolve_seed(random_seed: Any) -> int:
    """Return an integer seed that reproduces the run, from an integer, a generator or `None`."""
    if random_seed is None:
        return secrets.randbits(31)
    if hasattr(random_seed, "bit_generator"):
        return int(random_seed.integers(2**31))
    require_count("random_seed", random_seed, 0)
    return int(random_seed)
