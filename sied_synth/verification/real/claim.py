"""What a dataset claims to be like, and which real frames can speak to that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from sied_synth.sensor.dark_current import SAME_TIME_RATIO
from sied_synth.sensor.model import IsoRange, SensorModel
from sied_synth.verification.real.frames import RealFrame
from sied_synth.verification.real.judging import Term

ALL_TERMS: frozenset[Term] = frozenset(get_args(Term))
_DARK_CURRENT_TERMS: frozenset[Term] = frozenset(
    ["hot pixels", "dark signal", "tails", "classifier"]
)
_DARK_SHOT_TERMS: frozenset[Term] = frozenset(["read noise", "variance by region"])
_READOUT_S = 0.1  # a sensor gathers dark current for about this long even at no exposure
_SHORT_DARKS_S = 4.0  # in shorter darks, dark current adds little to an ordinary pixel's noise
_DIM_ELECTRONS = 1000.0  # up to here, a bent transfer curve has the slope of its dark end
_BRIGHTEST_PART = 10  # a picture's highlights are about this many times its mean


@dataclass(frozen=True)
class Claim:
    """Frames of these ISOs, this time and these levels are as the camera would record them."""

    iso_ranges: Sequence[IsoRange]
    exposure_s: float | None = None
    """None for the time of the darks."""
    electrons: tuple[float, float] | None = None
    """The lowest and the highest mean of a sample."""
    noise: str = "calibrated"
    knows_dark_current: bool = True

    @property
    def most_electrons(self) -> float:
        """Brighter real frames say little about the samples."""
        return max(_DIM_ELECTRONS, _BRIGHTEST_PART * (self.electrons or (0, 0))[1])

    def has_iso(self, iso: int) -> bool:
        return any(low <= iso <= high for low, high in self.iso_ranges)

    def has_time(self, exposure_s: float | None) -> bool:
        return _are_near(exposure_s, self.exposure_s)

    def can_be_passed_by(self, frame: RealFrame) -> bool:
        in_time = self.knows_dark_current or self.has_time(frame.exposure_s)
        return not frame.fitted and self.has_iso(frame.sensor.iso) and in_time

    def terms_for(self, frame: RealFrame, model: SensorModel) -> frozenset[Term]:
        """The comparisons that count. Darks show no gain, and flats are matched in every window."""
        blind = {"darks": {"gain"}, "flats": {"dark signal"}}.get(frame.kind, set())
        return self._shared_with_samples(frame, model) - blind

    def _shared_with_samples(self, frame: RealFrame, model: SensorModel) -> frozenset[Term]:
        """A frame unlike the samples may differ in ways that they don't. Its gain always counts."""
        sensor, seconds = frame.sensor, frame.exposure_s
        darks_s = model.state_at(sensor.iso).exposure_s
        wanted_s = darks_s if self.exposure_s is None else self.exposure_s
        shared: frozenset[Term] = frozenset(
            ["gain", "dark signal"] if sensor.dark_current and frame.kind == "darks" else ["gain"]
        )
        if any((seconds or 0) >= each.from_exposure_s for each in sensor.unmodelled):
            return frozenset()  # it is known to differ, and samples like it fail by that name
        if sensor.iso < model.lowest_advised_iso and not self.has_iso(sensor.iso):
            return frozenset()  # a second rounding there passes for a wrong gain
        # The map of dark current holds much of the noise of the few darks that it was fitted to.
        in_map = frame.kind == "darks" and frame.fitted and sensor.added_seconds > _SHORT_DARKS_S
        if in_map or not self.has_iso(sensor.iso):
            return shared
        if any(_are_near(seconds, other, _READOUT_S) for other in (wanted_s, darks_s)):
            return ALL_TERMS
        assert seconds is not None and darks_s is not None and wanted_s is not None
        if seconds > max(darks_s, wanted_s):
            return shared
        if model.dark_current:
            return ALL_TERMS
        return (
            ALL_TERMS
            - _DARK_CURRENT_TERMS
            - (_DARK_SHOT_TERMS if darks_s > _SHORT_DARKS_S else set())
        )


def _are_near(first_s: float | None, second_s: float | None, least_s: float = 0.0) -> bool:
    """A time that is not stated counts as the same everywhere."""
    if first_s is None or second_s is None:
        return True
    return max(first_s, second_s) <= SAME_TIME_RATIO * max(min(first_s, second_s), least_s)
