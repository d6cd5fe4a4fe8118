"""A sensor's fingerprint: the offsets of its single pixels, which no other sensor shares.

Two darks of one sensor are correlated by it, and its hot pixels are as high as the gain makes
them. So it tells which sensor took a dark, and at what gain, whatever the file's tags say.

Frames are compared in two views. All their pixels show a weak pattern that is everywhere. Their
outliers alone show a few hot pixels, which the noise of all the others would drown.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from sied_synth.calibration.majority import sides
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array

_CLIP_SIGMAS = 12  # keeps a few stuck pixels or a cosmic ray from ruling a correlation
_OUTLIER_SIGMAS = 3  # under 1% of the pixels get this far by noise
_SHADING_SIDE = 9  # pixels of one colour: what is smoother than this is shading or light
_ERROR_FACTOR = 1.3  # on the error of independent pixels, for noisy pixels and filtered noise
_CLEAR_ERRORS = 8  # a pattern this strong is still 6 errors above a quarter of itself
_SURE_ERRORS = 4  # which chance passes once in 30,000 times
_CLEAR_OUTLIERS = 0.3  # a correlation that pixels which are merely noisy don't reach
_SAME_SHARE = 0.25  # of what the darks share among themselves. Another sensor has none of it
_SAME_SHARE_ACROSS_ISOS = 0.1  # since some of the pattern arises after the amplifier
_MOST_DARKS = 8  # that others are compared with, or that are averaged
_HOT_SIGMAS = 4  # times one dark's noise: such a pixel's height is known to about 10%
_LEAST_HOT_PIXELS = 4  # with fewer, one that flickers could decide
_FILTER_REACH = 2  # CFA tiles over which a camera's filter spreads a stuck pixel


@dataclass(frozen=True)
class Fingerprint:
    """Of a group of darks, in the middle of the sensor."""

    views: Array
    """(2, pixels): the mean of their `_views`."""
    strength: Array
    """(2,): the usual product of two darks' views. 0 where they share nothing clearly."""
    heights_dn: Array
    """Each pixel's mean above its neighbours'. NaN at and around stuck or saturated pixels."""
    sigma_dn: float

    @classmethod
    def of(cls, darks: Sequence[Survey]) -> "Fingerprint":
        darks = darks[:_MOST_DARKS]
        views = np.stack([_views(dark) for dark in darks], axis=1)
        pairs = np.triu_indices(len(darks), 1)
        strength = np.median(_shared(views, views)[1][:, *pairs], axis=1)
        sigma_dn = float(np.median([dark.sigma_dn for dark in darks]))
        return cls(views.mean(axis=1), strength, _heights_dn(darks), sigma_dn)

    def share_in(self, frames: Sequence[Survey]) -> tuple[float, float]:
        """How strong it is in frames of the same ISO, where 1 is as in the darks, and the error."""
        lengths = np.linalg.norm(self.views, axis=1).clip(1e-9)
        heights_dn, shares, weights = np.nan_to_num(self.heights_dn.ravel()), [], []
        for frame in frames:
            pixels, sigma_dn = _views(frame)[0], max(frame.sigma_dn, 0.5)
            hot = self.views[1] @ (heights_dn / sigma_dn).clip(-_CLIP_SIGMAS, _CLIP_SIGMAS)
            expected = np.array([self.strength[0] * max(self.sigma_dn, 0.5) / sigma_dn, hot])
            clarity = expected * (self.strength > 0) / lengths
            if clarity[view := clarity.argmax()] > 0:
                shares.append(self.views[view] @ pixels / expected[view])
                weights.append((clarity[view] / (_ERROR_FACTOR * max(pixels.std(), 1))) ** 2)
        if not shares:
            return 0.0, math.inf
        return float(np.average(shares, weights=weights)), float(sum(weights) ** -0.5)

    def shows_in(self, frames: Sequence[Survey]) -> bool:
        """Whether these frames are surely this sensor's. Light can hide it, so False says less."""
        share, error = self.share_in(frames)
        return share > _SURE_ERRORS * error

    def is_missing_from(self, frames: Sequence[Survey]) -> bool:
        """Whether frames of the same ISO surely have under half of it."""
        share, error = self.share_in(frames)
        return share + _SURE_ERRORS * error < 0.5


def sides_by_sensor(darks: list[Survey]) -> list[list[Survey]]:
    """Darks of one setting, split where some share a fingerprint that the others lack."""
    chosen = np.unique(np.linspace(0, len(darks) - 1, _MOST_DARKS).round().astype(int))
    references = np.stack([_views(darks[index]) for index in chosen], axis=1)
    others = np.setdiff1d(np.arange(len(darks)), chosen)
    parts = [_shared(references, references)]
    parts += [_shared(_views(darks[index])[:, None], references) for index in others]
    order = np.argsort(np.concatenate([chosen, others]))
    products, clear = (np.concatenate(each, axis=1)[:, order] for each in zip(*parts, strict=True))
    clear[:, chosen, np.arange(len(chosen))] = 0
    strongest = clear.max(axis=2)
    expected = np.maximum(strongest[:, :, None], strongest[:, None, chosen])
    agree = np.zeros((len(darks), len(darks)), bool)
    agree[:, chosen] = _agree(products, expected, _SAME_SHARE)
    return sides(darks, agree)


