"""Each pixel's own rate of dark current, by a weighted regression through the origin."""

import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from sied_synth.calibration.dark_law import GrowthLaw, SampledDark
from sied_synth.calibration.reader import FrameReader
from sied_synth.compiled import Array
from sied_synth.sensor.image import SensorImage

MOST_SAMPLE_PIXELS = 250_000  # gives a dark's mean to 0.2% of its noise
WARM_SIGMAS = 4.5  # noise alone passes this in three pixels of a million
_RAY_SIGMAS = 6  # and this in none of a frame
_RAY_SHARE = 0.3  # of a pixel's signal: a hot pixel's rate is no steadier than this
_UNSATURATED = 0.9  # of saturation: a pixel stops being linear a little before it
_SMOOTH_SIDE = 16  # pixels: averages the noise down 16 times, and still follows amplifier glow


def electrons_of(image: SensorImage) -> Array:
    return image.unclipped_signal(1 / image.sensor.gain_dn_per_e)


def regress(images: Iterable[tuple[SampledDark, Array]], law: GrowthLaw) -> tuple[Array, float]:
    """Each pixel's rate by one law for all, and an ordinary pixel's standard error."""
    total: Array | float = 0.0
    precision = 0.0
    for dark, electrons in images:
        seconds = law.seconds(dark)
        weight = seconds / (dark.read_variance_e2 + max(law.rate_e_per_s * seconds, 0))
        total = total + np.float32(weight) * (electrons - np.float32(law.black_e(dark)))
        precision += weight * seconds
    return np.asarray(total / np.float32(precision)), 1 / math.sqrt(precision)


def pixel_rates(
    darks: list[SampledDark],
    law: GrowthLaw,
    usual_rate: float,
    warm_doubling_c: float | None,
    reader: FrameReader,
) -> Array:
    """A second regression, which knows warm pixels, and leaves out saturation and cosmic rays."""

    def images() -> Iterator[tuple[SampledDark, SensorImage]]:
        frames = reader.frames([dark.survey for dark in darks])
        return ((d, SensorImage.of(frame, d.base)) for d, frame in zip(darks, frames, strict=True))

    first, _ = regress(((dark, electrons_of(image)) for dark, image in images()), law)
    warm_share = (first - np.float32(usual_rate)).clip(0) / np.maximum(abs(first), 1e-9)
    total, precision = np.zeros((2, *first.shape), np.float32)
    for dark, image in images():
        seconds: Array | float = law.seconds(dark)
        if warm_doubling_c:
            warm_seconds = dark.added_seconds(warm_doubling_c, law.reference_c)
            seconds = seconds + warm_share * np.float32(warm_seconds - seconds)
        electrons, expected = electrons_of(image) - np.float32(law.black_e(dark)), first * seconds
        # An ordinary pixel is weighted by the usual rate, since its own noise would bias it.
        shot = np.where(warm_share > 0.5, expected, usual_rate * seconds).clip(0)
        variance = np.float32(dark.read_variance_e2) + shot
        usable = electrons - expected < _RAY_SIGMAS * np.sqrt(variance) + _RAY_SHARE * abs(expected)
        usable &= image.values < _UNSATURATED * dark.base.saturation_dn
        weight = usable * seconds / variance
        total += weight * electrons
        precision += weight * seconds
    return np.asarray(np.divide(total, precision, out=first, where=precision > 0))


def shrunk(rates: Array, error: float) -> Array:
    """Each ordinary pixel is moved towards its surroundings, by the Wiener factor."""
    side = (_SMOOTH_SIDE, _SMOOTH_SIDE)
    rough = cv2.blur(cv2.medianBlur(rates, 3), side)
    limit = np.float32(WARM_SIGMAS * max(robust_sigma(rates - rough), error))
    ordinary = abs(rates - rough) < limit
    smooth = cv2.blur(np.where(ordinary, rates, rough), side)
    own = rates - smooth
    trust = max(1 - error**2 / max(float(np.mean(own**2, where=ordinary)), 1e-30), 0)
    return np.asarray(np.where(ordinary, smooth + np.float32(trust) * own, rates))


def robust_sigma(values: Array) -> float:
    few = values.ravel()[:: max(1, values.size // MOST_SAMPLE_PIXELS) | 1]
    return 1.48 * float(np.median(abs(few - np.median(few))))
