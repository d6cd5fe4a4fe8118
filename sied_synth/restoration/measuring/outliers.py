"""Warm and dead pixels that no profile knows of. `device/outliers.py` does the same in torch."""

from functools import cache

import numpy as np

from sied_synth.compiled import Array, inline, kernel
from sied_synth.frames.cfa import Cfa, colour_index
from sied_synth.restoration.measuring.noise_law import NoiseLaw

_NEIGHBOURS = 8
SIGMAS = 4.0  # beyond the second most extreme neighbour. The network copes with fainter ones
CONTRAST = 1.25  # and this many times that neighbour, since fine detail stands out too
DEAD_CONTRAST = 4
# A lens spreads even a point of light: some pixel beside it gets this share, and clearly so.
SHARED, SHARED_SIGMAS = 0.15, 3.0


def replace_outliers(signal_dn: Array, cfa: Cfa, law: NoiseLaw, balance: Array) -> Array:
    """Give each the mean of its neighbours of that colour, in place. Returns their flat indices."""
    offsets, found = nearest_offsets(cfa), np.empty(signal_dn.size // 8, np.int64)
    gains = balance[colour_index(cfa)].astype(np.float32)
    if min(signal_dn.shape) <= 2 * (abs(offsets).max() + len(cfa)):
        return found[:0]
    gain, read = np.float32(law.gain_dn_per_e), np.float32(law.read_variance_dn2)
    return found[: _replace(signal_dn, offsets, gains, gain, read, found)].copy()


@cache
def nearest_offsets(cfa: Cfa) -> Array:
    """(p, p, neighbours, 2): the offsets in y and x of the nearest pixels of the same colour."""
    colours, period = colour_index(cfa), len(cfa)
    around = np.array(list(np.ndindex(2 * period + 1, 2 * period + 1))) - period
    around = around[np.argsort(np.hypot(*around.T), kind="stable")[1:]]
    offsets = np.empty((period, period, _NEIGHBOURS, 2), np.int64)
    for (y, x), colour in np.ndenumerate(colours):
        same = colours[(y + around[:, 0]) % period, (x + around[:, 1]) % period] == colour
        offsets[y, x] = around[same][:_NEIGHBOURS]
    return offsets


@kernel
def _replace(
    signal: Array, offsets: Array, gains: Array, gain: np.float32, read: np.float32, found: Array
) -> int:
    (height, width), period, count = signal.shape, len(offsets), 0
    for y in range(height):
        for phase in range(period):
            (first_y, first_x), (second_y, second_x) = offsets[y % period, phase, :2]
            row, first = signal[y], signal[_inside(y, first_y, height, period)]
            second = signal[_inside(y, second_y, height, period)]
            for x in range(phase, width, period):
                value, a = row[x], first[_inside(x, first_x, width, period)]
                b = second[_inside(x, second_x, width, period)]
                # An outlier is far from at least one of any two neighbours, and few pixels are.
                least = SIGMAS**2 * (read + gain * max(min(a, b, value), np.float32(0)))
                if max((value - a) ** 2, (value - b) ** 2) < least:
                    continue
                mean, low, high = _neighbours(signal, offsets, y, x)
                margin = SIGMAS * np.sqrt(read + gain * max(mean, 0))
                is_warm = value > max(high, CONTRAST * high) + margin
                is_dead = value < min(low, low / DEAD_CONTRAST) - margin
                if not (is_warm or is_dead) or count == len(found):
                    continue
                excess = (value - mean) * gains[y % period, phase]
                if not _is_shared(signal, offsets, gains, y, x, excess, gain, read):
                    row[x], found[count] = mean, y * width + x
                    count += 1
    return count


@inline
def _is_shared(
    signal: Array,
    offsets: Array,
    gains: Array,
    y: int,
    x: int,
    excess: float,
    gain: np.float32,
    read: np.float32,
) -> bool:
    """Whether a pixel that touches this one stands out too. Then it is a detail of the scene."""
    (height, width), period = signal.shape, len(offsets)
    for row in range(max(y - 1, 0), min(y + 2, height)):
        for column in range(max(x - 1, 0), min(x + 2, width)):
            if row != y or column != x:
                mean = _neighbours(signal, offsets, row, column)[0]
                own = signal[row, column] - mean
                is_clear = own**2 > SHARED_SIGMAS**2 * (read + gain * max(mean, 0))
                if is_clear and own * gains[row % period, column % period] / excess > SHARED:
                    return True
    return False


@inline
def _neighbours(signal: Array, offsets: Array, y: int, x: int) -> tuple[float, float, float]:
    """Of those of the same colour but the lowest and the highest: their mean, least and most."""
    (height, width), period = signal.shape, len(offsets)
    total, low, second_low, second_high, high = 0.0, np.inf, np.inf, -np.inf, -np.inf
    for i in range(_NEIGHBOURS):
        down, right = offsets[y % period, x % period, i]
        value = signal[_inside(y, down, height, period), _inside(x, right, width, period)]
        total += value
        low, second_low = min(low, value), min(second_low, max(low, value))
        high, second_high = max(high, value), max(second_high, min(high, value))
    return (total - low - high) / (_NEIGHBOURS - 2), second_low, second_high


@inline
def _inside(place: int, offset: int, length: int, period: int) -> int:
    """`place + offset`, or past an edge a place in the same CFA phase that is further inside."""
    there = place + offset
    return there + 2 * period if there < 0 else there - 2 * period if there >= length else there
