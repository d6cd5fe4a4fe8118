"""The sensor's state: all that it does to light at one ISO, as one immutable value."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sied_synth.compiled import Array
from sied_synth.sensor.dark_bank import DarkBank
from sied_synth.sensor.documents import Camera, IsoProfile
from sied_synth.sensor.rounding import ROUNDING_VARIANCE


class WeightedMap(NamedTuple):
    """`weight` times a float16 value for each pixel of the sensor."""

    values: Array
    weight: float


@dataclass(frozen=True, eq=False)
class SensorState:
    """Tiles are (p, p) from the sensor's corner. Sigmas are in DN, before the ADC rounds."""

    camera: Camera
    iso: int
    exposure_s: float | None
    gain_dn_per_e: float

    black_dn: Array
    """The mean of a dark's recorded values."""
    analog_black_dn: Array
    """The same before rounding, which is what the signal is added to."""
    white_dn: int
    saturation_dn: int

    pattern: tuple[WeightedMap, ...]
    """These add up to the fixed pattern: shading, hot pixels and all else that darks share."""
    fixed_sigma_dn: float

    pixel_sigma_dn: float
    row_sigma_dn: float
    column_sigma_dn: float
    tukey_lambda: float
    """The shape of the pixel noise: 0.14 is Gaussian, and less has heavier tails."""
    darks: DarkBank | None
    """Real noise to draw from. A trained model's copy of a profile has none."""
    offset_sigma_dn: float
    """How far a whole frame's mean strays from black."""
    dark_offsets_dn: Array
    """(darks, p, p): how far each real dark's did."""

    black_error_dn: float
    """This and the next two are standard errors of the calibration."""
    gain_error_share: float
    read_variance_error_dn2: float
    supported: bool = True
    """False where all this is only a guess from the nearest ISO. Noise is never made from it."""

    @property
    def period(self) -> int:
        return len(self.black_dn)

    @property
    def analog_variance_dn2(self) -> float:
        return self.pixel_sigma_dn**2 + self.row_sigma_dn**2 + self.column_sigma_dn**2

    @property
    def read_variance_dn2(self) -> float:
        """All temporal noise but shot noise, of a pixel that has light enough to dither it."""
        return self.analog_variance_dn2 + ROUNDING_VARIANCE

    @cached_property
    def mean_black_dn(self) -> float:
        return float(self.black_dn.sum() / self.black_dn.size)

    @property
    def span_dn(self) -> float:
        """From black to white."""
        return self.white_dn - self.mean_black_dn

    def with_black_shifted(self, shift_dn: Array | float) -> "SensorState":
        return replace(self, analog_black_dn=self.analog_black_dn + shift_dn)

    def uniform(self) -> "SensorState":
        """A textbook sensor with the same figures: all its pixels are alike."""
        return replace(self, pattern=(), darks=None)

    def on_plain_black(self, black_dn: Array) -> "SensorState":
        """For a picture that has none of this sensor's pattern, and lies on another black."""
        return replace(self, black_dn=black_dn, analog_black_dn=black_dn, pattern=())


@dataclass(frozen=True)
class IsoArrays:
    """What a profile stores for one ISO besides its figures, in DN before rounding."""

    fixed: Array
    """(H, W) float16: the fixed pattern, without black."""
    pixels: Array | None = None
    """This and the next two are the arrays of a `DarkBank`."""
    rows: Array | None = None
    columns: Array | None = None


def calibrated_state(camera: Camera, entry: IsoProfile, arrays: IsoArrays) -> SensorState:
    """The state at a calibrated ISO. Its gain is NaN until one has been measured."""
    tile, analog = (len(camera.pattern),) * 2, entry.analog
    darks = None
    if arrays.pixels is not None and arrays.rows is not None and arrays.columns is not None:
        darks = DarkBank(arrays.pixels, arrays.rows, arrays.columns, analog.pixel_sigma_dn)
    # An interval of 95% is four standard errors wide.
    least_gain, most_gain = entry.gain_ci or (1, 1)
    least_read, most_read = entry.read_sigma_ci
    return SensorState(
        camera=camera,
        iso=entry.iso,
        exposure_s=entry.exposure_s,
        gain_dn_per_e=entry.gain_dn_per_e or math.nan,
        black_dn=np.reshape(entry.black_dn, tile),
        analog_black_dn=np.reshape(analog.black_dn, tile),
        white_dn=camera.white_dn,
        saturation_dn=entry.saturation_dn,
        pattern=(WeightedMap(arrays.fixed, 1.0),),
        fixed_sigma_dn=entry.fixed_sigma_dn,
        pixel_sigma_dn=analog.pixel_sigma_dn,
        row_sigma_dn=analog.row_sigma_dn,
        column_sigma_dn=analog.column_sigma_dn,
        tukey_lambda=entry.tukey_lambda,
        darks=darks,
        offset_sigma_dn=entry.offset_sigma_dn,
        dark_offsets_dn=np.reshape(entry.colour_bias_dn, (-1, *tile)),
        black_error_dn=entry.offset_sigma_dn / math.sqrt(entry.darks),
        gain_error_share=(most_gain - least_gain) / (most_gain + least_gain) / 2,
        read_variance_error_dn2=(most_read**2 - least_read**2) / 4,
    )
