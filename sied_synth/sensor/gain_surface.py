"""Gain that differs by colour and over the field, as a value for each pixel."""

from functools import lru_cache

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import Cfa, colour_index
from sied_synth.sensor.documents import Camera
from sied_synth.sensor.effects import GAIN_DEGREE, GainSurface
from sied_synth.sensor.half_floats import to_half

_LEAST_GAIN = 0.05  # a polynomial can dive beyond the area that it was fitted to


def powers(pixels: Array, length: int) -> Array:
    """(n, degree + 1): the powers of positions along a side, which runs from -1 to 1."""
    return np.vander((2 * pixels + 1) / length - 1, GAIN_DEGREE + 1, increasing=True)


def gain_map(surface: GainSurface, camera: Camera) -> Array:
    """(H, W) float16."""
    coefficients = tuple(map(tuple, surface.coefficients))
    return _expanded(coefficients, camera.pattern, camera.width, camera.height)


@lru_cache(maxsize=2)  # a profile is opened again for each scene
def _expanded(
    coefficients: tuple[tuple[float, ...], ...], cfa: Cfa, width: int, height: int
) -> Array:
    period, out = len(cfa), np.empty((height, width), np.float16)
    by_colour = np.reshape(coefficients, (3, GAIN_DEGREE + 1, GAIN_DEGREE + 1))
    across = by_colour @ powers(np.arange(width), width).T
    for phase, colours in enumerate(colour_index(cfa)):
        own = across[np.resize(colours, width), :, np.arange(width)].T.astype(np.float32)
        gains = powers(np.arange(phase, height, period), height).astype(np.float32) @ own
        to_half(np.maximum(gains, _LEAST_GAIN, out=gains), out[phase::period])
    return out