def isos_by_sensor(prints: dict[int, Fingerprint]) -> list[list[int]]:
    """The ISOs that have a clear fingerprint, split by the sensor that it is from."""
    isos = [iso for iso, each in prints.items() if each.strength.any()]
    agree = np.eye(len(isos), dtype=bool)
    for (i, first), (j, second) in combinations(enumerate(prints[iso] for iso in isos), 2):
        products = np.einsum("vp,vp->v", first.views, second.views)
        expected = np.minimum(first.strength, second.strength)
        agree[i, j] = _agree(products, expected, _SAME_SHARE_ACROSS_ISOS)
    return sides(isos, agree) if isos else []


def hot_pixel_heights(prints: dict[int, Fingerprint]) -> dict[int, float]:
    """How high the same hot pixels are at each ISO, in one unit. Empty without enough of them."""
    sigmas = np.array([each.heights_dn / max(each.sigma_dn, 0.5) for each in prints.values()])
    hot = np.isfinite(sigmas[0]) & (np.nan_to_num(sigmas) > _HOT_SIGMAS).any(axis=0)
    hot[hot] = np.nanmedian(sigmas[:, hot], axis=0) > _HOT_SIGMAS
    sigmas = sigmas[:, hot]
    usual = sigmas[np.isfinite(sigmas).all(axis=1)].mean(axis=0)
    heights = {}
    for (iso, each), own in zip(prints.items(), sigmas, strict=True):
        seen = np.isfinite(own) & (usual > 0)  # a high ISO saturates the hottest
        # Some cameras mend them at high ISOs.
        if seen.sum() >= _LEAST_HOT_PIXELS and np.median(own[seen]) > _HOT_SIGMAS / 2:
            heights[iso] = float(np.median(each.heights_dn[hot][seen] / usual[seen]))
    return heights


def _views(frame: Survey) -> Array:
    """(2, pixels): its middle without shading, rows and columns, in sigmas, and the outliers."""
    detail, period = frame.middle.astype(np.float32), frame.frame.period
    sigma_dn = max(frame.sigma_dn, 0.5)
    for y, x in np.ndindex(period, period):
        plane = detail[y::period, x::period] / np.float32(sigma_dn)
        plane -= np.median(plane[::4, ::4])
        plane -= cv2.blur(plane.clip(-_CLIP_SIGMAS, _CLIP_SIGMAS), (_SHADING_SIDE,) * 2)
        plane.clip(-_CLIP_SIGMAS, _CLIP_SIGMAS, out=plane)
        plane -= plane.mean(axis=0)
        detail[y::period, x::period] = plane - plane.mean(axis=1, keepdims=True)
    pixels = detail.ravel()
    return np.array([pixels, pixels - pixels.clip(-_OUTLIER_SIGMAS, _OUTLIER_SIGMAS)])


def _shared(first: Array, second: Array) -> tuple[Array, Array]:
    """From (2, n, pixels) and (2, m, pixels) to their (2, n, m) products.

    The second result is the same, with 0 wherever chance or too few pixels may have made it.
    """
    squares = first**2, second**2
    products = first @ second.swapaxes(1, 2)
    norms = np.sqrt(squares[0].sum(axis=2)[:, :, None] * squares[1].sum(axis=2)[:, None])
    least = np.array([_CLEAR_ERRORS * _ERROR_FACTOR / first.shape[2] ** 0.5, _CLEAR_OUTLIERS])
    is_clear = products > least[:, None, None] * norms
    is_clear &= products**2 > _LEAST_HOT_PIXELS * (squares[0] @ squares[1].swapaxes(1, 2))
    return products, products * is_clear


def _agree(products: Array, expected: Array, share: float) -> Array:
    """Along the first axis are the views. One that agrees is enough, and so is none to go by."""
    is_shared = (expected > 0) & (products > share * expected)
    return np.asarray(is_shared.any(axis=0) | ~expected.any(axis=0))


def _heights_dn(darks: Sequence[Survey]) -> Array:
    stack, frame = np.array([dark.middle for dark in darks]), darks[0].frame
    heights = stack.mean(axis=0, dtype=np.float32)
    for y, x in np.ndindex(frame.period, frame.period):
        plane = heights[y :: frame.period, x :: frame.period]
        plane -= cv2.medianBlur(plane.copy(), 5)
        plane -= np.median(plane, axis=0)  # a bright column is not amplified as pixels are
    is_stuck = stack.max(axis=0) > (frame.white_dn + darks[0].median_dn) / 2
    around = np.ones((2 * _FILTER_REACH * frame.period + 1,) * 2, np.uint8)
    heights[cv2.dilate(is_stuck.astype(np.uint8), around) > 0] = np.nan
    return np.asarray(heights)
