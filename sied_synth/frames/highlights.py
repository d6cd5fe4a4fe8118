"""Clipping at white without tinting the picture. All functions take (3, H, W) camera RGB."""

import math

import cv2
import numpy as np

from sied_synth.compiled import Array

WHITENING_STARTS = 0.9  # of saturation; a ramp from here up leaves no edge around a lamp
NOISE_SIGMAS = 5  # noise alone seldom lifts a pixel further above its level
UNSEEN_NOISE = 0.03  # of white: clipping noise this weak changes a colour by about 1%
# The sRGB curve is steep near black, so far weaker colour noise tints the shadows as it is clipped.
_UNSEEN_COLOUR_NOISE = 0.003
_NOISE_ROWS = 32  # they give a preview's noise to about 1%
_SHADOW_SIDE = 9  # pixels: more would smear the colours of a preview, for less than a level of tint


def whiten_saturated(planes: Array, saturation: float) -> None:
    """Make the pixels white that are saturated in every colour, in place.

    It matters where `saturation` is under 1, as when a frame is dimmed: a lamp was brighter than
    the sensor could tell, and must not turn grey.
    """
    if 0 < saturation < 1:
        weakest = planes.min(axis=0) / np.float32(saturation)
        whiteness = ((weakest - WHITENING_STARTS) / (1 - WHITENING_STARTS)).clip(0, 1)
        planes += whiteness * (1 - planes)


def clip_noisy_highlights(planes: Array, sigma: float) -> None:
    """Bring the areas above white down to white, in place, and leave noise elsewhere alone.

    Clipping each pixel at 1 would cut off the top of the noise, and so darken the picture. A
    plane is divided by its local mean instead, wherever that mean is above 1.
    """
    for plane in planes:
        if plane.max() > 1:
            np.minimum(plane, np.float32(1 + NOISE_SIGMAS * sigma), out=plane)
            plane /= np.maximum(_local_mean(plane, sigma / UNSEEN_NOISE), 1)


def smooth_colours(planes: Array) -> Array:
    """The same picture with its noise made grey: only its colour is blurred."""
    if planes.shape[2] < 2:
        return planes
    some = planes[:, :: planes.shape[1] // _NOISE_ROWS + 1]
    steps = np.diff(some - some.mean(axis=0), axis=2)
    # Neighbours differ mostly by noise, and the median size of a Gaussian difference is 0.95 sigma.
    sigma = float(np.median(abs(steps), axis=(1, 2)).max()) / 0.95
    planes = np.minimum(planes, 1 + NOISE_SIGMAS * sigma)  # or a lamp's colours would spread
    brightness = planes.mean(axis=0)
    colours = planes - brightness
    side = max(sigma / UNSEEN_NOISE, min(sigma / _UNSEEN_COLOUR_NOISE, _SHADOW_SIDE))
    return np.asarray(brightness + np.stack([_local_mean(colour, side) for colour in colours]))


def _local_mean(plane: Array, least_side: float) -> Array:
    """The mean over a square around each pixel. It divides the noise by the square's side."""
    side = min(math.ceil(least_side), *plane.shape) | 1
    return np.asarray(cv2.blur(plane, (side, side)))
