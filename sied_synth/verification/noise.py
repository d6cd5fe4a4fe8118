"""A sample's variance over a real capture's, in bins of signal."""

import math

import numpy as np

from sied_synth.compiled import Array
from sied_synth.verification.estimate import Estimate

SHOT_SHARES = np.array([0.1, 0.3, 1, 3, 10, 30, 100, 1000])
"""The edges of the signal bins, as shot variance over read variance."""
_LEAST_PIXELS = 300  # in a bin: fewer give an error over 8%


def measure_noise(
    residual: Array,
    usable: Array,
    dark_variance: Array,
    shot_variance: Array,
    reference_variance: Array,
    reference_error: float,
    period: int,
) -> dict[int, Estimate]:
    """All arrays are (rows, W), in DN or DN^2.

    `residual` is the sample less its scaled reference. Adding `reference_variance` to its variance
    gives the sample's own, and `reference_error` is the relative error of that correction. The
    expected variance is `dark_variance` plus `shot_variance`.
    """
    # A pixel is binned and weighted by its neighbours, since its own value holds its noise.
    around = (shot_variance[:, : -2 * period] + shot_variance[:, 2 * period :]).clip(0) / 2
    residual, usable, dark_variance, shot_variance, reference_variance = (
        each[:, period:-period]
        for each in (residual, usable, dark_variance, shot_variance, reference_variance)
    )
    if not usable.any():
        return {}
    residual = residual - np.float32(residual.mean(where=usable, dtype=float))
    weight, bin_count = usable / (dark_variance + around), len(SHOT_SHARES) + 1
    bins = np.searchsorted(SHOT_SHARES, around / dark_variance)
    cells = (np.arange(len(residual))[:, None] * bin_count + bins).ravel()

    def by_row_and_bin(values: Array) -> Array:
        sums = np.bincount(cells, (weight * values).ravel(), len(residual) * bin_count)
        return sums.reshape(-1, bin_count)

    measured = by_row_and_bin(residual**2 + reference_variance)
    expected = by_row_and_bin(dark_variance + shot_variance)
    correction = by_row_and_bin(reference_variance).sum(axis=0)
    found = {}
    for index in np.flatnonzero(expected.sum(axis=0) > _LEAST_PIXELS):
        pixels = expected[:, index].sum()
        ratio = measured[:, index].sum() / pixels
        # Row noise ties a row's pixels together, so the error comes from the scatter of rows.
        scatter = float(np.linalg.norm(measured[:, index] - ratio * expected[:, index]) / pixels)
        systematic = abs(correction[index]) / pixels * reference_error
        found[int(index)] = Estimate(ratio, max(scatter, math.sqrt(2 / pixels)), systematic)
    return found
