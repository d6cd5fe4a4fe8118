"""One ISO's figures and arrays, from its darks. Memory doesn't grow with their number."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import stdtrit

from sied_synth.calibration import bank
from sied_synth.calibration.analog import AnalogModel, fit_tail_weight
from sied_synth.calibration.noise_map import fit_noise_map
from sied_synth.calibration.pattern import Pattern, fit_pattern
from sied_synth.calibration.stack import Defects, Stack, find_defects, stack_darks
from sied_synth.calibration.survey import Survey, survey
from sied_synth.calibration.temporal import Temporal, measure_temporal
from sied_synth.compiled import Array
from sied_synth.frames.cfa import tile_over
from sied_synth.sensor.calibrated import IsoArrays
from sied_synth.sensor.documents import Analog, Interval, IsoProfile
from sied_synth.sensor.effects import IsoEffects, NoiseVariation
from sied_synth.sensor.half_floats import to_half
from sied_synth.sensor.readout import Readout, step_dn_of
from sied_synth.sensor.tukey import tukey_quantile

_LEAST_PIXEL_SHARE = 0.1  # of a pixel's variance is its own, whatever the lines seem to explain
_LEAST_RELATIVE_VARIANCE = 1e-3  # of a live pixel, since 0 marks a dead one
_LIFT_ROUNDS, _LIFT_DAMPING = 4, 0.4  # a mean follows its level by about half where it clips
_TUKEY_PIXELS, _TUKEY_QUANTILES = 300_000, 4000  # fix the shape to about 0.002


@dataclass(frozen=True)
class _AnalogDarks:
    """The darks' statistics before rounding."""

    model: AnalogModel
    level: Array
    """(H, W) float32: black and the fixed pattern."""
    pixel_sigma: float
    relative_variance: Array | None
    """(H, W) float32, with a mean of 1 over the pixels that are not hot."""
    varies_by: list[NoiseVariation]
    surprises: list[Array]
    """As `NoiseMap.surprises`."""
    slope: float
    """How much of a small analog offset shows in the recorded values."""
    recorded_variance: float
    """All temporal noise of the pixels that are not hot, as it is recorded."""


def fit_darks(
    darks: list[Survey],
    mosaics: Callable[[], Iterable[Array]],
    readout: Readout | None = None,
    bank_darks: int = bank.MAX_DARKS,
) -> tuple[IsoProfile, IsoArrays]:
    """`mosaics()` yields the darks' pixels in order. The first `bank_darks` make the bank."""
    frame, bank_darks = darks[0].frame, min(bank_darks, len(darks))
    stack = stack_darks(darks, mosaics(), bank_darks)
    defects = find_defects(stack, darks, step_dn_of(readout))
    if defects:

        def patched() -> Iterable[Array]:
            return (defects.patched(mosaic, frame.period) for mosaic in mosaics())

        del stack
        darks = [survey(replace(d.frame, mosaic=m)) for d, m in zip(darks, patched(), strict=True)]
        stack = stack_darks(darks, patched(), bank_darks)
    temporal = measure_temporal(darks, stack.total)
    pattern = fit_pattern(darks, stack, temporal.pixel)
    analog = _to_analog(darks, stack, temporal, pattern, readout)
    strips = stack.strips
    del stack

    black = _sound_means(analog.level, pattern.hot, frame.period)
    offsets = np.array([dark.tile for dark in darks])
    offsets = (offsets - offsets.mean(axis=0)) / analog.slope
    arrays = _arrays(strips, analog, pattern, black, offsets, defects, frame.need_iso())
    arrays = replace(arrays, readout=readout.rows if readout else None)
    assert arrays.pixels is not None

    clips = bool(readout and readout.summary.clipped_share)
    shown_black = black if clips else pattern.black  # clipping lifts the recorded mean
    spread = offsets.std(axis=0, ddof=1) * (1 if clips else analog.slope)
    margin = stdtrit(len(darks) - 1, 0.975) * spread / math.sqrt(len(darks))
    row, column = temporal.row / analog.slope**2, temporal.column / analog.slope**2
    # Clipping hides noise too, so the figures are then those without it.
    read_variance, lines_scale = analog.recorded_variance, 1.0
    if clips and readout:
        read_variance = analog.pixel_sigma**2 + row + column + readout.summary.rounding_variance_dn2
        lines_scale = 1 / analog.slope**2
    times = [dark.frame.exposure_s for dark in darks if dark.frame.exposure_s is not None]
    temperatures = [d.frame.temperature_c for d in darks if d.frame.temperature_c is not None]
    whole_bank = arrays.pixels.shape[1:] == frame.mosaic.shape
    entry = IsoProfile(
        iso=frame.need_iso(),
        black_dn=shown_black.ravel().tolist(),
        black_ci=list(zip((shown_black - margin).flat, (shown_black + margin).flat, strict=True)),
        read_sigma_dn=math.sqrt(read_variance),
        read_sigma_ci=_root(temporal.total_ci, read_variance / temporal.total),
        row_sigma_dn=math.sqrt(temporal.row * lines_scale),
        row_sigma_ci=_root(temporal.row_ci, lines_scale),
        column_sigma_dn=math.sqrt(temporal.column * lines_scale),
        offset_sigma_dn=offsets.mean(axis=(1, 2)).std(ddof=1) * (1 if clips else analog.slope),
        colour_bias_dn=offsets.reshape(len(darks), -1).round(5).tolist(),
        tukey_lambda=_tukey_lambda(arrays.pixels),
        fixed_sigma_dn=pattern.sigma_dn / analog.slope,
        shading_dn=pattern.shading_dn,
        hot_pixels=len(pattern.hot),
        saturation_dn=frame.white_dn,
        exposure_s=median_low(times) if times else None,
        darks=len(darks),
        bank_frames=bank_darks,
        analog=Analog(
            black_dn=black.ravel().tolist(),
            pixel_sigma_dn=analog.pixel_sigma,
            row_sigma_dn=math.sqrt(row),
            column_sigma_dn=math.sqrt(column),
        ),
        effects=IsoEffects(
            white_dn=frame.white_dn,
            stated_black_dn=None
            if frame.black_dn is None
            else float(frame.black_dn.mean()) or None,
            temperature_c=round(float(np.mean(temperatures)), 2) if temperatures else None,
            pattern_mean_dn=float(analog.level.mean(dtype=float) - black.mean()),
            bank_shape=None if whole_bank else arrays.pixels.shape[1:],
            noise_varies_by=analog.varies_by,
            dead_pixels=len(defects.stuck),
            readout=readout.summary if readout else None,
        ),
    )
    return entry, arrays


