"""Named blocks of coefficients, their grouping factors, and each block's table of priors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Self

import numpy as np
import pandas as pd

from hslba.errors import FormulaError, PriorError
from hslba.families import identity, log
from hslba.families.parameter import Link
from hslba.kernels.posterior.prior_densities import FIRST_SHAPE, LOWER, SECOND_SHAPE, UPPER
from hslba.specification.parameters.state_parameters import StateParameter
from hslba.specification.priors.correlations import count_effects
from hslba.specification.priors.prior import Prior
from hslba.specification.priors.prior_table import PriorTable
from hslba.specification.trials.column_parsing import factorize_rows, get_sort_key
from hslba.specification.trials.predictor_data import PredictorData

MIN_PRIOR_MASS = 1e-9
# A prior with less probability in its parameter's range was probably meant for the link scale.
MIN_MASS_IN_DOMAIN = 0.25


class CoefficientKind(Enum):
    """What a block of coefficients represents."""

    BASELINE = "an intercept, or cell means"
    SLOPE = "any other fixed effect"
    GROUP_SD = "the standard deviation of a group term"
    CORRELATION = "the partial correlations of a participant's effects"
    GROUP_EFFECT = "a group term"


@dataclass(frozen=True, eq=False)
class CoefficientBlock:
    """The coefficients of one ArviZ or PyMC variable."""

    name: str
    kind: CoefficientKind
    state_parameter: StateParameter | None  # None for the correlations
    term: str
    coords: dict[str, pd.Index]
    indices: np.ndarray  # into the coefficient vector, with an axis for each of `coords`
    prior: Prior
    link: Link = identity  # from the prior scale to the link scale

    @property
    def names(self) -> list[str]:
        """Each coefficient's name, as ArviZ prints it."""
        levels = pd.MultiIndex.from_product(self.coords.values()) if self.coords else []
        return [f"{self.name}[{', '.join(map(str, level))}]" for level in levels] or [self.name]


@dataclass(frozen=True, eq=False)
class GroupingFactor:
    """A grouping factor, with the effects of all formula lines that vary over it."""

    name: str
    dim: str
    levels: pd.Index
    trial_to_level: np.ndarray  # (trial,)
    # The remaining fields have one item for each effect.
    effect_names: list[str] = field(default_factory=list)
    effect_indices: list[np.ndarray] = field(default_factory=list)  # (level,) coefficient indices
    sd_indices: list[int] = field(default_factory=list)  # -1 if the SD is fixed
    fixed_sds: list[float] = field(default_factory=list)  # NaN if the SD is estimated

    @classmethod
    def from_columns(cls, columns: Sequence[Any], predictor_data: PredictorData) -> Self:
        """Return a factor without effects, whose levels are the observed rows of `columns`."""
        name = ":".join(map(str, columns))
        trials = predictor_data.trials
        if list(columns) == [trials.participant_column]:
            return cls(name, "participant", trials.participants, trials.participant_index)
        factors = [predictor_data.get_group_values(column) for column in columns]
        keys = [get_sort_key(factor) for factor in factors]
        trial_to_level, representative_trials = factorize_rows(keys, len(trials))
        labels = [factor.iloc[representative_trials].astype(str).tolist() for factor in factors]
        levels = pd.Index([":".join(parts) for parts in zip(*labels, strict=True)])
        if not levels.is_unique:
            raise FormulaError(
                f"The levels of '{name}' are ambiguous, since their names contain ':'."
            )
        return cls(name, escape_variable_name(f"{name}__factor_dim"), levels, trial_to_level)

    @property
    def is_participant(self) -> bool:
        return self.dim == "participant"


def escape_variable_name(name: str) -> str:
    """Replace each slash, which xarray reads as a path separator."""
    return name.replace("/", "÷")


def broadcast_to_columns(value: Any, column_count: int, name: str, prior: Prior) -> np.ndarray:
    """Broadcast `value`, an argument of `prior`, to the columns of the variable `name`."""
    if np.size(value) not in (1, column_count):
        raise PriorError(
            f"{name} has {column_count} column(s), but {prior} is for {np.size(value)}."
        )
    return np.broadcast_to(value, column_count)


def build_prior_table(block: CoefficientBlock) -> PriorTable:
    """Return the priors of `block`, truncated to the domain of its coefficients."""
    prior = block.prior
    coefficient_count = block.indices.size
    is_hierarchical = isinstance(prior.args.get("sigma"), Prior)
    is_correlation = block.kind is CoefficientKind.CORRELATION
    if is_hierarchical or (prior.name == "LKJ") != is_correlation:
        valid_use = "group terms" if is_hierarchical else "the key 'correlation'"
        raise PriorError(f"{block.name} cannot take {prior}, which is for {valid_use}.")

    code, *values = prior.get_distribution_parameters()
    parameters = np.column_stack(
        [broadcast_to_columns(value, coefficient_count, block.name, prior) for value in values]
    ).astype(float)
    if is_correlation:  # under LKJ, the partial correlations are independent scaled betas
        effect_count = count_effects(coefficient_count)
        _, column_indices = np.tril_indices(effect_count, -1)
        shape_offsets = (effect_count - 2 - column_indices) / 2
        parameters[:, [FIRST_SHAPE, SECOND_SHAPE]] += shape_offsets[:, None]
    domain = log if block.kind is CoefficientKind.GROUP_SD else block.link
    parameters[:, [LOWER, UPPER]] = parameters[:, [LOWER, UPPER]].clip(domain.lower, domain.upper)
    table = PriorTable(
        np.full(coefficient_count, code), np.full(coefficient_count, block.link.code), parameters
    )

    mass = table.mass_within_bounds
    is_implicitly_truncated = domain is not identity and prior.name != "TruncatedNormal"
    if is_implicitly_truncated and (mass < MIN_MASS_IN_DOMAIN).any():
        raise PriorError(
            f"{block.name} lies between {domain.lower:g} and {domain.upper:g}, but most of "
            f"{prior} does not. A prior given without a term is on the natural scale."
        )
    if (mass < MIN_PRIOR_MASS).any():
        index = np.argmax(mass < MIN_PRIOR_MASS)
        raise PriorError(
            f"The prior {prior} for {block.name!r} has probability below {MIN_PRIOR_MASS:g} "
            f"between its bounds ({table.lower[index]:g}, {table.upper[index]:g}). Widen the "
            "bounds or change the prior."
        )
    return table
