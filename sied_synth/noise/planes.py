"""Large arrays as the kernels read them. NumPy is slow at float16, so these work on its bits."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from sied_synth.compiled import Array, kernel
from sied_synth.frames.frame import MAX_SIDE
from sied_synth.noise.lanes import fma, from_half, reinterpret


class Plane(NamedTuple):
    """A 2-D array as flat memory, so that a crop's rows are contiguous to the compiler."""

    flat: Array
    stride: int
    weight: float32


def plane(array: Array, weight: float = 1.0) -> Plane:
    if array.strides[1] != array.itemsize or array.strides[0] < 0:
        array = np.ascontiguousarray(array)
    if array.dtype == np.float16:
        array = array.view(np.int16)
    stride = array.strides[0] // array.itemsize
    length = (len(array) - 1) * stride + array.shape[1]
    flat = np.lib.stride_tricks.as_strided(array, (length,), (array.itemsize,), writeable=False)
    return Plane(flat, stride, float32(weight))


NOTHING = plane(np.broadcast_to(np.zeros(MAX_SIDE, np.float16), (1, MAX_SIDE)), 0)._replace(
    stride=0
)
"""In place of a pattern, for a frame of any size."""


@kernel
def add_pattern(pattern: Plane, image: Array) -> None:
    """Add a weighted float16 plane to a float32 image."""
    for y in range(len(image)):
        row, values = image[y], pattern.flat[y * pattern.stride :]
        for x in range(len(row)):
            row[x] = fma(from_half(values[x]), pattern.weight, row[x])


@kernel
def pattern_mean(pattern: Plane, shape: tuple[int, ...]) -> float:
    columns = np.zeros(shape[1])
    for y in range(shape[0]):
        values = pattern.flat[y * pattern.stride :]
        for x in range(shape[1]):
            columns[x] += from_half(values[x])
    return float(columns.sum() * pattern.weight / (shape[0] * shape[1]))


def to_half(image: Array, out: Array) -> None:
    """Round a float32 image into a float16 one, with values too large for it clipped."""
    _to_half(image.reshape(-1), out.reshape(-1).view(np.int16))


@kernel
def _to_half(values: Array, out: Array) -> None:
    for i in range(len(values)):
        bits = reinterpret(values[i])
        size = (((bits & 0x7FFFFFFF) + 0x1000) >> 13) - (112 << 10)
        out[i] = int32(min(max(size, 0), 0x7BFF) | ((bits >> 16) & 0x8000))
