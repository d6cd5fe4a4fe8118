"""The sensor's state: all that it does to light at one ISO, time and temperature, as one value.

    light + dark current -> shot noise -> gain -> + read noise + fixed pattern -> readout -> file

A new effect is a field here. `calibration/` measures it, `effects.py` stores it,
`calibrated_state` fills it in, and `synthesis/forward.py` and its kernel apply it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.window import Window
from sied_synth.sensor.dark_bank import DarkBank
from sied_synth.sensor.dark_current import DarkCurrent
from sied_synth.sensor.documents import Camera
from sied_synth.sensor.effects import Unmodelled
from sied_synth.sensor.half_floats import from_halves
from sied_synth.sensor.readout import Readout, step_dn_of
from sied_synth.sensor.rounding import ROUNDING_VARIANCE


class WeightedMap(NamedTuple):
    """`weight` times a float16 value for each pixel of the sensor."""

    values: Array
    weight: float


class Departure(NamedTuple):
    """How a pixel's variance differs from the usual one: by a constant plus a sum of maps."""

    constant: float = 0.0
    maps: tuple[WeightedMap, ...] = ()

    def times(self, factor: float) -> "Departure":
        return Departure(self.constant * factor, scaled_maps(self.maps, factor))

    def plus(self, other: "Departure") -> "Departure":
        maps = {id(each.values): each for each in self.maps}
        for values, weight in other.maps:
            earlier = maps[id(values)].weight if id(values) in maps else 0
            maps[id(values)] = WeightedMap(values, earlier + weight)
        return Departure(self.constant + other.constant, tuple(maps.values()))


def scaled_maps(maps: tuple[WeightedMap, ...], factor: float) -> tuple[WeightedMap, ...]:
    return tuple(WeightedMap(values, weight * factor) for values, weight in maps)


