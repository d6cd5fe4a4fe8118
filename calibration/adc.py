"""Seeing through the readout, to the level and the noise that a dark had before it was rounded.

Where the noise spans several steps, rounding only adds a little variance. Where it doesn't, or
where the lowest value clips it, a dark's recorded mean and variance each depend on both the true
level and the true noise. `AdcResponse` tabulates that dependence, and inverts it.
"""

import math
from functools import cached_property, lru_cache

import cv2
import numpy as np
from scipy.special import ndtr, stdtr

from sied_synth.compiled import Array
from sied_synth.sensor.readout import Cells

LEAST_SIGMA_STEPS = 0.12
"""Weaker noise seldom moves a pixel to another value, so it can't be measured."""
Z_REACH = 12
"""In sigmas. Even the heaviest tails that are fitted have under 0.02% of the noise beyond."""
Z_GRID = np.linspace(-Z_REACH, Z_REACH, 4097)
_MEANS, _SIGMAS, _VARIANCES = 512, 41, 256  # the sizes of the tables
_SIGMA_RANGE = (1 / 3, 6)  # times the recorded sigma: clipping hides noise, and maps spread it
_LOWEST_SIGMAS = 3  # under the floor: a pixel that is lower still reads the floor in every dark


@lru_cache(maxsize=32)
def noise_cdf(tail_weight: float) -> Array:
    """On `Z_GRID`, for Student's t with 1 / `tail_weight` degrees of freedom and variance 1."""
    if not tail_weight:
        return np.asarray(ndtr(Z_GRID))
    return np.asarray(stdtr(1 / tail_weight, Z_GRID / math.sqrt(1 - 2 * tail_weight)))


class AdcResponse:
    """For pixels whose recorded means lie in `mean_range`. Others are taken to be unaffected."""

    def __init__(
        self,
        cells: Cells,
        step_dn: float,
        mean_range: tuple[float, float],
        recorded_sigma_dn: float,
        tail_weight: float,
    ) -> None:
        self._cells, self._step_dn, self._cdf = cells, step_dn, noise_cdf(tail_weight)
        self._means = np.linspace(*mean_range, _MEANS)
        least, most = (max(recorded_sigma_dn, step_dn / 3) * each for each in _SIGMA_RANGE)
        self.sigma_range = max(least, LEAST_SIGMA_STEPS * step_dn), most
        self._log_sigmas = np.log(np.geomspace(*self.sigma_range, _SIGMAS))
        rows = [self._tabulate(sigma) for sigma in np.exp(self._log_sigmas)]
        tables: Array = np.array(rows, np.float32).swapaxes(0, 1).copy()
        self._level_less_mean, self._variance, self._slope = tables

    def level(self, mean_dn: Array, sigma_dn: Array | float) -> Array:
        """The analog level whose recorded values have this mean."""
        return np.asarray(mean_dn + self._read(self._level_less_mean, mean_dn, sigma_dn, 0.0))

    def variance(self, mean_dn: Array, sigma_dn: Array | float) -> Array:
        """Of the recorded values."""
        return self._read(self._variance, mean_dn, sigma_dn, sigma_dn**2 + self._step_dn**2 / 12)

    def slope(self, mean_dn: Array, sigma_dn: Array | float) -> Array:
        """How much of a small change in the level shows in the recorded mean."""
        return self._read(self._slope, mean_dn, sigma_dn, 1.0)

    def floor_share(self, mean_dn: Array, sigma_dn: Array | float) -> Array:
        """The chance of the lowest value."""
        z = (self._cells.edges[0] - self.level(mean_dn, sigma_dn)) / sigma_dn
        return np.asarray(np.interp(z, Z_GRID, self._cdf))

    def sigma(self, mean_dn: Array, variance_dn2: Array) -> Array:
        """The analog sigma that gives this recorded mean and variance."""
        log_variances, log_sigma = self._inverse
        row = _position(np.log(np.maximum(variance_dn2, 1e-12)), log_variances)
        found = np.exp(_interpolate(log_sigma, _position(mean_dn, self._means), row))
        unaffected = np.sqrt(
            np.maximum(variance_dn2 - self._step_dn**2 / 12, self.sigma_range[0] ** 2)
        )
        beyond = (mean_dn > self._means[-1]) | (row > _VARIANCES - 1)
        return np.where(beyond, np.maximum(unaffected, found * (mean_dn <= self._means[-1])), found)

    @cached_property
    def _inverse(self) -> tuple[Array, Array]:
        logs = np.maximum.accumulate(np.log(np.maximum(self._variance, 1e-6)), axis=0)
        log_variances = np.linspace(logs.min(), logs.max(), _VARIANCES)
        table = [np.interp(log_variances, column, self._log_sigmas) for column in logs.T]
        return log_variances, np.array(table, np.float32).T.copy()

    def _read(
        self, table: Array, mean_dn: Array, sigma_dn: Array | float, beyond: Array | float
    ) -> Array:
        row = np.broadcast_to(_position(np.log(sigma_dn), self._log_sigmas), mean_dn.shape)
        found = _interpolate(table, _position(mean_dn, self._means), row)
        return np.where(mean_dn > self._means[-1], np.float32(beyond), found)

    def _tabulate(self, sigma: float) -> tuple[Array, Array, Array]:
        """For each recorded mean: the level less that mean, the variance, and the slope."""
        low = self._means[0] - self._step_dn - _LOWEST_SIGMAS * sigma
        high = self._means[-1] + self._step_dn
        levels = np.linspace(low, high, int(np.clip(8 * (high - low) / sigma, 64, 768)))
        edges, values = self._cells.edges, self._cells.values - self._means[0]
        first, last = np.searchsorted(edges, [low - Z_REACH * sigma, high + Z_REACH * sigma])
        # Steps far finer than the noise can be taken several at a time.
        starts = np.arange(first, last, max(1, int(sigma / self._step_dn / 16)))
        ends = np.append(starts[1:], last)
        passed = 1 - np.interp(
            ((edges[starts] + edges[ends - 1]) / 2 - levels[:, None]) / sigma,
            Z_GRID,
            self._cdf,
            0,
            1,
        )
        mean = values[first] + passed @ (values[ends] - values[starts])
        variance = values[first] ** 2 + passed @ (values[ends] ** 2 - values[starts] ** 2) - mean**2
        mean += self._means[0]
        level, variance, slope = (
            np.interp(self._means, mean, each)
            for each in (levels, variance, np.gradient(mean, levels))
        )
        return level - self._means, variance, slope


def _position(values: Array, grid: Array) -> Array:
    return np.asarray((values - grid[0]) * ((len(grid) - 1) / (grid[-1] - grid[0])), np.float32)


def _interpolate(table: Array, columns: Array, rows: Array) -> Array:
    """Bilinear, at 2-D arrays of positions. OpenCV takes under 32,767 of them a side."""
    out: Array = np.empty(columns.shape, np.float32)
    for top in range(0, len(out), 32_000):
        for left in range(0, out.shape[1], 32_000):
            part = np.s_[top : top + 32_000, left : left + 32_000]
            x, y = (np.ascontiguousarray(each[part]) for each in (columns, rows))
            out[part] = cv2.remap(table, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return out
