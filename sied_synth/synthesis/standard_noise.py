"""What a standard's own noise and hot pixels say of the camera and the ISO that took it.

This tells a wrong tag or another camera. Smaller differences are for verification to find.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.clamping import is_clamped
from sied_synth.sensor.image import SensorImage

_MOST_SIDE = 512  # pixels, which give a variance to under 1%
_FAR_TILES = 3  # apart, a camera's filter no longer correlates two pixels
_UNEVEN_RESPONSE = 0.015  # of the signal: pixels' sensitivities, and a target's finest grain
_OUTLIER_SIGMAS = 4  # of the usual noise: beyond lie edges, and hot pixels
_CLIPPED_SHARE = 0.3  # of the variance is left where half of the noise is clipped
_PILE_SHARE = 0.05  # of the pixels on the lowest value show that it clips
_SAME_TIME_RATIO = 4  # darks stand for exposures up to this many times longer
_HOT_SIGMAS = 4  # times the read noise: such a pixel stands out in a single frame
_LEAST_HOT_PIXELS = 4  # for a median that one odd pixel can't move
_SURE_ERRORS = 4


@dataclass(frozen=True)
class NoiseEvidence:
    variance_ratio: float
    """Its variance over the profile's at its ISO: of all that it may be, the nearest to 1."""
    hot_pixels: tuple[float, float]
    """The least and the most that its hot pixels' height may be, over the profile's."""

    @property
    def misfit(self) -> float:
        return max(self.variance_ratio, 1 / self.variance_ratio)


def noise_evidence(image: SensorImage, sample: SensorImage, seconds: float | None) -> NoiseEvidence:
    """`sample` is a subsample of `image`, whose exposure time is `seconds`."""
    sensor = image.sensor
    longer = seconds / sensor.exposure_s if seconds and sensor.exposure_s else 1.0
    least, most = _variance_ratios(image)
    if sensor.unmodelled or (longer > _SAME_TIME_RATIO and not sensor.dark_current):
        least = 0  # the darks may be clamped, or lack its dark current
    low, high = _hot_pixel_share(sample)
    if clamps := is_clamped(image.values, sensor.period):
        most /= _CLIPPED_SHARE
    if longer < 1 or clamps:  # they may not have grown yet, or be clamped away
        high = math.inf
    return NoiseEvidence(max(min(max(least, 1), most), 1e-3), (low, high))


def _variance_ratios(image: SensorImage) -> tuple[float, float]:
    """The least and the most that the variance may be, over the profile's.

    It is measured in the middle, where a lens shades least, by diagonal differences, which row
    noise and straight edges don't reach. Texture shows as more variance between pixels further
    apart, and so does a filter.
    """
    sensor, period, (height, width) = image.sensor, image.sensor.period, image.values.shape
    wide, high = (min(side // 2, _MOST_SIDE) // period * period for side in (width, height))
    if min(wide, high) <= 2 * _FAR_TILES * period:
        return 0.0, math.inf
    middle = image.crop((width - wide) // 2, (height - high) // 2, wide, high)
    signal = middle.signal()
    level = _by_plane(signal, period).clip(0)
    gain = sensor.gain_dn_per_e * sensor.filter_power
    shot = gain * level * (1 if sensor.gain_map is None else middle.window.cut(sensor.gain_map))
    expected = shot + sensor.dark_variance_dn2(middle.window) + sensor.rounding_variance_dn2
    if sensor.readout:  # a lossy curve's steps widen with the level
        expected += sensor.readout.widths_near(level + sensor.mean_black_dn) ** 2 / 12
        expected -= sensor.rounding_variance_dn2
    highest = expected + (_UNEVEN_RESPONSE * level) ** 2
    lowest = expected if sensor.supported else shot + sensor.rounding_variance_dn2
    near, far = (_variance(signal, highest, tiles * period) for tiles in (1, _FAR_TILES))
    most = _variance(signal, lowest, _FAR_TILES * period)
    if np.mean(middle.values == middle.values.min()) > _PILE_SHARE:
        most /= _CLIPPED_SHARE
    error = _SURE_ERRORS * math.sqrt(4 / signal.size)
    return (near - max(far - near, 0)) * (1 - error), most * (1 + error)


def _variance(signal: Array, unit: Array, apart: int) -> float:
    across = signal[:, apart:] - signal[:, :-apart]
    squares = (across[apart:] - across[:-apart]) ** 2 / (4 * unit[apart:, apart:])
    usual = np.quantile(squares, 0.9) / 1.645**2  # unlike a median, it shows sub-DN noise too
    return float(squares[squares <= _OUTLIER_SIGMAS**2 * usual].mean())


def _hot_pixel_share(image: SensorImage) -> tuple[float, float]:
    sensor, window = image.sensor, image.window
    pattern = np.zeros(window.shape, np.float32)
    for values, weight in sensor.pattern:
        pattern += np.float32(weight) * window.cut(values)
    pattern -= _by_plane(pattern, sensor.period)
    hot = pattern > _HOT_SIGMAS * math.sqrt(sensor.read_variance_dn2)
    hot &= pattern < sensor.span_dn / 2
    if sensor.live_map is not None:  # a filter spreads a stuck pixel, at any gain
        stuck = (window.cut(sensor.live_map) == 0).astype(np.uint8)
        hot &= cv2.dilate(stuck, np.ones((2 * sensor.period + 1,) * 2, np.uint8)) == 0
    if (count := int(hot.sum())) < _LEAST_HOT_PIXELS:
        return 0.0, math.inf
    residual = image.signal()
    residual -= _by_plane(residual, sensor.period)
    shares = 1 + residual[hot] / pattern[hot]
    noise = np.quantile(abs(residual), 0.9) / 1.645 / np.median(pattern[hot])
    scatter = max(noise, 1.48 * np.median(abs(shares - np.median(shares))))
    margin = _SURE_ERRORS * 1.25 * scatter / math.sqrt(count)  # a median's error is 1.25 a mean's
    return float(np.median(shares) - margin), float(np.median(shares) + margin)


def _by_plane(image: Array, period: int) -> Array:
    """The median of each pixel's 5 x 5 neighbours of its own colour."""
    smooth = np.empty_like(image)
    for y, x in np.ndindex(period, period):
        smooth[y::period, x::period] = cv2.medianBlur(image[y::period, x::period].copy(), 5)
    return smooth
