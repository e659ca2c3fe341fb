"""Warnings about data that is probably, but not certainly, misread."""

import os
import warnings
from pathlib import Path

from hslba.errors import HslbaWarning

_PACKAGE_DIRECTORY = f"{Path(__file__).parents[2]}{os.sep}"


def warn_about_data(message: str) -> None:
    """Issue an `HslbaWarning` that is attributed to the first caller outside the package."""
    warnings.warn(message, HslbaWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
