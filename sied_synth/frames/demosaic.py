"""One linear demosaic for every CFA.

Each missing colour is the best linear estimate from the 5x5 pixels around it, for pictures whose
luminance is rough and whose chroma is smooth. The weights follow from the pattern alone.
"""

from functools import cache

import cv2
import numpy as np

from sied_synth.compiled import Array, inline, kernel
from sied_synth.errors import InputError
from sied_synth.frames.cfa import MONO, Cfa, colour_index, whole_tiles
from sied_synth.instructions import fma

REACH = 2
_TAPS = 2 * REACH + 1
_CHROMA_SHARE = 0.05


@cache
def demosaic_weights(cfa: Cfa) -> Array:
    """(p, p, 3, 5, 5): by ordinary kriging, exact for any constant colour."""
    period = len(cfa)
    dy, dx = (axis.ravel() for axis in np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1])
    distance = np.hypot(dy[:, None] - dy, dx[:, None] - dx)
    luma, chroma = np.exp(-((distance / 4) ** 1.6)), _CHROMA_SHARE * np.exp(-distance / 6)
    centre = len(dy) // 2
    weights = np.empty((period, period, 3, _TAPS, _TAPS), np.float32)
    for y, x in np.ndindex(period, period):
        member = np.eye(3)[colour_index(cfa)[(y + dy) % period, (x + dx) % period]]
        covariance = luma + chroma * (member @ member.T)
        system = np.block([[covariance, member], [member.T, np.zeros((3, 3))]])
        wanted = np.vstack([luma[centre, :, None] + chroma[centre, :, None] * member, np.eye(3)])
        solution = np.linalg.solve(system, wanted)[: len(dy)]
        weights[y, x] = solution.T.reshape(3, _TAPS, _TAPS).round(6)
    return weights


def demosaic(mosaic: Array, cfa: Cfa, top: int, bottom: int) -> Array:
    """Rows `top` to `bottom` of a float32 mosaic as (3, rows, W)."""
    if cfa == MONO:
        return np.repeat(mosaic[None, top:bottom], 3, axis=0)
    _need_a_whole_tile(mosaic, cfa)
    planes = np.empty((3, bottom - top, mosaic.shape[1]), np.float32)
    _filter(mosaic, demosaic_weights(cfa), top, planes)
    return planes


def bin_colours(mosaic: Array, cfa: Cfa, tiles: int = 1) -> Array:
    """(3, h, w): each colour's mean over squares of `tiles` CFA tiles, in place of a demosaic."""
    _need_a_whole_tile(mosaic, cfa)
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


def _need_a_whole_tile(mosaic: Array, cfa: Cfa) -> None:
    """A smaller mosaic lacks colours, and `_within` would find no pixel for them."""
    if min(mosaic.shape) < len(cfa):
        raise InputError(
            f"The frame is smaller than its {len(cfa)}x{len(cfa)} tile of colour filters, so it "
            "has no colours. Use a larger crop."
        )


@inline
def _within(index: int, length: int, period: int) -> int:
    """The nearest index inside the frame that has the same CFA phase."""
    while index < 0:
        index += period
    while index >= length:
        index -= period
    return index


@kernel
def _filter(mosaic: Array, weights: Array, top: int, planes: Array) -> None:
    period = len(weights)
    tiles = -(-mosaic.shape[1] // period)
    # The last five rows, each split by phase, so that the pixels one tap sees are contiguous.
    split = np.empty((_TAPS, period, tiles + 2 * REACH), np.float32)
    padded, totals = np.empty(split[0].size, np.float32), np.empty((period, tiles), np.float32)
    _filter_rows(mosaic, weights, top, planes, split, padded, totals)


@inline
def _filter_rows(
    mosaic: Array,
    weights: Array,
    top: int,
    planes: Array,
    split: Array,
    padded: Array,
    totals: Array,
) -> None:
    period = len(weights)
    for y in range(top - 2 * REACH, top + planes.shape[1]):
        row = mosaic[_within(y + REACH, len(mosaic), period)]
        _split(row, padded, split[(y + 2 * REACH) % _TAPS])
        for colour in range(3 if y >= top else 0):
            for phase in range(period):
                totals[phase] = 0
                for dy in range(_TAPS):
                    taps = weights[y % period, phase, colour, dy]
                    _add_taps(split[(y + dy) % _TAPS], phase, taps, totals[phase])
            _interleave(totals, planes[colour, y - top])


@inline
def _split(row: Array, padded: Array, phases: Array) -> None:
    period, inner = len(phases), padded[REACH:]
    for x in range(len(row)):
        inner[x] = row[x]
    for x in range(REACH):
        padded[x] = row[_within(x - REACH, len(row), period)]
    for x in range(len(row), len(inner)):
        inner[x] = row[_within(x, len(row), period)]
    for phase in range(period):
        out, values = phases[phase], padded[phase::period]
        for i in range(len(out)):
            out[i] = values[i]


@inline
def _add_taps(phases: Array, phase: int, taps: Array, total: Array) -> None:
    period, (w0, w1, w2, w3, w4) = len(phases), taps
    if not (w0 or w1 or w2 or w3 or w4):  # as for a pixel's own colour
        return
    a = phases[phase]
    b = phases[(phase + 1) % period, (phase + 1) // period :]
    c = phases[(phase + 2) % period, (phase + 2) // period :]
    d = phases[(phase + 3) % period, (phase + 3) // period :]
    e = phases[(phase + 4) % period, (phase + 4) // period :]
    for i in range(len(total)):
        left, right = fma(w0, a[i], fma(w1, b[i], total[i])), fma(w3, d[i], w4 * e[i])
        total[i] = fma(w2, c[i], left) + right


@inline
def _interleave(phases: Array, row: Array) -> None:
    if len(phases) == 2 and len(row) % 2 == 0:  # with a constant stride, the loop is vectorised
        even, odd = phases[0], phases[1]
        for i in range(len(even)):
            row[2 * i], row[2 * i + 1] = even[i], odd[i]
        return
    for phase in range(len(phases)):
        out, values = row[phase :: len(phases)], phases[phase]
        for i in range(len(out)):
            out[i] = values[i]
