"""A mosaic as training and verification read it: with its tags, and with its sensor if known."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import shift_cfa, shift_tile, tile_over
from sied_synth.frames.frame import Frame
from sied_synth.frames.isp import IspSettings, grey_world
from sied_synth.frames.window import Window
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.model import with_measured_black
from sied_synth.sensor.profile import Profile
from sied_synth.sensor.state import SensorState


@dataclass(frozen=True, eq=False)
class Capture:
    tags: Frame
    """The frame that this is, or is a crop of. Its black is set, and its mosaic is blank."""
    values: Array
    """(H, W) in the sensor's DN."""
    window: Window
    sensor: SensorState | None
    """With the effects that are really in the values. None without a profile."""
    added_variance_dn2: float = 0.0
    """From a layout that rescales."""

    @classmethod
    def of(cls, frame: Frame, profile: Profile | None) -> "Capture":
        """A real frame. Where it states no colours, they are the camera's or are estimated."""
        sensor = None
        if profile:
            profile.camera.check(frame, "Give that camera's profile as --profile.")
            sensor = profile.sensor.state_of(frame)
            frame = replace(
                with_measured_black(frame, sensor),
                white_balance=frame.white_balance or profile.camera.white_balance,
                color_matrix=frame.color_matrix or profile.camera.color_matrix,
            )
        if frame.black_dn is None:
            raise InputError(
                f"{frame.name} states no black. Give --profile, or black_level in a sensor.toml."
            )
        balance = frame.white_balance or grey_world([frame])
        tags = replace(frame, mosaic=blank(frame.mosaic.shape), white_balance=balance)
        return cls(tags, frame.mosaic, frame.window, sensor)

    def crop(self, x: int, y: int, width: int, height: int) -> "Capture":
        values = self.values[y : y + height, x : x + width]
        return Capture(self.tags, values, self.window.crop(x, y, width, height), self.sensor)

    @cached_property
    def image(self) -> SensorImage:
        """Only for a capture whose sensor is known."""
        assert self.sensor
        return SensorImage(self.values, self.window, self.sensor)

    @property
    def isp(self) -> IspSettings:
        whole, sensor = replace(IspSettings.of(self.tags), window=self.window), self.sensor
        x, y = self.window.x - self.tags.origin[0], self.window.y - self.tags.origin[1]
        here = replace(
            whole, cfa=shift_cfa(whole.cfa, x, y), black_dn=shift_tile(whole.black_dn, x, y)
        )
        if not sensor:
            return here
        return replace(
            here,
            black_dn=self.window.in_phase(sensor.black_dn),
            white_dn=sensor.white_dn,
            saturation_dn=sensor.saturation_dn,
        )

    @property
    def span_dn(self) -> float:
        """From black to white."""
        if self.sensor:
            return self.sensor.span_dn
        return self.tags.white_dn - float(self.isp.black_dn.mean())

    def signal(self, unclipped: bool = False) -> Array:
        """(H, W) float32, with black at 0 and white at 1. A known fixed pattern is removed too.

        `unclipped` also undoes, on average, a known clipping of the shadows.
        """
        if self.sensor and unclipped:
            return self.image.unclipped_signal(1 / self.span_dn)
        if self.sensor:
            return self.image.signal(1 / self.span_dn)
        black = tile_over(self.isp.black_dn.astype(np.float32), self.values.shape)
        return np.asarray((self.values - black) / np.float32(self.span_dn))


def blank(shape: tuple[int, ...]) -> Array:
    """A mosaic that takes no memory."""
    return np.broadcast_to(np.uint16(0), shape)
