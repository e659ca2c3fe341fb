"""The errors and warnings that several readers share."""

import warnings
from pathlib import Path

from hslba.errors import DataError, HslbaWarning

NO_TRIALS_MESSAGE = "There are no trials under the header."


class NoTableError(DataError):
    """A readable file that contains no table, such as notes or metadata."""

    def __init__(
        self,
        message: str = (
            "Found no table. It needs a header, two or more columns and a row for each trial."
        ),
    ) -> None:
        super().__init__(message)


def emit_warning(message: str) -> None:
    """Emit an `HslbaWarning` that is attributed to the caller of `read_trials`."""
    warnings.warn(message, HslbaWarning, skip_file_prefixes=(str(Path(__file__).parent),))
