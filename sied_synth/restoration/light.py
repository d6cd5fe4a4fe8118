"""A dark frame as light: black removed per pixel, nothing clipped, level and noise known."""

from dataclasses import dataclass

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import tile_means, tile_over
from sied_synth.frames.colour import matrix_or_identity
from sied_synth.frames.demosaic import demosaic
from sied_synth.frames.frame import Frame
from sied_synth.frames.isp import bin_colours
from sied_synth.noise.sensor import Sensor

_BINNINGS = (1, 2, 3, 4, 6, 8)


@dataclass(frozen=True)
class Exposure:
    """Of a whole frame, so that all its tiles and crops are treated alike."""

    level: float
    """The mean, with white at 1."""
    noise: float
    """A pixel's sigma at that level, over the level."""
    shot_share: float
    """Of that variance."""
    period: int

    @property
    def blur(self) -> float:
        """About the Gaussian sigma, in pixels, that a plain blur does best with."""
        return float((3.5 if self.period == 1 else 6) * self.noise**0.7)  # mono has no chroma noise

    @property
    def binning(self) -> int:
        """Darker frames are restored at lower resolution, where their noise is like the others'."""
        return max(b for b in _BINNINGS if b == 1 or 3 * b <= self.blur)


def span_dn(frame: Frame) -> float:
    if frame.black_dn is None:
        raise InputError(
            f"{frame.name} states no black. Give --profile, or black_level in a sensor.toml."
        )
    return frame.white_dn - float(frame.black_dn.mean())


def exposure_at(level_dn: float, sensor: Sensor, white_dn: int) -> Exposure:
    shot = sensor.gain_dn_per_e * level_dn
    variance = shot + sensor.read_variance_dn2
    span = white_dn - sensor.mean_black_dn
    return Exposure(
        level_dn / span, variance**0.5 / level_dn, shot / variance, len(sensor.black_dn)
    )


def exposure_of(frame: Frame, sensor: Sensor | None) -> Exposure:
    """From the frame alone. Without a profile, its noise is read from neighbouring pixels."""
    if sensor:
        level_dn = max(sensor.expo_dn(frame), sensor.expo_error_dn(frame), 1e-6)
        return exposure_at(level_dn, sensor, frame.white_dn)
    span, middle = span_dn(frame), frame.centre(1024, 1024).mosaic.astype(np.float32)
    steps = abs(middle[:, frame.period :] - middle[:, : -frame.period])
    sigma = max(float(np.sqrt(np.mean(steps.clip(0, 2 + 5 * np.median(steps)) ** 2) / 2)), 0.3)
    level_dn = float(tile_means(frame.mosaic, frame.period).mean()) - (frame.white_dn - span)
    level_dn = max(level_dn, sigma / 100)
    return Exposure(level_dn / span, sigma / level_dn, 0.5, frame.period)


def signal_of(frame: Frame, sensor: Sensor | None) -> Array:
    """(H, W) float32 with white at 1. With a profile, shading and hot pixels are removed too."""
    if sensor:
        return sensor.signal(frame, 1 / (frame.white_dn - sensor.mean_black_dn))
    span = np.float32(span_dn(frame))
    black = tile_over(np.asarray(frame.black_dn, np.float32), frame.mosaic.shape)
    return np.asarray((frame.mosaic - black) / span)


def linear_rgb(signal: Array, frame: Frame, binning: int = 1) -> Array:
    """(h, w, 3) linear sRGB by the fixed ISP's steps, a pixel for each `binning` squared."""
    height, width = (max(side // binning, 1) for side in signal.shape)
    if binning >= 4 and binning % frame.period == 0:
        planes = bin_colours(signal, frame.cfa, 1)
    else:
        planes = demosaic(signal, frame.cfa, 0, len(signal))
    rgb = cv2.merge(list(planes))
    if binning > 1:
        step = binning if len(rgb) == len(signal) else binning // frame.period
        rgb = cv2.resize(
            rgb[: height * step, : width * step], (width, height), interpolation=cv2.INTER_AREA
        )
    matrix = matrix_or_identity(frame.color_matrix) * (frame.white_balance or (1.0, 1.0, 1.0))
    return np.asarray(cv2.transform(rgb, matrix.astype(np.float32)))


def blurred(image: Array, sigma: float) -> Array:
    """A Gaussian blur. A wide one is made at lower resolution, so its cost doesn't grow."""
    step = int(min(sigma / 4, min(image.shape[:2]) / 4))
    if step < 2:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REFLECT))
    height, width = image.shape[:2]
    small = cv2.resize(image, (width // step, height // step), interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), sigma / step, borderType=cv2.BORDER_REFLECT)
    return np.asarray(cv2.resize(small, (width, height), interpolation=cv2.INTER_LINEAR))
