"""A quick gain from two frames of one thing, good enough to tell a wrong ISO or another camera.

Flats and scene pairs are measured alike, so a camera's filter or shading moves both the same way.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from sied_synth.calibration.checks import LONG_S, describe_clipping
from sied_synth.calibration.conditions import IsoDarks
from sied_synth.calibration.flat_pairs import LEAST_BLOCKS, has_structure
from sied_synth.calibration.flats import LINEAR_SHARE
from sied_synth.calibration.survey import Survey
from sied_synth.calibration.transfer import BLOCK, blocks
from sied_synth.compiled import Array
from sied_synth.frames.cfa import tile_over
from sied_synth.frames.clamping import is_clamped

_DARK_ERROR = 0.25  # of a dark's variance, which holds its fixed pattern and its dark current
_GUESSED_DARK_ERROR = 0.5  # where it is scaled from another ISO, or clipped
_CLIPPED_FACTOR = 2  # clipping leaves between a third of the variance and all of it
_LEAST_CONTRAST = 1.3  # between the brighter blocks and the rest
_MOST_ERROR = 0.15  # of the gain: a pair that is less sure can't tell a stop's error
_MEDIAN_SHARE = float(chdtri(BLOCK**2 - 1, 0.5)) / (BLOCK**2 - 1)  # of a block's true variance


@dataclass(frozen=True)
class RoughGain:
    frames: tuple[Survey, Survey]
    """The gain is the first's."""
    dn_per_e: float
    error: float
    """The most that it is off by, as a share."""
    light_ratio: float
    """The first's signal over the second's."""
    sigma_dn: float
    """Of the first less the scaled second."""

    @property
    def without_picture(self) -> Survey:
        """The first less the scaled second. Of a scene pair, that leaves noise and hot pixels."""
        dim, bright = self.frames
        middle = dim.middle - np.float32(self.light_ratio) * bright.middle
        return replace(dim, middle=middle, sigma_dn=self.sigma_dn)

    @property
    def range(self) -> tuple[float, float]:
        return self.dn_per_e * (1 - self.error), self.dn_per_e * (1 + self.error)


def rough_gain(dim: Survey, bright: Survey, darks: dict[int, IsoDarks]) -> RoughGain | None:
    """None where the two are too dark, too bright or clamped, or something moved between them."""
    if dim.middle.shape != bright.middle.shape:
        return None
    if is_clamped(dim.middle, dim.frame.period):  # which takes away a share of the noise
        return None
    (a, a_dark, dark_error), (b, b_dark, _) = _signal(dim, darks), _signal(bright, darks)
    top = (bright.clips_at or bright.frame.white_dn) - dark_level_dn(bright, darks).mean()
    level = b.mean(axis=(1, 2))
    chosen = (level < LINEAR_SHARE * top) & (b.max(axis=(1, 2)) < top) & (level > 0)
    if chosen.sum() < 2 * LEAST_BLOCKS:
        return None
    chosen &= level >= np.median(level[chosen])  # read noise weighs least in the brighter half
    a, b, level = a[chosen], b[chosen], level[chosen]
    scale, offset_dn = _scale_and_offset(a.mean(axis=(1, 2)), level)
    difference = a - np.float32(scale) * b
    difference -= difference.mean(axis=(1, 2), keepdims=True)
    variance = difference.var(axis=(1, 2), ddof=1) / _MEDIAN_SHARE
    if scale <= 0 or not variance.any() or has_structure(difference, float(variance.mean())):
        return None
    signal = level * (scale + scale**2 * bright.frame.need_iso() / dim.frame.need_iso()) + offset_dn
    if signal.min() <= 0:
        return None
    dark = a_dark + scale**2 * b_dark
    gain = float(np.median((variance - dark) / signal))
    if gain <= 0:
        return None
    error = dark_error * dark / (gain * float(np.median(signal))) + 4 / math.sqrt(a.size / 3)
    sigma_dn = math.sqrt(np.median(variance))
    return RoughGain((dim, bright), gain, error, scale, sigma_dn) if error < _MOST_ERROR else None


def _scale_and_offset(dim: Array, bright: Array) -> tuple[float, float]:
    """Between two frames' block means. A slope needs contrast, but doesn't depend on black."""
    low, high = (bright <= np.median(bright), bright >= np.median(bright))
    if bright[high].mean() < _LEAST_CONTRAST * bright[low].mean():
        return float(np.median(dim / bright)), 0.0
    scale = np.median(dim / bright)
    for _ in range(2):  # by medians, since some blocks hold a stuck pixel
        rest = dim - scale * bright
        rise = np.median(rest[high]) - np.median(rest[low])
        scale += rise / (np.median(bright[high]) - np.median(bright[low]))
    return float(scale), float(np.median(dim - scale * bright))


def dark_level_dn(frame: Survey, darks: dict[int, IsoDarks]) -> Array:
    """(p, p): that of the nearest ISO's darks, moved to the black that this frame states."""
    dark = _nearest_dark(frame, darks)
    both_state = frame.stated_black_dn and dark.stated_black_dn
    step_dn = frame.stated_black_dn - dark.stated_black_dn if both_state else 0
    return np.asarray(dark.sound_tile + step_dn)


def _nearest_dark(frame: Survey, darks: dict[int, IsoDarks]) -> Survey:
    return darks[min(darks, key=lambda iso: abs(math.log(iso / frame.frame.need_iso())))].base[0]


def _signal(frame: Survey, darks: dict[int, IsoDarks]) -> tuple[Array, float, float]:
    """Blocks of DN above black, the variance that they would have without light, and its error."""
    dark = _nearest_dark(frame, darks)
    black = tile_over(dark_level_dn(frame, darks).astype(np.float32), frame.middle.shape)
    louder = max(frame.frame.need_iso() / dark.frame.need_iso(), 1)
    is_clipped = describe_clipping(dark) is not None
    variance = (louder * dark.sigma_dn) ** 2 * (_CLIPPED_FACTOR if is_clipped else 1)
    error = _GUESSED_DARK_ERROR if is_clipped or dark.frame.iso != frame.frame.iso else _DARK_ERROR
    if (dark.frame.exposure_s or 0) >= LONG_S > (frame.frame.exposure_s or 0):
        error = 1.0  # all of it may be dark current, which this frame lacks
    return blocks(frame.middle - black, frame.frame.period), variance, error
