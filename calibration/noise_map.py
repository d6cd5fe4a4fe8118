"""Where read noise differs from the usual: by colour, by area, by row or column, and by pixel.

One pixel's variance over a few darks is mostly chance. So, as for the fixed pattern, each kind of
variation is kept only as far as another set of darks would show it again.
"""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from sied_synth.calibration.bank import strip_of
from sied_synth.calibration.pattern import reproducible
from sied_synth.calibration.stack import Stack
from sied_synth.compiled import Array
from sied_synth.frames.cfa import Cfa, colour_index
from sied_synth.sensor.effects import NoiseVariation

_LEAST_CHANGE = 0.015  # RMS in variance: less is within what a calibration is good to
_SURE_ERRORS = 5  # standard errors: chance seldom passes this in any of thousands of lines
_LEAST_LINE_CHANGE = 0.1  # in variance; the lines of a plain sensor differ by less
_LINES_AROUND = 15  # of the same CFA phase, which give a line's usual level
_CELL_TILES, _MOST_CELLS = 8, 32  # tiles along a cell, and cells along a side: glow is smoother
_REPLICATES = 4  # independent measurements of the map, whose scatter gives its error
_LEAST_PIXEL_CHANGE = 0.25  # in variance, over rare pixels: less isn't worth a map
_PRIOR_DARKS = 8  # the law for warm pixels counts for as much as this many darks of one pixel
_BIN_RATIO, _LEAST_IN_A_BIN = 1.3, 200  # a bin's mean variance is then good to about 10%
_CAP = 30  # times the usual variance: a wilder pixel must not speak for its row or area


@dataclass
class NoiseMap:
    relative: Array | None = None
    """(H, W) float32: each pixel's variance over the expected one. None where all are alike."""
    varies_by: list[NoiseVariation] = field(default_factory=list)
    noisy_pixels: Array | None = None
    """The factor in `relative` that is due to single noisy pixels."""
    surprises: list[Array] = field(default_factory=list)
    """For each strip of the bank: that factor's root, over the one that the other darks give."""

    def multiply(self, factor: Array, shape: tuple[int, ...], *kinds: NoiseVariation) -> None:
        if self.relative is None:
            self.relative = np.ones(shape, np.float32)
        self.relative *= factor
        self.varies_by += kinds


def fit_noise_map(
    stack: Stack, expected: Array | float, hot: Array, hot_excess_dn: Array, cfa: Cfa, darks: int
) -> NoiseMap:
    """`expected` is the variance if the noise were even. This uses up `stack.variance`."""
    ratio, found, period = stack.variance, NoiseMap(), len(cfa)
    ratio /= expected
    hot_ratios = ratio.flat[hot]
    ratio.flat[hot] = ratio.flat[np.where(hot < period, hot + period, hot - period)]
    np.minimum(ratio, _CAP * float(ratio[stack.sample_rows].mean()), out=ratio)

    lines: dict[NoiseVariation, int] = {"rows": 1, "columns": 0}
    for kind, axis in lines.items():
        factor = _line_factors(ratio.mean(axis=axis, dtype=np.float32), period)
        if factor is not None:
            found.multiply(np.expand_dims(factor, axis), ratio.shape, kind)
            ratio /= np.expand_dims(factor, axis)
    smooth, kinds = _smooth_factors(ratio, cfa)
    if smooth is not None:
        found.multiply(smooth, ratio.shape, *kinds)
        ratio /= smooth

    usual = float(ratio.mean(dtype=float))
    scale = np.broadcast_to(np.float32(usual) * expected, ratio.shape)[stack.sample_rows]
    around_hot = usual * np.ones(len(hot))
    if found.relative is not None:
        scale, around_hot = (
            scale * found.relative[stack.sample_rows],
            usual * found.relative.flat[hot],
        )
    ordinary = np.ones(ratio.shape, bool)
    ordinary.flat[hot] = False
    residuals = (stack.sample / np.sqrt(scale))[:, ordinary[stack.sample_rows]]
    if curve := _noisy_pixel_curve(residuals):
        factor = np.interp(ratio, curve[0] * usual, curve[1]).astype(np.float32)
        factor.flat[hot] = factor.mean()
        found.surprises = _surprises(stack, expected, found, usual, curve, hot, darks, period)
        found.noisy_pixels = factor / np.float32(factor.mean(dtype=float))
        found.multiply(found.noisy_pixels, ratio.shape, "noisy pixels")

    warm = _warm_factors(hot_ratios / around_hot, hot_excess_dn / around_hot, darks)
    if warm is not None:
        factor = np.ones(ratio.shape, np.float32)
        factor.flat[hot] = warm
        found.multiply(factor, ratio.shape, "warm pixels")
    if found.relative is not None:
        found.relative *= np.float32(usual)
    return found