@dataclass(frozen=True, eq=False)
class SensorState:
    """Tiles are (p, p) from the sensor's corner. Sigmas are in DN, before the ADC rounds."""

    camera: Camera
    iso: int
    exposure_s: float | None
    temperature_c: float | None

    # Gain
    gain_dn_per_e: float
    """The mean over the sensor, at the dark end of the transfer curve."""
    gain_map: Array | None
    """(H, W) float16: each pixel's gain over that mean."""
    filter_taps: tuple[tuple[int, int, float], ...]
    """(x, y, weight) of the neighbours that the camera mixes into a pixel, itself included."""

    # Levels and readout
    black_dn: Array
    """Of the sound pixels. Where the camera doesn't clip, it is their mean in a dark."""
    analog_black_dn: Array
    """The same before rounding, which is what the signal is added to."""
    stated_black_dn: float | None
    white_dn: int
    saturation_dn: int
    readout: Readout | None
    """None for a camera that emits every whole number."""

    # What every frame shares
    pattern: tuple[WeightedMap, ...]
    """These add up to the fixed pattern: shading, hot pixels, and the mean of the dark current."""
    pattern_mean_dn: float
    fixed_sigma_dn: float
    usable_area: Window
    """Inside any junk borders."""
    live_map: Array | None
    """(H, W) float16: 0 where a pixel is dead, and reads black plus the pattern in any light."""

    # Read noise
    pixel_sigma_dn: float
    noise_maps: tuple[WeightedMap, ...]
    """Each pixel's variance over `pixel_sigma_dn` squared is 1 + sum(weight x (map - 1))."""
    row_sigma_dn: float
    column_sigma_dn: float
    tukey_lambda: float
    """The shape of the pixel noise: 0.14 is Gaussian, and less has heavier tails."""
    darks: DarkBank | None
    """Real noise to draw from. A trained model's copy of a profile has none."""

    # Frame offset
    offset_sigma_dn: float
    """How far a whole frame's mean strays from black, for any reason."""
    drift_sigma_dn: float
    """The part of that which the noise of pixels, rows and columns doesn't explain."""
    dark_offsets_dn: Array
    """(darks, p, p): how far each real dark strayed."""

    # Dark current
    dark_current: DarkCurrent | None
    seconds_in_darks: float
    """The dark current that the darks hold, as `DarkCurrent.seconds` counts it."""
    added_seconds: float
    """How much more this exposure has. It is negative for one that is shorter than the darks'."""

    # How well all this is known
    black_error_dn: float
    """This and the next two are standard errors of the calibration."""
    gain_error_share: float
    read_variance_error_dn2: float
    unmodelled: tuple[Unmodelled, ...]
    supported: bool = True
    """False where all this is only a guess from the nearest ISO. Noise is never made from it."""

    @property
    def period(self) -> int:
        return len(self.black_dn)

    @cached_property
    def mean_black_dn(self) -> float:
        return float(self.black_dn.sum() / self.black_dn.size)

    @property
    def span_dn(self) -> float:
        """From black to white."""
        return self.white_dn - self.mean_black_dn

    @property
    def clips(self) -> bool:
        """Whether the lowest value cuts off a dark's noise."""
        return bool(self.readout and self.readout.summary.clipped_share)

    @property
    def filter_power(self) -> float:
        """The share of shot noise's variance that the filter leaves."""
        return sum(weight**2 for _, _, weight in self.filter_taps) or 1.0

    @property
    def step_dn(self) -> float:
        return step_dn_of(self.readout)

    @property
    def rounding_variance_dn2(self) -> float:
        return self.readout.summary.rounding_variance_dn2 if self.readout else ROUNDING_VARIANCE

    @property
    def analog_variance_dn2(self) -> float:
        """Of an ordinary pixel in the darks, before rounding."""
        return self.pixel_sigma_dn**2 + self.row_sigma_dn**2 + self.column_sigma_dn**2

    @property
    def read_variance_dn2(self) -> float:
        """All temporal noise but the light's, of an ordinary pixel that the light dithers."""
        mean_rate = self.dark_current.mean_e_per_s if self.dark_current else 0
        added = max(mean_rate * self._variance_per_rate, 0)
        return self.analog_variance_dn2 + self.rounding_variance_dn2 + added

    @property
    def _variance_per_rate(self) -> float:
        if not self.added_seconds:  # the gain may be unknown yet
            return 0.0
        return self.gain_dn_per_e**2 * self.filter_power * self.added_seconds

    def variance_departure(self, with_added_dark_current: bool = True) -> Departure:
        """Each pixel's variance less `read_variance_dn2`, in DN^2."""
        total_weight = sum(weight for _, weight in self.noise_maps)
        departure = Departure(-total_weight, self.noise_maps).times(self.pixel_sigma_dn**2)
        dark, per_rate = self.dark_current, self._variance_per_rate
        if dark and (per_rate < 0 or (per_rate and with_added_dark_current)):
            counted = max(dark.mean_e_per_s * per_rate, 0)
            return departure.plus(Departure(-counted, (WeightedMap(dark.rates_e_per_s, per_rate),)))
        return departure

    def dark_variance_dn2(self, window: Window) -> Array | float:
        """Each pixel's temporal variance without light, before rounding."""
        constant, maps = self.variance_departure()
        variance: Array | float = self.read_variance_dn2 - self.rounding_variance_dn2 + constant
        for values, weight in maps:
            variance = variance + from_halves(window.cut(values), weight)
        return np.maximum(variance, 0) if maps else variance

    def with_black_shifted(self, shift_dn: Array | float) -> "SensorState":
        return replace(self, analog_black_dn=self.analog_black_dn + shift_dn)

    def without_drift(self) -> "SensorState":
        return replace(self, drift_sigma_dn=0.0) if self.drift_sigma_dn else self

    def uniform(self) -> "SensorState":
        """A textbook sensor with the same figures and readout: all its pixels are alike."""
        return replace(
            self,
            gain_map=None,
            filter_taps=(),
            pattern=(),
            pattern_mean_dn=0.0,
            live_map=None,
            noise_maps=(),
            darks=None,
            drift_sigma_dn=0.0,
            dark_current=None,
            added_seconds=0.0,
        )

    def on_plain_black(self, black_dn: Array, white_dn: int | None = None) -> "SensorState":
        """For a picture that has none of this sensor's pattern, and lies on other levels."""
        same_white = white_dn in (None, self.white_dn)
        return replace(
            self,
            black_dn=black_dn,
            analog_black_dn=black_dn,
            white_dn=white_dn or self.white_dn,
            saturation_dn=self.saturation_dn if same_white else white_dn or 0,
            readout=None,
            pattern=(),
            pattern_mean_dn=0.0,
            live_map=None,
        )
