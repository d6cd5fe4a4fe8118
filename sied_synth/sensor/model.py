"""The sensor at any ISO, and why some ISOs are refused.

Noise is made only at a *supported* ISO: one that was calibrated, or one between two calibrated
ISOs. Two kinds of ISO are refused, because their noise can't be inferred:

- those below the lowest or above the highest calibrated ISO;
- those in an `UnsupportedRange`, where the sensor may switch its conversion gain. Read noise jumps
  at such a switch, and nothing says on which side of it an ISO lies.
  `calibration/switches.py` finds these ranges.

A frame that is only read, such as a scene, may have any ISO. Its state is then a guess.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sied_synth.errors import InputError
from sied_synth.frames.cfa import shift_tile, tile_means
from sied_synth.frames.frame import Frame
from sied_synth.sensor.documents import Camera, UnsupportedRange
from sied_synth.sensor.interpolation import guessed_state, interpolated_state
from sied_synth.sensor.state import SensorState

IsoRange = tuple[int, int]
"""Both ends are included."""

_BLACK_STEP_DN = 8  # black wanders by a few DN over ISO, and cameras that step it do so by far more


@dataclass(frozen=True, eq=False)
class SensorModel:
    calibrated: Sequence[SensorState]
    """By rising ISO."""
    unsupported: Sequence[UnsupportedRange] = ()

    @property
    def camera(self) -> Camera:
        return self.calibrated[0].camera

    @cached_property
    def iso_ranges(self) -> list[IsoRange]:
        return supported_ranges([state.iso for state in self.calibrated], self.unsupported)

    def state_at(self, iso: int) -> SensorState:
        """The state to make noise with. Raises InputError unless the ISO is supported."""
        state = self.state_near(iso)
        if not state.supported:
            raise self.refusal(iso)
        return state

    def state_near(self, iso: int) -> SensorState:
        """As `state_at`, with a guess in place of a refusal."""
        nearest = min(self.calibrated, key=lambda state: abs(math.log(state.iso / iso)))
        if nearest.iso == iso:
            return nearest
        for low, high in self.iso_ranges:
            if low < iso < high:
                alike = [state for state in self.calibrated if low <= state.iso <= high]
                return interpolated_state(alike, nearest, iso)
        return guessed_state(nearest, iso)

    def state_of(self, frame: Frame) -> SensorState:
        """The state in which the sensor took a frame. Raises InputError for another camera's."""
        self.camera.check(frame)
        state = self.state_near(frame.need_iso())
        if state.supported or frame.black_dn is None:
            return state
        stated = tile_means(frame.black_dn, frame.period)
        stated = shift_tile(stated, -frame.origin[0], -frame.origin[1])
        if not stated.any() or abs(stated - state.black_dn).max() < _BLACK_STEP_DN:
            return state
        return state.on_plain_black(stated)

    def refusal(self, wanted: object) -> InputError:
        return InputError(
            f"The profile doesn't cover ISO {wanted}: it supports ISO "
            f"{describe_ranges(self.iso_ranges)}. Choose one of those, or shoot darks at "
            f"ISO {wanted} and calibrate again."
        )


def supported_ranges(
    isos: Sequence[int], unsupported: Sequence[UnsupportedRange]
) -> list[IsoRange]:
    """Join neighbouring calibrated ISOs into ranges, except across an unsupported range."""
    starts_a_range = {isos[0], *(each.above for each in unsupported)}
    ranges: list[IsoRange] = []
    for iso in isos:
        low = iso if iso in starts_a_range else ranges.pop()[0]
        ranges.append((low, iso))
    return ranges


def describe_ranges(ranges: Sequence[IsoRange]) -> str:
    return ", ".join(f"{low}-{high}" if low < high else str(low) for low, high in ranges)


def with_measured_black(frame: Frame, state: SensorState) -> Frame:
    """The frame with the measured black in place of the one that it states."""
    return replace(frame, black_dn=frame.window.in_phase(state.black_dn))
