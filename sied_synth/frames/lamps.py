"""Saturated lamps in a mosaic. All their colours clip alike, so white balance turns them pink."""

import math

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import Cfa, colour_index, tile_over
from sied_synth.frames.fields import Triple

_GREEN = 1
_LAMP_PIXELS = 4  # of each colour; noise alone seldom gives even two pixels the highest value
_GLANCED_ROWS = 6  # a highlight that is no taller is a speck, and its colour can't be seen
_ALWAYS_READ = 2**20  # pixels, which take no time worth saving
_LOWEST_SATURATION = 0.75  # of the expected; as in LibRaw, a lower maximum is a dim scene's


def seen_saturation_dn(mosaic: Array, cfa: Cfa, black_dn: float, expected_dn: float) -> float:
    """Where the sensor clips: as expected, unless all colours pile up at a value a little lower."""
    return _seen_saturation_dn(mosaic, _row_peaks(mosaic), cfa, black_dn, expected_dn)


def _row_peaks(mosaic: Array) -> Array:
    """One pass over the pixels, after which only the rows that hold a lamp need be read."""
    return np.asarray(mosaic.max(axis=1))


def _seen_saturation_dn(
    mosaic: Array, peaks: Array, cfa: Cfa, black_dn: float, expected_dn: float
) -> float:
    highest = peaks.max()
    if not black_dn + _LOWEST_SATURATION * (expected_dn - black_dn) <= highest < expected_dn:
        return expected_dn
    rows = np.flatnonzero(peaks == highest)
    found, columns = np.divmod(np.flatnonzero(mosaic[rows] == highest), mosaic.shape[1])
    colours = colour_index(cfa)[rows[found] % len(cfa), columns % len(cfa)]
    piled_up = np.bincount(colours, minlength=3).min() >= _LAMP_PIXELS
    return float(highest) if piled_up else expected_dn


def with_neutral_lamps(
    mosaic: Array, cfa: Cfa, black_dn: float, expected_dn: float, white_balance: Triple | None
) -> Array:
    """Beside each saturated green pixel, lower red and blue until they balance to no more than it.

    The ISP does this as it clips at white. A darkened frame no longer shows where its source was
    saturated, so for that it must be done beforehand. `expected_dn` is the sensor's saturation.
    """
    if white_balance is None:
        return mosaic
    if mosaic.size > _ALWAYS_READ and not _has_lamps(mosaic, cfa, black_dn, expected_dn):
        return mosaic
    peaks = _row_peaks(mosaic)
    saturation_dn = _seen_saturation_dn(mosaic, peaks, cfa, black_dn, expected_dn)
    if peaks.max() < saturation_dn:
        return mosaic
    rows = np.flatnonzero(with_neighbours((peaks >= saturation_dn)[None]))
    part, colours = mosaic[rows], tile_over(colour_index(cfa), (len(cfa), mosaic.shape[1]))
    phases = rows % len(cfa)
    saturated = (colours == _GREEN)[phases] & (part >= math.ceil(saturation_dn))
    balance = np.maximum(np.array(white_balance)[colours], 1)
    neutral_dn = np.rint(black_dn + (saturation_dn - black_dn) / balance).astype(mosaic.dtype)
    neutral = mosaic.copy()
    neutral[rows] = np.minimum(part, neutral_dn[phases], out=part, where=with_neighbours(saturated))
    return neutral


def _has_lamps(mosaic: Array, cfa: Cfa, black_dn: float, expected_dn: float) -> bool:
    """From a few of the rows, since reading all would add a tenth to the time of darkening."""
    step = len(cfa) * -(-_GLANCED_ROWS // len(cfa)) + 1  # so the rows meet the CFA's in order
    few = mosaic[::step]
    peaks = _row_peaks(few)
    return bool(peaks.max() >= _seen_saturation_dn(few, peaks, cfa, black_dn, expected_dn))


def with_neighbours(mask: Array) -> Array:
    """A boolean (H, W) mask, grown by one pixel all round."""
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8))).view(bool)
