"""Undoing, on average, a camera's clipping at black, without a profile that describes it."""

import cv2
import numpy as np
from scipy import special

from sied_synth.compiled import Array

_LEAST_SHARE = 0.01  # of the pixels at the lowest value: fewer hardly raise the mean
_NEIGHBOURS = 15  # a side, of one CFA position


def unclip(signal_dn: Array, values: Array, period: int) -> bool:
    """Lower the clipped pixels to where Gaussian noise would have put them, in place.

    Returns whether any were clipped: then the lowest value is more common than the next.
    """
    few = values[:: 6 * (values.size // 2_000_000) + 1]
    floor = few.min()
    at_floor, above = np.count_nonzero(few == floor), few[few > floor]
    if not above.size or at_floor < max(_LEAST_SHARE * few.size, np.sum(above == above.min())):
        return False
    step_dn = float(above.min() - floor)
    for y, x in np.ndindex(period, period):
        own = np.s_[y::period, x::period]
        clipped = values[own] == floor
        height = (values[own] - np.float32(floor + step_dn / 2)).clip(0)
        share, mean = (
            cv2.blur(a.astype(np.float32), (_NEIGHBOURS,) * 2) for a in (clipped, height)
        )
        share = share[clipped].clip(0.002, 0.998)
        cut = special.ndtri(share)  # in sigmas over the true level
        density = np.exp(-0.5 * cut**2) / np.sqrt(2 * np.pi)
        # The mean height over the cut gives sigma, where enough pixels are on either side of it.
        telling = (share > 0.2) & (share < 0.8)
        if telling.any():
            sigma = np.median((mean[clipped] / (density - cut * (1 - share)))[telling])
            signal_dn[own][clipped] += step_dn / 2 - sigma * (density / share + cut)
    return True
