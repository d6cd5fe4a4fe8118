"""One ISO's noise parameters and bank, from its darks. Memory doesn't grow with their number."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import chdtri, stdtrit

from sied_synth.calibration.analog import fit_converter, restore
from sied_synth.calibration.pattern import Stack, fit_pattern
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array, kernel
from sied_synth.frames.cfa import tile_means, tile_over
from sied_synth.frames.window import subsample
from sied_synth.sensor.documents import Analog, Interval, IsoProfile
from sied_synth.sensor.planes import to_half
from sied_synth.sensor.state import IsoArrays

MAX_BANK_FRAMES = 8


@dataclass(frozen=True)
class Temporal:
    """Variances of the recorded values in DN^2, without the frames' offsets."""

    pixel: float
    row: float
    column: float
    total_ci: Interval
    row_ci: Interval

    @property
    def total(self) -> float:
        return self.pixel + self.row + self.column


def fit_darks(
    darks: list[Survey], mosaics: Iterable[Array], bank_frames: int = MAX_BANK_FRAMES
) -> tuple[IsoProfile, IsoArrays]:
    """`mosaics` yields the darks' pixels in order. The first `bank_frames` make the bank."""
    frame, count = darks[0].frame, len(darks)
    stack, kept = _stack(mosaics, frame.mosaic.shape, bank_frames)
    temporal = _temporal(darks, stack.total)
    pattern = fit_pattern(darks, stack, temporal.pixel)
    noise = stack.total.view(np.float32)  # its memory, for reuse
    del stack
    tiles = np.array([dark.tile for dark in darks])
    black = tiles.mean(axis=0)

    # From here on, the values are those before rounding.
    fixed, period = pattern.fixed, frame.period
    some = subsample(fixed, period, 2000 // period**2)
    levels = np.array([some + tile_over(tile, some.shape) for tile in tiles[:MAX_BANK_FRAMES]])
    converter = fit_converter(levels, temporal.total)
    slope = converter.slope(levels)
    row, column = temporal.row / slope**2, temporal.column / slope**2
    sigma = float(np.sqrt(max(converter.sigma_dn**2 - row - column, 0.01)))
    analog_black = black.copy()
    if converter.shows_rounding:
        for (y, x), level in np.ndenumerate(black):
            behind = converter.level_behind(fixed[y::period, x::period] + np.float32(level))
            analog_black[y, x] = behind.mean(dtype=float)
            fixed[y::period, x::period] = behind - np.float32(analog_black[y, x])

    rows = (pattern.rows[: len(kept)] / slope).astype(np.float32)
    columns = (pattern.columns[: len(kept)] / slope).astype(np.float32)
    pixels = np.empty((len(kept), *fixed.shape), np.float16)
    for index in range(len(kept)):
        own_black = analog_black + (tiles[index] - black) / slope
        base = (tile_over(own_black, (period, frame.size[0])) + columns[index]).astype(np.float32)
        rng = np.random.default_rng([frame.need_iso(), index])
        restore(kept.pop(0), fixed, rows[index], base, sigma, rng, noise)
        _store(noise, pixels[index], period, sigma)

    margin = stdtrit(count - 1, 0.975) * tiles.std(axis=0, ddof=1) / np.sqrt(count)
    times = [dark.frame.exposure_s for dark in darks if dark.frame.exposure_s]
    entry = IsoProfile(
        iso=frame.need_iso(),
        black_dn=black.ravel().tolist(),
        black_ci=list(zip((black - margin).flat, (black + margin).flat, strict=True)),
        read_sigma_dn=np.sqrt(temporal.total),
        read_sigma_ci=_root(temporal.total_ci),
        row_sigma_dn=np.sqrt(temporal.row),
        row_sigma_ci=_root(temporal.row_ci),
        column_sigma_dn=np.sqrt(temporal.column),
        offset_sigma_dn=tiles.mean(axis=(1, 2)).std(ddof=1),
        colour_bias_dn=((tiles - black) / slope).reshape(count, -1).round(5).tolist(),
        tukey_lambda=_tukey_lambda(pixels),
        fixed_sigma_dn=pattern.sigma_dn / slope,
        shading_dn=pattern.shading_dn,
        hot_pixels=pattern.hot_pixels,
        saturation_dn=frame.white_dn,
        exposure_s=median_low(times) if times else None,
        darks=count,
        bank_frames=len(pixels),
        analog=Analog(
            black_dn=analog_black.ravel().tolist(),
            pixel_sigma_dn=sigma,
            row_sigma_dn=np.sqrt(row),
            column_sigma_dn=np.sqrt(column),
        ),
    )
    bank = IsoArrays(np.empty(fixed.shape, np.float16), pixels, rows, columns)
    to_half(fixed, bank.fixed)
    return entry, bank


def _stack(
    mosaics: Iterable[Array], shape: tuple[int, ...], keep: int
) -> tuple[Stack, list[Array]]:
    stack = Stack(
        np.zeros(shape, np.uint32), np.zeros(shape, np.uint16), np.full(shape, 65535, np.uint16)
    )
    kept: list[Array] = []
    for mosaic in mosaics:
        _accumulate(
            np.ascontiguousarray(mosaic).ravel(),
            stack.total.ravel(),
            stack.highest.ravel(),
            stack.lowest.ravel(),
        )
        if len(kept) < keep:
            kept.append(mosaic)
    return stack, kept


@kernel
def _accumulate(values: Array, total: Array, highest: Array, lowest: Array) -> None:
    for i in range(len(values)):
        value = values[i]
        total[i], highest[i], lowest[i] = (
            total[i] + value,
            max(highest[i], value),
            min(lowest[i], value),
        )


def _temporal(darks: list[Survey], total: Array) -> Temporal:
    """An analysis of variance between frames, into offsets, rows, columns and pixels."""
    count, (height, width), period = len(darks), total.shape, darks[0].frame.period
    squares = np.sum([dark.row_squares for dark in darks], axis=0, dtype=float)
    shared = np.einsum("ij,ij->i", total, total, dtype=float) / count
    by_row = (squares - shared) / ((count - 1) * width)
    offsets = np.var([dark.tile for dark in darks], axis=0, ddof=1).mean()
    rows = np.var([dark.rows for dark in darks], axis=0, ddof=1).mean()
    columns = np.var([dark.columns for dark in darks], axis=0, ddof=1).mean()
    pixel = (by_row.mean() - offsets - rows - columns) / (1 - 1 / width - 1 / height)
    rows, columns = rows * height / (height - period), columns * width / (width - period)
    row, column = max(rows - pixel / width, 0), max(columns - pixel / height, 0)

    # The error shows in the scatter between rows, and between frames where the sensor drifts.
    drift = np.array([dark.sigma_dn**2 for dark in darks])
    sampling = 6 / min(total.size, 512**2)  # of `sigma_dn` squared, relative, with heavy tails
    between = max(drift.var(ddof=1) - 2 * sampling * drift.mean() ** 2, 0) / count
    within = by_row.var(ddof=1) / height + 2 * columns**2 / ((count - 1) * width)
    margin = np.hypot(1.96 * np.sqrt(within), stdtrit(count - 1, 0.975) * np.sqrt(between))
    freedom, variance = (count - 1) * (height - period), pixel + row + column
    low, high = rows * freedom / chdtri(freedom, [0.025, 0.975]) - pixel / width
    return Temporal(pixel, row, column, (variance - margin, variance + margin), (low, high))


def _root(interval: Interval) -> Interval:
    return max(interval[0], 0) ** 0.5, max(interval[1], 0) ** 0.5


def _store(noise: Array, out: Array, period: int, sigma: float) -> None:
    """With mean 0 at each CFA position, and the variance left once rows and columns are out."""
    (height, width), means = noise.shape, tile_means(noise, period)
    variance = np.einsum("ij,ij->i", noise, noise).sum(dtype=float) / noise.size - np.mean(means**2)
    scale = sigma * np.sqrt((1 - 1 / width - 1 / height) / variance)
    to_half(noise, out, tile_over(means, (period, width)), scale)


def _tukey_lambda(pixels: Array) -> float:
    """The shape with the straightest probability plot, which is how Wei et al. fit it."""
    sample = np.sort(pixels.ravel()[:: max(1, pixels.size // 300_000) | 1].astype(np.float32))
    ranks = ((np.arange(4000) + 0.5) / 4000 * len(sample)).astype(int)
    share = (ranks + 0.5) / len(sample)

    def bend(shape: float) -> float:
        quantiles = (share**shape - (1 - share) ** shape) / (shape or 1e-9)
        return -float(np.corrcoef(quantiles, sample[ranks])[0, 1])

    return round(float(minimize_scalar(bend, bounds=(-0.4, 0.6), method="bounded").x), 4)
