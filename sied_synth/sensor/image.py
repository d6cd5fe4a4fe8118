"""Pixel values together with the sensor that made them, from which their light is measured."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import Cfa, shift_cfa, tile_means
from sied_synth.frames.fields import Triple
from sied_synth.frames.frame import Frame
from sied_synth.frames.lamps import seen_saturation_dn
from sied_synth.frames.window import Window
from sied_synth.sensor import clipping, planes
from sied_synth.sensor.state import SensorState

_LIFT_PIXELS = 500_000  # enough for the mean of what clipping adds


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

    def usable_box(self) -> tuple[int, int, int, int]:
        """(x, y, width, height) in this image of the part inside the sensor's junk borders."""
        own, area = self.window, self.sensor.usable_area
        x, y = max(area.x - own.x, 0), max(area.y - own.y, 0)
        width = min(area.x + area.width - own.x, own.width) - x
        height = min(area.y + area.height - own.y, own.height) - y
        if min(width, height) < own.period:
            raise InputError(f"The crop at ({own.x}, {own.y}) lies in the sensor's junk border.")
        return x, y, width, height

    def usable_part(self) -> "SensorImage":
        box = self.usable_box()
        return self if box[2:] == self.values.shape[::-1] else self.crop(*box)

    @property
    def cfa(self) -> Cfa:
        return shift_cfa(self.sensor.camera.pattern, self.window.x, self.window.y)

    @property
    def saturation_dn(self) -> float:
        """The sensor's, unless a lamp in this image shows that it clips lower."""
        sensor = self.sensor
        return seen_saturation_dn(self.values, self.cfa, sensor.mean_black_dn, sensor.saturation_dn)

    def signal(self, scale: float = 1.0) -> Array:
        """(H, W) float32: `scale` times the DN above black and the pattern. Negatives are kept."""
        out, sensor = np.empty(self.values.shape, np.float32), self.sensor
        planes.subtract_dark_level(
            planes.plane(self.values),
            planes.tile_rows(sensor.analog_black_dn, self.window),
            planes.planes_under(self.window, sensor.pattern, planes.PATTERN_PLANES),
            planes.plane_under(self.window, sensor.live_map),
            np.float32(scale),
            out,
        )
        return out

    def signal_at(self, rows: Array, columns: Array) -> Array:
        """As `signal`, for a few pixels alone."""
        sensor, window = self.sensor, self.window
        black = window.in_phase(sensor.analog_black_dn)
        signal = self.values[rows, columns] - black[rows % sensor.period, columns % sensor.period]
        for values, weight in sensor.pattern:
            signal -= weight * window.cut(values)[rows, columns].astype(float)
        if sensor.live_map is not None:
            signal *= window.cut(sensor.live_map)[rows, columns] != 0
        return np.asarray(signal)

    def unclipped_signal(self, scale: float = 1.0) -> Array:
        """As `signal`, with the mean that it would have if the camera didn't clip its shadows."""
        if not self.sensor.clips:
            return self.signal(scale)
        signal = self.signal()
        if (lift := clipping.lift_dn(self.values, signal, self.window, self.sensor)) is not None:
            signal -= lift
        return signal * np.float32(scale)

    @cached_property
    def clipping_lift_dn(self) -> float:
        """How much clipping has raised the mean."""
        if not self.sensor.clips:
            return 0.0
        few = self.subsample(_LIFT_PIXELS // self.sensor.period**2)
        lift = clipping.lift_dn(few.values, few.signal(), few.window, self.sensor)
        return 0.0 if lift is None else float(lift.mean(dtype=float))

    @cached_property
    def expo_dn(self) -> float:
        """The paper's Expo: the mean signal over whole CFA tiles."""
        if self.known_expo_dn is not None:
            return self.known_expo_dn
        sensor, window = self.sensor, self.window
        if sensor.live_map is not None:  # a dead pixel's value may be far from its stored one
            return float(tile_means(self.signal(), sensor.period).mean()) - self.clipping_lift_dn
        level = tile_means(self.values, sensor.period).mean() - sensor.analog_black_dn.mean()
        if window.shape == (sensor.camera.height, sensor.camera.width):
            level -= sensor.pattern_mean_dn
        else:
            for part in sensor.pattern:
                level -= planes.pattern_mean(planes.plane_under(window, *part), window.shape)
        return float(level) - self.clipping_lift_dn

    @property
    def expo_e(self) -> float:
        return self.expo_dn / self.sensor.gain_dn_per_e

    @property
    def expo_error_dn(self) -> float:
        """The standard error of `expo_dn` for a dim real frame, which has an offset of its own."""
        sensor, (height, width) = self.sensor, self.values.shape
        black = sensor.offset_sigma_dn**2 + sensor.black_error_dn**2
        lines = sensor.row_sigma_dn**2 / height + sensor.column_sigma_dn**2 / width
        clipped = (clipping.LIFT_ERROR * self.clipping_lift_dn) ** 2
        return math.sqrt(black + lines + clipped + sensor.read_variance_dn2 / self.values.size)


def frame_from(
    sensor: SensorState,
    mosaic: Array,
    white_balance: Triple | None,
    origin: tuple[int, int] = (0, 0),
) -> Frame:
    """Pixels that we made, tagged as if this sensor took them. `origin` is a CFA tile's corner."""
    camera = sensor.camera
    return Frame(
        mosaic,
        camera.pattern,
        sensor.white_dn,
        sensor.black_dn,
        iso=sensor.iso,
        white_balance=white_balance,
        color_matrix=camera.color_matrix,
        camera=camera.name,
        origin=origin,
        cropped_from=(camera.width, camera.height),
    )
