"""Making the bank of real temporal noise.

A signal of 0.1 DN added to a recorded dark would be lost in rounding, and plain dither would add
variance. So the bank holds, for each pixel, a draw of the analog value that it had: one from the
noise's distribution, cut to the cell of the value that was recorded.
"""

import cv2
import numpy as np

from sied_synth.calibration import filtering
from sied_synth.calibration.adc import Z_GRID, Z_REACH, noise_cdf
from sied_synth.calibration.analog import AnalogModel
from sied_synth.compiled import Array, inline, kernel
from sied_synth.frames.cfa import tile_means, tile_over
from sied_synth.sensor.half_floats import to_half

MAX_DARKS = 8
MAX_PIXELS = 7_500_000
"""15 MB, which keeps an ISO's files other than its two maps under 20 MB."""
_MOST_WEAKENED = 1.4  # at noise of 0.45 steps, under which rounding is no longer like added noise
_CDF_STEPS_A_SIGMA = (len(Z_GRID) - 1) / (2 * Z_REACH)


def strip_of(index: int, count: int, shape: tuple[int, ...], period: int) -> slice:
    """The rows that the bank keeps of a dark. Each dark gives another part of the sensor."""
    height, width = shape
    rows = max(MAX_PIXELS // (count * width) // period, 1) * period
    if rows >= height:
        return slice(0, height)
    top = (height - rows) * index // max(count - 1, 1) // period * period
    return slice(top, top + rows)


def store_noise(
    recorded: Array,
    level_dn: Array,
    sigma_dn: Array | float,
    bank_sigma_dn: float,
    model: AnalogModel,
    rng: np.random.Generator,
    out: Array,
) -> None:
    """Fill float16 `out` with a dark's pixel noise, scaled to `bank_sigma_dn` everywhere.

    `level_dn` is all that is known of each pixel's analog value, and `sigma_dn` what is not.
    """
    (height, width), period = recorded.shape, model.period
    sigmas = np.array(np.broadcast_to(np.float32(sigma_dn), recorded.shape))
    noise = rng.random(recorded.shape, np.float32)
    _draw_within_cells(
        np.ascontiguousarray(recorded),
        np.ascontiguousarray(level_dn, np.float32),
        sigmas,
        _cell_bounds(model),
        noise_cdf(model.tail_weight),
        noise,
    )
    _restore_correlation(noise, sigmas, model)
    noise -= tile_over(tile_means(noise, period).astype(np.float32), noise.shape)
    noise -= noise.mean(axis=1, keepdims=True, dtype=float).astype(np.float32)
    variance = np.einsum("ij,ij->i", noise, noise).sum(dtype=float) / noise.size
    # Synthesis gives the means of rows and columns back, with the row and column noise.
    to_half(noise, out, scale=bank_sigma_dn * np.sqrt((1 - 1 / width - 1 / height) / variance))


def _restore_correlation(noise: Array, sigmas: Array, model: AnalogModel) -> None:
    """Give back, in place, what the bank would lose of the correlation that a camera's filter made.

    Each pixel was drawn on its own, and follows its recorded value only by the analog share of
    the variance. And once it is moved, it no longer lies beside the noisy pixel that it shared in.
    """
    window = np.s_[: filtering.WINDOW, : filtering.WINDOW]
    sample, sigmas = noise[window], sigmas[window]
    in_place = filtering.autocorrelation(sample * sigmas, model.period)
    if not filtering.fit_filter(in_place, sample.size):
        return
    moved = filtering.autocorrelation(np.roll(sample, len(sample) // 2, 0) * sigmas, model.period)
    weakened = min(1 + model.step_dn**2 / 12 / model.sigma_dn**2, _MOST_WEAKENED) ** 2
    # A small weight on a neighbour adds twice that weight to their correlation.
    weights = (weakened * in_place - moved) / 2
    weights[len(weights) // 2, len(weights) // 2] = 1
    noise[:] = cv2.filter2D(noise, -1, weights.astype(np.float32))


def _cell_bounds(model: AnalogModel) -> Array:
    """(p, p, values, 2) float32. A value that should not occur gets its neighbour's cell."""
    count = max(int(cells.values[-1]) for cells in model.cells.values()) + 1
    bounds = np.empty((model.period, model.period, count, 2), np.float32)
    for position, (values, edges) in model.cells.items():
        cell = np.minimum(np.searchsorted(values, np.arange(count)), len(values) - 1)
        ends = np.concatenate([[-np.inf], edges, [np.inf]])
        bounds[position] = np.stack([ends[cell], ends[cell + 1]], axis=1)
    return bounds


@kernel
def _draw_within_cells(
    recorded: Array, levels: Array, sigmas: Array, bounds: Array, cdf: Array, draws: Array
) -> None:
    """Turn uniform `draws` into the noise, in sigmas, by the inverse of its distribution."""
    period = len(bounds)
    for y in range(len(recorded)):
        for x in range(recorded.shape[1]):
            cell = bounds[y % period, x % period, min(recorded[y, x], bounds.shape[2] - 1)]
            level, per_dn = levels[y, x], 1 / sigmas[y, x]
            low, high = (cell[0] - level) * per_dn, (cell[1] - level) * per_dn
            # The lower tail's shares are the precise ones, so a cell above the level is mirrored.
            sign = -1.0 if low > 0 else 1.0
            if sign < 0:
                low, high = -high, -low
            if high - low < 0.25 or high < 1 - Z_REACH:  # the density is about even across the cell
                z = high - draws[y, x] * min(high - low, 1.0)
            else:
                z = _quantile_between(cdf, low, high, draws[y, x])
            draws[y, x] = sign * z


@inline
def _quantile_between(cdf: Array, low: float, high: float, share: float) -> float:
    last = len(cdf) - 1.001
    start = min(max((low + Z_REACH) * _CDF_STEPS_A_SIGMA, 0.0), last)
    stop = min(max((high + Z_REACH) * _CDF_STEPS_A_SIGMA, 0.0), last)
    first, end = int(start), int(stop) + 1
    least = cdf[first] + (start - first) * (cdf[first + 1] - cdf[first])
    most = cdf[end - 1] + (stop - end + 1) * (cdf[end] - cdf[end - 1])
    wanted = least + share * (most - least)
    while end - first > 1:
        middle = (first + end) // 2
        if cdf[middle] <= wanted:
            first = middle
        else:
            end = middle
    within = (wanted - cdf[first]) / max(cdf[end] - cdf[first], 1e-300)
    return float((first + min(max(within, 0.0), 1.0)) / _CDF_STEPS_A_SIGMA - Z_REACH)
