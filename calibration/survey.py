"""One pass over a frame, leaving what the checks and the fit need, and few of its pixels."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sied_synth.compiled import Array, kernel
from sied_synth.frames.cfa import tile_means, tile_over
from sied_synth.frames.frame import Frame
from sied_synth.frames.window import subsample

_CELL = 16  # pixels a side, about: finer shading is left to the single pixels' pattern
_SAMPLE_PIXELS = 250_000  # gives a frame's noise to 0.15%
_MIDDLE_SIDE = 512  # pixels: enough to know a sensor by its fixed pattern
_SOUND_SIGMAS = 8  # from the median: further out lie only bad pixels
_PILE_RATIO = 3  # over the two values below and all above: noise never ends so abruptly
_PILE_SHARE = 0.002  # of the pixels on one value: more than stuck ones account for


@dataclass(frozen=True, eq=False)
class Survey:
    frame: Frame
    """Its mosaic has the right shape, and no values."""
    tile: Array
    """(p, p) means."""
    rows: Array
    """(H,) means, less the tile's."""
    columns: Array
    cells: Array
    """Means of squares of `cell_size` pixels, less the tile's."""
    row_squares: Array
    """(H,) int64 sums of squares."""
    histogram: Array
    """Counts of each value from `lowest` up, in a sample of the pixels."""
    lowest: int
    value_counts: tuple[Array, Array]
    """The same for each CFA position: keys of position x 65536 + value, and their counts."""
    sigma_dn: float
    """A rough noise level, from differences of neighbours."""
    middle: Array
    """A window of its pixels, for comparing it with other frames."""

    @property
    def stated_black_dn(self) -> float:
        """0 where the file states none."""
        return 0.0 if self.frame.black_dn is None else float(self.frame.black_dn.mean())

    @cached_property
    def sound_tile(self) -> Array:
        """(p, p): a dark's means in the middle, which stuck and hot pixels don't move."""
        reach = _SOUND_SIGMAS * max(self.sigma_dn, 1)
        sound = self.middle.clip(self.median_dn - reach, self.median_dn + reach)
        return tile_means(sound, self.frame.period)

    @property
    def noise_range_dn(self) -> tuple[float, float]:
        """The least and the most that `sigma_dn` may be in another dark just like this one.

        Noise under one step of the values shows more or less, by where black lies between two.
        """
        values = np.flatnonzero(self.histogram)
        step_dn = np.median(np.diff(values)) if len(values) > 1 else 1
        error = 3 * math.sqrt(1.5 / self.middle.size)  # three standard errors, with heavy tails
        hidden = step_dn / 2 * math.exp(-((self.sigma_dn / step_dn) ** 2))
        return self.sigma_dn * (1 - error), math.hypot(self.sigma_dn, hidden) * (1 + error)

    @property
    def level_dn(self) -> float:
        return float(self.tile.mean())

    @property
    def median_dn(self) -> int:
        return self.lowest + int(
            np.searchsorted(np.cumsum(self.histogram), self.histogram.sum() / 2)
        )

    @cached_property
    def clips_at(self) -> int | None:
        """Where bright pixels pile up. If the colours differ in that, the lowest such value."""
        keys, counts = self.value_counts
        positions, values = np.divmod(keys, 65536)
        piles = []
        for position in np.unique(positions):
            own, own_counts = values[positions == position], counts[positions == position]
            common = np.flatnonzero(own_counts > _PILE_SHARE * own_counts.sum())
            if len(common) and own[top := common[-1]] > self.frame.white_dn / 2:
                beside = own_counts[max(top - 2, 0) :].sum() - own_counts[top]
                piles += [int(own[top])] if own_counts[top] > _PILE_RATIO * beside else []
        return min(piles, default=None)


def cell_size(period: int) -> int:
    return -(-_CELL // period) * period


def survey(frame: Frame) -> Survey:
    (width, height), period = frame.size, frame.period
    size = cell_size(period)
    rows, squares = np.empty(height, np.int64), np.empty(height, np.int64)
    columns = np.zeros((period, width), np.int64)
    strips = np.zeros((height // size + 1, width), np.int32)
    _sums(np.ascontiguousarray(frame.mosaic), size, rows, squares, columns, strips)
    by_phase = columns / np.bincount(np.arange(height) % period)[:, None]
    tile = np.stack([by_phase[:, x::period].mean(axis=1) for x in range(period)], axis=1)
    cells = strips[:-1, : width // size * size].reshape(height // size, -1, size).sum(axis=2)
    sample = subsample(frame.mosaic, period, _SAMPLE_PIXELS // period**2)
    lowest, middle = int(sample.min()), frame.centre(_MIDDLE_SIDE, _MIDDLE_SIDE).mosaic.copy()
    steps = abs(np.subtract(middle[:, period:], middle[:, :-period], dtype=np.float32))
    return Survey(
        frame=replace(frame, mosaic=np.broadcast_to(np.uint16(0), frame.mosaic.shape)),
        tile=tile,
        rows=rows / width - np.resize(tile_over(tile, (period, width)).mean(axis=1), height),
        columns=columns.sum(axis=0) / height
        - np.resize(tile_over(tile, (height, period)).mean(axis=0), width),
        cells=(cells / size**2 - tile.mean()).astype(np.float32),
        row_squares=squares,
        histogram=np.bincount(sample.ravel() - lowest).astype(np.int32),
        lowest=lowest,
        value_counts=_value_counts(sample, period),
        sigma_dn=float(np.sqrt(np.mean(steps.clip(0, 3 + 8 * np.median(steps)) ** 2) / 2)),
        middle=middle,
    )


def _value_counts(sample: Array, period: int) -> tuple[Array, Array]:
    keys, counts = [], []
    for position, (y, x) in enumerate(np.ndindex(period, period)):
        found = np.bincount(sample[y::period, x::period].ravel())
        values = np.flatnonzero(found)
        keys.append(position * 65536 + values)
        counts.append(found[values])
    return np.concatenate(keys, dtype=np.int32), np.concatenate(counts, dtype=np.int32)


@kernel
def _sums(
    mosaic: Array, size: int, rows: Array, squares: Array, columns: Array, strips: Array
) -> None:
    for y in range(len(mosaic)):
        row, column, strip = mosaic[y], columns[y % len(columns)], strips[y // size]
        total = square = np.int64(0)
        for x in range(len(row)):
            value = np.int64(row[x])
            total += value
            square += value * value
            column[x] += value
            strip[x] += value
        rows[y], squares[y] = total, square
