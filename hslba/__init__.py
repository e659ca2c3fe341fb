"""Hierarchical hidden Markov models of controlled responding and fast guessing."""

from importlib import import_module
from typing import Any

import lazy_loader

# The names in __init__.pyi load on first use, so that `hslba --help` imports no numerical library.
_get_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("hslba")
    return _get_attribute(name)
