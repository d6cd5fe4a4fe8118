"""Noticing a camera that clamps each pixel to its neighbours, as some do in long exposures."""

import cv2
import numpy as np

from sied_synth.compiled import Array

_CLAMP_TILES = 256  # a side: holds thousands of peaks
_LEAST_PEAKS = 200  # with fewer, the noise is too weak to tell


def is_clamped(dark: Array, period: int) -> bool:
    """Whether each pixel has been kept within its neighbours' range.

    Then next to none is above all eight of them, where the same values in random order give many.
    """
    plane = dark[::period, ::period][:_CLAMP_TILES, :_CLAMP_TILES].astype(np.float32)
    around = np.ones((3, 3), np.uint8)
    around[1, 1] = 0

    def peaks(image: Array) -> int:
        return int(np.count_nonzero((image > cv2.dilate(image, around))[1:-1, 1:-1]))

    # Rows are shuffled within themselves, so that shading and row noise stay.
    by_chance = peaks(np.random.default_rng(0).permuted(plane, axis=1))
    return by_chance > _LEAST_PEAKS and peaks(plane) < 0.05 * by_chance
