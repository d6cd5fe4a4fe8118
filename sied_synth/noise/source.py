"""A frame to darken, and how far it can be trusted to go."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.frame import Frame
from sied_synth.noise.kernel import POOLED_PIXELS
from sied_synth.noise.sensor import Sensor


@dataclass(frozen=True, eq=False)
class Source:
    """A frame to darken, with the sensor that took it."""

    frame: Frame
    sensor: Sensor
    clean: bool = False
    """True for a picture that has no noise or fixed pattern of this sensor."""
    known_expo_dn: float | None = None

    @cached_property
    def expo_dn(self) -> float:
        return self.known_expo_dn or self.sensor.expo_dn(self.frame)

    @property
    def expo_e(self) -> float:
        return self.expo_dn / self.sensor.gain_dn_per_e

    def thinned(self, tiles: int) -> "Source":
        return replace(self, frame=self.frame.thin(tiles))

    def max_scale(self, target: Sensor) -> float:
        """The largest scale at which this source's own noise fits inside the target's."""
        if self.clean:
            return math.inf
        own, per_dn = self.sensor, target.gain_dn_per_e / self.sensor.gain_dn_per_e
        read, room = own.read_variance_dn2, target.analog_variance_dn2
        if not own.served:
            # Its noise is a guess, so stay where three times as much would not matter.
            return min(0.05 * per_dn, math.sqrt(0.02 * room / (9 * read)))
        # Shot noise of a shadow that read noise hides is known only roughly: leave room for it.
        slack = target.gain_dn_per_e * math.sqrt(read / POOLED_PIXELS)
        square = read - slack / per_dn  # read s^2 + slack s (1 - s / per_dn) = room
        root = math.sqrt(max(slack**2 + 4 * square * room, 0))
        by_read = 2 * room / (slack + root)
        floor = 0.1 * target.pixel_sigma_dn**2 / self.frame.sensor_size[0]  # too weak to measure
        by_row = math.sqrt((target.row_sigma_dn**2 + floor) / max(own.row_sigma_dn**2, 1e-30))
        return min(per_dn, by_read, by_row)


def clean_source(frame: Frame, light: Array, sensor: Sensor) -> Source:
    """A noiseless source in `frame`'s place, from an (H, W) picture in any linear unit."""
    light = light.clip(0)
    mosaic = np.rint(light * (65535 / max(light.max(), 1e-30))).astype(np.uint16)
    plain = sensor.without_pattern(np.zeros_like(sensor.black_dn))
    return Source(replace(frame, mosaic=mosaic), plain, clean=True)
