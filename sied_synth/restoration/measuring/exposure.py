"""How bright a dark frame's scene is, and so how much to amplify it."""

from dataclasses import dataclass

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import MONO, Cfa, colour_index
from sied_synth.frames.frame import Frame
from sied_synth.frames.lamps import with_neighbours

USUAL_EXPOSURE = np.array([0, 1, 0, 0, 0, -30, 30], np.float32)
"""A rule of exposure: the coefficients of `exposure_terms` that give the log of the picture's
level, and then the least and the most of that."""
_CELLS = 24  # along the shorter side of a thumbnail, whatever the frame's size
_BRIGHT_SHARE = 0.02
_MOSTLY_LAMP = 0.9  # of the frame: then the lamp is the scene
_MOST_CONTRAST = 12  # a scene that is mostly black is exposed for what it does show
_GREY, _HIGHLIGHT = 0.18, 0.7  # where the level and the bright parts are put, with white at 1
_MOST_HELD_BACK = 0.5  # bright parts may darken the rest by this factor, and no more


@dataclass(frozen=True)
class Brightness:
    """Of white-balanced light, with the sensor's white at 1."""

    level: float
    """The mean, without saturated lamps. Small bright spots count for little."""
    bright: float
    """The strongest colour of the scene's brightest parts."""

    @property
    def usual_gain(self) -> float:
        gain = _GREY / self.level
        return float(np.clip(_HIGHLIGHT / self.bright, _MOST_HELD_BACK * gain, gain))


def thumbnail(signal: Array, cfa: Cfa, cells: int = _CELLS) -> tuple[Array, int]:
    """(h, w, 3): each colour's mean in square cells of whole tiles. Also a cell's pixels."""
    period, colours = len(cfa), colour_index(cfa)
    side = max(min(signal.shape) // (cells * period), 1) * period
    down, across = (length // side for length in signal.shape)
    rows = signal[: down * side, : across * side].reshape(down, side // period, period, -1).sum(1)
    means = rows.reshape(down, period, across, -1, period).sum(3) * (period / side) ** 2
    means = means.transpose(0, 2, 1, 3)
    planes = [means[..., colours == (1 if cfa == MONO else c)].mean(axis=2) for c in range(3)]
    return np.dstack(planes).astype(np.float32), side**2


def brightness_of(small: Array, lamps: Array, cell_sigma: float, least: float) -> Brightness:
    """From a white-balanced thumbnail, its saturated cells and its noise."""
    lamps = with_neighbours(lamps)
    seen = ~lamps if lamps.mean() < _MOSTLY_LAMP else np.ones_like(lamps)
    level = max(float(small[seen].mean()), least)
    if cell_sigma > 0.15 * level:  # or the noise would pass for bright parts
        small = np.where(seen[..., None], small, np.float32(level))
        small = cv2.GaussianBlur(small, (0, 0), min(2 * cell_sigma / level, _CELLS))
    bright = max(float(np.quantile(small[seen].max(axis=1), 1 - _BRIGHT_SHARE)), least)
    level = max(float(np.minimum(small[seen], 2 * bright).mean()), bright / _MOST_CONTRAST, least)
    return Brightness(level, max(bright, level))


def exposure_terms(brightness: Brightness, tags: Frame) -> Array:
    """What a picture's level may depend on. The last is NaN without the frame's ISO and time."""
    level = brightness.level
    settings = (tags.iso or 0) * (tags.exposure_s or 0) / (tags.f_number or 1) ** 2 or np.nan
    logs = np.log(
        [brightness.usual_gain * level, brightness.bright / level, level, level / settings]
    )
    return np.array([1, *logs])


def picture_gain(brightness: Brightness, tags: Frame, rule: Array) -> float:
    """By `USUAL_EXPOSURE`, or by a rule that was learned from a user's references."""
    coefficients, (least, most) = rule[:-2], rule[-2:]
    used = coefficients != 0
    log_level = exposure_terms(brightness, tags)[used] @ coefficients[used]
    log_level = (least + most) / 2 if np.isnan(log_level) else np.clip(log_level, least, most)
    return float(np.exp(log_level)) / brightness.level
