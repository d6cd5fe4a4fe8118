"""Scores of pictures and of RAW planes, and the classical baseline."""

from collections.abc import Callable

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.isp import develop

_BLURS = 0.4 * 2 ** (np.arange(24) / 3)  # up to 81 pixels
_MOST_DB, _STRIP_ROWS = 100.0, 64
RAW_SSIM_WINDOW = 7


def psnr(picture: Array, reference: Array, white: float = 255) -> float:
    ours, true = (np.ascontiguousarray(each) for each in (picture, reference))
    return min(float(cv2.PSNR(ours, true, white)), _MOST_DB)


def ssim(picture: Array, reference: Array) -> float:
    """As the paper scores it: a Gaussian window of 11 pixels and sigma 1.5, on R, G and B.

    It gives what scikit-image's `structural_similarity` does, with OpenCV's faster filter.
    """
    return _ssim(picture, reference, 255, 11, lambda x: cv2.GaussianBlur(x, (11, 11), 1.5), 1)


def raw_ssim(planes: Array, reference: Array) -> float:
    """As ELD scores (h, w, planes) with white at 1: by scikit-image's default settings.

    Those are a uniform window of 7 pixels, and sample variances.
    """
    side = RAW_SSIM_WINDOW
    sample = side**2 / (side**2 - 1)
    return _ssim(planes, reference, 1, side, lambda x: cv2.blur(x, (side, side)), sample)


def _ssim(
    picture: Array,
    reference: Array,
    white: float,
    window: int,
    smooth: Callable[[Array], Array],
    variance_factor: float,
) -> float:
    """Wang et al. (2004), Eq. 13, over the windows that lie wholly inside."""
    inner = (slice(window // 2, -(window // 2)),) * 2

    def local_mean(values: Array) -> Array:
        return smooth(values)[inner]

    if min(reference.shape[:2]) < window:
        raise InputError(f"SSIM needs pictures, or RAW planes, of at least {window} pixels a side.")
    total, c1, c2 = 0.0, (0.01 * white) ** 2, (0.03 * white) ** 2 / variance_factor
    for top in range(0, len(reference) - window + 1, _STRIP_ROWS):
        rows = slice(top, top + _STRIP_ROWS + window - 1)
        a, b = (each[rows].astype(np.float32) for each in (picture, reference))
        mean_a, mean_b = local_mean(a), local_mean(b)
        product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
        covariance, variances = local_mean(a * b) - product, local_mean(a * a + b * b) - squares
        each = (2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2))
        total += float(each.sum(dtype=float))
    return total / reference[inner].size


def blurred(image: Array, sigma: float) -> Array:
    """A Gaussian blur. A wide one is made at lower resolution, so its cost doesn't grow."""
    step = int(min(sigma / 4, min(image.shape[:2]) / 4))
    if step < 2:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REFLECT))
    if image.ndim == 3 and image.shape[2] > 4:  # OpenCV shrinks at most four planes at once
        return np.dstack([blurred(plane, sigma) for plane in cv2.split(image)])
    height, width = image.shape[:2]
    small = cv2.resize(image, (width // step, height // step), interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), sigma / step, borderType=cv2.BORDER_REFLECT)
    return np.asarray(cv2.resize(small, (width, height), interpolation=cv2.INTER_LINEAR))


def developed(linear: Array) -> Array:
    return develop(np.moveaxis(linear, 2, 0), np.eye(3, dtype=np.float32))


def classical(
    linear: Array, reference: Array, finish: Callable[[Array], Array] = developed
) -> Array:
    """The Gaussian blur that scores best on this very picture, which no real method could know.

    `finish` turns the blurred picture into what is scored.
    """
    scores: dict[int, float] = {}
    best, best_index = linear, 0

    def score(index: int) -> float:
        nonlocal best, best_index
        picture = finish(blurred(linear, _BLURS[index]))
        scores[index] = psnr(picture, reference, 255 if reference.dtype == np.uint8 else 1)
        if scores[index] >= scores[best_index]:
            best, best_index = picture, index
        return scores[index]

    for index in range(0, len(_BLURS), 3):  # each octave, and then the steps beside the best
        if score(index) < scores[best_index] - 1:
            break
    for index in range(max(best_index - 2, 0), best_index + 3):
        if index not in scores:
            score(index)
    return best
