"""A family: parameters with links and default priors, a kernel, and initial values."""

import functools
import importlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hslba.errors import HslbaError
from hslba.families.code_digest import compute_code_digest
from hslba.families.parameter import Parameter
from hslba.kernels.emissions.emission import CompiledEmission, Kernel, SegmentKind
from hslba.kernels.runtime.compilation import compute_source_digest

_RESERVED_NAMES = frozenset({"rho", "pi", "lapse", "switch", "occupancy", "dwell"})
_BISECTION_STEP_COUNT = 17


class Responses(NamedTuple):
    """Summary statistics of one state's trials. All fields but `choices` are arrays."""

    median: np.ndarray  # the median response time in seconds
    spread: np.ndarray  # the standard deviation of log(rt - delay)
    accuracy: np.ndarray  # strictly between 0 and 1
    delay: np.ndarray  # an initial non-decision time, below all response times but lapses
    choices: int


@dataclass(frozen=True, eq=False)
class Family:
    """The joint distribution of a state's response times and choices.

    Attributes
    ----------
    name : str
        Its name in `print(model)` and in saved fits.
    parameters : tuple of Parameter
        In the order in which the kernel takes them.
    kernel : Kernel
        Its density, survivor function and sampler.
    guess : callable
        Maps `Responses` to natural-scale initial values that approximately reproduce them.
        A parameter that it omits is initialized at its prior median.
    most_choices : int
        The maximum number of response alternatives.
    """

    name: str
    parameters: tuple[Parameter, ...]
    kernel: Kernel
    guess: Callable[[Responses], Mapping[str, Any]]
    most_choices: int = 64

    def __post_init__(self) -> None:
        names = [parameter.name for parameter in self.parameters]
        if not self.name.isidentifier():
            raise HslbaError(f"A family's `name` must be a Python identifier; got {self.name!r}.")
        if len(set(names) - _RESERVED_NAMES) < len(names) or not all(map(str.isidentifier, names)):
            raise HslbaError(
                f"The parameter names of family {self.name!r} must be distinct Python identifiers "
                f"other than {sorted(_RESERVED_NAMES)}; got {names}."
            )

    @property
    def is_built_in(self) -> bool:
        return importlib.import_module(__package__).FAMILIES.get(self.name) is self

    @functools.cached_property
    def digest(self) -> str:
        """A hexadecimal SHA-256 hash of the family's definition, equal in every process.

        For a custom family it covers `name`, `parameters` with their priors, `most_choices`, and
        the bytecode, constants, closure values and globals of the kernel's functions and of the
        helpers that they reference. For a built-in family it covers only the names of the family
        and its parameters, so a package upgrade does not change it.
        """
        if self.is_built_in:
            return compute_code_digest((self.name, [item.name for item in self.parameters]))
        return compute_code_digest((self.name, self.parameters, self.most_choices, self.kernel))

    @functools.cache  # noqa: B019 (compiled code lives as long as the process anyway)
    def _build_emission(self, has_two_choices: bool) -> CompiledEmission:
        """Wrap the kernel for compilation, once for each value of `has_two_choices`."""
        # The disk cache's key omits a custom family's source, so it is compiled in each process.
        return CompiledEmission(
            kernel=self.kernel,
            family_name=self.name,
            cache_key=compute_source_digest("families") if self.is_built_in else str(id(self)),
            parameter_count=len(self.parameters),
            has_two_choices=has_two_choices,
            use_cache=self.is_built_in,
        )

    def get_emission(self, choice_count: int) -> CompiledEmission:
        """Return the kernel compiled for `choice_count` response alternatives."""
        return self._build_emission(choice_count == 2)

    def _order_values(self, values: Mapping[str, Any]) -> list[Any]:
        """List `values` in the kernel's order, with `held` for omitted fixed parameters."""
        return [
            values[parameter.name]
            if parameter.held is None
            else values.get(parameter.name, parameter.held)
            for parameter in self.parameters
        ]

    def log_density(
        self, values: Mapping[str, Any], rt: Any, correct: Any, choices: int = 2, side: Any = 0.0
    ) -> np.ndarray:
        """Compute the joint log density of a response time and its correctness, without lapses.

        Parameters
        ----------
        values : mapping of str to array_like
            Natural-scale values by parameter name. Parameters with `held` may be omitted.
        rt : array_like
            Response times in seconds.
        correct : array_like
            True for the correct response, and false for any error.
        choices : int
            The number of response alternatives.
        side : array_like
            +1 where the first of two responses is correct, -1 where the second is, otherwise 0.

        Returns
        -------
        numpy.ndarray
            Log densities, in the broadcast shape of `values`, `rt`, `correct` and `side`.
        """
        log_density, _ = self.get_emission(choices).evaluate(
            SegmentKind.VARYING, self._order_values(values), rt, correct, side, choices
        )
        return log_density

    def log_survivor(
        self, values: Mapping[str, Any], rt: Any, choices: int = 2, side: Any = 0.0
    ) -> np.ndarray:
        """Compute the log probability of no response by `rt`, without lapses.

        Parameters
        ----------
        values : mapping of str to array_like
            Natural-scale values by parameter name. Parameters with `held` may be omitted.
        rt : array_like
            Times in seconds.
        choices : int
            The number of response alternatives.
        side : array_like
            +1 where the first of two responses is correct, -1 where the second is, otherwise 0.

        Returns
        -------
        numpy.ndarray
            Log probabilities, in the broadcast shape of `values`, `rt` and `side`.
        """
        log_survivor, _ = self.get_emission(choices).evaluate(
            SegmentKind.CENSORED, self._order_values(values), rt, 1, side, choices
        )
        return log_survivor

    def median(self, values: Mapping[str, Any], choices: int = 2) -> np.ndarray:
        """Compute the median response time to four significant digits, by bisection.

        Parameters
        ----------
        values : mapping of str to array_like
            Natural-scale values by parameter name. Parameters with `held` may be omitted.
        choices : int
            The number of response alternatives.

        Returns
        -------
        numpy.ndarray
            Medians in seconds, in the broadcast shape of `values`.
        """
        log_median = np.zeros(np.broadcast(*self._order_values(values)).shape)
        step = 4.0
        for _ in range(_BISECTION_STEP_COUNT):
            is_too_low = self.log_survivor(values, np.exp(log_median), choices) > math.log(0.5)
            log_median = log_median + np.where(is_too_low, step, -step)
            step /= 2
        return np.exp(log_median)

    def draw(
        self,
        values: Mapping[str, float],
        size: int,
        rng: np.random.Generator,
        choices: int = 2,
        side: float = 0.0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Simulate independent trials, without lapses.

        Parameters
        ----------
        values : mapping of str to float
            Natural-scale values by parameter name. Parameters with `held` may be omitted.
        size : int
            The number of trials.
        rng : numpy.random.Generator
            The source of random numbers.
        choices : int
            The number of response alternatives.
        side : float
            +1 if the first of two responses is correct, -1 if the second is, otherwise 0.

        Returns
        -------
        rt : numpy.ndarray
            Response times in seconds, of shape `(size,)`.
        correct : numpy.ndarray
            Whether each response is correct, of shape `(size,)`.
        """
        theta = np.array([self._order_values(values)], float)
        cell_indices = np.repeat(np.arange(theta.size, dtype=np.uint32)[:, None], size, axis=1)
        sides = np.full(size, float(side))
        emission_state = np.zeros((1, size), np.int8)
        rt = np.empty((1, size))
        correct = np.zeros((1, size), np.int8)
        self.get_emission(choices).simulate_responses(
            rng, theta, cell_indices, sides, float(choices), emission_state, 0, rt, correct
        )
        return rt[0], correct[0].astype(bool)
