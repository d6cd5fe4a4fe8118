"""A sample's level and noise, from its pixels and its reference's alone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.dataset.documents import ManifestEntry
from sied_synth.errors import InputError
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.rounding import ROUNDING_VARIANCE, harmonics, rounding_effect
from sied_synth.sensor.state import SensorState
from sied_synth.verification.estimate import Estimate
from sied_synth.verification.level import measure_level
from sied_synth.verification.noise import measure_noise

_NOISE_PIXELS = 600_000  # enough to know a variance to 0.2%
_STRIP_ROWS = 32  # which stay in the processor's cache
_HEADROOM_SIGMAS = 6  # under saturation, so that no usable pixel's noise is clipped
_SURE_SLOPE = 0.02  # a slope that is known this well replaces the claim when noise is measured
# How well a reference's own variance is known, at a supported ISO and at any other:
_KNOWN_VARIANCE_ERROR, _GUESSED_VARIANCE_ERROR = 0.03, 0.5
_REFERENCE_NOISE_SIGN = {"long": 1, "short": -1, "foreign": 0}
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
    mean_dn: float
    """Of the signal, with saturated pixels counted as 0."""

    @classmethod
    def of(cls, image: SensorImage) -> "Reference":
        signal, unsaturated = image.signal(), image.values < image.sensor.saturation_dn
        total = np.einsum("ij,ij->i", signal, unsaturated).sum(dtype=float)
        return cls(image, signal, unsaturated, float(total) / signal.size)


def measure(
    entry: ManifestEntry, low: Capture, reference: Reference, real: SensorState, claimed_dn: float
) -> Measurement:
    """`real` is the sensor as measured, whose noise the sample should have."""
    if not (reference.mean_dn > 0 and claimed_dn > 0):
        raise InputError("its reference or its claimed level is black.")
    claimed_scale = claimed_dn * (1 - entry.saturated_share) / reference.mean_dn
    black = real.analog_black_dn + np.reshape(entry.offset_dn, real.black_dn.shape)
    applied = replace(low.image.sensor, analog_black_dn=black)
    signal = replace(low.image, sensor=applied).signal()
    # A model without a fixed pattern is right to count it as noise.
    read_variance = real.analog_variance_dn2 + (0 if applied.pattern else real.fixed_sigma_dn**2)
    usable = _clear_of_saturation(low.values, signal, reference, claimed_scale, real)

    rounding_variance: Array | float = ROUNDING_VARIANCE
    if harmonics(read_variance**0.5):
        electrons = reference.signal.clip(0) * np.float32(claimed_scale / real.gain_dn_per_e)
        bias, rounding_variance = rounding_effect(
            low.values - signal, read_variance**0.5, real.gain_dn_per_e, electrons
        )
        signal -= bias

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
    dark_variance = read_variance + low.added_variance_dn2 + rounding_variance
    bright, own = reference.signal[rows], reference.image.sensor
    reference_variance = scale**2 * (own.gain_dn_per_e * bright + own.read_variance_dn2)
    noise = measure_noise(
        residual=signal[rows] - np.float32(scale) * bright,
        usable=usable[rows],
        dark_variance=np.broadcast_to(dark_variance, signal.shape)[rows],
        shot_variance=np.float32(real.gain_dn_per_e * claimed_scale) * bright,
        reference_variance=reference_variance * _REFERENCE_NOISE_SIGN[entry.source],
        reference_error=_KNOWN_VARIANCE_ERROR if own.supported else _GUESSED_VARIANCE_ERROR,
        period=real.period,
    )
    return Measurement(by_mean, by_slope, noise)


def _clear_of_saturation(
    values: Array, signal: Array, reference: Reference, scale: float, sensor: SensorState
) -> Array:
    """Judged by the expected value, since leaving out high pixels would bias the mean."""
    top = sensor.saturation_dn
    variance = sensor.analog_variance_dn2 + sensor.gain_dn_per_e * (top - sensor.mean_black_dn)
    headroom, usable = top - _HEADROOM_SIGMAS * math.sqrt(variance), reference.unsaturated.copy()
    for first in range(0, len(signal), _STRIP_ROWS):
        strip = slice(first, first + _STRIP_ROWS)
        expected = values[strip] - signal[strip] + np.float32(scale) * reference.signal[strip]
        usable[strip] &= expected < headroom
    return usable


def _rounding_error(real: SensorState, applied: SensorState) -> float:
    """How far the real noise's response to rounding is from that of the Gaussian assumed here.

    The rounding error's first harmonic is damped by the noise's characteristic function at 2 pi.
    """
    darks = real.darks
    if not darks or not (applied.darks or harmonics(real.pixel_sigma_dn)):
        return 0.0
    phase = darks.pixels[0].ravel()[:200_000].astype(np.float32)
    phase *= np.float32(2 * math.pi * real.pixel_sigma_dn / darks.sigma_dn)
    damping = math.hypot(np.cos(phase).mean(), np.sin(phase).mean())
    gaussian_damping = math.exp(-2 * (math.pi * real.pixel_sigma_dn) ** 2)
    return abs(damping - gaussian_damping) * math.exp(-2 * (math.pi * real.row_sigma_dn) ** 2) / 2
