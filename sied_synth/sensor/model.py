"""The sensor at any ISO, and why some ISOs are refused.

Noise is made only at a *supported* ISO: one that was calibrated, or one between two calibrated
ISOs. Two kinds of ISO are refused, because their noise can't be inferred:

- those below the lowest or above the highest calibrated ISO;
- those in an `UnsupportedRange`. Something jumps between its two ends: the conversion gain, black
  or white, or the values that the camera emits. Nothing says on which side of the jump an ISO
  lies. `calibration/switches.py` finds these ranges.

A frame that is only read, such as a scene, may have any ISO. Its state is then a guess.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import shift_tile, tile_means
from sied_synth.frames.frame import Frame
from sied_synth.sensor.documents import Camera, UnsupportedRange
from sied_synth.sensor.effects import DarkCurrentFit
from sied_synth.sensor.interpolation import exposed_state, guessed_state, interpolated_state
from sied_synth.sensor.state import SensorState

IsoRange = tuple[int, int]
"""Both ends are included."""

BLACK_STEP_DN = 8
"""Black wanders by a few DN over ISO, and cameras that step it do so by far more."""
SAME_WHITE_SHARE = 0.02
"""Some files state a white that moves a little from shot to shot. Steps over ISO are over 10%."""
_OTHER_BIT_DEPTH = 2.5  # white can halve at an extended ISO, and two more bits multiply it by 4


@dataclass(frozen=True, eq=False)
class SensorModel:
    calibrated: Sequence[SensorState]
    """By rising ISO."""
    unsupported: Sequence[UnsupportedRange] = ()
    dark_current: DarkCurrentFit | None = None
    """None where the darks were all of one time."""
    lowest_advised_iso: int = 0
    """Lower ISOs are supported, but may be modelled less well, so they are not drawn by default."""

    @property
    def camera(self) -> Camera:
        return self.calibrated[0].camera

    @cached_property
    def iso_ranges(self) -> list[IsoRange]:
        return supported_ranges([state.iso for state in self.calibrated], self.unsupported)

    @property
    def advised_ranges(self) -> list[IsoRange]:
        least = self.lowest_advised_iso
        return [(max(a, least), b) for a, b in self.iso_ranges if b >= least] or self.iso_ranges

    def state_at(
        self, iso: int, exposure_s: float | None = None, temperature_c: float | None = None
    ) -> SensorState:
        """The state to make noise with. Raises InputError unless the ISO is supported.

        The time and the temperature default to the darks'.
        """
        state = self._supported_state(iso)
        if not state:
            raise self.refusal(iso)
        return exposed_state(state, exposure_s, temperature_c)

    def state_of(self, frame: Frame) -> SensorState:
        """The state in which the sensor took a frame. Raises InputError for another camera's."""
        self.camera.check(frame)
        iso, black = frame.need_iso(), None
        if frame.black_dn is not None and frame.black_dn.any():
            black = tile_means(frame.black_dn, frame.period)
            black = shift_tile(black, -frame.origin[0], -frame.origin[1])
        whites = [state.white_dn for state in self.calibrated]
        if not min(whites) / _OTHER_BIT_DEPTH < frame.white_dn < max(whites) * _OTHER_BIT_DEPTH:
            raise InputError(
                f"{frame.name} is from another camera or bit depth than the profile's: its white "
                f"is {frame.white_dn}, not {whites[0]}. Calibrate that camera in that mode."
            )
        return self.state_with_levels(
            iso, black, frame.white_dn, frame.exposure_s, frame.temperature_c
        )

    def state_with_levels(
        self,
        iso: int,
        black_dn: Array | None,
        white_dn: int,
        exposure_s: float | None,
        temperature_c: float | None,
    ) -> SensorState:
        """The state of a capture that states these levels. It is a guess at an unsupported ISO."""
        state = self._supported_state(iso)
        if not (state and _has_levels(state, black_dn, white_dn, calibrated_iso=True)):
            # The file's own levels say which side of a step it is on.
            alike = [each for each in self.calibrated if _has_levels(each, black_dn, white_dn)]
            state = guessed_state(_nearest(alike or self.calibrated, iso), iso)
            if not alike:
                return state.on_plain_black(
                    state.black_dn if black_dn is None else black_dn, white_dn
                )
        return exposed_state(state, exposure_s, temperature_c)

    def gain_near(self, iso: int) -> float:
        """At any ISO, in proportion to the nearest calibrated one's."""
        nearest = _nearest(self.calibrated, iso)
        return nearest.gain_dn_per_e * iso / nearest.iso

    def _supported_state(self, iso: int) -> SensorState | None:
        nearest = _nearest(self.calibrated, iso)
        if nearest.iso == iso:
            return nearest
        for low, high in self.iso_ranges:
            if low < iso < high:
                alike = [state for state in self.calibrated if low <= state.iso <= high]
                return interpolated_state(alike, nearest, iso)
        return None

    def refusal(self, wanted: object) -> InputError:
        return InputError(
            f"The profile doesn't cover ISO {wanted}: it supports ISO "
            f"{describe_ranges(self.iso_ranges)}. Choose one of those, or shoot darks at "
            f"ISO {wanted} and calibrate again."
        )


def _nearest(states: Sequence[SensorState], iso: int) -> SensorState:
    return min(states, key=lambda state: abs(math.log(state.iso / iso)))


def _has_levels(
    state: SensorState, black_dn: Array | None, white_dn: int, calibrated_iso: bool = False
) -> bool:
    """Whether a file that states these levels was read out as this state's darks were."""
    if abs(white_dn / state.white_dn - 1) > SAME_WHITE_SHARE:
        return False
    if black_dn is None or (calibrated_iso and state.stated_black_dn is None):
        return True
    # Our own files state the measured black, and a camera's state the one that its darks did.
    known = state.mean_black_dn, state.stated_black_dn or state.mean_black_dn
    return min(abs(float(black_dn.mean()) - level) for level in known) < BLACK_STEP_DN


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
