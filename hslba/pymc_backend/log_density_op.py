"""The compiled kernel as a PyTensor Op."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from hslba.engine.posterior import ValueAndGradient


class LogDensityOp(Op):
    """A log density of a vector, with its gradient as a second output of the same evaluation.

    Parameters
    ----------
    function
        Maps a one-dimensional array to the log density and its gradient.
    """

    def __init__(self, function: ValueAndGradient) -> None:
        self.function = function

    def make_node(self, vector: Any) -> Apply:
        vector = pt.as_tensor(vector).astype("float64")
        return Apply(self, [vector], [pt.dscalar(), vector.type()])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        value, gradient = self.function(inputs[0])
        outputs[0][0] = np.asarray(value)
        outputs[1][0] = gradient

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [(), shapes[0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True]]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]
    ) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            return [
                grad_not_implemented(self, 0, inputs[0], "The kernel has no second derivatives.")
            ]
        return [cotangents[0] * outputs[1]]


@register_funcify_and_cache_key(LogDensityOp)
def _convert_to_numba(op: LogDensityOp, **_: Any) -> tuple[Any, None]:
    """Call `op.function` in object mode, with no cache key, so that no stale kernel is loaded."""
    function = op.function

    @numba.njit
    def compute_log_density(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with numba.objmode(value="float64", gradient="float64[::1]"):
            value, gradient = function(vector)
        return np.asarray(value), gradient

    return compute_log_density, None
