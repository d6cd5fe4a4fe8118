"""The fixed pattern: the part of the darks' mean that another set of darks would show again.

A mean of N darks still holds 1/N of their temporal variance. Each component (row, column and
two-dimensional shading by frequency band, and single pixels) is shrunk by its Wiener factor,
with the noise measured between the frames. Hot pixels are kept whole.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft
from scipy.special import fdtri

from sied_synth.calibration.stack import Stack
from sied_synth.calibration.survey import Survey, cell_size
from sied_synth.compiled import Array
from sied_synth.frames.cfa import tile_means, tile_over

_HOT_SIGMAS = 5.5  # of a pixel's mean: noise alone passes this in one pixel of 25 million
_SHOWN_SIGMAS = 4  # in the mean of the darks other than the wildest
_HOT_RANGE = 30  # hot pixels are found brightest first, in rounds that each span this ratio
_LOCAL_CELL = 32  # pixels a side over which the local noise is averaged
_LOCAL_CAP = 10  # times the usual variance: more is a single pixel's, not an area's


@dataclass(frozen=True)
class Pattern:
    black: Array
    """(p, p): the recorded mean of the pixels that are not hot."""
    fixed: Array
    """(H, W) float32, without black."""
    rows: Array
    """(N, H): each dark's row means, less the pattern's."""
    columns: Array
    sigma_dn: float
    """Of the true pattern without hot pixels, including the part too weak to locate."""
    shading_dn: float
    """Peak to peak."""
    hot: Array
    """The hot and cold pixels, counted through the frame row by row."""


def fit_pattern(darks: list[Survey], stack: Stack, pixel_variance: float) -> Pattern:
    count, shape, period = len(darks), stack.total.shape, darks[0].frame.period
    size = cell_size(period)
    rows, columns = np.array([d.rows for d in darks]), np.array([d.columns for d in darks])
    cells = np.array([d.cells for d in darks])
    tile = np.mean([dark.tile for dark in darks], axis=0)
    black, local_variance = (
        tile_over(tile, (period, shape[1])),
        _local_variance(stack, pixel_variance),
    )
    # Two buffers of whole cells serve throughout: fresh memory costs as much as the arithmetic.
    buffers = np.empty((2, (shape[0] // size + 1) * size, shape[1]), np.float32)
    mean = np.divide(stack.total, count, out=buffers[0, : shape[0]], dtype=np.float32)
    for phase in range(period):
        mean[phase::period] -= black[phase].astype(np.float32)

    # A hot pixel lifts its row, column and cell, so take the brightest out before the next.
    hot, ceiling = np.zeros(0, np.intp), np.inf
    while True:
        rest = _spread(rows.mean(0), columns.mean(0), _centred(cells.mean(0)), buffers[1])
        np.subtract(mean, rest, out=rest)
        rest.flat[hot] = 0
        if not ceiling:
            break
        own_variance = max(_clipped_variance(rest) - pixel_variance / count, 0)
        floor = _HOT_SIGMAS * np.sqrt(own_variance + pixel_variance / count)
        ceiling = min(max(rest.max(), -rest.min()), ceiling) / _HOT_RANGE
        least = np.float32(max(floor, ceiling))
        y, x = np.divmod(np.flatnonzero((rest > least) | (rest < -least)), shape[1])
        excess = rest[y, x].astype(float)
        # One wild frame is a tail of the read noise or a cosmic ray: it must show in the others.
        wildest = np.where(excess > 0, stack.highest[y, x], stack.lowest[y, x])
        others = excess - (wildest - stack.total[y, x] / count) / (count - 1)
        local = local_variance[
            y * len(local_variance) // shape[0], x * local_variance.shape[1] // shape[1]
        ]
        keep = others * np.sign(excess) > _SHOWN_SIGMAS * np.sqrt(
            own_variance + local / (count - 1)
        )
        keep &= abs(excess) > _HOT_SIGMAS * np.sqrt(own_variance + local / count)
        y, x, excess = y[keep], x[keep], excess[keep]
        hot = np.concatenate([hot, y * shape[1] + x])
        rows -= np.bincount(y, excess, shape[0]) / shape[1]
        columns -= np.bincount(x, excess, shape[1]) / shape[0]
        lifted = np.zeros((shape[0] // size + 1, shape[1] // size + 1), np.float32)
        np.add.at(lifted, (y // size, x // size), excess / size**2)
        cells -= lifted[:-1, :-1]
        ceiling = ceiling if ceiling > floor else 0

    level = rows.mean()  # both the rows and the columns hold it
    steady_rows, steady_columns = reproducible(rows - level), reproducible(columns - level)
    hot_values = mean.flat[hot]
    fixed = _spread(steady_rows + level, steady_columns, reproducible(_centred(cells)), buffers[0])
    smooth = fixed[size // 2 :: size, size // 2 :: size].copy()
    variance = float(np.einsum("ij,ij->i", rest, rest).sum(dtype=float)) / rest.size
    own_variance = max(variance - pixel_variance / count, 0)
    rest *= np.float32(own_variance / max(variance, 1e-12))
    fixed += rest
    # The darks' mean is that of all pixels. Black is that, less the hot ones' excess.
    position = hot // shape[1] % period * period + hot % shape[1] % period
    lift = np.bincount(position, hot_values - fixed.flat[hot], period**2) / (fixed.size / period**2)
    lift = lift.reshape(period, period)
    for phase, left in enumerate(tile_over(tile_means(fixed, period), (period, shape[1]))):
        fixed[phase::period] -= left.astype(np.float32)
    fixed.flat[hot] = hot_values + lift.ravel()[position]
    return Pattern(
        black=tile - lift,
        fixed=fixed,
        rows=rows - level - steady_rows,
        columns=columns - level - steady_columns,
        sigma_dn=float(np.sqrt(smooth.var() + own_variance)),
        shading_dn=float(np.ptp(cv2.blur(smooth, (3, 3)))),
        hot=hot,
    )


def _local_variance(stack: Stack, usual: float) -> Array:
    """A coarse map that is nowhere under `usual`, so that a noisy area is not called hot."""
    rows = np.minimum(
        stack.variance[:: max(1, len(stack.variance) // 1000) | 1], _LOCAL_CAP * usual
    )
    size = [max(side // _LOCAL_CELL, 1) for side in rows.shape[::-1]]
    return np.asarray(np.maximum(cv2.resize(rows, size, interpolation=cv2.INTER_AREA), usual))


def reproducible(frames: Array) -> Array:
    """(N, ...) -> (...): the Wiener estimate of what the frames share, by band of the DCT."""
    spectra = fft.dctn(frames, axes=range(1, frames.ndim), norm="ortho")
    shared, noise = spectra.mean(axis=0), spectra.var(axis=0, ddof=1) / len(frames)
    frequency = np.max(np.indices(shared.shape), axis=0)
    bands = np.ceil(np.log2(np.maximum(frequency + 1, 4) / 4)).astype(int)
    for band in range(bands.max() + 1):
        inside = bands == band
        measured = inside if band else bands <= 1  # the first band alone is too few to go by
        power, floor = shared[inside] ** 2, max(noise[measured].mean(), 1e-24)
        freedom = measured.sum() * (len(frames) - 1)
        # Strong terms need no help from their neighbours, and give none.
        strong = power > fdtri(1, freedom, 1 - 0.003 / len(power)) * floor
        weak = power[~strong].mean() if not strong.all() else 0.0
        is_real = weak > fdtri(max((~strong).sum(), 1), freedom, 0.997) * floor
        weight = 1 - floor / weak if is_real else 0.0
        shared[inside] *= np.where(strong, 1 - floor / np.maximum(power, floor), weight)
    return np.asarray(fft.idctn(shared, norm="ortho"))


def _centred(cells: Array) -> Array:
    """Without what belongs to whole rows and columns."""
    cells = cells - cells.mean(axis=-1, keepdims=True)
    return np.asarray(cells - cells.mean(axis=-2, keepdims=True))


def _spread(rows: Array, columns: Array, cells: Array, full: Array) -> Array:
    """(H, W) float32: the three components, added up in `full`."""
    size = len(full) // (len(cells) + 1)
    padded = np.pad(cells.astype(np.float32), ((0, 1), (0, 1)), mode="edge")
    # Widened while it is small, so that the full image is written once.
    wide = cv2.resize(padded, None, fx=size, fy=1, interpolation=cv2.INTER_LINEAR)
    wide = wide[:, : len(columns)]
    wide += (columns - columns.mean()).astype(np.float32)
    cv2.resize(wide, full.shape[::-1], full, interpolation=cv2.INTER_LINEAR)
    image = full[: len(rows)]
    image += rows.astype(np.float32)[:, None]
    return image


def _clipped_variance(image: Array) -> float:
    sample = image.ravel()[:: max(1, image.size // 200_000) | 1].astype(float)
    reach = 3 * np.quantile(abs(sample), 0.9) + 0.5
    return float(np.mean(sample[abs(sample) < reach] ** 2))
