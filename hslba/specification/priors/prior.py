"""`Prior`: a distribution's name and arguments, validated on construction."""

import inspect
from typing import Any

import numpy as np

from hslba.errors import PriorError
from hslba.specification.priors.distributions import (
    DISTRIBUTIONS,
    DistributionDefinition,
    DistributionParameters,
)
from hslba.utils.formatting import format_list, suggest_name


class Prior:
    """A prior distribution, with PyMC's names for it and for its arguments.

    Parameters
    ----------
    name
        The distribution's name, such as "Normal" or "Gamma".
    **args
        Its arguments. Each is a number, or a list with one number for each of a term's columns.
        The `sigma` of a group term's Normal may itself be a `Prior`.

    Raises
    ------
    PriorError
        If the name or an argument is unknown, or the distribution is not proper.

    Examples
    --------
    >>> Prior("Exponential", lam=5)
    Prior('Exponential', lam=5.0)
    >>> group_prior = Prior("Normal", mu=0, sigma=Prior("HalfNormal", sigma=0.3))
    """

    def __init__(self, name: str, /, **args: Any) -> None:
        if not isinstance(name, str) or name not in DISTRIBUTIONS:
            raise PriorError(f"No prior distribution {name!r}. {suggest_name(name, DISTRIBUTIONS)}")
        self.name = name
        self.args = {key: _convert_argument(name, key, value) for key, value in args.items()}
        self.get_distribution_parameters()  # validates the arguments

    @property
    def definition(self) -> DistributionDefinition:
        return DISTRIBUTIONS[self.name]

    def get_distribution_parameters(self) -> DistributionParameters:
        """Return the location, scale, shapes and bounds, with 1 for a `sigma` that is a prior."""
        arguments = {
            key: np.asarray(1.0 if isinstance(value, Prior) else value)
            for key, value in self.args.items()
        }
        for parameterize in self.definition.parameterizations:
            try:
                with np.errstate(all="ignore"):
                    fields = parameterize(**arguments)
                    parameters = DistributionParameters(self.definition.code, **fields)
                    location, *scale_and_shapes, lower, upper = np.broadcast_arrays(*parameters[1:])
            except TypeError:  # the arguments belong to another parameterization
                continue
            except ValueError:
                raise PriorError(f"{self}: the lists differ in length.") from None
            is_finite = np.isfinite([location, *scale_and_shapes]).all()
            is_positive = (np.array(scale_and_shapes) > 0).all()
            if not (is_finite and is_positive and (lower < upper).all() and lower.ndim < 2):
                raise PriorError(
                    f"{self} is not a proper distribution: its arguments must be numbers or flat "
                    "lists that give a finite location, positive scale and shapes, and a lower "
                    "bound below the upper bound."
                )
            return parameters
        signatures = " or ".join(
            format_list(inspect.signature(parameterize).parameters)
            for parameterize in self.definition.parameterizations
        )
        raise PriorError(
            f"{self.name} takes {signatures}; got {format_list(self.args) or 'no arguments'}."
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and (self.name, self.args) == (other.name, other.args)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        arguments = [f"{key}={_format_argument(value)}" for key, value in self.args.items()]
        return f"{self.name}({', '.join(arguments)})"

    def __repr__(self) -> str:
        arguments = [f"{key}={value!r}" for key, value in self.args.items()]
        return f"Prior({', '.join([repr(self.name), *arguments])})"


def _convert_argument(name: str, key: str, value: Any) -> Any:
    """Return the argument `key` of the distribution `name` as a float, a list or a `Prior`."""
    if isinstance(value, Prior):
        if (name, key) != ("Normal", "sigma"):
            raise PriorError(
                "Only the sigma of a group term's Normal can have a prior itself; "
                f"got one for {name}'s {key}."
            )
        return value
    try:
        return np.asarray(value, float).tolist()
    except TypeError, ValueError:
        raise PriorError(f"{name}'s {key} must be a number; got {value!r}.") from None


def _format_argument(value: Any) -> str:
    """Format a number, or the first four of a list, to three significant digits."""
    if isinstance(value, list):
        return f"[{format_list((float(f'{item:.3g}') for item in value), 4)}]"
    return str(value) if isinstance(value, Prior) else f"{value:.3g}"
