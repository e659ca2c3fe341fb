"""Compile-time checks of the number of partial derivatives that a family's functions return."""

from typing import Any

from numba import types
from numba.extending import intrinsic, is_jitted


class PartialCountError(Exception):
    """A wrong number of partial derivatives; `CompiledEmission` adds the family's name."""


def _require_partial_count(
    function_name: str, partials_type: Any, expected_count: int, order: str
) -> None:
    """Raise `PartialCountError` unless `partials_type` is a tuple of `expected_count` items."""
    if not isinstance(partials_type, types.BaseTuple):
        received = f"`partials` of type {partials_type}"
    elif len(partials_type) != expected_count:
        received = f"{len(partials_type)} partial derivative{'s' * (len(partials_type) != 1)}"
    else:
        return
    raise PartialCountError(
        f"`{function_name}` returns {received}; expected a tuple of {expected_count} ({order})."
    )


def check_kernel_function(
    function_name: str, function: Any, argument_types: tuple[Any, Any]
) -> None:
    """Compile a kernel's density or survivor, and check the partial derivatives it returns.

    Parameters
    ----------
    function_name
        The function's name in the message.
    function
        The compiled function.
    argument_types
        The numba types of its parameter tuple and of its trial.

    Raises
    ------
    PartialCountError
        Unless the function returns one partial derivative per parameter.
    """
    if not is_jitted(function):
        return  # numba reports this when it compiles the caller
    function.compile(argument_types)
    return_type = function.overloads[argument_types].signature.return_type
    if "partials" in getattr(return_type, "fields", ()):
        partials_type = return_type[return_type.fields.index("partials")]
        parameter_count = len(argument_types[0])
        _require_partial_count(function_name, partials_type, parameter_count, "one per parameter")


def build_accumulator_check(function_name: str) -> Any:
    """Build the check of an accumulator's function, which a race calls from compiled code.

    Parameters
    ----------
    function_name
        The function's name in the message.

    Returns
    -------
    intrinsic
        A function of `(partials, parameters)` that generates no code. Compiling a call raises
        `PartialCountError` unless there is one partial per parameter and one for time.
    """

    @intrinsic
    def check_partial_count(typing_context: Any, partials: Any, parameters: Any) -> Any:
        order = "one per parameter other than `tau` and `bias`, then one for time"
        _require_partial_count(function_name, partials, len(parameters) + 1, order)
        return types.none(partials, parameters), lambda context, *_: context.get_dummy_value()

    return check_partial_count
