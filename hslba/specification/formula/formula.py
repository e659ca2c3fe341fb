"""Formula lines: the response columns, and each parameter's predictors or fixed value."""

import math
import re
from dataclasses import dataclass
from typing import Self

from hslba.errors import FormulaError

MAX_LINE_LENGTH = 2000
MAX_LINE_COUNT = 200

_COLUMN_PATTERN = r"\s*+(`[^`]+`\s*+|[^,`~]+)"
_REFERENCE_PATTERN = r"\s*+(\w+)\s*+(?:\[([\w\s>]*)\])?\s*+"
_RESPONSE_LINE = re.compile(rf"\s*c\({_COLUMN_PATTERN},{_COLUMN_PATTERN}\)\s*~(.*)", re.DOTALL)
_PARAMETER_LINE = re.compile(rf"{_REFERENCE_PATTERN}([~=])(.*)", re.DOTALL)


@dataclass(frozen=True)
class ParameterReference:
    """A parameter name with an optional state, such as `nu` or `nu[guessing]`."""

    name: str
    state: str | None = None

    @classmethod
    def from_text(cls, text: object) -> Self:
        """Parse `text`; malformed text becomes the name, so that its lookup suggests a match."""
        match = re.fullmatch(_REFERENCE_PATTERN, text) if isinstance(text, str) else None
        if match is None:
            return cls(str(text))
        return cls(match[1], None if match[2] is None else "".join(match[2].split()))

    def __str__(self) -> str:
        return self.name if self.state is None else f"{self.name}[{self.state}]"


@dataclass(frozen=True)
class FormulaLine:
    """One line, with either predictors or a fixed value."""

    text: str
    reference: ParameterReference | None  # None for the first line
    predictors: str | None = None
    value: float | None = None


class Formula:
    """A model's formula: one line for the responses, then any number for single parameters.

    Parameters
    ----------
    formula : str
        The first line, `"c(rt, response) ~ predictors"`. It names the response time and response
        columns, and its predictors apply to every estimated parameter without a line of its own.
    *additionals : str
        Lines of the form `"parameter ~ predictors"` or `"parameter = value"`. The parameter may
        name a state, as in `alpha[controlled]`. A value is on the natural scale.

    Raises
    ------
    FormulaError
        If a line is malformed or too long, or a parameter has two lines. `Model` validates the
        predictors, since that needs the data.

    Examples
    --------
    ```python
    Formula(
        "c(rt, correct) ~ 1 + (1|participant)",
        "alpha[controlled] ~ instruction + (1|participant)",
        "lapse = 0",
    )
    ```
    """

    def __init__(self, formula: str, *additionals: str) -> None:
        self.texts = (formula, *additionals)
        _check_line_texts(self.texts)
        match = _RESPONSE_LINE.fullmatch(formula)
        if match is None:
            raise FormulaError(
                f"{formula!r}: the first line names the response time and response columns, as in "
                "'c(rt, correct) ~ 1 + (1|participant)'."
            )
        self.rt = match[1].strip().strip("`")
        self.response = match[2].strip().strip("`")
        self.first = FormulaLine(formula, None, match[3].strip())
        self.lines = tuple(map(_parse_line, additionals))
        references = [line.reference for line in self.lines]
        for line in self.lines:
            if references.count(line.reference) > 1:
                raise FormulaError(f"{line.text!r}: '{line.reference}' has more than one line.")

    def __repr__(self) -> str:
        return f"Formula({', '.join(map(repr, self.texts))})"


def _check_line_texts(texts: tuple[str, ...]) -> None:
    """Check the number, types and lengths of the lines."""
    if len(texts) > MAX_LINE_COUNT:
        raise FormulaError(f"A formula has at most {MAX_LINE_COUNT} lines; got {len(texts)}.")
    for text in texts:
        if not isinstance(text, str):
            raise FormulaError(f"Each line of a formula must be a separate string; got {text!r}.")
        if len(text) > MAX_LINE_LENGTH:
            raise FormulaError(
                f"{text[:40]!r}... has {len(text)} characters; the limit is {MAX_LINE_LENGTH}."
            )


def _parse_line(text: str) -> FormulaLine:
    """Parse a line other than the first."""
    match = _PARAMETER_LINE.fullmatch(text.strip())
    if match is None:
        raise FormulaError(
            f"{text!r}: a line must be 'parameter ~ predictors' or 'parameter = value', where the "
            "parameter may name a state, as in 'alpha[guessing]'."
        )
    reference = ParameterReference.from_text(text.strip()[: match.start(3)])
    right_hand_side = match[4].strip()
    if match[3] == "~":
        return FormulaLine(text, reference, predictors=right_hand_side)
    try:
        value = float(right_hand_side)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise FormulaError(f"{text!r}: '=' takes a finite number. For predictors, write '~'.")
    return FormulaLine(text, reference, value=value)
