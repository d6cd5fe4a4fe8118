"""The two patterns that repeat over a DNG's pixels: colour filters, and black levels.

Both start at the corner of the active area, which is our mosaic's first pixel.
"""

import math

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import LONGEST_PERIOD, Cfa
from sied_synth.frames.formats.failures import UnsupportedError
from sied_synth.frames.formats.tiff_tags import Ifd, Tag

_RECTANGULAR_LAYOUT = 1
LONGEST_BLACK_PERIOD = 64  # cameras use at most 8; a limit keeps a damaged tag from using memory


def read_cfa(raw: Ifd) -> Cfa:
    if raw.integer(Tag.CFALayout, _RECTANGULAR_LAYOUT) != _RECTANGULAR_LAYOUT:
        raise UnsupportedError("its pixels are staggered, not on a rectangular grid")
    rows, columns = raw.integers(Tag.CFARepeatPatternDim)
    planes = np.reshape(raw.integers(Tag.CFAPattern), (rows, columns))
    colours = np.array(raw.integers(Tag.CFAPlaneColor, (0, 1, 2)))[planes]
    if set(colours.flat) != {0, 1, 2}:
        raise UnsupportedError("its filters are no mosaic of red, green and blue")
    side = math.lcm(rows, columns)
    if side > LONGEST_PERIOD:
        raise UnsupportedError(f"its filters repeat only every {columns}x{rows} pixels")
    tile = _smallest_tile(_repeat_to_square(colours, side), side_step=1)
    return tuple("".join("RGB"[colour] for colour in row) for row in tile)


def read_black(raw: Ifd, cfa_period: int, shape: tuple[int, ...]) -> Array:
    """The smallest square tile of black levels whose side is a multiple of the CFA's period.

    A DNG can add an offset for every row and column of the mosaic, which has this `shape`. No
    tile can hold those, so each place in the tile gets the mean offset of its pixels. What is
    left over is a fixed pattern, which calibration measures from the dark frames.
    """
    rows, columns = raw.integers(Tag.BlackLevelRepeatDim, (1, 1))
    side = math.lcm(rows, columns, cfa_period)
    if not 0 < side <= LONGEST_BLACK_PERIOD:
        raise UnsupportedError(f"its black levels repeat every {columns}x{rows} pixels")
    levels = raw.numbers(Tag.BlackLevel, (0,))
    if levels.size == 1:  # some writers give one level whatever the pattern's size
        pattern = levels.reshape(1, 1)
    else:
        pattern = raw.array(Tag.BlackLevel, (rows, columns))
    tile = _smallest_tile(_repeat_to_square(pattern, side), cfa_period)
    row_offsets = _mean_offsets(raw, Tag.BlackLevelDeltaV, shape[0], len(tile))
    column_offsets = _mean_offsets(raw, Tag.BlackLevelDeltaH, shape[1], len(tile))
    return np.asarray(tile + row_offsets[:, None] + column_offsets)


def _mean_offsets(raw: Ifd, tag: Tag, length: int, period: int) -> Array:
    """(period,): the mean offset of the rows or columns at each place in the tile."""
    if tag not in raw:
        return np.zeros(period)
    offsets = raw.array(tag, (length,))
    return np.array([offsets[place % length :: period].mean() for place in range(period)])


def _repeat_to_square(pattern: Array, side: int) -> Array:
    return np.tile(pattern, (side // pattern.shape[0], side // pattern.shape[1]))


def _smallest_tile(square: Array, side_step: int) -> Array:
    """The smallest corner that repeats to give `square`, with a side a multiple of `side_step`."""
    for side in range(side_step, len(square), side_step):
        corner = square[:side, :side]
        if np.array_equal(_repeat_to_square(corner, len(square)), square):
            return corner
    return square
