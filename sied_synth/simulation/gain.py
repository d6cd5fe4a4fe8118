"""Traits of the gain: how it is split between amplifier and processor, and how it varies."""

import math
from dataclasses import dataclass

import numpy as np

from sied_synth.compiled import Array
from sied_synth.simulation.checks import as_tuple, check_number, check_positive, check_whole
from sied_synth.simulation.stages import Levels, PixelGrid, Readout, Trait, multiply_signal


@dataclass(frozen=True)
class ThirdStops(Trait):
    """The amplifier has whole stops only, and the ISOs between are scaled digitally, as by Canon.

    ISO 125 is ISO 100 times 1.25, which leaves every fifth value empty. ISO 160 is ISO 200 times
    0.8, which fills every fourth value twice and saturates early.
    """

    def analog_iso(self, iso: float) -> float:
        whole_stops = round(math.log2(iso / 100))
        return 100 * 2.0**whole_stops


@dataclass(frozen=True)
class DigitalGain(Trait):
    """The amplifier stops at some ISO. One stop higher, values lie 2 apart, and then 4."""

    above_iso: int = 1600

    def __post_init__(self) -> None:
        check_whole("DigitalGain.above_iso", self.above_iso, low=1)

    def analog_iso(self, iso: float) -> float:
        return min(iso, self.above_iso)


@dataclass(frozen=True)
class BentCurve(Trait):
    """The amplifier's gain falls as the signal rises, so the transfer curve is not a line.

    The curve's slope starts at the camera's gain, and decays exponentially to `bright_slope`
    times that. `knee_share` is the decay's length, as a share of the range from black to white.
    """

    bright_slope: float = 0.76
    knee_share: float = 0.15

    def __post_init__(self) -> None:
        check_positive("BentCurve.bright_slope", self.bright_slope)
        check_positive("BentCurve.knee_share", self.knee_share)

    def bend(self, signal_dn: Array, levels: Levels) -> Array:
        knee_dn = self.knee_share * (levels.stated_white_dn - levels.stated_black_dn)
        extra_dn = (1 - self.bright_slope) * knee_dn * (1 - np.exp(-signal_dn / knee_dn))
        return np.asarray(self.bright_slope * signal_dn + extra_dn)


@dataclass(frozen=True)
class ColourScaling(Trait):
    """Red and blue are multiplied after conversion, as by Nikon. That leaves gaps in them."""

    red: float = 1.12
    blue: float = 1.14

    def __post_init__(self) -> None:
        check_positive("ColourScaling.red", self.red)
        check_positive("ColourScaling.blue", self.blue)

    def process(self, values_dn: Array, readout: Readout) -> Array:
        factor = readout.grid.by_colour(self.red, 1.0, self.blue)
        return multiply_signal(values_dn, factor, readout.levels)


@dataclass(frozen=True)
class LensShading(Trait):
    """The lens darkens the corners, and the camera brightens them again in the RAW file.

    An even light then gives an even frame, but the corners hold fewer electrons and more gain.
    """

    corner_gains: tuple[float, float, float] = (1.7, 1.5, 1.6)
    """For red, green and blue. From 1 in the centre, each grows as the distance squared."""
    rounds_first: bool = True
    """Whether it multiplies whole values, which leaves each pixel with gaps of its own."""

    def __post_init__(self) -> None:
        for gain in as_tuple("LensShading.corner_gains", self.corner_gains, length=3):
            check_number("A corner gain of LensShading", gain, low=1)

    def gain_map(self, grid: PixelGrid) -> Array:
        """(H, W): the factor by which the lens dims each pixel, and the camera brightens it."""
        y = np.arange(grid.height)[:, None] - (grid.height - 1) / 2
        x = np.arange(grid.width) - (grid.width - 1) / 2
        distance_squared = x**2 + y**2
        corner_gain = grid.by_colour(*self.corner_gains)
        return np.asarray(1 + (corner_gain - 1) * distance_squared / distance_squared[0, 0])

    def transmit(self, light_e: Array, grid: PixelGrid) -> Array:
        return np.asarray(light_e / self.gain_map(grid))

    def scale(self, analog_dn: Array, grid: PixelGrid, levels: Levels) -> Array:
        if self.rounds_first:
            return analog_dn
        black_dn = levels.stated_black_dn
        return np.asarray(black_dn + (analog_dn - black_dn) * self.gain_map(grid))

    def process(self, values_dn: Array, readout: Readout) -> Array:
        if not self.rounds_first:
            return values_dn
        return multiply_signal(values_dn, self.gain_map(readout.grid), readout.levels)
