"""Sums over a frame's pixels, from which every comparison is worked out.

Each sum is kept apart for 64 batches of rows, or of columns. The scatter between the real frame's
own batches then gives each comparison its error bar.
"""

import math

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.sensor.kept_frames import ACROSS
from sied_synth.verification.real.residuals import Residuals

BATCHES = 64
Tally = dict[str, Array]
"""By name. The first axis is the batch. Where the last has two entries, they are real and twin."""

_BATCH_LINES = 4
_VALUES = 1024  # the width of the histogram of values, around the frame's median
_SIGMAS_A_MEAN_SIZE = 1.2533  # for a Gaussian. The mean size is less moved by tails than sigma is
_LEAST_SIGMA_STEPS = 0.5  # a pixel that is only one step from its neighbours is in no tail
_TAIL_FROM, _TAIL_TO = 3.3, 4.7  # a ramp in sigmas, since faint noise has only a few values


def lags(period: int) -> list[tuple[int, int]]:
    """(x, y) to the nearest neighbours, and to the nearest of the same CFA position."""
    return [(x * n, y * n) for n in sorted({1, period}) for x, y in ((1, 0), (0, 1), (1, 1))]


def tally_of(found: Residuals, period: int, frame_number: int) -> Tally:
    rows = _Batches(found.used.shape[1], frame_number)
    read, shot, excess = found.read_share, found.shot_share, found.excess
    by_colour = [(found.colours == colour).astype(np.float32) for colour in range(3)]
    products = (read, read), (read, shot), (shot, shot), (read, excess), (shot, excess)
    tally = {
        "regression": _together([rows.dot(*both) for both in products]),
        "used": rows.by_window(found.used),
        "excess": rows.by_window(excess),
        "used by colour": _together([rows.dot(found.used, mask) for mask in by_colour]),
        "excess by colour": _together([rows.dot(excess, mask) for mask in by_colour]),
        "power": _real_and_twin([rows.dot(each, each) for each in found.noise]),
        "neighbours": np.stack([_products(found, rows, *lag) for lag in lags(period)], axis=1),
        "tails": _real_and_twin([rows.total(_in_tail(each, found)) for each in found.noise]),
        "pixels": rows.total(np.ones_like(found.used)),
        "unmatched": _together([rows.total(each) for each in found.unmatched]),
        "peaks": _together([rows.dot(_peaks(v, period), found.used) for v in found.values[:2]]),
        "values": _value_counts(found, rows),
        "levels": _levels(found, rows),
    }
    columns = _Batches(found.used.shape[2], frame_number)
    return tally | {"rows": _lines(found, rows, False), "columns": _lines(found, columns, True)}


def added(tallies: list[Tally]) -> Tally:
    return {name: np.sum([each[name] for each in tallies], axis=0) for name in tallies[0]}


class _Batches:
    """Adds up the lines of (9, lines, length) arrays. Windows side by side share their rows."""

    def __init__(self, lines: int, frame_number: int) -> None:
        line = np.arange(ACROSS * lines).reshape(ACROSS, lines)
        # Each frame starts at another batch, so that small frames fill them all between them.
        self.of_line = (line // _BATCH_LINES + 27 * frame_number) % BATCHES
        self.of_row = self.of_line.repeat(ACROSS, axis=0)

    def add_lines(self, sums: Array) -> Array:
        return np.bincount(self.of_line.ravel(), sums.ravel(), BATCHES)

    def total(self, stack: Array) -> Array:
        return np.bincount(self.of_row.ravel(), np.einsum("...k->...", stack).ravel(), BATCHES)

    def dot(self, first: Array, second: Array) -> Array:
        sums = np.einsum("...k,...k->...", first, second)
        return np.bincount(self.of_row[:, : sums.shape[1]].ravel(), sums.ravel(), BATCHES)

    def by_window(self, stack: Array) -> Array:
        sums = np.einsum("...k->...", stack)
        return _together(
            [np.bincount(*both, BATCHES) for both in zip(self.of_row, sums, strict=True)]
        )


def _together(sums: list[Array]) -> Array:
    return np.stack(sums, axis=-1)


def _real_and_twin(sums: list[Array]) -> Array:
    return _together([sums[0], np.mean(sums[1:], axis=0)])


def _products(found: Residuals, rows: _Batches, x: int, y: int) -> Array:
    height, width = found.used.shape[1:]
    sums = [rows.dot(z[:, : height - y, : width - x], z[:, y:, x:]) for z in found.noise]
    return _real_and_twin(sums)


def _in_tail(noise: Array, found: Residuals) -> Array:
    """In the frame's own sigmas, so that a wrong variance doesn't count twice."""
    size = abs(noise)
    sigma = _SIGMAS_A_MEAN_SIZE * float(size.sum() / max(found.used.sum(), 1))
    sigma = max(sigma, _LEAST_SIGMA_STEPS * found.step_dn / math.sqrt(found.variance_dn2.mean()))
    return np.asarray(((size / sigma - _TAIL_FROM) / (_TAIL_TO - _TAIL_FROM)).clip(0, 1))


def _peaks(values: Array, period: int) -> Array:
    """1 where a pixel is above all eight neighbours of its CFA position."""
    around = np.zeros((2 * period + 1,) * 2, np.uint8)
    around[::period, ::period], around[period, period] = 1, 0
    highest = np.stack([cv2.dilate(window, around) for window in values])
    return np.asarray(values > highest, np.float32)


def _value_counts(found: Residuals, rows: _Batches) -> Array:
    """(batches, colours, values, 2)."""
    lowest = int(np.median(found.values[1, :, ::5, ::5])) - _VALUES // 2
    cells = (rows.of_row[..., None] * 3 + found.colours) * (_VALUES + 2) + 1
    counts = [
        np.bincount(
            (cells + (values.astype(np.int32) - lowest).clip(-1, _VALUES)).ravel(),
            found.used.ravel(),
            minlength=BATCHES * 3 * (_VALUES + 2),
        ).reshape(BATCHES, 3, -1)[..., 1:-1]
        for values in found.values[:2]
    ]
    return _together(counts).astype(np.float32)


def _levels(found: Residuals, rows: _Batches) -> Array:
    """(batches, 9 windows and then the shadows, 4): pixels, difference, light, dark signal."""
    light = found.light_dn
    shadows = (light < np.quantile(light[:, ::5, ::5], 1 / 3)).astype(np.float32)
    stacks = np.ones_like(light), found.level_difference_dn, light, found.dark_signal_dn
    return _together([np.c_[rows.by_window(each), rows.dot(each, shadows)] for each in stacks])


def _lines(found: Residuals, batches: _Batches, of_columns: bool) -> Array:
    """What one half of a line has in common with the other: its mean, and its excess variance.

    Returns (batches, 4): the weight, the real and the twins' means, and the excess.
    """

    def halves(stack: Array) -> tuple[Array, Array]:
        height, width = stack.shape[1:]
        if of_columns:
            return tuple(np.einsum("abhjk->hbk", stack.reshape(ACROSS, ACROSS, 2, -1, width)))
        return tuple(np.einsum("abjhk->haj", stack.reshape(ACROSS, ACROSS, height, 2, -1)))

    uneven = found.excess - found.used * (found.excess.sum() / max(found.used.sum(), 1))
    # Faint noise has a variance that follows each line's own offset, in twins as well.
    stacks = found.used, *found.noise, uneven, found.twins_excess
    weight, real, *twins, excess, usual = (
        batches.add_lines(np.multiply(*halves(each))) for each in stacks
    )
    return _together([weight, real, np.mean(twins, axis=0), excess - usual])