def _to_analog(
    darks: list[Survey], stack: Stack, temporal: Temporal, pattern: Pattern, readout: Readout | None
) -> _AnalogDarks:
    """It uses up `pattern.fixed` and `stack.variance`."""
    frame, hot, lines = darks[0].frame, pattern.hot, temporal.row + temporal.column
    hot_excess = pattern.fixed.flat[hot]
    all_variance = float(stack.variance.sum(dtype=float))
    sound_variance = (all_variance - stack.variance.flat[hot].sum(dtype=float)) / (
        stack.variance.size - len(hot)
    )
    pixel = temporal.pixel * sound_variance / max(all_variance / stack.variance.size, 1e-30)
    mean = pattern.fixed
    for phase, black in enumerate(tile_over(pattern.black, (frame.period, mean.shape[1]))):
        mean[phase :: frame.period] += black.astype(np.float32)

    model = AnalogModel(readout, frame.white_dn, frame.period, mean, pixel + lines)
    expected = model.recorded_variance(mean) * float(pixel / (pixel + lines))
    noise = fit_noise_map(stack, expected, hot, hot_excess, frame.cfa, len(darks))
    variance: Array | float = pixel + lines
    if noise.relative is not None:
        own = noise.relative * expected
        own *= np.float32(pixel / _sound_means(own, hot, 1).item())
        variance = own + np.float32(lines)
    if readout and (tail_weight := fit_tail_weight(readout, mean, variance, pixel + lines)):
        model = AnalogModel(readout, frame.white_dn, frame.period, mean, pixel + lines, tail_weight)
    if readout and readout.summary.clipped_share and noise.noisy_pixels is not None:
        mean = _lifted_by_noise(model, mean, np.asarray(variance), noise.noisy_pixels)

    sigma = model.sigma(mean, variance) if isinstance(variance, np.ndarray) else model.sigma_dn
    slope = model.mean_slope(mean, sigma)
    level, relative = model.level(mean, sigma), None
    own_variance = np.maximum(
        sigma**2 - np.float32(lines / slope**2), _LEAST_PIXEL_SHARE * sigma**2
    )
    if isinstance(sigma, np.ndarray):
        pixel_variance = _sound_means(own_variance, hot, 1).item()
        relative = np.maximum(own_variance / np.float32(pixel_variance), _LEAST_RELATIVE_VARIANCE)
    else:
        pixel_variance = float(own_variance)
    return _AnalogDarks(
        model,
        level,
        math.sqrt(pixel_variance),
        relative,
        noise.varies_by,
        noise.surprises,
        slope,
        pixel + lines,
    )


