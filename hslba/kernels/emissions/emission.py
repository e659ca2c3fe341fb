"""The per-trial functions that a family supplies, and the compiled loops over many trials."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numba
import numpy as np

from hslba.errors import HslbaError
from hslba.kernels.emissions.partial_counts import PartialCountError, check_kernel_function
from hslba.kernels.runtime.compilation import CFunction, jit_function
from hslba.kernels.runtime.pointers import Pointer, allocate_stack, offset_pointer
from hslba.kernels.runtime.vectors import load_tuple, store_tuple

#: Observations in a tile. A constant row stride shows the compiler that rows do not overlap;
#: one just above a power of two keeps them in different cache sets.
TILE_SIZE = 1032
#: Segments are padded to a multiple of this many observations, the SIMD width.
LANE_COUNT = 8
#: The rows of a tile. Those from PARTIALS on hold one parameter's partial derivative each.
EXPONENT, FACTOR, LAPSE, PARTIALS = range(4)


class Trial(NamedTuple):
    """The trial that a family's functions receive.

    Attributes
    ----------
    rt
        The response time in seconds; for a survivor, the deadline.
    correct
        Whether the response is correct.
    side
        +1 if the first of two responses is the correct one, -1 if the second is, otherwise 0.
    choices
        The number of response alternatives.
    """

    rt: float
    correct: bool
    side: float
    choices: float


class Scaled(NamedTuple):
    """A density or probability, factor * exp(exponent), and the gradient of its logarithm.

    Attributes
    ----------
    exponent
        The logarithm of any term that can underflow; -inf for an impossible trial.
    factor
        The remaining factor.
    partials
        The partial derivatives of the logarithm; finite even for an impossible trial.
    """

    exponent: float
    factor: float
    partials: tuple[float, ...]


class SegmentKind(IntEnum):
    """The kinds of segment: consecutive observations that one call evaluates."""

    SHARED = 0  # one set of parameters and one response, so normalizers are loop-invariant
    VARYING = 1
    CENSORED = 2


@dataclass(frozen=True, eq=False)
class Kernel:
    """A family's compiled functions of `(parameters, trial)`, where `parameters` is a tuple.

    Parameters
    ----------
    density
        The joint density of the response time and of a correct response or any error, as a
        `Scaled` with one partial derivative per parameter.
    survivor
        The probability of no response by `trial.rt`, likewise.
    draw
        Takes a `numpy.random.Generator` first, and returns `(rt, correct)`.
    """

    density: Callable[..., Scaled]
    survivor: Callable[..., Scaled]
    draw: Callable[..., tuple[float, bool]]


@dataclass(frozen=True, eq=False)
class CompiledEmission:
    """A kernel compiled for a number of parameters and choices.

    Parameters
    ----------
    kernel
        The family's per-trial functions.
    family_name
        The family's name, for symbols and error messages.
    cache_key
        Distinguishes this kernel's source from that of others with the same name.
    parameter_count
        The length of the parameter tuple.
    has_two_choices
        A compile-time constant, so that the common case has no code for further accumulators.
    use_cache
        Whether to cache the machine code on disk, as for a built-in family.
    """

    kernel: Kernel
    family_name: str
    cache_key: str
    parameter_count: int
    has_two_choices: bool
    use_cache: bool

    @property
    def _variant(self) -> str:
        return f"{self.family_name}_{self.cache_key}_{'two' if self.has_two_choices else 'many'}"

    @functools.cached_property
    def segment_functions(self) -> dict[SegmentKind, CFunction]:
        """The C function that evaluates each kind of segment into a tile.

        Raises `HslbaError` if the density or the survivor has a wrong number of partials.
        """
        if not self.use_cache:  # the check compiles, which would defeat a built-in family's cache
            self._check_partial_counts()
        return {kind: self._build_segment_function(kind) for kind in SegmentKind}

    def _check_partial_counts(self) -> None:
        argument_types = (
            numba.typeof((0.0,) * self.parameter_count),
            numba.typeof(Trial(0.0, True, 0.0, 2.0)),
        )
        try:
            check_kernel_function("density", self.kernel.density, argument_types)
            check_kernel_function("survivor", self.kernel.survivor, argument_types)
        except PartialCountError as error:
            raise HslbaError(f"Family {self.family_name!r}: {error}") from None

    def _build_segment_function(self, kind: SegmentKind) -> CFunction:
        function = self.kernel.survivor if kind is SegmentKind.CENSORED else self.kernel.density
        tuple_template = (0.0,) * self.parameter_count
        is_shared = kind is SegmentKind.SHARED
        has_two_choices = self.has_two_choices

        def evaluate_segment(
            parameter_rows: Pointer,  # (parameter, TILE_SIZE)
            rt: Pointer,
            correct: Pointer,
            side: Pointer,
            choice_count: float,
            tile: Pointer,
            observation_count: int,
        ) -> float:
            parameters = load_tuple(tuple_template, parameter_rows, TILE_SIZE)
            trial_correct = correct[0]
            trial_side = side[0]
            for i in range(observation_count):
                if not is_shared:
                    column = offset_pointer(parameter_rows, i)
                    parameters = load_tuple(tuple_template, column, TILE_SIZE)
                    trial_correct = correct[i]
                    trial_side = side[i]
                choices = 2.0 if has_two_choices else choice_count
                result = function(parameters, Trial(rt[i], trial_correct > 0, trial_side, choices))
                tile[EXPONENT * TILE_SIZE + i] = result.exponent
                tile[FACTOR * TILE_SIZE + i] = result.factor
                partials = offset_pointer(tile, PARTIALS * TILE_SIZE + i)
                store_tuple(tuple_template, partials, TILE_SIZE, result.partials)
            return 0.0

        return CFunction(evaluate_segment, f"{self._variant}_{kind.name}", self.use_cache)

    def evaluate(
        self,
        kind: SegmentKind,
        parameters: list[Any],
        rt: Any,
        correct: Any,
        side: Any,
        choice_count: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Evaluate the log density, or the log survivor, at arrays that broadcast.

        Parameters
        ----------
        kind
            `CENSORED` for the survivor, otherwise the density.
        parameters
            One natural-scale number or array per parameter.
        rt, correct, side
            Numbers or arrays, as in `Trial`.
        choice_count
            The number of response alternatives.

        Returns
        -------
        log_values : numpy.ndarray
            Of the broadcast shape.
        partials : numpy.ndarray
            (parameter, ...) partial derivatives of `log_values`.
        """
        arrays = np.broadcast_arrays(rt, correct, side, *parameters)
        shape = arrays[0].shape
        observation_count = arrays[0].size
        tile_count = -(-observation_count // TILE_SIZE)
        row_count = PARTIALS + self.parameter_count
        padded = np.empty((len(arrays), tile_count * TILE_SIZE))
        padded[:, :observation_count] = [array.ravel() for array in arrays]
        inputs = padded.reshape(len(arrays), tile_count, TILE_SIZE).swapaxes(0, 1).copy()
        tiles = np.empty((tile_count, row_count, TILE_SIZE))
        evaluate_segment = self.segment_functions[kind]
        for index, rows in enumerate(inputs):
            count = min(TILE_SIZE, observation_count - index * TILE_SIZE)
            evaluate_segment(rows[3:], rows[0], rows[1], rows[2], choice_count, tiles[index], count)
        outputs = tiles.swapaxes(0, 1).reshape(row_count, -1)[:, :observation_count]
        with np.errstate(divide="ignore"):
            log_values = outputs[EXPONENT] + np.log(outputs[FACTOR])
        return log_values.reshape(shape), outputs[PARTIALS:].reshape(self.parameter_count, *shape)

    @functools.cached_property
    def simulate_responses(self) -> Callable[..., None]:
        """A function that fills `rt` and `correct` wherever `emission_state` equals `state`."""
        draw_response = self.kernel.draw
        parameter_count = self.parameter_count
        has_two_choices = self.has_two_choices
        tuple_template = (0.0,) * parameter_count

        def simulate_responses(
            rng: np.random.Generator,
            theta: np.ndarray,  # (draw, cell)
            cell_indices: np.ndarray,  # (parameter, trial)
            side: np.ndarray,  # (trial,)
            choice_count: float,
            emission_state: np.ndarray,  # (draw, trial)
            state: int,
            rt: np.ndarray,  # out: (draw, trial)
            correct: np.ndarray,  # out: (draw, trial)
        ) -> None:
            values = allocate_stack(parameter_count)
            for draw in range(emission_state.shape[0]):
                for t in range(emission_state.shape[1]):
                    if emission_state[draw, t] == state:
                        for p in range(parameter_count):
                            values[p] = theta[draw, cell_indices[p, t]]
                        parameters = load_tuple(tuple_template, values, 1)
                        trial = Trial(0.0, True, side[t], 2.0 if has_two_choices else choice_count)
                        rt[draw, t], correct[draw, t] = draw_response(rng, parameters, trial)

        return jit_function(simulate_responses, self._variant, self.use_cache)
