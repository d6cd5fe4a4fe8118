"""Pixel values together with the sensor that made them, from which their light is measured."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import tile_means
from sied_synth.frames.frame import Frame
from sied_synth.frames.window import Window
from sied_synth.sensor import planes
from sied_synth.sensor.state import SensorState


@dataclass(frozen=True, eq=False)
class SensorImage:
    """A frame, a crop of one, or a subsample of one."""

    values: Array
    """(H, W) DN, black included."""
    window: Window
    sensor: SensorState
    known_expo_dn: float | None = None
    """Saves measuring it again."""

    @classmethod
    def of(cls, frame: Frame, sensor: SensorState) -> "SensorImage":
        return cls(frame.mosaic, frame.window, sensor)

    def crop(self, x: int, y: int, width: int, height: int) -> "SensorImage":
        values = self.values[y : y + height, x : x + width]
        return SensorImage(values, self.window.crop(x, y, *values.shape[::-1]), self.sensor)

    def subsample(self, tiles: int) -> "SensorImage":
        return SensorImage(*self.window.subsample(self.values, tiles), self.sensor)

    def signal(self, scale: float = 1.0) -> Array:
        """(H, W) float32: `scale` times the DN above black and the pattern. Negatives are kept."""
        out = np.empty(self.values.shape, np.float32)
        planes.subtract_dark_level(
            planes.plane(self.values),
            planes.tile_rows(self.sensor.analog_black_dn, self.window),
            planes.pattern_planes(self.sensor.pattern, self.window),
            np.float32(scale),
            out,
        )
        return out

    @cached_property
    def expo_dn(self) -> float:
        """The paper's Expo: the mean signal over whole CFA tiles."""
        if self.known_expo_dn is not None:
            return self.known_expo_dn
        sensor, window = self.sensor, self.window
        level = tile_means(self.values, sensor.period).mean() - sensor.analog_black_dn.mean()
        if window.shape != (sensor.camera.height, sensor.camera.width):  # where its mean is 0
            for part in sensor.pattern:
                level -= planes.pattern_mean(planes.plane_under(window, part), window.shape)
        return float(level)

    @property
    def expo_e(self) -> float:
        return self.expo_dn / self.sensor.gain_dn_per_e

    @property
    def expo_error_dn(self) -> float:
        """The standard error of `expo_dn` for a dim real frame, which has an offset of its own."""
        sensor, (height, width) = self.sensor, self.values.shape
        black = sensor.offset_sigma_dn**2 + sensor.black_error_dn**2
        lines = sensor.row_sigma_dn**2 / height + sensor.column_sigma_dn**2 / width
        return math.sqrt(black + lines + sensor.read_variance_dn2 / self.values.size)
