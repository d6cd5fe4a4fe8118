"""The standard at any level and ISO, made by the pipeline that makes the samples."""

import math
from functools import cached_property

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import mosaic_of
from sied_synth.frames.chart import chart_reflectance
from sied_synth.frames.colour import camera_from_srgb
from sied_synth.frames.fields import Triple
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.model import SensorModel
from sied_synth.sensor.state import SensorState
from sied_synth.synthesis.histogram import TILES, luma_histogram
from sied_synth.synthesis.sample import Recipe, synthesise
from sied_synth.synthesis.source import Source, noiseless_source
from sied_synth.synthesis.standards import Standard

_CLEAR_ERRORS = 30  # scaling by a mean that is less sure than this would give the wrong contrast
_SMOOTHED_NOISE = 0.1  # of the mean: weak enough beside the noise that will be added


class StandardChart:
    """The measured standards, or without any a modelled colour chart."""

    def __init__(
        self,
        sensor: SensorModel,
        standards: list[Standard],
        white_balance: Triple | None,
        noise: str,
    ) -> None:
        self.standards, self.noise = standards, noise
        self._sensor = sensor
        self._white_balance = sensor.camera.white_balance or white_balance
        self._sources = [
            each.source.subsample(TILES)
            for each in standards
            if each.electrons > _CLEAR_ERRORS * each.error_e
        ]

    def histogram(
        self, sensor: SensorState, expo_dn: float, seed: int, times: float = 1.0
    ) -> Array:
        """Of the standard at `times` the mean `expo_dn`, seen as a frame of that mean is."""
        wanted_dn = times * expo_dn
        reaching = (s for s in self._sources if wanted_dn <= s.max_scale(sensor) * s.image.expo_dn)
        source = next(reaching, None) or self._noiseless
        recipe = Recipe(sensor.without_drift(), wanted_dn / source.image.expo_dn, seed, self.noise)
        return self.histogram_of(synthesise(recipe, source).image, sensor, expo_dn)

    def histogram_of(self, image: SensorImage, sensor: SensorState, expo_dn: float) -> Array:
        """Of any image, seen as the standard is."""
        return luma_histogram(image, sensor, expo_dn, self._white_balance)

    @cached_property
    def _noiseless(self) -> Source:
        """For levels that no standard can be darkened to."""
        sensor, camera = self._sensor.calibrated[0], self._sensor.camera
        if self.standards:
            best = max(self.standards, key=lambda each: each.electrons / each.error_e).source.image
            return noiseless_source(_smoothed(best), best.window, sensor).subsample(TILES)
        window = sensor.usable_area.subsampled(TILES)
        to_camera = camera_from_srgb(self._white_balance, camera.color_matrix)
        colours = chart_reflectance(window.width, window.height) @ to_camera.T
        return noiseless_source(mosaic_of(colours, camera.pattern), window, sensor)


def _smoothed(image: SensorImage) -> Array:
    """The signal in DN, averaged over as many pixels as it takes to make its noise weak."""
    sensor, period, signal = image.sensor, image.sensor.period, image.unclipped_signal()
    mean = max(image.expo_dn, 1e-9)
    sigma = math.sqrt(sensor.read_variance_dn2 + sensor.gain_dn_per_e * mean)
    patch_side = min(signal.shape) // period // 4  # a chart is four patches high
    side = max(min(int(sigma / (_SMOOTHED_NOISE * mean)), patch_side), 1)
    for y, x in np.ndindex(period, period):
        signal[y::period, x::period] = cv2.blur(signal[y::period, x::period], (side, side))
    return signal
