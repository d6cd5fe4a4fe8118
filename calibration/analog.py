"""Undoing the converter's rounding, in distribution.

A signal of 0.1 DN added to an integer dark is lost in rounding, and plain dither adds variance.
So the bank holds, for each pixel, a draw of the value that it had before it was rounded.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtri_exp

from sied_synth.compiled import Array, kernel
from sied_synth.sensor.rounding import ROUNDING_VARIANCE, harmonics, rounding_effect

_LEVELS, _DRAWS = 256, 128
_LEAST_SIGMA_DN = 0.12


@dataclass(frozen=True)
class Converter:
    sigma_dn: float
    """All temporal noise of a dark pixel before rounding."""

    @property
    def shows_rounding(self) -> bool:
        """Whether the noise is too weak to dither the levels."""
        return harmonics(self.sigma_dn) > 0

    def level_behind(self, recorded_dn: Array) -> Array:
        """The level whose rounded values have this mean."""
        if not self.shows_rounding:
            return recorded_dn
        levels = np.linspace(0, 1, 257)
        means = levels + rounding_effect(levels, self.sigma_dn)[0]
        whole = np.floor(recorded_dn)
        return np.asarray(whole + np.interp(recorded_dn - whole, means, levels), recorded_dn.dtype)

    def recorded_variance(self, recorded_dn: Array) -> float:
        added = rounding_effect(self.level_behind(recorded_dn), self.sigma_dn)[1]
        return self.sigma_dn**2 + float(added.mean())

    def slope(self, recorded_dn: Array) -> float:
        """How much of a small offset shows in the rounded values."""
        level, step = self.level_behind(recorded_dn), 0.01
        above, below = (rounding_effect(level + s, self.sigma_dn)[0] for s in (step, -step))
        return 1 + float(np.mean(above - below)) / (2 * step)


def fit_converter(recorded_dn: Array, variance: float) -> Converter:
    """From a sample of the pixels' mean dark values, and their temporal variance."""
    plain = np.sqrt(max(variance - ROUNDING_VARIANCE, _LEAST_SIGMA_DN**2))
    if not harmonics(plain):
        return Converter(float(plain))

    def excess(sigma: float) -> float:
        return Converter(sigma).recorded_variance(recorded_dn) - variance

    if excess(_LEAST_SIGMA_DN) >= 0:
        return Converter(_LEAST_SIGMA_DN)
    return Converter(brentq(excess, _LEAST_SIGMA_DN, 1.0, xtol=1e-6))


def restore(
    mosaic: Array,
    fixed: Array,
    rows: Array,
    columns: Array,
    sigma: float,
    rng: np.random.Generator,
    noise: Array,
) -> None:
    """Fill `noise`, (H, W) float32: a dark less its known parts, with its sub-DN detail drawn.

    `rows` is (H,), and `columns` (p, W) with black. `sigma` is the pixel noise before rounding.
    """
    reach = 5 * sigma + 0.5
    # For each residual, quantiles of a Gaussian cut to the half DN on either side of it.
    centre = np.linspace(-reach, 0, _LEVELS // 2 + 1)[:, None]
    low, high = log_ndtr((centre - 0.5) / sigma), log_ndtr((centre + 0.5) / sigma)
    share = (np.arange(_DRAWS) + 0.5) / _DRAWS
    quantile = ndtri_exp(np.logaddexp(low + np.log1p(-share), high + np.log(share)))
    below = sigma * quantile - centre
    table = np.vstack([below, -below[-2::-1]]).astype(np.float32)
    words = rng.bit_generator.random_raw(-(-mosaic.size // 8))
    draws = words.view(np.uint8)[: mosaic.size].reshape(mosaic.shape)
    _restore(np.ascontiguousarray(mosaic), fixed, rows, columns, table, reach, draws, noise)


@kernel
def _restore(
    mosaic: Array,
    fixed: Array,
    rows: Array,
    columns: Array,
    table: Array,
    reach: float,
    draws: Array,
    noise: Array,
) -> None:
    per_dn, middle = np.float32(_LEVELS / 2 / reach), np.float32(_LEVELS / 2 + 0.5)
    index, flat = np.empty(mosaic.shape[1], np.uint32), table.ravel()
    for y in range(len(mosaic)):
        dark, pattern, base, out = mosaic[y], fixed[y], columns[y % len(columns)], noise[y]
        row, draw = rows[y], draws[y]
        for x in range(len(out)):
            out[x] = np.float32(dark[x]) - base[x] - pattern[x] - row
        for x in range(len(out)):
            level = min(max(out[x] * per_dn + middle, np.float32(0)), np.float32(_LEVELS))
            index[x] = np.int32(level) * _DRAWS + (draw[x] & (_DRAWS - 1))
        for x in range(len(out)):
            out[x] += flat[index[x]]
