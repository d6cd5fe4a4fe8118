"""Where an array of pixels lies on the sensor."""

import math
from dataclasses import dataclass, field

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import shift_tile, whole_tiles


@dataclass(frozen=True)
class Window:
    """A rectangle of the sensor, or a regular subsample of its CFA tiles."""

    x: int
    y: int
    width: int
    """Of the array. A subsample spans `step` times as much of the sensor."""
    height: int
    period: int
    step: int = 1
    """A subsample holds every `step`-th CFA tile in each direction."""
    _subsamples: dict[int, tuple[Array, Array]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def cut(self, sensor_map: Array) -> Array:
        """The values of a whole-sensor map that lie under this window."""
        if self.step == 1:
            return sensor_map[self.y : self.y + self.height, self.x : self.x + self.width]
        # A subsample is a copy, and the eta search asks for the same ones at every trial.
        if id(sensor_map) not in self._subsamples:
            tiles = every_tile(sensor_map[self.y :, self.x :], self.period, self.step)
            self._subsamples[id(sensor_map)] = sensor_map, tiles[: self.height, : self.width]
        return self._subsamples[id(sensor_map)][1]

    def in_phase(self, tile: Array) -> Array:
        """A tile of values from the sensor's corner, as seen from this window's first pixel."""
        return shift_tile(tile, self.x, self.y)

    def crop(self, x: int, y: int, width: int, height: int) -> "Window":
        return Window(self.x + x, self.y + y, width, height, self.period)

    def subsample(self, values: Array, tiles: int) -> tuple[Array, "Window"]:
        """At least `tiles` CFA tiles from all over this window's `values`, and where they lie."""
        return subsample(values, self.period, tiles), self.subsampled(tiles)

    def subsampled(self, tiles: int) -> "Window":
        """Where the tiles of `subsample` lie."""
        period, step = self.period, _step_for(self.width * self.height, self.period, tiles)
        height, width = (period * math.ceil(side // period / step) for side in self.shape)
        return Window(self.x, self.y, width, height, period, self.step * step)


def subsample(mosaic: Array, period: int, tiles: int) -> Array:
    """At least `tiles` whole CFA tiles from all over a mosaic, for statistics."""
    return every_tile(mosaic, period, _step_for(mosaic.size, period, tiles))


def _step_for(pixels: int, period: int, tiles: int) -> int:
    return max(1, int(math.sqrt(pixels / period**2 / tiles)))


def every_tile(image: Array, period: int, step: int) -> Array:
    """A copy of every `step`-th whole CFA tile in each direction."""
    rows = whole_tiles(image, period)[::step]
    if image.strides[1] != image.itemsize:
        rows = np.ascontiguousarray(rows)
    # NumPy is slow where the innermost axis is short, so each row of a tile is copied as one item.
    few = rows.view((np.void, period * image.itemsize))[:, :, ::step].copy().view(image.dtype)
    return few.reshape(len(few) * period, -1)
