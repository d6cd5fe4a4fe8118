"""The fused kernel: source pixels in, darkened and noisy pixels out, in one pass.

A pixel's random bits depend only on the seed and its place on the sensor, so the result is the
same for any split of the rows among threads. `forward.py` and `thinning.py` say what it computes.
"""

import numpy as np
from numpy import float32, int32

from sied_synth.compiled import Array, inline, kernel
from sied_synth.instructions import fma, from_half
from sied_synth.synthesis.backend.arguments import Dark, Effects, Light
from sied_synth.synthesis.backend.counts import draw_counts, log_none_per_mean
from sied_synth.synthesis.backend.effects import (
    add_dark_shot_noise,
    add_filtered,
    apply_maps,
    block_of,
    divide_by_gain_map,
    fetch_below,
    look_up,
)
from sied_synth.synthesis.backend.lanes import (
    BLOCK,
    HALF,
    ONE,
    ZERO,
    Lane,
    fill_bits,
    fill_normal,
    fill_tukey,
    larger,
    row_key,
    smaller,
)
from sied_synth.synthesis.thinning import OUTLIER_SIGMAS, POOLED_PIXELS, SHADOW_SIGMAS


@kernel
def add_noise(
    light: Light,
    dark: Dark,
    effects: Effects | None,
    seed: Lane,
    origin: tuple[int, int],
    top: int,
    out: Array,
) -> None:
    """Fill `out`, which is the frame's rows from `top` on. `origin` is its (x, y) on the sensor."""
    # A filter needs the rows around a pixel, so its output lags behind the shot noise.
    lag = 0
    if effects is not None:  # noqa: SIM102, since numba drops only a plain test for None
        if len(effects.tap_weights):
            lag = effects.reach + 1
    whole_rows = np.zeros((2, out.shape[1]), np.float32)
    rings = np.zeros((3, 2 * lag, out.shape[1]), np.float32)
    work, integers = np.zeros((7, BLOCK), np.float32), np.zeros((2, BLOCK), np.int32)
    _rows(light, dark, effects, seed, origin, top, lag, out, whole_rows, rings, work, integers)


@inline
def _rows(
    light: Light,
    dark: Dark,
    effects: Effects | None,
    seed: Lane,
    origin: tuple[int, int],
    top: int,
    lag: int,
    out: Array,
    whole_rows: Array,
    rings: Array,
    work: Array,
    integers: Array,
) -> None:
    height, width, pooled = len(dark.rows), out.shape[1], light.pooling_sigma_e > 0
    source_row, estimate_row = whole_rows[0], whole_rows[1 if pooled else 0]
    log_q = log_none_per_mean(_thinning_chance(light) if light.binomial else ZERO)
    for y in range(max(top - lag, 0), top + len(out) + lag):
        if pooled and y < height:
            _source_electrons(light, effects, y, 0, source_row)
            _pool_shadows(source_row, light.pooling_sigma_e, len(light.black), estimate_row)
        shot_key = row_key(seed, 2 * (origin[1] + y))
        read_key = row_key(seed, 2 * (origin[1] + y - lag) + 1)
        for start in range(0, width, BLOCK):
            n, at, column = min(BLOCK, width - start), start if pooled else 0, origin[0] + start
            source, estimate = source_row[at : at + n], estimate_row[at : at + n]
            electrons, uncounted, read = work[4, :n], work[5, :n], work[6, :n]
            if y < height:
                if not pooled:  # block by block, memory is fetched while we compute
                    _source_electrons(light, effects, y, start, source)
                fill_bits(shot_key, column, integers[0])
                _shot_noise(light, log_q, source, estimate, electrons, uncounted, work, integers)
            if effects is not None:
                if y < height:
                    dark_key = row_key(shot_key, 0)
                    add_dark_shot_noise(
                        effects, y, start, dark_key, column, electrons, work, integers
                    )
                if lag:
                    _swap_with_ring(
                        light,
                        rings,
                        y,
                        lag,
                        start,
                        source,
                        electrons,
                        uncounted,
                        dark.share_per_uncounted_e != 0,
                    )
                    if y - lag < top:
                        continue
                    add_filtered(effects, rings[0], y - lag, height, start, electrons)
            _pixel_noise(dark, y - lag, start, read_key, column, integers[0], read, work)
            pixels = out[y - lag - top, start:]
            _read_out(
                dark, effects, y - lag, start, electrons, uncounted, read, integers[1], pixels
            )