def _lifted_by_noise(model: AnalogModel, mean: Array, variance: Array, factor: Array) -> Array:
    """Clipping lifts a noisy pixel's mean, by too little for the fixed pattern to have kept it."""
    level, lifted = model.level(mean, model.sigma(mean, variance / factor)), mean.copy()
    for _ in range(_LIFT_ROUNDS):
        lifted += _LIFT_DAMPING * (level - model.level(lifted, model.sigma(lifted, variance)))
    return np.asarray(lifted - np.float32((lifted - mean).mean(dtype=float)))


def _sound_means(image: Array, hot: Array, period: int) -> Array:
    """(p, p): each CFA position's mean without the hot pixels."""
    y, x = np.divmod(hot, image.shape[1])
    position, pixels = y % period * period + x % period, image.size / period**2
    hot_sums, hot_counts = (
        np.bincount(position, each, period**2).reshape(period, period)
        for each in (image[y, x], None)
    )
    # Sums in float32 would lose the fraction of a DN that black is wanted to.
    means = np.array(
        [image[y::period, x::period].mean(dtype=float) for y, x in np.ndindex(period, period)]
    )
    return np.asarray((means.reshape(period, period) * pixels - hot_sums) / (pixels - hot_counts))


def _arrays(
    strips: list[Array],
    analog: _AnalogDarks,
    pattern: Pattern,
    black: Array,
    offsets: Array,
    defects: Defects,
    iso: int,
) -> IsoArrays:
    shape, period, count = analog.level.shape, len(black), len(strips)
    rows = (pattern.rows[: bank.MAX_DARKS] / analog.slope).astype(np.float32)
    columns = (pattern.columns[: bank.MAX_DARKS] / analog.slope).astype(np.float32)
    pixels = np.empty((count, *strips[0].shape), np.float16)
    for index, recorded in enumerate(strips):
        part = bank.strip_of(index, count, shape, period)
        level = analog.level[part] + rows[index, part, None] + columns[index]
        level += tile_over(offsets[index].astype(np.float32), level.shape)
        sigma: Array | float = analog.pixel_sigma
        if analog.relative_variance is not None:
            sigma = analog.pixel_sigma * np.sqrt(analog.relative_variance[part])
        if analog.surprises:
            sigma = sigma / analog.surprises[index]
        rng = np.random.default_rng([iso, index])
        bank.store_noise(
            recorded, level, sigma, analog.pixel_sigma, analog.model, rng, pixels[index]
        )

    fixed, noise = np.empty(shape, np.float16), None
    to_half(analog.level, fixed, tile_over(black, (period, shape[1])))
    if analog.relative_variance is not None or len(defects.stuck):
        noise = np.ones(shape, np.float16)
        if analog.relative_variance is not None:
            to_half(analog.relative_variance, noise)
        y, x = np.divmod(defects.stuck, shape[1])
        noise[y, x] = 0
        fixed[y, x] = dead_pattern(defects.stuck_values, black[y % period, x % period])
    return IsoArrays(fixed, pixels, rows, columns, noise)


def dead_pattern(values: Array, black: Array) -> Array:
    """float16 that is rounded away from black, so that 0 and saturation come out exactly."""
    excess = (values - black).clip(-65_000, 65_000)
    halves = excess.astype(np.float16)
    short = abs(halves) < abs(excess)
    return np.where(short, np.nextafter(halves, np.copysign(np.float16(np.inf), halves)), halves)


def _root(interval: Interval, scale: float) -> Interval:
    return math.sqrt(max(interval[0] * scale, 0)), math.sqrt(max(interval[1] * scale, 0))


def _tukey_lambda(pixels: Array) -> float:
    """The shape with the straightest probability plot, which is how Wei et al. fit it."""
    sample = np.sort(pixels.ravel()[:: max(1, pixels.size // _TUKEY_PIXELS) | 1].astype(np.float32))
    ranks = ((np.arange(_TUKEY_QUANTILES) + 0.5) / _TUKEY_QUANTILES * len(sample)).astype(int)
    share = (ranks + 0.5) / len(sample)

    def bend(shape: float) -> float:
        return -float(np.corrcoef(tukey_quantile(share, shape), sample[ranks])[0, 1])

    return round(float(minimize_scalar(bend, bounds=(-0.4, 0.6), method="bounded").x), 4)
