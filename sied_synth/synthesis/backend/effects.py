"""The kernel's steps for effects that only some sensors have. Each works on a block of a row."""

import numpy as np
from numpy import float32, int32, uint32

from sied_synth.compiled import Array, expression, inline
from sied_synth.instructions import fma, from_half, prefetch
from sied_synth.sensor.planes import Plane
from sied_synth.sensor.readout import LOOKUP_STEPS
from sied_synth.synthesis.backend.arguments import Dark, Effects
from sied_synth.synthesis.backend.counts import draw_counts
from sied_synth.synthesis.backend.lanes import BLOCK, ONE, ZERO, Lane, fill_bits, larger, smaller


@expression
def block_of(plane: Plane, y: int, start: int) -> Array:
    return plane.flat[y * plane.stride + start :]


@inline
def fetch_below(values: Array, stride: int) -> None:
    """The next row's block of 16-bit values, which the processor can't foresee in a crop."""
    for i in range(0, BLOCK, 32):
        prefetch(values, stride + i)


@inline
def divide_by_gain_map(effects: Effects, y: int, start: int, electrons: Array) -> None:
    if effects.gain_map.weight:
        gain = block_of(effects.gain_map, y, start)
        fetch_below(gain, effects.gain_map.stride)
        for i in range(len(electrons)):
            electrons[i] /= from_half(gain[i])


@inline
def add_dark_shot_noise(
    effects: Effects,
    y: int,
    start: int,
    key: Lane,
    column: int,
    electrons: Array,
    work: Array,
    integers: Array,
) -> None:
    """Without the dark current's mean, which is part of the fixed pattern."""
    seconds, n = effects.dark_current.weight, len(electrons)
    if seconds:
        rates, mean, count = block_of(effects.dark_current, y, start), work[3, :n], integers[1, :n]
        for i in range(n):
            mean[i] = from_half(rates[i]) * seconds
        divide_by_gain_map(effects, y, start, mean)
        fill_bits(key, column, integers[0])
        draw_counts(mean, ZERO, -1.0, integers[0], count, work)
        for i in range(n):
            electrons[i] += float32(count[i]) - mean[i]


@inline
def add_filtered(
    effects: Effects, ring: Array, y: int, height: int, start: int, out: Array
) -> None:
    """Add the filter's output for row `y`. `ring` holds the last few rows, by their number."""
    width, n, taps = ring.shape[1], len(out), len(effects.tap_weights)
    first = min(max(effects.reach - start, 0), n)
    end = max(min(width - effects.reach - start, n), first)
    inner, x = out[first:end], start + first
    # Five taps, which is the commonest filter, take one pass over the block.
    for tap in range(0, taps if end > first else 0, 5):
        a, b, c, d, e = (
            _tap_row(effects, ring, tap, y, height, x),
            _tap_row(effects, ring, tap + 1, y, height, x),
            _tap_row(effects, ring, tap + 2, y, height, x),
            _tap_row(effects, ring, tap + 3, y, height, x),
            _tap_row(effects, ring, tap + 4, y, height, x),
        )
        weights = effects.tap_weights[tap:]
        of_a, of_b, of_c, of_d, of_e = weights[0], weights[1], weights[2], weights[3], weights[4]
        for i in range(len(inner)):
            total = fma(of_c, c[i], fma(of_b, b[i], fma(of_a, a[i], inner[i])))
            inner[i] = fma(of_e, e[i], fma(of_d, d[i], total))
    for edge in range(first + n - end):
        i = edge if edge < first else end + edge - first
        for tap in range(taps):
            dx, dy = effects.tap_offsets[tap, 0], effects.tap_offsets[tap, 1]
            value = ring[_neighbour(y, dy, height) % len(ring), _neighbour(start + i, dx, width)]
            out[i] = fma(effects.tap_weights[tap], value, out[i])


@expression
def _tap_row(effects: Effects, ring: Array, tap: int, y: int, height: int, x: int) -> Array:
    offset = effects.tap_offsets[tap]
    return ring[_neighbour(y, offset[1], height) % len(ring), x + offset[0] :]


@inline
def _neighbour(index: int, offset: int, length: int) -> int:
    if 0 <= index + offset < length:
        return index + offset
    return min(max(index - offset, 0), length - 1)


@inline
def apply_maps(
    effects: Effects, dark: Dark, y: int, start: int, electrons: Array, share: Array, read: Array
) -> None:
    """Add the lines, and scale the electrons and the pixel noise by their maps.

    `share` comes in as the source's uncounted electrons.
    """
    n, row, columns = len(electrons), effects.rows_e[y], effects.columns_e[start:]
    if effects.gain_map.weight:
        gains = block_of(effects.gain_map, y, start)
        for i in range(n):
            gain = from_half(gains[i])
            electrons[i] = (electrons[i] + row + columns[i]) * gain
            share[i] = fma(share[i] * gain * gain, dark.share_per_uncounted_e, dark.pixel_share)
    else:
        for i in range(n):
            electrons[i] += row + columns[i]
            share[i] = fma(share[i], dark.share_per_uncounted_e, dark.pixel_share)
    for plane in effects.share_maps:
        if plane.weight:
            values = block_of(plane, y, start)
            fetch_below(values, plane.stride)
            for i in range(n):
                share[i] = fma(from_half(values[i]), plane.weight, share[i])
    for i in range(n):
        read[i] *= np.sqrt(larger(share[i], ZERO))
    if effects.live.weight:
        live = block_of(effects.live, y, start)
        for i in range(n):
            alive = ONE if live[i] else ZERO
            electrons[i], read[i] = electrons[i] * alive, read[i] * alive


@inline
def look_up(
    effects: Effects, saturation: Lane, y: int, start: int, level: Array, index: Array, out: Array
) -> None:
    starts, table = effects.lookup_starts[y % len(effects.lookup_starts), start:], effects.lookup
    for i in range(len(level)):
        within = smaller(larger(level[i], ZERO), saturation)
        index[i] = int32(within * float32(LOOKUP_STEPS)) + starts[i]
    for i in range(len(level)):
        out[i] = table[uint32(index[i])]
