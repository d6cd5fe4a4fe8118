"""A sample's level and noise, from its pixels and its reference's alone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.dataset.documents import ManifestEntry
from sied_synth.errors import InputError
from sied_synth.frames.cfa import tile_over
from sied_synth.frames.lamps import with_neighbours
from sied_synth.sensor.half_floats import from_halves
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.rounding import harmonics, rounding_effect
from sied_synth.sensor.state import SensorState
from sied_synth.verification.estimate import Estimate
from sied_synth.verification.level import measure_level
from sied_synth.verification.noise import measure_noise

_NOISE_PIXELS = 600_000  # enough to know a variance to 0.2%
_STRIP_ROWS = 32  # which stay in the processor's cache
_HEADROOM_SIGMAS = 6  # under saturation, so that no usable pixel's noise is clipped
_FLOOR_SIGMAS = 3  # above a floor that clips: it then lifts the mean by under 0.002 sigmas
_SURE_SLOPE = 0.02  # a slope that is known this well replaces the claim when noise is measured
# How well a reference's own variance is known, at a supported ISO and at any other:
_KNOWN_VARIANCE_ERROR, _GUESSED_VARIANCE_ERROR = 0.03, 0.5
_REFERENCE_NOISE_SIGN = {"long": 1, "short": -1, "foreign": 0, "photo": 0}
"""A long source's noise is in both frames, and cancels. Beside a short source, it is extra."""


@dataclass(frozen=True)
class Measurement:
    by_mean: Estimate
    by_slope: Estimate
    noise: dict[int, Estimate]
    """By signal bin."""


@dataclass(frozen=True)
class Reference:
    """What a crop's bands share."""

    image: SensorImage
    signal: Array
    unsaturated: Array
    """False beside saturated pixels too, since darkening makes those neutral."""
    mean_dn: float
    """Of the signal, with saturated pixels counted as 0."""

    @classmethod
    def of(cls, image: SensorImage) -> "Reference":
        signal, unsaturated = image.signal(), image.values < image.sensor.saturation_dn
        total = np.einsum("ij,ij->i", signal, unsaturated).sum(dtype=float)
        clear = ~with_neighbours(image.values >= image.saturation_dn)
        return cls(image, signal, clear, float(total) / signal.size)


