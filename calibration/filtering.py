"""What a camera does between neighbouring pixels: a linear filter, or clamping."""

import math

import numpy as np

from sied_synth.compiled import Array

Taps = list[tuple[int, int, float]]

WINDOW = 512
"""Pixels a side, which give a correlation to 0.002."""
_LEAST_CORRELATION = 0.018  # real sensors that filter nothing show up to 0.016
_SMOOTHED_CORRELATION = 0.1  # a readout's own crosstalk and interference give less
_SURE_ERRORS = 4.5  # standard errors: chance seldom passes this at any of the lags
_LEAST_WEIGHT = 0.003  # a smaller tap changes a correlation by under 0.006, and costs time
_SPECTRUM_SIDE = 64  # wider than the furthest lag on both sides, so that nothing wraps around


def reach_of(period: int) -> int:
    """The furthest lag that is looked at: a filter of one tile's reach correlates over two."""
    return 2 * max(period, 2)


def autocorrelation(noise: Array, period: int) -> Array:
    """(2 reach + 1, 2 reach + 1), with lag 0 in the middle. Row and column noise don't count."""
    noise = noise - noise.mean(axis=0)
    noise -= noise.mean(axis=1, keepdims=True)
    covariance = np.fft.irfft2(abs(np.fft.rfft2(noise)) ** 2, noise.shape)
    lags = np.arange(-reach_of(period), reach_of(period) + 1)
    found = covariance[lags[:, None] % len(noise), lags % noise.shape[1]] / max(
        covariance[0, 0], 1e-30
    )
    # Taking out a line's mean makes its pixels correlate by -1 / length.
    found[len(lags) // 2, lags != 0] += 1 / noise.shape[1]
    found[lags != 0, len(lags) // 2] += 1 / len(noise)
    return np.asarray(found)


def fit_filter(correlation: Array, pixels: int) -> Taps:
    """The symmetric filter that gives white noise this autocorrelation. Its weights add up to 1.

    Its frequency response is the square root of the power spectrum.
    """
    reach, error = len(correlation) // 2, 1 / math.sqrt(pixels)
    if np.sort(abs(correlation).ravel())[-2] < max(_LEAST_CORRELATION, _SURE_ERRORS * error):
        return []
    lags, spread = np.arange(-reach, reach + 1), np.zeros((_SPECTRUM_SIDE,) * 2)
    sure = abs(correlation) > max(_SURE_ERRORS * error, _LEAST_WEIGHT)
    spread[lags[:, None], lags] = correlation * sure
    weights = np.fft.ifft2(np.sqrt(np.fft.fft2(spread).real.clip(0))).real[lags[:, None], lags]
    weights[abs(weights) < _LEAST_WEIGHT * weights.sum()] = 0
    weights /= weights.sum()
    return [
        (int(lags[x]), int(lags[y]), round(float(weights[y, x]), 5))
        for y, x in np.argwhere(weights)
    ]


def variance_kept(taps: Taps, period: int, block: int) -> float:
    """The share of white noise's variance that a block of one CFA position shows after the filter.

    The filter lowers the variance, and the block's own mean takes some of the rest with it.
    """
    if not taps:
        return 1.0
    in_mean = 0.0
    for x, y, weight in taps:
        for other_x, other_y, other_weight in taps:
            (across, off_x), (down, off_y) = (
                divmod(abs(x - other_x), period),
                divmod(abs(y - other_y), period),
            )
            if not (off_x or off_y):
                in_mean += weight * other_weight * max(block - across, 0) * max(block - down, 0)
    power = sum(weight**2 for _, _, weight in taps)
    return (power - in_mean / block**4) * block**2 / (block**2 - 1)


def is_smoothed(dark: Array, other: Array, period: int) -> bool:
    """Whether two darks' noise is shared between neighbours as only a filter shares it."""
    correlation = autocorrelation(dark - other.astype(np.float32), period)
    least = max(_SMOOTHED_CORRELATION, _SURE_ERRORS / math.sqrt(dark.size))
    return bool(np.sort(correlation.ravel())[-2] > least)
