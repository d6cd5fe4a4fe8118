"""Large arrays as the kernels read them. NumPy is slow at float16, so these work on its bits."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32
from numpy.lib.stride_tricks import as_strided

from sied_synth.compiled import Array, kernel
from sied_synth.frames.cfa import tile_over
from sied_synth.frames.frame import MAX_SIDE
from sied_synth.frames.window import Window
from sied_synth.instructions import fma, from_half, reinterpret
from sied_synth.sensor.state import WeightedMap


class Plane(NamedTuple):
    """A 2-D array as flat memory, so that a crop's rows are contiguous to the compiler."""

    flat: Array
    stride: int
    weight: float32


def plane(array: Array, weight: float = 1.0, origin: tuple[int, int] = (0, 0)) -> Plane:
    """The part of `array` from `origin`, which is (x, y), on."""
    if array.strides[1] != array.itemsize or array.strides[0] < 0:
        array = np.ascontiguousarray(array)
    if array.dtype == np.float16:
        array = array.view(np.int16)
    stride = array.strides[0] // array.itemsize
    length = (len(array) - 1) * stride + array.shape[1]
    flat = (
        array.ravel()
        if array.flags.c_contiguous
        else as_strided(array, (length,), array.strides[1:])
    )
    flat = flat[origin[1] * stride + origin[0] :]
    flat.flags.writeable = False  # one type, so one compilation
    return Plane(flat, stride, float32(weight))


NOTHING = plane(np.broadcast_to(np.zeros(MAX_SIDE, np.float16), (1, MAX_SIDE)), 0)._replace(
    stride=0
)
"""In place of a map, for a frame of any size."""


def pattern_planes(pattern: tuple[WeightedMap, ...], window: Window) -> tuple[Plane, Plane]:
    """The part of a fixed pattern under a window. Kernels always take two maps."""
    first, second, *_ = *(plane_under(window, each) for each in pattern), NOTHING, NOTHING
    return first, second


def plane_under(window: Window, sensor_map: WeightedMap) -> Plane:
    if window.step == 1:
        return plane(sensor_map.values, sensor_map.weight, (window.x, window.y))
    return plane(window.cut(sensor_map.values), sensor_map.weight)


def tile_rows(tile: Array, window: Window) -> Array:
    """(p, W) float32: a tile from the sensor's corner, repeated across a window."""
    in_phase = window.in_phase(tile).astype(np.float32)
    return np.ascontiguousarray(tile_over(in_phase, (len(tile), window.width)))


@kernel
def subtract_dark_level(
    mosaic: Plane, black: Array, patterns: tuple[Plane, Plane], scale: float32, out: Array
) -> None:
    """out = (mosaic - black - two weighted float16 patterns) x scale. `black` is (p, W)."""
    first, second = patterns
    for y in range(len(out)):
        row, values, level = out[y], mosaic.flat[y * mosaic.stride :], black[y % len(black)]
        a, b = first.flat[y * first.stride :], second.flat[y * second.stride :]
        for x in range(len(row)):
            rest = fma(from_half(a[x]), -first.weight, float32(values[x]) - level[x])
            row[x] = fma(from_half(b[x]), -second.weight, rest) * scale


@kernel
def pattern_mean(pattern: Plane, shape: tuple[int, ...]) -> float:
    columns = np.zeros(shape[1])
    for y in range(shape[0]):
        values = pattern.flat[y * pattern.stride :]
        for x in range(shape[1]):
            columns[x] += from_half(values[x])
    return float(columns.sum() * pattern.weight / (shape[0] * shape[1]))


def to_half(image: Array, out: Array, offset: Array | None = None, scale: float = 1.0) -> None:
    """out = (image - offset) x scale, as float16 and clipped to its range. `offset` is (p, W)."""
    rows = np.zeros((1, image.shape[1])) if offset is None else offset
    _to_half(image, rows.astype(np.float32), float32(scale), out.view(np.int16))


@kernel
def _to_half(image: Array, offset: Array, scale: float32, out: Array) -> None:
    for y in range(len(image)):
        values, less, row = image[y], offset[y % len(offset)], out[y]
        for x in range(len(row)):
            bits = reinterpret((values[x] - less[x]) * scale)
            size = int32(int32(int32(bits & 0x7FFFFFFF) + 0x1000) >> 13) - int32(112 << 10)
            size = min(max(int32(size), int32(0)), int32(0x7BFF))
            row[x] = int32(size | int32(int32(bits >> 16) & 0x8000))