def measure(
    entry: ManifestEntry, low: Capture, reference: Reference, real: SensorState, claimed_dn: float
) -> Measurement:
    """`real` is the sensor as measured, whose noise the sample should have."""
    if not (reference.mean_dn > 0 and claimed_dn > 0):
        raise InputError("its reference or its claimed level is black.")
    claimed_scale = claimed_dn * (1 - entry.saturated_share) / reference.mean_dn
    claimed_scale /= entry.neutral_share
    black = real.analog_black_dn + np.reshape(entry.offset_dn, real.black_dn.shape)
    applied = replace(low.image.sensor, analog_black_dn=black)
    signal = replace(low.image, sensor=applied).signal()
    # A model without a fixed pattern is right to count it as noise.
    dark_variance = real.dark_variance_dn2(low.window)
    dark_variance = dark_variance + (0 if applied.pattern else real.fixed_sigma_dn**2)
    usable = _usable_pixels(low, signal, reference, claimed_scale, real, dark_variance)
    rounding_variance = _undo_rounding(low, signal, reference, claimed_scale, real, dark_variance)

    by_mean, by_slope = measure_level(
        signal, reference.signal, usable, claimed_scale, real, _rounding_error(real, applied)
    )
    if entry.source == "short":
        # That source's own offset went into its Expo, and the reference's goes into the claim.
        offsets = (
            entry.source_error_dn / claimed_dn,
            reference.image.expo_error_dn / reference.mean_dn,
        )
        by_slope = by_slope._replace(
            systematic_error=math.hypot(by_slope.systematic_error, *offsets)
        )
    scale = claimed_scale * (by_slope.ratio if by_slope.random_error < _SURE_SLOPE else 1)

    # The step is one more than a multiple of the period, so that every colour is met.
    rows = slice(None, None, max(1, signal.size // _NOISE_PIXELS) // real.period * real.period + 1)
    bright, own = reference.signal[rows], reference.image.sensor
    shot_factor: Array | float = real.filter_power
    if real.gain_map is not None:
        shot_factor = from_halves(low.window.cut(real.gain_map)[rows], real.filter_power)
    own_dark = _at_rows(own.dark_variance_dn2(low.window), rows) + own.rounding_variance_dn2
    reference_variance = scale**2 * (own.gain_dn_per_e * shot_factor * bright + own_dark)
    dark_variance = _at_rows(dark_variance, rows) + _at_rows(rounding_variance, rows)
    noise = measure_noise(
        residual=signal[rows] - np.float32(scale) * bright,
        usable=usable[rows],
        dark_variance=np.broadcast_to(dark_variance + low.added_variance_dn2, bright.shape),
        shot_variance=np.float32(real.gain_dn_per_e * claimed_scale) * shot_factor * bright,
        reference_variance=reference_variance * _REFERENCE_NOISE_SIGN[entry.source],
        reference_error=_KNOWN_VARIANCE_ERROR if own.supported else _GUESSED_VARIANCE_ERROR,
        period=real.period,
    )
    return Measurement(by_mean, by_slope, noise)


def _at_rows(values: Array | float, rows: slice) -> Array | float:
    return values[rows] if isinstance(values, np.ndarray) else values


def _usable_pixels(
    low: Capture,
    signal: Array,
    reference: Reference,
    scale: float,
    sensor: SensorState,
    dark_variance: Array | float,
) -> Array:
    """Those that are alive, and clear of saturation and of any clipping in the shadows.

    They are judged by their expected value, since leaving out extreme pixels would bias the mean.
    """
    top = sensor.saturation_dn
    variance = sensor.analog_variance_dn2 + sensor.gain_dn_per_e * (top - sensor.mean_black_dn)
    headroom, usable = top - _HEADROOM_SIGMAS * math.sqrt(variance), reference.unsaturated.copy()
    for first in range(0, len(signal), _STRIP_ROWS):
        strip = slice(first, first + _STRIP_ROWS)
        light = np.float32(scale) * reference.signal[strip]
        expected = low.values[strip] - signal[strip] + light
        usable[strip] &= expected < headroom
        if sensor.clips and sensor.readout:
            sigma = np.sqrt(_at_rows(dark_variance, strip) + sensor.gain_dn_per_e * light.clip(0))
            usable[strip] &= expected > sensor.readout.summary.floor_dn + _FLOOR_SIGMAS * sigma
    if sensor.live_map is not None:
        usable &= low.window.cut(sensor.live_map).view(np.int16) != 0
    return usable


def _undo_rounding(
    low: Capture,
    signal: Array,
    reference: Reference,
    scale: float,
    sensor: SensorState,
    dark_variance: Array | float,
) -> Array | float:
    """Take rounding's bias off `signal`, in place, and return the variance that it added."""
    step, origin = sensor.step_dn, np.zeros_like(sensor.black_dn)
    if sensor.readout:
        origin = sensor.readout.values_near(sensor.black_dn)
    if not harmonics(math.sqrt(np.mean(dark_variance)) / step):
        return sensor.rounding_variance_dn2
    origins = tile_over(low.window.in_phase(origin).astype(np.float32), signal.shape)
    electrons = reference.signal.clip(0) * np.float32(scale / sensor.gain_dn_per_e)
    dark_steps = (low.values - signal - origins) / np.float32(step)
    sigma = np.sqrt(dark_variance, dtype=np.float32) / np.float32(step)
    bias, variance = rounding_effect(dark_steps, sigma, sensor.gain_dn_per_e / step, electrons)
    signal -= bias * np.float32(step)
    return variance * np.float32(step**2)


def _rounding_error(real: SensorState, applied: SensorState) -> float:
    """How far the real noise's response to rounding is from that of the Gaussian assumed here.

    The rounding error's first harmonic is damped by the noise's characteristic function at 2 pi.
    """
    darks, step = real.darks, real.step_dn
    pixel_steps, row_steps = real.pixel_sigma_dn / step, real.row_sigma_dn / step
    if not darks or not (applied.darks or harmonics(pixel_steps)):
        return 0.0
    phase = darks.pixels[0].ravel()[:200_000].astype(np.float32)
    phase *= np.float32(2 * math.pi * pixel_steps / darks.sigma_dn)
    damping = math.hypot(np.cos(phase).mean(), np.sin(phase).mean())
    gaussian_damping = math.exp(-2 * (math.pi * pixel_steps) ** 2)
    return abs(damping - gaussian_damping) * math.exp(-2 * (math.pi * row_steps) ** 2) / 2