@inline
def _source_electrons(
    light: Light, effects: Effects | None, y: int, start: int, electrons: Array
) -> None:
    (first, second, third), period, scale = light.pattern, len(light.black), light.e_per_dn
    source, black = block_of(light.source, y, start), light.black[y % period, start % period :]
    pattern, weight = block_of(first, y, start), -first.weight
    fetch_below(source, light.source.stride)
    fetch_below(pattern, first.stride)
    for i in range(len(electrons)):
        electrons[i] = fma(from_half(pattern[i]), weight, float32(source[i]) - black[i]) * scale
    for plane in (second, third):
        if plane.weight:
            pattern, weight = block_of(plane, y, start), -plane.weight * scale
            fetch_below(pattern, plane.stride)
            for i in range(len(electrons)):
                electrons[i] = fma(from_half(pattern[i]), weight, electrons[i])
    if effects is not None:
        divide_by_gain_map(effects, y, start, electrons)


@inline
def _thinning_chance(light: Light) -> Lane:
    """Beyond one half it is the lost electrons that are drawn, as the fewer."""
    return ONE - light.keep if light.binomial and light.keep > HALF else light.keep


@inline
def _shot_noise(
    light: Light,
    log_q: float,
    source: Array,
    estimate: Array,
    electrons: Array,
    uncounted: Array,
    work: Array,
    integers: Array,
) -> None:
    """Fill `electrons` with the target's, from the random bits in `integers[0]`."""
    n, chance = len(source), _thinning_chance(light)
    mean, count = work[3, :n], integers[1, :n]
    rounder = float32(2**23 if light.binomial else 0)  # added and taken away, it leaves an integer
    # Drawing the lost electrons: kept = whole - count + keep x (source - whole).
    sign, whole_share = (ONE, ZERO) if chance == light.keep else (-ONE, ONE)
    for i in range(n):
        whole = (larger(estimate[i], ZERO) + rounder) - rounder
        mean[i], uncounted[i] = chance * whole, estimate[i] - whole
        electrons[i] = fma(light.keep, source[i] - whole, whole_share * whole)
    draw_counts(mean, chance if light.binomial else ZERO, log_q, integers[0], count, work)
    for i in range(n):
        electrons[i] = fma(sign, float32(count[i]), electrons[i])


@inline
def _swap_with_ring(
    light: Light,
    rings: Array,
    y: int,
    lag: int,
    start: int,
    source: Array,
    electrons: Array,
    uncounted: Array,
    uses_uncounted: bool,
) -> None:
    """Put this row's block aside for the filter, and take out that of `lag` rows earlier.

    A real source has been filtered already, so only the noise that thinning added is to be.
    """
    now, then, keep = y % (2 * lag), (y + lag) % (2 * lag), light.keep if light.binomial else ZERO
    to_filter, brought, kept_uncounted = (
        rings[0, now, start:],
        rings[1, now, start:],
        rings[2, now, start:],
    )
    for i in range(len(source)):
        brought[i] = part = keep * source[i]
        to_filter[i] = electrons[i] - part
    _copy(rings[1, then, start : start + len(source)], electrons)
    if uses_uncounted:
        _copy(uncounted, kept_uncounted)
        _copy(rings[2, then, start : start + len(source)], uncounted)


@inline
def _copy(values: Array, out: Array) -> None:
    for i in range(len(values)):
        out[i] = values[i]


