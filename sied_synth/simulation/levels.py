"""Traits of the black and white levels."""

from dataclasses import dataclass, replace

import numpy as np

from sied_synth.compiled import Array
from sied_synth.simulation.checks import as_tuple, check_number, check_positive, check_whole
from sied_synth.simulation.stages import Levels, Readout, Trait


@dataclass(frozen=True)
class LevelSteps(Trait):
    """Black and white jump at certain ISOs, and each file states its own, as on most Canons."""

    steps: tuple[tuple[int, int, int], ...] = ((320, 2048, 14338),)
    """Each is (first ISO, black in DN, white in DN). Lower ISOs keep the camera's own levels."""

    def __post_init__(self) -> None:
        for step in as_tuple("LevelSteps.steps", self.steps):
            for value in as_tuple("A step of LevelSteps", step, length=3):
                check_whole(f"A value of the level step {step}", value)

    def levels(self, levels: Levels, iso: int) -> Levels:
        for first_iso, black_dn, white_dn in sorted(self.steps):
            if iso >= first_iso:
                levels = Levels(black_dn, white_dn, float(black_dn), white_dn)
        return levels


@dataclass(frozen=True)
class EarlySaturation(Trait):
    """The sensor saturates below the white level that its files state."""

    below_white_dn: int = 238

    def __post_init__(self) -> None:
        check_whole("EarlySaturation.below_white_dn", self.below_white_dn)

    def levels(self, levels: Levels, iso: int) -> Levels:
        return replace(levels, saturation_dn=levels.stated_white_dn - self.below_white_dn)


@dataclass(frozen=True)
class BlackSawtooth(Trait):
    """The real black is a fraction of a DN off the stated one, by a sawtooth over ISO.

    The amplifier's offset grows with its gain, and the camera can cancel it only in whole steps.
    So what is left falls from `+peak_dn` to `-peak_dn`, and jumps back every `tooth_iso`.
    """

    peak_dn: float = 0.45
    tooth_iso: float = 9000.0

    def __post_init__(self) -> None:
        check_number("BlackSawtooth.peak_dn", self.peak_dn)
        check_positive("BlackSawtooth.tooth_iso", self.tooth_iso)

    def levels(self, levels: Levels, iso: int) -> Levels:
        along_tooth = iso / self.tooth_iso % 1
        return replace(levels, black_dn=levels.black_dn + self.peak_dn * (1 - 2 * along_tooth))


@dataclass(frozen=True)
class ClipAtBlack(Trait):
    """Values under black are raised to it, so half of a dark frame's noise is lost.

    Clipping at 0 needs no trait: every camera does it, and it shows where `black_dn` is small.
    """

    def process(self, values_dn: Array, readout: Readout) -> Array:
        return np.asarray(np.maximum(values_dn, readout.levels.stated_black_dn))
