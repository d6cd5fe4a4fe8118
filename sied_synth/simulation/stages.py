"""The stages of a capture, at each of which a trait may depart from an ideal sensor."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import Cfa, colour_index, tile_over

ROOM_TEMPERATURE_C = 20.0


class Stream(IntEnum):
    """Each thing that is drawn from the camera's seed has random numbers of its own."""

    HOT_PIXELS = 1
    DARK_OFFSETS = 2
    SENSITIVITY = 3
    WORKSPACE = 4
    DARK_CURRENT = 5
    WARM_PIXELS = 6
    WARM_PIXEL_RATES = 7
    NOISY_PIXELS = 8
    STUCK_PIXELS = 9
    JUNK_COLUMNS = 12  # the tests draw their captures from 10 and 11


@dataclass(frozen=True)
class PixelGrid:
    """The sensor's pixels, and the seed that decides which of them are unusual."""

    height: int
    width: int
    cfa: Cfa
    seed: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def rng(self, stream: Stream) -> np.random.Generator:
        """The same random numbers at every call, for what never changes in a sensor."""
        return np.random.default_rng([self.seed, int(stream)])

    def scattered(self, share: float, stream: Stream) -> Array:
        """(H, W) bool: this share of the pixels, the same ones at every call."""
        chosen = np.zeros(self.height * self.width, bool)
        chosen[self.rng(stream).choice(chosen.size, round(share * chosen.size), False)] = True
        return chosen.reshape(self.shape)

    def by_colour(self, red: float, green: float, blue: float) -> Array:
        """(H, W): each pixel gets its colour's value. A monochrome pixel counts as green."""
        return tile_over(np.array([red, green, blue])[colour_index(self.cfa)], self.shape)


@dataclass(frozen=True)
class Levels:
    """Black and white at one ISO: as the file states them, and as they really are."""

    stated_black_dn: int
    stated_white_dn: int
    black_dn: float
    saturation_dn: int
    """The highest value that the analog-to-digital converter (ADC) gives."""


@dataclass(frozen=True)
class Readout:
    """What the camera's processor knows of the frame that it is working on."""

    grid: PixelGrid
    levels: Levels
    exposure_s: float


@dataclass(frozen=True)
class Trait:
    """One way in which real cameras depart from an ideal sensor.

    From `levels` on, the methods are the stages of a capture, in their physical order. Here each
    does what an ideal sensor does, and a trait overrides those at which it acts.
    """

    def check_fits(self, grid: PixelGrid, bit_depth: int) -> None:
        """Raise InputError if a camera of this size and bit depth can't have the trait."""

    def levels(self, levels: Levels, iso: int) -> Levels:
        """Black and white at this ISO."""
        return levels

    def analog_iso(self, iso: float) -> float:
        """The ISO that the amplifier is set to. Digital gain makes up the difference."""
        return iso

    def transmit(self, light_e: Array, grid: PixelGrid) -> Array:
        """The mean electrons that are left of `light_e` behind the lens."""
        return light_e

    def dark_current_e_per_s(self, grid: PixelGrid, temperature_c: float) -> Array | float:
        """The mean electrons that each pixel collects in a second without any light."""
        return 0.0

    def bend(self, signal_dn: Array, levels: Levels) -> Array:
        """What the amplifier puts out where a linear one would put out `signal_dn`."""
        return signal_dn

    def read_noise_factor(self, grid: PixelGrid) -> Array | float:
        """Each pixel's read noise sigma, over an ordinary pixel's."""
        return 1.0

    def scale(self, analog_dn: Array, grid: PixelGrid, levels: Levels) -> Array:
        """A gain on all that has been read, with more precision than the file will keep."""
        return analog_dn

    def adc_step_dn(self, bit_depth: int) -> int:
        """How far apart the ADC's values lie in a file of this bit depth."""
        return 1

    def process(self, values_dn: Array, readout: Readout) -> Array:
        """One digital step: (H, W) whole numbers in, whole numbers out, black included."""
        return values_dn


def round_half_up(values: Array) -> Array:
    """Round as integer hardware does, by adding a half and dropping the fraction."""
    return np.asarray(np.floor(values + 0.5))


def multiply_signal(values_dn: Array, factor: Array | float, levels: Levels) -> Array:
    """Multiply digitally what lies above or below black, and round. Black stays where it is."""
    black_dn = levels.stated_black_dn
    return black_dn + round_half_up((values_dn - black_dn) * factor)
