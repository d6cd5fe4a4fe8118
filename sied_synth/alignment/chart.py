"""The standard at any level and ISO, made by the pipeline that makes the samples."""

from functools import cached_property

import cv2
import numpy as np

from sied_synth.alignment.histogram import TILES, Viewer, kl_divergence
from sied_synth.alignment.standards import Standard
from sied_synth.compiled import Array
from sied_synth.frames.cfa import mosaic_of
from sied_synth.frames.chart import chart_reflectance
from sied_synth.frames.colour import camera_from_srgb
from sied_synth.frames.frame import Frame, Triple
from sied_synth.noise.darken import Darkener
from sied_synth.noise.profile import NoiseModel, Profile
from sied_synth.noise.sensor import Sensor, sensor_at
from sied_synth.noise.source import Source, clean_source


class Chart:
    """The measured standards, or without any a modelled colour chart."""

    def __init__(
        self,
        profile: Profile,
        standards: list[Standard],
        white_balance: Triple | None,
        noise: NoiseModel,
    ) -> None:
        self.profile, self.noise = profile, noise
        self.white_balance = profile.camera.white_balance or white_balance
        self._measured = standards
        # Scaling by a mean that is mostly error would give the wrong contrast.
        self._sources = [
            each.source.thinned(TILES) for each in standards if each.electrons > 30 * each.error_e
        ]

    def viewer(self, sensor: Sensor, electrons: float) -> Viewer:
        level_dn, matrix = electrons * sensor.gain_dn_per_e, self.profile.camera.color_matrix
        return Viewer(sensor, level_dn, self.white_balance, matrix)

    def counts(self, viewer: Viewer, seed: int, times: float = 1.0) -> Array:
        """The Y histogram of the standard at `times` the viewer's level."""
        target, level_dn = viewer.sensor, times * viewer.level_dn
        fitting = (s for s in self._sources if level_dn <= s.max_scale(target) * s.expo_dn)
        source = next(fitting, None) or self._noiseless
        darkener = Darkener(source, target, self.noise)
        return viewer.counts(darkener.run(level_dn / source.expo_dn, seed))

    def kl_same_scene(self, electrons: float) -> float | None:
        """A brighter standard, darkened to a darker one's mean, against that real frame.

        The darker one is the nearest to `electrons`. None without two such levels.
        """
        darker = (each for each in self._measured if each.source.sensor.served)
        for real in sorted(
            darker, key=lambda s: abs(np.log(max(s.electrons, s.error_e) / electrons))
        ):
            target, level_dn = real.source.sensor, max(real.source.expo_dn, 0)
            # The brightest brings the least noise of its own, and so tests ours the hardest.
            for bright in reversed(self._measured):
                source, clear = bright.source, bright.electrons > 10 * bright.error_e
                brighter = clear and bright.electrons > 1.5 * real.electrons and bright is not real
                if brighter and level_dn <= source.max_scale(target) * source.expo_dn:
                    made = Darkener(source, target, self.noise).run(level_dn / source.expo_dn, 0)
                    viewer = self.viewer(target, level_dn / target.gain_dn_per_e)
                    return kl_divergence(viewer.counts(made), viewer.counts(real.frame))
        return None

    @cached_property
    def _noiseless(self) -> Source:
        """For levels that no standard can be darkened to."""
        sensor = sensor_at(self.profile, self.profile.isos[0].iso)
        if self._measured:
            brightest = max(self._measured, key=lambda each: each.electrons / each.error_e).source
            return clean_source(brightest.frame, _smoothed(brightest), sensor).thinned(TILES)
        camera = self.profile.camera
        size = camera.width, camera.height
        blank = np.broadcast_to(np.uint16(0), size[::-1])
        frame = Frame(blank, camera.pattern, camera.white_dn).thin(TILES)
        to_camera = camera_from_srgb(self.white_balance, camera.color_matrix)
        return clean_source(
            frame, mosaic_of(chart_reflectance(*frame.size) @ to_camera.T, frame.cfa), sensor
        )


def _smoothed(source: Source) -> Array:
    """The signal in DN, averaged over as many pixels as it takes to reach a tenth of the mean."""
    frame, sensor, period = source.frame, source.sensor, source.frame.period
    signal = sensor.signal(frame)
    mean = max(source.expo_dn, 1e-9)
    noise = np.sqrt(sensor.read_variance_dn2 + sensor.gain_dn_per_e * mean)
    side = int(np.clip(10 * noise / mean, 1, min(frame.size) // period // 4))
    for y, x in np.ndindex(period, period):
        signal[y::period, x::period] = cv2.blur(signal[y::period, x::period], (side, side))
    return np.asarray(signal)
