"""Small grey pictures, by which frames and photographs are compared whatever their exposure."""

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.frame import Frame
from sied_synth.frames.window import subsample

LEAST_DETAIL = 1.5
"""The sigma of `detail` below which a thumbnail is featureless. Its rounding gives 0.3."""

_TILES = 100_000  # hundreds for each cell of a thumbnail, at any size of frame
_GAMMA = 2.2
_CELLS_FOR_GAMMA = 64  # a side: averaged this far, even a dark frame's noise is small
_EDGE_MEDIANS, _LEAST_EDGE = 3, 8  # stronger detail is an edge, and counts only this much


def tile_picture(mosaic: Array, period: int) -> Array:
    """The mean of each whole CFA tile, as float32."""
    rows, columns = len(mosaic) // period, mosaic.shape[1] // period
    whole = mosaic[: rows * period, : columns * period].astype(np.float32)
    return np.asarray(cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA))


def cell_means(frame: Frame, side: int) -> Array:
    """(side, side) mean DN, black included."""
    few = subsample(frame.mosaic, frame.period, _TILES)
    return _shrunk(tile_picture(few, frame.period), side)


def mean_level(frame: Frame) -> float:
    """The mean, with white at 1. Where black is unknown, the darkest part stands in for it."""
    cells = cell_means(frame, _CELLS_FOR_GAMMA)
    black_dn = cells.min() if frame.black_dn is None else frame.black_dn.mean()
    return float((cells.mean() - black_dn) / max(frame.white_dn - black_dn, 1))


def frame_thumbnail(frame: Frame, side: int) -> Array:
    """(side, side) from 0 to 255, on about the tone curve of an sRGB picture."""
    cells = cell_means(frame, _CELLS_FOR_GAMMA)
    black_dn = cells.min() if frame.black_dn is None else frame.black_dn.mean()
    return picture_thumbnail((cells - np.float32(black_dn)).clip(0) ** (1 / _GAMMA), side)


def picture_thumbnail(grey: Array, side: int) -> Array:
    """(side, side) from 0 to 255, of an (H, W) picture."""
    step = max(1, int(np.sqrt(grey.size / (4 * _TILES))))
    small = _shrunk(grey[::step, ::step].astype(np.float32), side)
    return np.asarray(small * np.float32(255 / max(small.max(), 1e-6)))


def detail(thumbnail: Array) -> Array:
    """Each inner cell less the mean around it, which leaves out shading and the sky's gradient.

    Strong edges are softened, so that one lamp or horizon doesn't decide a comparison.
    """
    fine = (thumbnail - cv2.blur(thumbnail, (3, 3)))[1:-1, 1:-1]
    edge = np.float32(max(_EDGE_MEDIANS * np.median(abs(fine)), _LEAST_EDGE))
    return np.asarray(edge * np.tanh(fine / edge))


def likeness(first: Array, second: Array) -> float | None:
    """The correlation of two thumbnails' detail. None where neither has any."""
    a, b = detail(first).ravel(), detail(second).ravel()
    if max(a.std(), b.std()) < LEAST_DETAIL:
        return None
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-6))


def _shrunk(image: Array, side: int) -> Array:
    return np.asarray(cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA))
