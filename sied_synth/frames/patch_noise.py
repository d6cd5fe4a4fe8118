"""Telling noise from texture in small patches of a picture.

Patches are chosen by how little they hold in some directions, and measured in others. For noise
the two are independent, so the choice doesn't bias the variance.
"""

import math
from statistics import NormalDist

import cv2
import numpy as np

from sied_synth.compiled import Array

PATCH = 8
"""Pixels of one colour a side."""
_U, _V = np.indices((PATCH, PATCH))
HIGH, MIDDLE = _U + _V >= 8, (_U + _V >= 2) & (_U + _V < 8)
"""Bands of a patch's cosine transform. The high one has no row or column noise."""
_COSINES = cv2.dct(np.eye(PATCH, dtype=np.float32), flags=cv2.DCT_ROWS)


def cosine_transform(patches: Array) -> Array:
    """The orthonormal DCT of (..., PATCH, PATCH). White noise keeps its variance in every term."""
    return np.asarray(_COSINES.T @ patches @ _COSINES)


def quietest(signal: Array, middle: Array, high: Array, share: float) -> Array:
    """(4, levels): signal, variance, its error, and the texture that may be in it."""
    # Noise alone leaves the chosen patches this ratio of middle to high power. More is texture.
    plain = mean_of_lowest(middle.shape[1], share)
    middle, high = (middle**2).mean(axis=1), (high**2).mean(axis=1, dtype=float)
    points = []
    levels = min(16, int(len(signal) * share / 20))
    for group in np.array_split(np.argsort(signal), levels) if levels else []:
        quiet = group[np.argsort(middle[group])[: int(len(group) * share)]]
        variance, error = high[quiet].mean(), high[quiet].std(ddof=1) / np.sqrt(len(quiet))
        texture = max(middle[quiet].mean() / plain - variance, 0) / 3
        points.append((signal[quiet].mean(), variance, error, texture))
    return np.array(points).reshape(-1, 4).T


def mean_of_lowest(freedom: int, share: float) -> float:
    """The mean of a chi-square's lowest `share`, over its whole mean.

    The quantile is Wilson and Hilferty's, which spares `generate` the import of SciPy.
    """
    spread, half = 2 / (9 * freedom), freedom / 2
    edge = half * (1 - spread + NormalDist().inv_cdf(share) * math.sqrt(spread)) ** 3
    return 1 - math.exp(half * math.log(edge) - edge - math.lgamma(half + 1)) / share
