"""Telling noise from texture in small patches of a picture.

Patches are chosen by how little they hold in some directions, and measured in others. For noise
the two are independent, so the choice doesn't bias the variance.
"""

import numpy as np
from scipy.special import chdtr, chdtri

from sied_synth.compiled import Array

PATCH = 8
"""Pixels of one colour a side."""
_U, _V = np.indices((PATCH, PATCH))
HIGH, MIDDLE = _U + _V >= 8, (_U + _V >= 2) & (_U + _V < 8)
"""Bands of a patch's cosine transform. The high one has no row or column noise."""


def quietest(signal: Array, middle: Array, high: Array, share: float) -> Array:
    """(4, levels): signal, variance, its error, and the texture that may be in it."""
    freedom = middle.shape[1]
    middle, high = (middle**2).mean(axis=1), (high**2).mean(axis=1, dtype=float)
    # Noise alone leaves the chosen patches this ratio of middle to high power. More is texture.
    plain = chdtr(freedom + 2, chdtri(freedom, 1 - share)) / share
    points = []
    levels = min(16, int(len(signal) * share / 20))
    for group in np.array_split(np.argsort(signal), levels) if levels else []:
        quiet = group[np.argsort(middle[group])[: int(len(group) * share)]]
        variance, error = high[quiet].mean(), high[quiet].std(ddof=1) / np.sqrt(len(quiet))
        texture = max(middle[quiet].mean() / plain - variance, 0) / 3
        points.append((signal[quiet].mean(), variance, error, texture))
    return np.array(points).reshape(-1, 4).T
