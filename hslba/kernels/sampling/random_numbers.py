"""SplitMix64 random numbers (Steele, Lea and Flood, 2014).

A stream's state is one 64-bit word. So each block of each chain has its own stream, which makes
the draws independent of the thread count, and a checkpoint stores them all as one array.
"""

import math

import numpy as np

from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.pointers import IntPointer, Pointer

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


@inline
def draw_uniform(stream: IntPointer) -> float:
    """Advance `stream` and return a uniform number in the open interval (0, 1)."""
    bits = np.uint64(stream[0]) + _INCREMENT
    stream[0] = np.int64(bits)
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    bits ^= bits >> np.uint64(31)
    return (float(np.int64(bits >> np.uint64(12))) + 0.5) * 2.0**-52


@inline
def draw_normals(stream: IntPointer, out: Pointer, count: int) -> None:
    """Write `count` standard normal numbers, by Marsaglia's polar method."""
    index = 0
    while index < count:
        x = 2 * draw_uniform(stream) - 1
        y = 2 * draw_uniform(stream) - 1
        squared_radius = x * x + y * y
        if squared_radius < 1:
            scale = math.sqrt(-2 * math.log(squared_radius) / squared_radius)
            out[min(index + 1, count - 1)] = y * scale
            out[index] = x * scale
            index += 2


@inline
def draw_index(stream: IntPointer, probabilities: Pointer, count: int) -> int:
    """Return an index below `count`, with the given probabilities."""
    remainder = draw_uniform(stream)
    for index in range(count - 1):
        remainder -= probabilities[index]
        if remainder < 0:
            return index
    return count - 1
