"""The black that a frame's masked pixels give: those beside the picture, which get no light."""

from typing import NamedTuple

import numpy as np

from sied_synth.compiled import Array

_GUARD = 2  # lines beside the picture, into which light leaks
_MOST_LINES = 32  # of each border: enough, and quick
_LEAST_PIXELS = 256
_OUTLIER_SIGMAS = 5
_FARTHEST_SIGMAS = 4  # from the stated black: a line further off holds light or junk


class MaskedBlack(NamedTuple):
    level_dn: float
    error_dn: float
    """The standard error."""


def masked_black(
    stored: Array, active: tuple[int, int, int, int], black_dn: float
) -> MaskedBlack | None:
    """From all the stored pixels, and the picture's top, left, bottom and right among them.

    Borders also hold lit lines, constant filler and junk. Only the lines that look like noise
    around the stated black are used. None if there are too few.
    """
    top, left, bottom, right = active
    borders = (
        stored[top:bottom, : max(left - _GUARD, 0)].T,
        stored[top:bottom, right + _GUARD :].T,
        stored[: max(top - _GUARD, 0), left:right],
        stored[bottom + _GUARD :, left:right],
    )
    found = [
        _dark_lines(lines[:: len(lines) // _MOST_LINES + 1], black_dn)
        for lines in borders
        if len(lines)
    ]
    means, errors, pixels = np.hstack([np.empty((3, 0)), *found])
    if pixels.sum() < _LEAST_PIXELS:
        return None
    # Each line has an offset of its own, which their spread shows.
    alike = abs(means - np.median(means)) <= _OUTLIER_SIGMAS * np.hypot(errors, _spread(means))
    error = max(means[alike].std(), np.median(errors)) / np.sqrt(alike.sum())
    return MaskedBlack(float(means[alike].mean()), float(error))


def _dark_lines(lines: Array, black_dn: float) -> Array:
    """(3, lines): the mean, its error and the pixels of each line that looks dark."""
    lines = lines.astype(np.float32)
    middle = np.median(lines, axis=1, keepdims=True)
    sigma = np.maximum(_spread(np.diff(lines, axis=1)) / np.sqrt(2), 0.5)[:, None]
    kept = lines.clip(middle - _OUTLIER_SIGMAS * sigma, middle + _OUTLIER_SIGMAS * sigma)
    means, sigmas, length = kept.mean(axis=1, dtype=float), kept.std(axis=1), lines.shape[1]
    dark = (sigmas > 0) & (abs(means - black_dn) < _FARTHEST_SIGMAS * sigma[:, 0])
    dark &= (sigmas < 2 * sigma[:, 0]) & (np.mean(lines == lines.min(), axis=1) < 0.25)  # unclipped
    return np.array([means, sigmas / np.sqrt(length), np.full(len(means), length)])[:, dark]


def _spread(values: Array) -> Array:
    """A robust sigma along the last axis, from the median absolute deviation."""
    deviations = abs(values - np.median(values, axis=-1, keepdims=True))
    return np.asarray(1.4826 * np.median(deviations, axis=-1))