@inline
def _pool_shadows(electrons: Array, sigma: Lane, period: int, estimate: Array) -> None:
    """Where read noise hides a pixel's count, take the mean of its colour's neighbours in the row.

    Counts can't be negative, so a lone pixel would be credited with shot noise it never had.
    """
    reach = POOLED_PIXELS // 2 * period
    for i in range(len(estimate)):
        estimate[i] = electrons[i]
    if len(estimate) <= 2 * reach:
        return
    pooled, own = estimate[reach:-reach], electrons[reach:-reach]
    for shift in range(0, 2 * reach + 1, period):
        neighbour = electrons[shift:]
        for i in range(len(pooled) if shift != reach else 0):
            pooled[i] += neighbour[i]
    for i in range(len(pooled)):
        mean = pooled[i] * float32(1 / POOLED_PIXELS)
        smooth = (mean < float32(SHADOW_SIGMAS) * sigma) & (
            abs(own[i] - mean) < float32(OUTLIER_SIGMAS) * sigma
        )
        pooled[i] = mean if smooth else own[i]


@inline
def _pixel_noise(
    dark: Dark, y: int, start: int, key: Lane, column: int, bits: Array, read: Array, work: Array
) -> None:
    bank, weight = dark.bank, dark.bank.weight
    if weight:
        source_row, below = dark.bank_rows[y], min(y + 1, len(dark.bank_rows) - 1)
        next_x = (dark.bank_columns[below] + start) % bank.stride
        fetch_below(bank.flat, dark.bank_rows[below] * bank.stride + next_x)
        done = 0
        while done < len(read):
            x = (dark.bank_columns[y] + start + done) % bank.stride
            source = bank.flat[source_row * bank.stride + x :]
            part = read[done : done + bank.stride - x]
            for i in range(len(part)):
                part[i] = from_half(source[i]) * weight
            done += len(part)
    else:
        for i in range(len(read)):
            read[i] = ZERO
    draw = work[0, : len(read)]
    if dark.gaussian:
        fill_bits(key, column, bits)
        fill_normal(bits, draw)
        for i in range(len(read)):
            read[i] = fma(dark.gaussian, draw[i], read[i])
    if dark.tukey:
        fill_bits(row_key(key, 0), column, bits)
        fill_tukey(bits, dark.tukey_shape, draw, work[1])
        for i in range(len(read)):
            read[i] = fma(dark.tukey, draw[i], read[i])


@inline
def _read_out(
    dark: Dark,
    effects: Effects | None,
    y: int,
    start: int,
    electrons: Array,
    uncounted: Array,
    read: Array,
    index: Array,
    out: Array,
) -> None:
    """Amplify, add the dark terms, and round: the only rounding there is."""
    read_scale = ONE
    if effects is not None:
        apply_maps(effects, dark, y, start, electrons, uncounted, read)
    elif dark.share_per_uncounted_e:
        for i in range(len(read)):
            share = fma(uncounted[i], dark.share_per_uncounted_e, dark.pixel_share)
            read[i] *= np.sqrt(larger(share, ZERO))
    else:
        read_scale = np.sqrt(dark.pixel_share)
    first, second, third = dark.pattern
    if third.weight:
        c, weight = block_of(third, y, start), third.weight / dark.gain
        for i in range(len(electrons)):
            electrons[i] = fma(from_half(c[i]), weight, electrons[i])
    a, b = block_of(first, y, start), block_of(second, y, start)
    columns, row, level = dark.columns[y % len(dark.columns), start:], dark.rows[y], electrons
    fetch_below(a, first.stride)
    fetch_below(b, second.stride)
    fetch_below(out, BLOCK)
    for i in range(len(level)):
        fixed = fma(from_half(a[i]), first.weight, fma(from_half(b[i]), second.weight, row))
        analog = fma(level[i], dark.gain, fma(read[i], read_scale, columns[i])) + fixed
        value = int32(np.rint(smaller(analog, dark.saturation)))
        out[i] = smaller(larger(value, int32(0)), int32(65535))  # one saturating instruction
        if effects is not None:
            level[i] = analog
    if effects is not None:  # noqa: SIM102
        if len(effects.lookup):  # the camera's own values then replace the whole numbers
            look_up(effects, dark.saturation, y, start, level, index, out)