def _surprises(
    stack: Stack,
    expected: Array | float,
    smooth: NoiseMap,
    usual: float,
    curve: tuple[Array, Array],
    hot: Array,
    darks: int,
    period: int,
) -> list[Array]:
    """A wild value raises its own pixel's variance, so dividing by that would tame it.

    The bank would then lack the tails of the noisy pixels that the darks have missed. So each dark
    is divided by the variance that the other darks show.
    """
    ratio, surprises = stack.variance, []
    is_ordinary = ratio < ratio.max()  # a capped variance doesn't say what the others gave
    is_ordinary.flat[hot] = False
    for index, strip in enumerate(stack.strips):
        part = strip_of(index, len(stack.strips), ratio.shape, period)
        own = (strip - stack.total[part] / np.float32(darks)) ** 2
        own /= np.broadcast_to(expected, ratio.shape)[part]
        own /= 1 if smooth.relative is None else smooth.relative[part]
        others = ((darks - 1) * ratio[part] - darks / (darks - 1) * own) / (darks - 2)
        with_own, without = (
            np.interp(v, curve[0] * usual, curve[1]) for v in (ratio[part], others)
        )
        surprise = np.sqrt(with_own / without, where=is_ordinary[part], out=np.ones_like(without))
        surprises.append(surprise.astype(np.float16))
    return surprises


def _line_factors(means: Array, period: int) -> Array | None:
    """For the rows or columns that stand out from those around them, such as focus-pixel rows."""
    relative = np.empty_like(means)
    for phase in range(period):
        own = means[phase::period]
        relative[phase::period] = own / np.maximum(np.median(_lines_around(own), axis=1), 1e-12)
    sigma = 1.48 * float(np.median(abs(relative - 1)))  # of a Gaussian with that median
    # A mean of squares is skewed, and its cube root is not.
    odd = abs(np.cbrt(relative) - 1) > _SURE_ERRORS * sigma / 3
    odd &= abs(relative - 1) > _LEAST_LINE_CHANGE
    if odd.sum() < 2 and not np.any(odd & (abs(relative - 1) > 3 * _SURE_ERRORS * sigma)):
        return None  # one marginal line among thousands may be a heavy tail's doing
    # Odd lines lift the medians, so each is measured again against the ordinary ones alone.
    for phase in range(period):
        own, plain = means[phase::period], (~odd[phase::period]).astype(np.float32)
        sums, counts = _lines_around(own * plain).sum(axis=1), _lines_around(plain).sum(axis=1)
        relative[phase::period] = own * counts / np.maximum(sums, 1e-12)
    values = relative[odd].clip(0.01)
    trust = max(1 - (sigma * values.mean()) ** 2 / max(float(values.var()), 1e-12), 0)
    factors = np.ones_like(means)
    factors[odd] = values.mean() + (trust if len(values) > 3 else 1) * (values - values.mean())
    return factors


