"""What is added to the light, as plain arrays and numbers.

A noise model gives `NoiseTerms`, which hold for every frame at one ISO. `draw_frame_terms` then
draws what is random in a single frame but is not random pixel by pixel, such as its row noise.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.scenes import Split
from sied_synth.frames.window import Window
from sied_synth.sensor.line_noise import LineSpectrum
from sied_synth.sensor.state import Departure, SensorState
from sied_synth.sensor.tukey import tukey_sigma


@dataclass(frozen=True, eq=False)
class NoiseTerms:
    sensor: SensorState
    """The effects that the model applies. Whoever removes a pattern removes this state's."""
    bank_sigma_dn: float = 0.0
    """Pixel noise is the sum of up to three kinds: the real darks', and the next two."""
    gaussian_sigma_dn: float = 0.0
    tukey_sigma_dn: float = 0.0
    offset_choices_dn: Array | None = None
    """(n, p, p). If given, one of these is added to each frame's black."""
    allows_for_source: bool = True
    """Whether the noise that a real source brings is taken off the noise that is added."""

    @property
    def pixel_variance_dn2(self) -> float:
        return self.bank_sigma_dn**2 + self.gaussian_sigma_dn**2 + self.tukey_sigma_dn**2


class Variances(NamedTuple):
    """Of the three parts of read noise, in DN^2."""

    pixel: float
    row: float
    column: float
    departure: Departure = Departure()
    """Of each pixel's variance from `pixel`."""


class BankNoise(NamedTuple):
    """Pixel (x, y) of a frame gets `weight` times the bank's (first_columns[y] + x, rows[y])."""

    pixels: Array
    """(darks, rows, columns) float16. Rows are counted through all darks, and columns wrap."""
    weight: float
    rows: Array
    first_columns: Array


@dataclass(frozen=True, eq=False)
class FrameTerms:
    """All that the forward model needs for one frame, besides the light."""

    sensor: SensorState
    window: Window
    offset_dn: Array
    """(p, p) from the sensor's corner: this frame's departure from black."""
    rows_dn: Array
    """(H,) float32."""
    columns_dn: Array
    """(W,) float32."""
    bank: BankNoise | None
    gaussian_sigma_dn: float
    tukey_scale_dn: float
    pixel_share: Departure
    """The share of those three's variance that each pixel gets."""


def draw_frame_terms(
    noise: NoiseTerms,
    window: Window,
    rng: np.random.Generator,
    split: Split | None = None,
    to_add: Variances | None = None,
    extra_drift_e: float = 0.0,
    window_alone: bool = False,
) -> FrameTerms:
    """Everything is drawn for the whole sensor, so a crop gets the noise of its place.

    `window_alone` gives that up, for noise of the same kind that is quicker to draw.
    `to_add` is less than the model's own noise where a real source brings some of it along.
    `extra_drift_e` is the sigma of an offset beyond the measured one.
    """
    sensor, camera = noise.sensor, noise.sensor.camera
    pixel, row, column, departure = to_add or model_variances(noise)
    height, width, top, left = camera.height, camera.width, window.y, window.x
    if window_alone:
        top, left = window.y % window.period, 0
        height, width = top + window.height, window.width
    own_rows, own_columns = slice(top, top + window.height), slice(left, left + window.width)
    row_spectrum, column_spectrum = LineSpectrum(height, None), LineSpectrum(width, None)
    bank = None
    if noise.bank_sigma_dn:
        if not (darks := sensor.darks):
            raise InputError("This profile holds no real darks. Use the one that calibrate wrote.")
        rows, first_columns = darks.draw_places(height, camera.height, sensor.period, split, rng)
        weight = noise.bank_sigma_dn / darks.sigma_dn
        bank = BankNoise(darks.pixels, weight, rows[own_rows], first_columns[own_rows] + window.x)
        row_spectrum, column_spectrum = (
            darks.row_spectrum.over(height),
            darks.column_spectrum.over(width),
        )
        # A row of the bank has a mean of 0, which independent pixels would not. So has a column.
        from_bank = pixel * noise.bank_sigma_dn**2 / noise.pixel_variance_dn2
        row += from_bank / darks.pixels.shape[2]
        column += from_bank / camera.height if darks.is_whole(camera.height) else 0
    variance = Departure(pixel + departure.constant, departure.maps)
    return FrameTerms(
        sensor=sensor,
        window=window,
        offset_dn=_draw_offset(noise, extra_drift_e, rng),
        rows_dn=math.sqrt(row) * row_spectrum.draw(rng)[own_rows],
        columns_dn=math.sqrt(column) * column_spectrum.draw(rng)[own_columns],
        bank=bank,
        gaussian_sigma_dn=noise.gaussian_sigma_dn,
        tukey_scale_dn=noise.tukey_sigma_dn / tukey_sigma(sensor.tukey_lambda),
        pixel_share=variance.times(1 / max(noise.pixel_variance_dn2, 1e-30)),
    )


def model_variances(noise: NoiseTerms) -> Variances:
    sensor = noise.sensor
    # Added dark current is drawn as electrons, with shot noise of its own.
    departure = sensor.variance_departure(with_added_dark_current=False)
    lines = sensor.row_sigma_dn**2, sensor.column_sigma_dn**2
    return Variances(noise.pixel_variance_dn2, *lines, departure)


def _draw_offset(noise: NoiseTerms, extra_drift_e: float, rng: np.random.Generator) -> Array:
    drift_dn = math.hypot(noise.sensor.drift_sigma_dn, extra_drift_e * noise.sensor.gain_dn_per_e)
    offset = np.full(noise.sensor.black_dn.shape, rng.normal(0, drift_dn))
    if noise.offset_choices_dn is not None:
        offset += noise.offset_choices_dn[rng.integers(len(noise.offset_choices_dn))]
    return offset
