"""The one fixed ISP: black, white balance, demosaic, colour matrix, sRGB curve.

Nothing in it depends on the picture: there is no auto-exposure, tone curve or denoising.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from sied_synth.compiled import Array, kernel
from sied_synth.frames.cfa import MONO, Cfa, colour_index, tile_over, whole_tiles
from sied_synth.frames.colour import as_balance, matrix_or_identity, srgb_from_linear
from sied_synth.frames.demosaic import REACH, demosaic
from sied_synth.frames.frame import Frame, Triple

_STRIP_ROWS = 96
_STEPS = 16383
_CURVE = np.rint(255 * srgb_from_linear(np.linspace(0, 1, _STEPS + 1))).astype(np.uint8)


def render(frame: Frame, gain: float = 1.0) -> Array:
    """(H, W, 3) uint8 sRGB, unrotated. `gain` multiplies the black-subtracted values."""
    picture = np.empty((*frame.mosaic.shape, 3), np.uint8)
    for rows, planes in camera_rgb_strips(frame, gain):
        _develop(planes, _matrix(frame), _CURVE, picture[rows])
    return picture


def render_binned(frame: Frame, gain: float = 1.0) -> Array:
    """As `render`, with a pixel for each CFA tile."""
    return develop(bin_colours(balanced_mosaic(frame, gain), frame.cfa, 1), _matrix(frame))


def develop(planes: Array, matrix: Array) -> Array:
    """(3, H, W) linear float32 -> (H, W, 3) uint8, through a float32 matrix and the sRGB curve."""
    picture = np.empty((*planes.shape[1:], 3), np.uint8)
    _develop(planes, matrix, _CURVE, picture)
    return picture


def preview(frame: Frame, gain: float = 1.0, width: int = 480) -> Array:
    """A small picture, at least `width` wide where the frame allows.

    It is amplified after binning: clipping amplified noise would leave a green cast.
    """
    tiles = max(1, frame.size[0] // frame.period // width)
    planes = bin_colours(balanced_mosaic(frame, 1.0), frame.cfa, tiles)
    return develop(np.minimum(planes * np.float32(gain), 1), _matrix(frame))


def camera_rgb_strips(frame: Frame, gain: float = 1.0) -> Iterator[tuple[slice, Array]]:
    """White-balanced camera RGB with white at 1, as rows and their (3, rows, W) values."""
    (width, height), margin = frame.size, max(REACH, frame.period)
    for top in range(0, height, _STRIP_ROWS):
        bottom, first = min(top + _STRIP_ROWS, height), max(top - margin, 0)
        strip = frame.crop(0, first, width, min(bottom + margin, height) - first)
        balanced = balanced_mosaic(strip, gain)
        yield slice(top, bottom), demosaic(balanced, strip.cfa, top - first, bottom - first)


def grey_world(frames: list[Frame]) -> Triple | None:
    """The white balance that makes the frames' unsaturated parts grey on average."""
    total = np.zeros(3)
    for frame in frames:
        plain = replace(frame.thin(100_000), white_balance=None)
        planes = bin_colours(balanced_mosaic(plain, 1.0), frame.cfa, 1)
        total += planes[:, planes.max(axis=0) < 0.9].sum(axis=1, dtype=float)
    if total.min() <= 0 or frames[0].cfa == MONO:
        return None
    return as_balance(*(1 / total))


def upright(picture: Array, orientation: int, undo: bool = False) -> Array:
    """Turn an unrotated picture as its Exif orientation says, or with `undo` turn it back."""
    if undo:
        orientation = {6: 8, 8: 6}.get(orientation, orientation)
    if orientation > 4:
        picture = picture.swapaxes(0, 1)
    axes = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}.get(orientation, ())
    return np.ascontiguousarray(np.flip(picture, axes))


def _matrix(frame: Frame) -> Array:
    return matrix_or_identity(frame.color_matrix).astype(np.float32)


def balanced_mosaic(frame: Frame, gain: float) -> Array:
    """(H, W) float32, clipped at white so that highlights stay neutral, but not at black."""
    black = np.zeros((frame.period,) * 2) if frame.black_dn is None else frame.black_dn
    balance = np.array(frame.white_balance or (1.0, 1.0, 1.0))[colour_index(frame.cfa)]
    scale = gain * balance / (frame.white_dn - black.mean())
    shape = frame.period, frame.size[0]
    out = frame.mosaic.astype(np.float32, order="C")
    low, factor = (tile_over(tile, shape).astype(np.float32, order="C") for tile in (black, scale))
    _balance(out, low, factor)
    return out


@kernel
def _balance(mosaic: Array, black: Array, scale: Array) -> None:
    for y in range(len(mosaic)):
        row, low, factor = mosaic[y], black[y % len(black)], scale[y % len(black)]
        for x in range(len(row)):
            row[x] = min((row[x] - low[x]) * factor[x], np.float32(1))


def bin_colours(mosaic: Array, cfa: Cfa, tiles: int) -> Array:
    """(3, h, w): each colour's mean over squares of CFA tiles."""
    period, index = len(cfa), colour_index(cfa)
    cells = whole_tiles(mosaic, period)
    planes = np.zeros((3, cells.shape[0], cells.shape[2]), np.float32)
    for (y, x), colour in np.ndenumerate(index):
        planes[colour] += cells[:, y, :, x] / np.float32((index == colour).sum())
    if cfa == MONO:
        planes[:] = planes[1]
    if tiles == 1:
        return planes
    tiles = min(tiles, *planes.shape[1:])
    height, width = (side // tiles for side in planes.shape[1:])
    whole = planes[:, : height * tiles, : width * tiles]
    return np.stack(
        [cv2.resize(each, (width, height), interpolation=cv2.INTER_AREA) for each in whole]
    )


@kernel
def _develop(planes: Array, matrix: Array, curve: Array, picture: Array) -> None:
    steps = np.empty(planes.shape[2], np.uint16)
    top = np.float32(_STEPS)
    for y in range(planes.shape[1]):
        red, green, blue = planes[0, y], planes[1, y], planes[2, y]
        for colour in range(3):
            r, g, b = matrix[colour, 0] * top, matrix[colour, 1] * top, matrix[colour, 2] * top
            for x in range(len(steps)):
                value = r * red[x] + g * green[x] + b * blue[x] + np.float32(0.5)
                steps[x] = np.int32(min(max(value, np.float32(0)), top))
            for x in range(len(steps)):
                picture[y, x, colour] = curve[steps[x]]
