"""Saturated lamps in a mosaic. All their colours clip alike, so white balance turns them pink."""

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import Cfa, colour_index, tile_over
from sied_synth.frames.frame import Triple

_GREEN = 1
_LAMP_PIXELS = 4  # of each colour; noise alone seldom gives even two pixels the highest value
_LOWEST_SATURATION = 0.75  # of the expected; as in LibRaw, a lower maximum is a dim scene's


def seen_saturation_dn(mosaic: Array, cfa: Cfa, black_dn: float, expected_dn: float) -> float:
    """Where the sensor clips: as expected, unless all colours pile up at a value a little lower."""
    highest = mosaic.max()
    if not black_dn + _LOWEST_SATURATION * (expected_dn - black_dn) <= highest < expected_dn:
        return expected_dn
    rows, columns = np.divmod(np.flatnonzero(mosaic == highest), mosaic.shape[1])
    colours = colour_index(cfa)[rows % len(cfa), columns % len(cfa)]
    piled_up = np.bincount(colours, minlength=3).min() >= _LAMP_PIXELS
    return float(highest) if piled_up else expected_dn


def with_neutral_lamps(
    mosaic: Array, cfa: Cfa, black_dn: float, saturation_dn: float, white_balance: Triple | None
) -> Array:
    """Beside each saturated green pixel, lower red and blue until they balance to no more than it.

    The ISP does this as it clips at white. A darkened frame no longer shows where its source was
    saturated, so for that it must be done beforehand.
    """
    if white_balance is None or mosaic.max() < saturation_dn:
        return mosaic
    colours = colour_index(cfa)
    saturated = tile_over(colours == _GREEN, mosaic.shape) & (mosaic >= saturation_dn)
    balance = np.maximum(np.array(white_balance)[colours], 1)
    neutral_dn = np.rint(black_dn + (saturation_dn - black_dn) / balance).astype(mosaic.dtype)
    ceiling_dn = tile_over(neutral_dn, mosaic.shape)
    return np.minimum(mosaic, ceiling_dn, out=mosaic.copy(), where=with_neighbours(saturated))


def with_neighbours(mask: Array) -> Array:
    """A boolean (H, W) mask, grown by one pixel all round."""
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8))).view(bool)
