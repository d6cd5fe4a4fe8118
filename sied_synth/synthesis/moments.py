"""The mean and the variance that a sample's pixels have over many draws of its noise.

    mean = light,    variance = shot_scale x light + read_variance

Both hold before the camera clips. They follow `forward.py` term by term.
"""

from typing import NamedTuple

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import MONO, colour_index, tile_means
from sied_synth.frames.fields import NoiseProfile
from sied_synth.frames.window import Window
from sied_synth.sensor.half_floats import from_halves
from sied_synth.sensor.state import SensorState
from sied_synth.synthesis.source import Source
from sied_synth.synthesis.terms import NoiseTerms, model_variances

_PROFILE_TILES = 1000  # the gain map is smooth, so these few give its mean


class NoiseLaw(NamedTuple):
    """With black at 0 and white at 1. Each is (H, W) float32 where it varies by place."""

    shot_scale: Array | float
    read_variance: Array | float


def light_of(source: Source, scale: float, recorded_by: SensorState) -> Array:
    """(H, W) float32: `scale` times a source's DN above black, as a sensor records them."""
    light = source.image.unclipped_signal(scale)
    if not (source.noiseless and recorded_by.filter_taps):  # a real source is filtered already
        return light
    reach = max(max(abs(x), abs(y)) for x, y, _ in recorded_by.filter_taps)
    weights = np.zeros((2 * reach + 1,) * 2, np.float32)
    for x, y, weight in recorded_by.filter_taps:
        weights[reach + y, reach + x] += weight
    return np.asarray(cv2.filter2D(light, -1, weights))


def varies_by_place(sensor: SensorState) -> bool:
    """Whether the noise law may differ from pixel to pixel."""
    has_maps = sensor.gain_map is not None or sensor.live_map is not None
    return has_maps or bool(sensor.noise_maps or sensor.dark_current)


def noise_law(noise: NoiseTerms, window: Window, black_drift_e: float = 0.0) -> NoiseLaw:
    """The read variance has all that is drawn anew for a frame: rows and its offset too."""
    sensor = noise.sensor
    gain, span = sensor.gain_dn_per_e, sensor.span_dn

    def under(sensor_map: Array, weight: float = 1.0) -> Array:
        return from_halves(window.cut(sensor_map), weight)

    pixel, row, column, departure = model_variances(noise)
    local_gain: Array | float = 1.0 if sensor.gain_map is None else under(sensor.gain_map)
    shot: Array | float = gain * sensor.filter_power * local_gain
    read: Array | float = pixel + departure.constant
    if departure.maps:
        read = np.maximum(read + sum(under(*each) for each in departure.maps), 0)
    offset = sensor.drift_sigma_dn**2 + (black_drift_e * gain) ** 2
    if noise.offset_choices_dn is not None:
        offset += float(noise.offset_choices_dn.var(axis=0).mean())
    read = read + ((row + column) * local_gain**2 + offset + sensor.rounding_variance_dn2)
    if sensor.dark_current and sensor.added_seconds > 0:
        read = read + shot * under(sensor.dark_current.rates_e_per_s, gain * sensor.added_seconds)
    if sensor.live_map is not None:
        alive = (window.cut(sensor.live_map).view(np.int16) != 0).astype(np.float32)
        shot, read = shot * alive, read * alive
    return NoiseLaw(shot / span, read / span**2)


def noise_profile(noise: NoiseTerms, window: Window) -> NoiseProfile:
    """The law's mean for each colour, as a DNG's NoiseProfile tag states it."""
    sensor = noise.sensor
    if not varies_by_place(sensor):
        shot, read = noise_law(noise, window)
        return ((float(shot), float(read)),)
    if min(window.shape) < window.period:  # it lacks some colours, so the sensor's mean must do
        window = sensor.usable_area
    few = window.subsampled(_PROFILE_TILES)
    shots, reads = (
        tile_means(np.broadcast_to(each, few.shape), few.period) for each in noise_law(noise, few)
    )
    colours = few.in_phase(colour_index(sensor.camera.pattern))
    return tuple(
        (float(shots[colours == colour].mean()), float(reads[colours == colour].mean()))
        for colour in ((1,) if sensor.camera.pattern == MONO else range(3))
    )
