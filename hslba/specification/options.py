"""The keyword arguments of `Model`, validated, as one record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from hslba.errors import HslbaError
from hslba.families import Family
from hslba.utils.formatting import format_list, suggest_name

MAX_STATE_COUNT = 8
FAST_STATE = "guessing"  # the only name with a meaning: fast, and by default at chance
DEFAULT_STATES = ("controlled", FAST_STATE)
MIN_TIME_SCALE = 0.001
MAX_TIME_SCALE = 1000.0


@dataclass(frozen=True)
class ModelOptions:
    """The keyword arguments that `hslba.Model` documents, with sequences converted to tuples.

    In the options of a `Specification`, `chance` and `time_scale` are resolved and never `None`.
    """

    participant: str | None
    sequence: Sequence[str]
    trial: str | None
    exclude: str | None
    deadline: float | str | None
    correct_response: Any
    choices: Any
    rt_unit: str
    family: str | Family | Mapping[str, str | Family]
    states: Sequence[str]
    by_state: Sequence[str] | None
    priors: str | Mapping[str, Any] | None
    correlated: bool
    categorical: Sequence[str]
    chance: Sequence[str] | None = None
    time_scale: float | None = None
    keep_columns: Sequence[str] = ()
    # False in fits of format 1, whose cell means have their priors where other predictors are 0.
    center_cell_means: bool = True
    data_rules_version: int = 2  # 1 in fits of format 1, whose data is read as it was then

    def __post_init__(self) -> None:
        self._check_types()
        for name in ("sequence", "states", "categorical", "keep_columns", "by_state", "chance"):
            if name not in ("by_state", "chance") or getattr(self, name) is not None:
                object.__setattr__(self, name, _convert_to_tuple(getattr(self, name)))
        # A copied model is rebuilt from these, so the caller's later edits must not change them.
        for name in ("family", "priors"):
            object.__setattr__(self, name, _copy_mappings(getattr(self, name)))
        self._normalize_choices()
        self._check_values()
        self._check_chance()
        self._check_time_scale()

    @property
    def choice_count(self) -> int:
        """The number of response options."""
        return len(self.choices) if isinstance(self.choices, tuple) else int(self.choices)

    @property
    def units_per_second(self) -> float:
        """The length of one second in `rt_unit`."""
        return 1000.0 if self.rt_unit == "ms" else 1.0

    @property
    def chance_states(self) -> tuple[str, ...]:
        """The states in `chance`, or by default `FAST_STATE`, in the order of `states`."""
        names = (FAST_STATE,) if self.chance is None else self.chance
        return tuple(state for state in self.states if state in names)

    def _check_types(self) -> None:
        """Reject sets where order matters, and containers where a scalar is required."""
        for name in ("states", "choices"):
            if isinstance(getattr(self, name), set | frozenset):
                raise HslbaError(f"`{name}` is ordered, so it must be a list and not a set.")
        for name in ("participant", "trial", "exclude", "correct_response", "rt_unit"):
            value = getattr(self, name)
            if not (value is None or np.isscalar(value)):
                raise HslbaError(
                    f"`{name}` must be one name or value; got a {type(value).__name__}. "
                    "Put values that differ by trial in a column, and pass its name."
                )

    def _normalize_choices(self) -> None:
        """Validate `choices`, and store a list of response options as a tuple."""
        response_options = _convert_to_tuple(self.choices)
        if len(response_options) != 1:
            object.__setattr__(self, "choices", response_options)
        elif not isinstance(self.choices, int | np.integer):
            raise HslbaError(
                "`choices` must be the number of response options or a list of them; "
                f"got {self.choices!r}."
            )
        if self.choice_count < 2:
            raise HslbaError(f"`choices` must allow at least two responses; got {self.choices!r}.")
        if isinstance(self.choices, tuple) and self.correct_response is None:
            raise HslbaError(
                "`choices` lists response options, so `correct_response` is required. For "
                "accuracy-coded data, pass only their number."
            )

    def _check_values(self) -> None:
        """Validate `rt_unit`, `correlated` and `states`."""
        if self.rt_unit not in ("s", "ms"):
            raise HslbaError(f"`rt_unit` must be 's' or 'ms'; got {self.rt_unit!r}.")
        if not isinstance(self.correlated, bool | np.bool):
            raise HslbaError(f"`correlated` must be True or False; got {self.correlated!r}.")
        names = {state for state in self.states if isinstance(state, str) and state.isidentifier()}
        if not 0 < len(names) == len(self.states) <= MAX_STATE_COUNT or "lapse" in names:
            raise HslbaError(
                f"`states` must be 1 to {MAX_STATE_COUNT} distinct identifiers other than 'lapse'; "
                f"got {format_list(self.states) or 'none'}."
            )

    def _check_chance(self) -> None:
        """Validate that `chance` names only states."""
        for name in self.chance or ():
            if not isinstance(name, str) or name not in self.states:
                raise HslbaError(
                    f"`chance` takes names of states, or [] for none; got {name!r}. "
                    f"{suggest_name(name, self.states)}"
                )

    def _check_time_scale(self) -> None:
        """Validate the type and range of `time_scale`."""
        value = self.time_scale
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if value is not None and not (is_number and MIN_TIME_SCALE <= value <= MAX_TIME_SCALE):
            raise HslbaError(
                f"`time_scale` must be a number from {MIN_TIME_SCALE:g} to {MAX_TIME_SCALE:g}, or "
                f"None to set it from the median response time; got {value!r}."
            )


def _convert_to_tuple(value: Any) -> tuple[Any, ...]:
    """Return the items of an iterable, a scalar or string as one item, and `None` as none."""
    if value is None:
        return ()
    return tuple(value) if hasattr(value, "__iter__") and not isinstance(value, str) else (value,)


def _copy_mappings(value: Any) -> Any:
    """Copy nested mappings into dicts, and share all other values."""
    if isinstance(value, Mapping):
        return {key: _copy_mappings(item) for key, item in value.items()}
    return value
