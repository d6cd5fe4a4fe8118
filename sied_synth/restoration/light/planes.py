"""What the light network is given: three planes of camera RGB, and a few figures about them."""

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import MONO, Cfa

MID_GREY = 0.2
"""The planes are scaled so that the frame's level is this."""
CONDITIONS = 12
CEILING, _CEILING_SIGMAS = 16 * MID_GREY, 8


def ceiling_of(shot: Array, read: Array) -> float:
    """Where the planes are cut off, or a lamp's edge would ring into the dark around it."""
    return float(CEILING + _CEILING_SIGMAS * np.sqrt(shot * CEILING + read).max())


def conditions(shot: Array, read: Array, cfa: Cfa, binning: int, matrix: Array) -> Array:
    """(CONDITIONS,) float32. A colour's variance is shot x light + read, for one mosaic pixel."""
    sampled = binning == 1 and cfa != MONO
    kinds = [cfa == MONO, sampled and len(cfa) == 2, sampled and len(cfa) != 2]
    return np.array([*shot, *read, *kinds, *(np.diag(matrix) - 1.5)], np.float32)
