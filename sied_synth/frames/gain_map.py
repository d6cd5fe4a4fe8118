"""Gain maps, which correct lens shading: corners that are darker, and of another colour.

Phones leave the shading in their RAW files, and add a map for each colour. Only the ISP applies
them. The mosaic stays as the sensor gave it, so its noise stays that of the sensor.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError

MOST_GAIN_MAPS = 256  # four for each position of the largest CFA; each costs a pass over a frame
_MOST_GAIN = 1000  # the darkest corners of real lenses need about 8
_FARTHEST, _CLOSEST = 2**32, 1e-6  # in pixels: what a DNG can state, and what can be divided by


@dataclass(frozen=True, eq=False)
class GainMap:
    """A coarse grid of gains. Positions are in pixels of the sensor's visible area."""

    gains: Array
    """(grid rows, grid columns). They are interpolated bilinearly, and held past the grid."""
    first_point: tuple[float, float]
    """(x, y) of `gains[0, 0]`, where (0, 0) is the middle of the first pixel."""
    spacing: tuple[float, float]
    """The distance between grid points, in x and in y."""
    columns: range
    rows: range
    """The pixels that it applies to. A step of 2 in both picks one position of a Bayer tile."""

    def __post_init__(self) -> None:
        gains = np.asarray(self.gains)
        if gains.ndim != 2 or not gains.size or not ((gains >= 0) & (gains <= _MOST_GAIN)).all():
            raise InputError(
                f"A gain map's gains must be a grid of numbers from 0 to {_MOST_GAIN}."
            )
        place = *self.first_point, *self.spacing
        if not all(abs(number) < _FARTHEST for number in place) or min(self.spacing) < _CLOSEST:
            raise InputError("A gain map's grid must have a finite place and a positive spacing.")
        if min(self.columns.step, self.rows.step) < 1:
            raise InputError("A gain map's rows and columns must ascend.")
        object.__setattr__(self, "gains", gains.astype(np.float32, copy=False))

    def moved(self, right: int, down: int) -> "GainMap":
        return replace(
            self,
            first_point=(self.first_point[0] + right, self.first_point[1] + down),
            columns=range(self.columns.start + right, self.columns.stop + right, self.columns.step),
            rows=range(self.rows.start + down, self.rows.stop + down, self.rows.step),
        )

    def interpolate(self, x: Array, y: Array) -> Array:
        """(len(y), len(x)) float32: the gain where these columns and rows cross."""
        (first_x, first_y), (spacing_x, spacing_y) = self.first_point, self.spacing
        at_rows = _interpolate_rows(self.gains, (y - first_y) / spacing_y)
        return _interpolate_rows(at_rows.T, (x - first_x) / spacing_x).T


def shading_gains(gain_maps: Iterable[GainMap], x: Array, y: Array) -> Array:
    """(len(y), len(x)) float32: the product of all maps at these columns and rows of the sensor."""
    gains = np.ones((len(y), len(x)), np.float32)
    for gain_map in gain_maps:
        in_x, in_y = _is_among(x, gain_map.columns), _is_among(y, gain_map.rows)
        pixels = np.ix_(in_y, in_x)
        product = gains[pixels] * gain_map.interpolate(x[in_x], y[in_y])
        gains[pixels] = np.minimum(product, _MOST_GAIN, out=product)
    return gains


def _is_among(positions: Array, members: range) -> Array:
    is_within = (members.start <= positions) & (positions < members.stop)
    return np.asarray(is_within & ((positions - members.start) % members.step == 0))


def _interpolate_rows(grid: Array, places: Array) -> Array:
    """The grid's rows at fractional row numbers."""
    last = len(grid) - 1
    places = places.clip(0, last)
    above = places.astype(int)
    below = np.minimum(above + 1, last)
    weight = (places - above).astype(np.float32)[:, None]
    return np.asarray(grid[above] * (1 - weight) + grid[below] * weight)
