"""PCHIP: the cubic through some points that never overshoots them (Fritsch and Butland, 1984).

It gives the values of SciPy's `PchipInterpolator`, whose import would add a fifth to a small job.
"""

import numpy as np

from sied_synth.compiled import Array


class MonotoneCubic:
    def __init__(self, x: Array, y: Array) -> None:
        """`x` is (points,) and rises. `y` is (points, curves)."""
        self._x, self._y = x, y
        steps = np.diff(x)[:, None]
        chords = np.diff(y, axis=0) / steps
        if len(chords) == 1:
            self._slopes = np.vstack([chords, chords])
        else:
            first, last = _end_slope(steps, chords), _end_slope(steps[::-1], chords[::-1])
            self._slopes = np.vstack([first, _inner_slopes(steps, chords), last])

    def __call__(self, x: float) -> Array:
        """(curves,), by Hermite's formula between the points on either side."""
        left = int(np.searchsorted(self._x[1:-1], x))
        step = self._x[left + 1] - self._x[left]
        t = (x - self._x[left]) / step
        rise = self._y[left + 1] - self._y[left]
        bend = step * t * (1 - t) * ((1 - t) * self._slopes[left] - t * self._slopes[left + 1])
        return np.asarray(self._y[left] + t**2 * (3 - 2 * t) * rise + bend)


def _inner_slopes(steps: Array, chords: Array) -> Array:
    """A weighted harmonic mean of the chords on either side, and 0 where the curve turns."""
    before, after = chords[:-1], chords[1:]
    weight = (steps[:-1] + 2 * steps[1:]) / (3 * (steps[:-1] + steps[1:]))
    product, divisor = before * after, weight * after + (1 - weight) * before
    return np.asarray(np.divide(product, divisor, out=np.zeros_like(product), where=product > 0))


def _end_slope(steps: Array, chords: Array) -> Array:
    """That of a parabola through three points, held between 0 and three times the first chord."""
    slope = chords[0] + (chords[0] - chords[1]) * steps[0] / (steps[0] + steps[1])
    return np.asarray(slope.clip(np.minimum(3 * chords[0], 0), np.maximum(3 * chords[0], 0)))
