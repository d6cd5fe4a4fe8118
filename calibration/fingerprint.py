"""A sensor's fingerprint: the offsets of its single pixels, which no other sensor shares.

Two darks of one sensor are correlated by it, and its hot pixels are as high as the gain makes
them. So it tells which sensor took a dark, and at what gain, whatever the file's tags say.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from sied_synth.calibration.majority import sides
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array

_CLIP_SIGMAS = 12  # keeps a few stuck pixels or a cosmic ray from ruling a correlation
_SHADING_SIDE = 9  # pixels of one colour: what is smoother than this is shading or light
_ERROR_FACTOR = 1.3  # over 1 / sqrt(pixels), for noisy pixels and filtered noise
_CLEAR_ERRORS = 8  # a correlation this strong is still 6 errors above a quarter of itself
_SAME_SHARE = 0.25  # of the expected correlation. Another sensor has none
_SAME_SHARE_ACROSS_ISOS = 0.1  # since some of the pattern arises after the amplifier
_MOST_DARKS = 16  # that others are compared with, or that are averaged
_HOT_SIGMAS = 4  # times one dark's noise: such a pixel's height is known to about 10%
_LEAST_HOT_PIXELS = 4  # for a median that one odd pixel can't move
_FILTER_REACH = 2  # CFA tiles over which a camera's filter spreads a stuck pixel


@dataclass(frozen=True)
class Fingerprint:
    """Of a group of darks, in the middle of the sensor."""

    detail: Array
    """The mean of their `fine_detail`."""
    strength: float
    """The mean correlation between two of them."""
    heights_dn: Array
    """Each pixel's mean above its neighbours'. NaN at and around stuck or saturated pixels."""
    sigma_dn: float

    @classmethod
    def of(cls, darks: Sequence[Survey]) -> "Fingerprint":
        darks, period = darks[:_MOST_DARKS], darks[0].frame.period
        detail, count = np.mean([fine_detail(dark) for dark in darks], axis=0), len(darks)
        stack = np.array([dark.middle for dark in darks])
        heights = stack.mean(axis=0, dtype=np.float32)
        for y, x in np.ndindex(period, period):
            plane = heights[y::period, x::period]
            plane -= cv2.medianBlur(plane.copy(), 5)
        highest = stack.max(axis=0)
        half_way = (darks[0].frame.white_dn + darks[0].median_dn) / 2
        around = np.ones((2 * _FILTER_REACH * period + 1,) * 2, np.uint8)
        heights[cv2.dilate((highest > half_way).astype(np.uint8), around) > 0] = np.nan
        strength = (count * float(detail @ detail) - 1) / (count - 1)
        return cls(detail, strength, heights, float(np.median([d.sigma_dn for d in darks])))

    @property
    def is_clear(self) -> bool:
        return self.strength > _CLEAR_ERRORS * _error(self.detail)

    def shows_in(self, frames: Sequence[Survey]) -> bool:
        """Whether these frames are surely this sensor's. Light can hide it, so False says less."""
        chance = np.linalg.norm(self.detail) * _error(self.detail)
        total = sum(float(fine_detail(frame) @ self.detail) for frame in frames)
        return bool(total > _CLEAR_ERRORS / 2 * chance * np.sqrt(len(frames)))

    def is_missing_from(self, dark: Survey) -> bool:
        """For a dark of the same ISO, which holds this pattern and maybe dark current too."""
        expected = self.strength * min(self.sigma_dn / dark.sigma_dn, 1)
        is_clear = expected > _CLEAR_ERRORS * _error(self.detail)
        return is_clear and float(fine_detail(dark) @ self.detail) < _SAME_SHARE * expected


def fine_detail(frame: Survey) -> Array:
    """Its middle without shading, rows and columns, as a vector of length 1."""
    detail, period = frame.middle.astype(np.float32), frame.frame.period
    reach = _CLIP_SIGMAS * max(frame.sigma_dn, 0.5)
    for y, x in np.ndindex(period, period):
        plane = detail[y::period, x::period]
        usual = np.median(plane[::4, ::4])
        plane.clip(usual - reach, usual + reach, out=plane)
        plane -= cv2.blur(plane, (_SHADING_SIDE, _SHADING_SIDE))
        plane -= plane.mean(axis=0)
        plane -= plane.mean(axis=1, keepdims=True)
    return np.asarray(detail.ravel() / max(np.linalg.norm(detail), np.float32(1e-9)))


def sides_by_sensor(darks: list[Survey]) -> list[list[Survey]]:
    """Darks of one setting, split where some share a fingerprint that the others lack."""
    chosen = np.unique(np.linspace(0, len(darks) - 1, _MOST_DARKS).round().astype(int))
    references = np.array([fine_detail(darks[index]) for index in chosen])
    correlation = np.array([references @ fine_detail(dark) for dark in darks])
    correlation[chosen, np.arange(len(chosen))] = 0
    strongest = correlation.max(axis=1)
    expected = np.maximum.outer(strongest, strongest[chosen])
    agree = np.zeros((len(darks), len(darks)), bool)
    agree[:, chosen] = correlation > _SAME_SHARE * expected
    agree[:, chosen] |= expected < _CLEAR_ERRORS * _error(references[0])
    return sides(darks, agree)


def isos_by_sensor(prints: dict[int, Fingerprint]) -> list[list[int]]:
    """The ISOs that have a clear fingerprint, split by the sensor that it is from."""
    isos = [iso for iso, each in prints.items() if each.is_clear]
    agree = np.eye(len(isos), dtype=bool)
    for (i, first), (j, second) in combinations(enumerate(prints[iso] for iso in isos), 2):
        expected = np.sqrt(first.strength * second.strength)
        agree[i, j] = first.detail @ second.detail > _SAME_SHARE_ACROSS_ISOS * expected
    return sides(isos, agree) if isos else []


def hot_pixel_heights(prints: dict[int, Fingerprint]) -> dict[int, float]:
    """How high the same hot pixels are at each ISO, in one unit. Empty without enough of them."""
    sigmas = np.array([each.heights_dn / max(each.sigma_dn, 0.5) for each in prints.values()])
    hot = sigmas.mean(axis=0) > _HOT_SIGMAS
    hot[hot] = np.median(sigmas[:, hot], axis=0) > _HOT_SIGMAS
    if hot.sum() < _LEAST_HOT_PIXELS:
        return {}
    usual = sigmas[:, hot].mean(axis=0)
    return {
        iso: float(np.median(each.heights_dn[hot] / usual))
        for (iso, each), own in zip(prints.items(), sigmas, strict=True)
        if np.median(own[hot]) > _HOT_SIGMAS / 2  # some cameras mend them at high ISOs
    }


def _error(detail: Array) -> float:
    """Of a correlation, by chance."""
    return _ERROR_FACTOR / float(np.sqrt(detail.size))