def _lines_around(values: Array) -> Array:
    padded = np.pad(values, _LINES_AROUND // 2, "symmetric")
    return np.lib.stride_tricks.sliding_window_view(padded, _LINES_AROUND)


def _smooth_factors(ratio: Array, cfa: Cfa) -> tuple[Array | None, list[NoiseVariation]]:
    """A smooth map for each colour: one that all share, times each colour's departure from it."""
    period, colours = len(cfa), colour_index(cfa)
    tiles = [side // period for side in ratio.shape]
    if tiles[0] < _REPLICATES:
        return None, []
    grid = [int(np.clip(count // _CELL_TILES, 1, _MOST_CELLS)) for count in tiles]
    # Interleaved sets of rows are independent measurements of the same map.
    sums = np.zeros((3, _REPLICATES, *grid))
    for (y, x), colour in np.ndenumerate(colours):
        for replicate in range(_REPLICATES):
            part = ratio[y + replicate * period :: _REPLICATES * period, x::period]
            sums[colour, replicate] += cv2.resize(part, grid[::-1], interpolation=cv2.INTER_AREA)
    present, counts = np.unique(colours, return_counts=True)
    logs = np.log(np.maximum(sums[present] / counts[:, None, None, None], 1e-6))
    common = np.log(np.maximum(sums.sum(axis=0) / period**2, 1e-6))
    # A logarithm's mean is low where it is noisy, so each colour's level is set apart from it.
    levels = np.log(np.exp(logs).mean(axis=(1, 2, 3)) / np.exp(common).mean())
    level_error = float(common.std(axis=0, ddof=1).mean()) * period / math.sqrt(common.size)

    def shape_of(replicates: Array) -> Array:
        return (
            reproducible(replicates - replicates.mean())
            if replicates[0].size > 1
            else 0 * replicates[0]
        )

    area, kinds = shape_of(common), list[NoiseVariation]()
    fields = np.zeros((3, *grid))
    if area.std() > _LEAST_CHANGE:
        kinds.append("area")
        fields[present] = [area + shape_of(each - common) for each in logs]
        fields[present] -= np.log(np.exp(fields[present]).mean(axis=(1, 2), keepdims=True))
    if abs(levels).max() > max(_LEAST_CHANGE, _SURE_ERRORS * level_error):
        kinds.append("colour")
        fields[present] += levels[:, None, None]
    if not kinds:
        return None, []
    out = np.empty(ratio.shape, np.float32)
    for (y, x), colour in np.ndenumerate(colours):
        own = out[y::period, x::period]
        own[:] = _enlarged(np.exp(fields[colour]), own.shape)
    return out, kinds


def _enlarged(cells: Array, shape: tuple[int, ...]) -> Array:
    """Linear between the cells' centres, and continued at the same slope to the edges."""
    for axis, length in enumerate(shape):
        count = cells.shape[axis]
        place = (np.arange(length) + 0.5) * count / length - 0.5
        first = np.floor(place).astype(int).clip(0, max(count - 2, 0))
        share = np.expand_dims(place - first, 1 - axis).astype(np.float32)
        low, high = (
            cells.astype(np.float32).take(i, axis, mode="clip") for i in (first, first + 1)
        )
        cells = low + share * (high - low)
    return np.maximum(cells, 0.01)


def _noisy_pixel_curve(residuals: Array) -> tuple[Array, Array] | None:
    """A pixel's true variance against the one that its darks show. None if that tells nothing.

    Heavy tails also give some pixels a large variance, but not again in other darks. So the curve
    is learnt by predicting the difference of two darks from the variance of all the others.
    """
    count = len(residuals)
    if count < 4:
        return None
    total, squares = residuals.sum(axis=0), (residuals**2).sum(axis=0)
    shown, held_out = [], []
    for first, second in zip(residuals[0::2], residuals[1::2], strict=False):
        mean = (total - first - second) / (count - 2)
        shown.append((squares - first**2 - second**2 - (count - 2) * mean**2) / (count - 3))
        held_out.append((first - second) ** 2 / 2)
    variance, truth = np.concatenate(shown), np.concatenate(held_out)
    bins = (np.log(variance.clip(0.5, _CAP)) / math.log(_BIN_RATIO) + 3).astype(int)
    bins = np.minimum(bins, np.sort(bins)[-min(_LEAST_IN_A_BIN, len(bins))])
    counts = np.bincount(bins)
    used = counts >= _LEAST_IN_A_BIN
    shown_means, true_means, true_squares = (
        np.bincount(bins, each)[used] / counts[used] for each in (variance, truth, truth**2)
    )
    errors = np.sqrt(np.maximum(true_squares - true_means**2, 0) / counts[used])
    rise = true_means - truth.mean()
    if not np.any(rise > np.maximum(_LEAST_PIXEL_CHANGE, _SURE_ERRORS * errors)):
        return None
    true_means = np.maximum.accumulate(true_means)
    top = _CAP / shown_means[-1] * true_means[-1]  # beyond the last bin, in proportion
    return np.append(shown_means, 1.01 * _CAP), np.append(true_means, top)


def _warm_factors(ratios: Array, excess_dn: Array, darks: int) -> Array | None:
    """For hot pixels whose excess is dark current, and so has shot noise in proportion to it."""
    excess_dn = excess_dn.clip(0)
    if len(ratios) < 4 or not excess_dn.any():
        return None
    rise, chance = float(ratios.mean()) - 1, math.sqrt(3 / (darks - 1) / len(ratios))
    if rise < max(_LEAST_PIXEL_CHANGE, _SURE_ERRORS * chance):
        return None
    # Some hot pixels are an offset without noise, so each octave of excess has its own slope.
    octave = np.log2(excess_dn + 1).astype(int)
    slopes = np.bincount(octave, ratios - 1) / np.maximum(np.bincount(octave, excess_dn), 1e-30)
    by_law = 1 + excess_dn * slopes[octave].clip(0)
    return np.asarray((_PRIOR_DARKS * by_law + (darks - 1) * ratios) / (_PRIOR_DARKS + darks - 1))
