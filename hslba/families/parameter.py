"""A family's parameters: link functions, ranges and default priors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from hslba.errors import HslbaError
from hslba.kernels.likelihood.linear_predictors import LinkCode


class Link(NamedTuple):
    """A bijection from a parameter's natural scale, `lower` to `upper`, to the real line."""

    name: str
    code: LinkCode
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    lower: float
    upper: float


identity = Link("identity", LinkCode.IDENTITY, np.positive, np.positive, -math.inf, math.inf)
log = Link("log", LinkCode.LOG, np.log, np.exp, 0.0, math.inf)
logit = Link("logit", LinkCode.LOGIT, scipy.special.logit, scipy.special.expit, 0.0, 1.0)

_TIME_EXPONENTS_BY_UNIT = {"s": 1, "1/s": -1}


@dataclass(frozen=True)
class Parameter:
    """One parameter of a family, with its default priors.

    Attributes
    ----------
    name : str
        Its name in formulas.
    link : Link
        `identity`, `log` or `logit`.
    about : str
        A short description for `print(model)` and axis labels.
    typical : float or tuple of float
        The prior median on the natural scale, or a pair: for an ordinary state, and for the state
        named "guessing". With `chance`, the second value is for the states at chance, and both
        apply to two choices and are shifted for other choice counts.
    spread : float
        The prior standard deviation on the link scale.
    deviation : float
        The prior mean of the between-participant standard deviation, on the link scale.
    by_state : bool
        Whether each state has a separate value by default.
    held : float or None
        The value at which it is fixed unless a formula line or a prior names it.
    chance : callable or None
        Maps the choice count to the value that gives chance accuracy. The states in `Model`'s
        `chance` are fixed at that value.
    unit : str
        "s" for a time in seconds.
    may_be_zero : bool
        Whether it can be fixed at 0 under the log link.
    delay : bool
        Whether it is a non-decision time, before which only lapse responses occur.
    ceiling : float or None
        The value above which `diagnose` reports that it is near its upper bound.
    reach : float
        The prior standard deviation of a predictor's effect, as a multiple of `spread`.
    time_exponent : float or None
        Multiplying all times by c multiplies the parameter by c ** `time_exponent`. By default it
        is 1 if `delay` is true or `unit` is "s", -1 if `unit` is "1/s", and otherwise 0.
    is_logarithm : bool
        Whether it is the logarithm of the quantity that `time_exponent` describes.
    """

    name: str
    link: Link
    about: str
    typical: float | tuple[float, float]
    spread: float
    deviation: float
    by_state: bool = False
    held: float | None = None
    chance: Callable[[int], float] | None = None
    unit: str = ""
    may_be_zero: bool = False
    delay: bool = False
    ceiling: float | None = None
    reach: float = 1.0
    time_exponent: float | None = None
    is_logarithm: bool = False

    def __post_init__(self) -> None:
        if self.time_exponent and self.link is logit:
            raise HslbaError(
                f"{self.name!r} has the logit link, so it is a probability and its `time_exponent` "
                f"must be 0; got {self.time_exponent!r}."
            )

    def compute_time_scaling(self, time_scale: float) -> tuple[float, float]:
        """Compute the affine map of link-scale values that multiplies all times by `time_scale`.

        Parameters
        ----------
        time_scale : float
            The multiplier of all times.

        Returns
        -------
        shift, factor : float
            A link-scale value x becomes `shift + factor * x`.
        """
        exponent = self.time_exponent
        if exponent is None:
            exponent = 1 if self.delay else _TIME_EXPONENTS_BY_UNIT.get(self.unit, 0)
        if self.link is identity and not self.is_logarithm:
            return 0.0, time_scale**exponent
        return exponent * math.log(time_scale) * (self.link is not logit), 1.0

    def check_range(
        self, value: float | np.ndarray, description: str, *, include_bounds: bool = False
    ) -> None:
        """Check that natural-scale values are finite and within the parameter's range.

        Parameters
        ----------
        value : float or numpy.ndarray
            The values, of any shape.
        description : str
            The subject of the error message, such as "`values`: alpha[guessing]".
        include_bounds : bool
            Whether to accept 0 under the log link even if `may_be_zero` is false.

        Raises
        ------
        HslbaError
            With the allowed range and the first value outside it.
        """
        link = self.link
        includes_lower = include_bounds or link is logit or self.may_be_zero
        values = np.asarray(value)
        is_valid = np.isfinite(values) & (values <= link.upper)
        is_valid &= (values >= link.lower) if includes_lower else (values > link.lower)
        if not np.all(is_valid):
            allowed = {"logit": "between 0 and 1", "identity": "a finite number"}.get(
                link.name, "at least 0" if includes_lower else "above 0"
            )
            raise HslbaError(
                f"{description} must be {allowed} on the natural scale; "
                f"got {values[~is_valid].flat[0]}."
            )

    def compute_prior_location(self, choice_count: int, state_rank: float = 0.0) -> float:
        """Compute the median of the intercept's default prior, on the link scale.

        Parameters
        ----------
        choice_count : int
            The number of response alternatives.
        state_rank : float
            From 0 for the first value of `typical` to 1 for the second.

        Returns
        -------
        float
            `typical`, interpolated on the link scale and shifted by the change in `chance`.
        """
        to_link_scale = self.link.forward
        first, second = to_link_scale(np.broadcast_to(self.typical, 2).astype(float))
        location = first + state_rank * (second - first)
        if self.chance:
            location += to_link_scale(self.chance(choice_count)) - to_link_scale(self.chance(2))
        return float(location)


TAU = Parameter(
    "tau", log, "non-decision time", 0.12, 0.8, 0.4, unit="s", may_be_zero=True, delay=True
)
BIAS = Parameter(
    "bias", identity, "log ratio of the two responses' thresholds", 0.0, 0.3, 0.1, held=0.0
)
