"""Large arrays in the flat form that kernels read, and the kernel that takes the dark level off."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy import float32
from numpy.lib.stride_tricks import as_strided

from sied_synth.compiled import Array, kernel
from sied_synth.frames.cfa import tile_over
from sied_synth.frames.fields import MAX_SIDE
from sied_synth.frames.window import Window
from sied_synth.instructions import fma, from_half
from sied_synth.sensor.state import WeightedMap

PATTERN_PLANES = 3
"""A fixed pattern has at most two calibrated ISOs' maps, and the dark current's."""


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


NOTHING = plane(np.zeros((1, MAX_SIDE), np.float16), 0)._replace(stride=0)
"""In place of a map, for a frame of any size."""


def plane_under(window: Window, values: Array | None, weight: float = 1.0) -> Plane:
    """The part of a whole-sensor map that lies under a window."""
    if values is None:
        return NOTHING
    if window.step == 1:
        return plane(values, weight, (window.x, window.y))
    return plane(window.cut(values), weight)


def planes_under(window: Window, maps: Iterable[WeightedMap], count: int) -> tuple[Plane, ...]:
    """Always `count` of them, so that a kernel is compiled once."""
    planes = [plane_under(window, *each) for each in maps]
    assert len(planes) <= count
    return (*planes, *[NOTHING] * (count - len(planes)))


def tile_rows(tile: Array, window: Window, dtype: type = np.float32) -> Array:
    """(p, W): a tile from the sensor's corner, repeated across a window."""
    in_phase: Array = window.in_phase(tile).astype(dtype)
    return np.ascontiguousarray(tile_over(in_phase, (len(tile), window.width)))


@kernel
def subtract_dark_level(
    mosaic: Plane, black: Array, pattern: tuple[Plane, ...], live: Plane, scale: float32, out: Array
) -> None:
    """out = (mosaic - black - pattern) x scale, and 0 for dead pixels. `black` is (p, W)."""
    first, second, third = pattern
    for y in range(len(out)):
        row, values, level = out[y], mosaic.flat[y * mosaic.stride :], black[y % len(black)]
        a, b = first.flat[y * first.stride :], second.flat[y * second.stride :]
        for x in range(len(row)):
            rest = fma(from_half(a[x]), -first.weight, float32(values[x]) - level[x])
            row[x] = fma(from_half(b[x]), -second.weight, rest) * scale
        if third.weight:
            c = third.flat[y * third.stride :]
            for x in range(len(row)):
                row[x] = fma(from_half(c[x]), -third.weight * scale, row[x])
        if live.weight:
            alive = live.flat[y * live.stride :]
            for x in range(len(row)):
                row[x] = row[x] if alive[x] else float32(0)


def pattern_mean(pattern: Plane, shape: tuple[int, ...]) -> float:
    columns = np.zeros(shape[1])
    _add_rows(pattern, shape[0], columns)
    return float(columns.sum() * pattern.weight / (shape[0] * shape[1]))


@kernel
def _add_rows(pattern: Plane, rows: int, columns: Array) -> None:
    for y in range(rows):
        values = pattern.flat[y * pattern.stride :]
        for x in range(len(columns)):
            columns[x] += from_half(values[x])
