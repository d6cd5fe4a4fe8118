"""The fused kernel: source pixels in, darkened and noisy pixels out, in one pass.

A pixel's random bits depend only on the seed and its place on the sensor, so the result is the
same for any split of the rows among threads. `forward.py` and `thinning.py` say what it computes.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from sied_synth.compiled import Array, inline, kernel
from sied_synth.instructions import fma, from_half, prefetch
from sied_synth.sensor.planes import Plane
from sied_synth.synthesis.backend.counts import draw_counts, log_none_per_mean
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


class Light(NamedTuple):
    """From source DN to target electrons."""

    source: Plane
    black: Array
    """(p, W) float32."""
    pattern: tuple[Plane, Plane]
    """Weighted float16 fixed patterns. A weight of 0 leaves one out."""
    e_per_dn: float32
    keep: float32
    """Target electrons over source electrons."""
    binomial: bool
    """Thin the source's own counts, or else draw Poisson counts as if it were noiseless."""
    pooling_sigma_e: float32
    """The source's read noise where its shadows must be pooled, else 0."""


class Dark(NamedTuple):
    """What the target adds, in its DN."""

    gain: float32
    columns: Array
    """(p, W) float32: black and column noise."""
    rows: Array
    """(H,) float32."""
    pattern: tuple[Plane, Plane]
    bank: Plane
    bank_rows: Array
    """(H,) int64. This and the next are those of a `BankNoise`."""
    bank_columns: Array
    gaussian: float32
    tukey: float32
    tukey_shape: float32
    pixel_share: float32
    """The share of the pixel noise's variance that the scaled source doesn't bring."""
    share_per_uncounted_e: float32
    """What that share grows by for a source electron that went into no count."""
    saturation: float32


@kernel
def add_noise(
    light: Light, dark: Dark, seed: Lane, origin: tuple[int, int], top: int, out: Array
) -> None:
    """Fill `out`, which is the frame's rows from `top` on. `origin` is its (x, y) on the sensor."""
    buffers = np.zeros((2, out.shape[1]), np.float32)
    work, integers = np.zeros((6, BLOCK), np.float32), np.zeros((2, BLOCK), np.int32)
    _rows(light, dark, seed, origin, top, out, buffers, work, integers)


@inline
def _rows(
    light: Light,
    dark: Dark,
    seed: Lane,
    origin: tuple[int, int],
    top: int,
    out: Array,
    buffers: Array,
    work: Array,
    integers: Array,
) -> None:
    width, period, pooled = out.shape[1], len(light.black), light.pooling_sigma_e > 0
    electrons, estimate, bits = buffers[0], buffers[1 if pooled else 0], integers[0]
    rounder = float32(2**23 if light.binomial else 0)  # added and taken away, it leaves an integer
    # Beyond one half it is the lost electrons that are drawn, as the fewer.
    mirrored = light.binomial and light.keep > HALF
    chance = ONE - light.keep if mirrored else light.keep
    p = chance if light.binomial else ZERO
    log_q = log_none_per_mean(p)
    for y in range(top, top + len(out)):
        if pooled:
            _source_electrons(light, y, 0, electrons)
            _pool_shadows(electrons, light.pooling_sigma_e, period, estimate)
        row = origin[1] + y
        shot_key, read_key = row_key(seed, 2 * row), row_key(seed, 2 * row + 1)
        for start in range(0, width, BLOCK):
            n, at = min(BLOCK, width - start), start if pooled else 0
            x, guess = electrons[at : at + n], estimate[at : at + n]
            mean, count, spare, read = work[3, :n], integers[1, :n], work[4, :n], work[5, :n]
            column = origin[0] + start
            if not pooled:  # block by block, memory is fetched while we compute
                _source_electrons(light, y, start, x)
            for i in range(n):
                whole = (larger(guess[i], ZERO) + rounder) - rounder
                mean[i], spare[i] = chance * whole, x[i] - whole
            fill_bits(shot_key, column, bits)
            draw_counts(mean, p, log_q, bits, count, work)
            if mirrored:
                for i in range(n):
                    count[i] = int32(np.rint(x[i] - spare[i])) - count[i]
            _pixel_noise(dark, y, start, read_key, column, bits, read, work)
            if dark.share_per_uncounted_e:
                for i in range(n):
                    uncounted = spare[i] + (guess[i] - x[i])
                    share = fma(uncounted, dark.share_per_uncounted_e, dark.pixel_share)
                    read[i] *= np.sqrt(larger(share, ZERO))
            _read_out(dark, light.keep, y, start, count, spare, read, out[y - top, start:])


@inline
def _source_electrons(light: Light, y: int, start: int, electrons: Array) -> None:
    (first, second), period, scale = light.pattern, len(light.black), light.e_per_dn
    source = light.source.flat[y * light.source.stride + start :]
    black = light.black[y % period, start % period :]
    pattern, weight = first.flat[y * first.stride + start :], -first.weight
    _fetch_below(source, light.source.stride)
    _fetch_below(pattern, first.stride)
    for i in range(len(electrons)):
        electrons[i] = fma(from_half(pattern[i]), weight, float32(source[i]) - black[i]) * scale
    if second.weight:
        pattern, weight = second.flat[y * second.stride + start :], -second.weight * scale
        for i in range(len(electrons)):
            electrons[i] = fma(from_half(pattern[i]), weight, electrons[i])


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
        source_row = dark.bank_rows[y]
        done = 0
        while done < len(read):
            x = (dark.bank_columns[y] + start + done) % bank.stride
            source = bank.flat[source_row * bank.stride + x :]
            part = read[done : done + bank.stride - x]
            _fetch_below(source, bank.stride)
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
def _fetch_below(values: Array, stride: int) -> None:
    """The next row's block of 16-bit values, which the processor can't foresee in a crop."""
    for i in range(0, BLOCK, 32):
        prefetch(values, stride + i)


@inline
def _read_out(
    dark: Dark, keep: Lane, y: int, start: int, count: Array, spare: Array, read: Array, out: Array
) -> None:
    """Amplify, add the dark terms, and round: the only rounding there is."""
    first, second = dark.pattern
    a, b = first.flat[y * first.stride + start :], second.flat[y * second.stride + start :]
    columns, row = dark.columns[y % len(dark.columns), start:], dark.rows[y]
    _fetch_below(a, first.stride)
    _fetch_below(b, second.stride)
    _fetch_below(out, BLOCK)
    share = ONE if dark.share_per_uncounted_e else np.sqrt(dark.pixel_share)
    for i in range(len(count)):
        fixed = fma(from_half(a[i]), first.weight, fma(from_half(b[i]), second.weight, row))
        electrons = fma(keep, spare[i], float32(count[i]))
        signal = fma(electrons, dark.gain, fma(read[i], share, columns[i]))
        level = int32(np.rint(smaller(signal + fixed, dark.saturation)))
        out[i] = smaller(larger(level, int32(0)), int32(65535))  # one saturating instruction
