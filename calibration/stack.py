"""Adding up one ISO's darks pixel by pixel, and finding the pixels that must not count."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sied_synth.calibration import bank
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array, kernel
from sied_synth.frames.cfa import tile_over

_SAMPLE_PIXELS, _SAMPLE_DARKS = 120_000, 24  # enough to tell noisy pixels from heavy tails
_STUCK_SIGMAS = 6  # from the usual level; nearer, a pixel can be constant by chance
_STUCK_CHANCE = 1e-3  # that a live pixel reads the same in every dark
_FURTHEST_DONOR = 64  # tiles, which is beyond any cluster of bad pixels
_RAY_SIGMAS = 20  # even heavy-tailed read noise has next to no variance beyond this
_RAY_CONTRAST = 10  # over the spread of the same pixel's other values, which a noisy pixel lacks


@dataclass(frozen=True)
class Stack:
    total: Array
    highest: Array
    lowest: Array
    variance: Array
    """(H, W) float32 over time, without the noise of rows, columns and whole frames."""
    sample_rows: slice
    sample: Array
    """(darks, rows, W) float32: some darks' residuals in those rows."""
    strips: list[Array]
    """The rows that the bank keeps of its darks."""


def stack_darks(darks: list[Survey], mosaics: Iterable[Array], bank_darks: int) -> Stack:
    """Memory doesn't grow with the number of darks."""
    (height, width), period = (shape := darks[0].frame.mosaic.shape), darks[0].frame.period
    total, squares = np.zeros(shape, np.uint32), np.zeros(shape, np.float32)
    highest, lowest = np.zeros(shape, np.uint16), np.full(shape, 65535, np.uint16)
    rows = slice(None, None, height * width // _SAMPLE_PIXELS // period * period + 1)
    mean_columns, mean_rows = np.zeros((period, width)), np.zeros(height)
    sample, strips = [], []
    for index, (dark, mosaic) in enumerate(zip(darks, mosaics, strict=True)):
        columns = tile_over(dark.tile, (period, width)) + dark.columns
        mean_columns += columns / len(darks)
        mean_rows += dark.rows / len(darks)
        own = columns.astype(np.float32), dark.rows.astype(np.float32)
        _accumulate(np.ascontiguousarray(mosaic), *own, total, squares, highest, lowest)
        if index < _SAMPLE_DARKS:
            sample.append(
                mosaic[rows] - own[0][np.arange(height)[rows] % period] - own[1][rows, None]
            )
        if index < bank_darks:
            strips.append(mosaic[bank.strip_of(index, bank_darks, shape, period)].copy())
    _to_variance(squares, total, mean_columns, mean_rows, len(darks))
    return Stack(total, highest, lowest, squares, rows, np.array(sample), strips)


@kernel
def _accumulate(
    mosaic: Array,
    columns: Array,
    rows: Array,
    total: Array,
    squares: Array,
    highest: Array,
    lowest: Array,
) -> None:
    for y in range(len(mosaic)):
        values, base, row = mosaic[y], columns[y % len(columns)], rows[y]
        sums, powers, high, low = total[y], squares[y], highest[y], lowest[y]
        for x in range(len(values)):
            residual = np.float32(values[x]) - base[x] - row
            powers[x] += residual * residual
        for x in range(len(values)):
            sums[x] += values[x]
        for x in range(len(values)):
            high[x], low[x] = max(high[x], values[x]), min(low[x], values[x])


@kernel
def _to_variance(squares: Array, total: Array, columns: Array, rows: Array, count: int) -> None:
    for y in range(len(squares)):
        powers, sums, base = squares[y], total[y], columns[y % len(columns)]
        for x in range(len(powers)):
            mean = sums[x] / count - base[x] - rows[y]
            powers[x] = max(powers[x] - count * mean * mean, 0) / (count - 1)


@dataclass(frozen=True)
class Defects:
    """Pixels are counted through the frame, row by row."""

    stuck: Array
    stuck_values: Array
    rays: Array
    """Pixels that a cosmic ray hit in one dark."""
    ray_limits: Array
    """Above which a value is the ray's."""

    def __bool__(self) -> bool:
        return bool(len(self.stuck) or len(self.rays))

    def patched(self, mosaic: Array, period: int) -> Array:
        """With a sound neighbour of the same row and colour in place of each bad value."""
        mosaic, width = mosaic.copy(), mosaic.shape[1]
        flat = mosaic.ravel()
        bad = np.concatenate([self.stuck, self.rays[flat[self.rays] > self.ray_limits]])
        donors = bad.copy()
        for tiles in range(1, _FURTHEST_DONOR):
            waiting = np.isin(donors, bad)
            if not waiting.any():
                break
            x = bad[waiting] % width
            donors[waiting] = bad[waiting] + np.where(x < width // 2, 1, -1) * min(
                tiles * period, width // 2 // period * period
            )
        flat[bad] = flat[donors]
        return mosaic


def find_defects(stack: Stack, darks: list[Survey], step_dn: float) -> Defects:
    count, frame = len(darks), darks[0].frame
    level = float(np.median([dark.median_dn for dark in darks]))
    sigma = max(float(np.median([dark.sigma_dn for dark in darks])), step_dn / 2)
    highest, lowest = stack.highest.ravel(), stack.lowest.ravel()
    spread = highest - lowest

    far = (highest < level - _STUCK_SIGMAS * sigma) | (lowest > level + _STUCK_SIGMAS * sigma)
    stuck = np.flatnonzero(far & (spread == 0))
    # A Gaussian repeats its commonest value with a chance of step / (2.5 sigma).
    if min(step_dn / (2.5 * sigma), 1) ** (count - 1) > _STUCK_CHANCE:
        stuck = stuck[(highest[stuck] == 0) | (highest[stuck] > (level + frame.white_dn) / 2)]

    rays = np.flatnonzero(spread > _RAY_SIGMAS * sigma)
    others = (stack.total.ravel()[rays] - highest[rays]) / (count - 1)
    # Two darks show nothing of the pixel's own spread, so it must look ordinary in the other.
    usual = others - lowest[rays] if count > 2 else abs(others - level)
    struck = highest[rays] - others > np.maximum(_RAY_SIGMAS * sigma, _RAY_CONTRAST * usual)
    struck &= others < level + _STUCK_SIGMAS * sigma  # a hot pixel's shot noise is no ray
    limits = (others + highest[rays]) / 2
    return Defects(stuck, highest[stuck], rays[struck], limits[struck])
