"""One linear demosaic for every CFA.

Each missing colour is the best linear estimate from the 5x5 pixels around it, for pictures whose
luminance is rough and whose chroma is smooth. The weights follow from the pattern alone.
"""

from functools import cache

import numpy as np

from sied_synth.compiled import Array, inline, kernel
from sied_synth.frames.cfa import MONO, Cfa, colour_index

REACH = 2
_TAPS = 2 * REACH + 1
_CHROMA_SHARE = 0.05


@cache
def _weights(cfa: Cfa) -> Array:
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
    planes = np.empty((3, bottom - top, mosaic.shape[1]), np.float32)
    _filter(mosaic, _weights(cfa), top, planes)
    return planes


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
    height, width = mosaic.shape
    period = len(weights)
    tiles = -(-width // period)
    # The last five rows, each split so that the pixels one tap sees are contiguous.
    split = np.empty((_TAPS, period + 2 * REACH, tiles), np.float32)
    total = np.empty(tiles, np.float32)
    for y in range(top - 2 * REACH, top + planes.shape[1]):
        row, newest = mosaic[_within(y + REACH, height, period)], split[(y + 2 * REACH) % _TAPS]
        for phase in range(period + 2 * REACH):
            for tile in range(tiles):
                newest[phase, tile] = row[_within(tile * period + phase - REACH, width, period)]
        if y < top:
            continue
        for phase in range(period):
            for colour in range(3):
                total[:] = 0
                for dy in range(_TAPS):
                    taps = split[(y + dy) % _TAPS]
                    w0, w1, w2, w3, w4 = weights[y % period, phase, colour, dy]
                    a, b, c = taps[phase], taps[phase + 1], taps[phase + 2]
                    d, e = taps[phase + 3], taps[phase + 4]
                    for i in range(tiles):
                        total[i] += w0 * a[i] + w1 * b[i] + w2 * c[i] + w3 * d[i] + w4 * e[i]
                out = planes[colour, y - top, phase::period]
                for i in range(len(out)):
                    out[i] = total[i]
