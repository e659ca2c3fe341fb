"""The exceptions and the warning category for invalid user input."""


class HslbaError(ValueError):
    """Invalid input; the message names the argument, the value and the fix."""


class FormulaError(HslbaError):
    """A formula line that cannot be fitted as written."""


class PriorError(HslbaError):
    """A prior that is unknown, malformed or matches no term."""


class DataError(HslbaError):
    """Trials, or a file, that are invalid or ambiguous."""


class HslbaWarning(UserWarning):
    """A model or fit that needs the user's attention."""
