"""Scores of 8-bit sRGB pictures, and the classical baseline."""

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.isp import develop

_BLURS = 0.4 * 2 ** (np.arange(24) / 3)  # up to 81 pixels
_MOST_DB, _STRIP_ROWS = 100.0, 64


def psnr(picture: Array, reference: Array) -> float:
    return min(
        float(cv2.PSNR(np.ascontiguousarray(picture), np.ascontiguousarray(reference))), _MOST_DB
    )


def ssim(picture: Array, reference: Array) -> float:
    """As the paper scores it: a Gaussian window of 11 pixels and sigma 1.5, on R, G and B.

    It gives what scikit-image's `structural_similarity` does, with OpenCV's faster filter.
    """

    def local_mean(values: Array) -> Array:
        return np.asarray(cv2.GaussianBlur(values, (11, 11), 1.5)[5:-5, 5:-5])

    if min(reference.shape[:2]) < 11:
        raise InputError("SSIM needs pictures of at least 11 pixels a side.")
    total, c1, c2 = 0.0, (0.01 * 255) ** 2, (0.03 * 255) ** 2
    for top in range(0, len(reference) - 10, _STRIP_ROWS):
        a, b = (x[top : top + _STRIP_ROWS + 10].astype(np.float32) for x in (picture, reference))
        mean_a, mean_b = local_mean(a), local_mean(b)
        product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
        covariance, variances = local_mean(a * b) - product, local_mean(a * a + b * b) - squares
        each = (2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2))
        total += float(each.sum(dtype=float))
    return total / reference[5:-5, 5:-5].size


def blurred(image: Array, sigma: float) -> Array:
    """A Gaussian blur. A wide one is made at lower resolution, so its cost doesn't grow."""
    step = int(min(sigma / 4, min(image.shape[:2]) / 4))
    if step < 2:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REFLECT))
    height, width = image.shape[:2]
    small = cv2.resize(image, (width // step, height // step), interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), sigma / step, borderType=cv2.BORDER_REFLECT)
    return np.asarray(cv2.resize(small, (width, height), interpolation=cv2.INTER_LINEAR))


def developed(linear: Array) -> Array:
    return develop(np.moveaxis(linear, 2, 0), np.eye(3, dtype=np.float32))


def classical(linear: Array, reference: Array) -> Array:
    """The Gaussian blur that scores best on this very picture, which no real method could know."""
    scores: dict[int, float] = {}
    best, best_index = linear, 0

    def score(index: int) -> float:
        nonlocal best, best_index
        picture = developed(blurred(linear, _BLURS[index]))
        scores[index] = psnr(picture, reference)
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
