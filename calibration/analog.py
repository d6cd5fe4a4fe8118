"""A whole sensor's darks, from their recorded statistics to the analog ones behind them."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from sied_synth.calibration.adc import LEAST_SIGMA_STEPS, AdcResponse
from sied_synth.compiled import Array
from sied_synth.frames.window import subsample
from sied_synth.sensor.readout import Cells, Readout, step_dn_of
from sied_synth.sensor.rounding import ROUNDING_VARIANCE, harmonics

_SAMPLE_PIXELS = 20_000  # a mean over so many is good to 1% of the pattern's spread
_TAIL_WEIGHTS = (0.0, 0.1, 0.2, 0.3)  # from Gaussian to Student's t with 3.3 degrees of freedom
_TELLING_SHARE = 0.005  # with fewer pixels clipped, the tails' shape hardly matters
_SHARE_ERROR = 0.0005  # of a measured share of clipped pixels
_AVERAGED_STEPS = 16  # noise that spans so many steps averages out any unevenness among them
_EXTREME_SHARE = 0.0005  # of the pixels, at either end, are too few to size the tables by


class AnalogModel:
    """All arrays are (H, W), and start in the CFA phase of the readout."""

    def __init__(
        self,
        readout: Readout | None,
        white_dn: int,
        period: int,
        mean_dn: Array,
        variance_dn2: float,
        tail_weight: float = 0.0,
    ) -> None:
        """`mean_dn` is each pixel's recorded mean, and `variance_dn2` its variance over time."""
        self.period, self.tail_weight = period, tail_weight
        self.step_dn = step_dn_of(readout)
        self._rounding = readout.summary.rounding_variance_dn2 if readout else ROUNDING_VARIANCE
        plain = Cells.whole_numbers(white_dn)
        self.cells = {
            (y, x): readout.cells(y, x) if readout else plain for y, x in np.ndindex(period, period)
        }
        self.sigma_dn = self._plain_sigma(variance_dn2)
        """All temporal noise of an ordinary pixel, before rounding."""
        clips = readout and readout.summary.clipped_share
        self.shows_readout = bool(
            clips or harmonics(self.sigma_dn / self.step_dn) or self._is_ragged(mean_dn)
        )
        """Whether the readout does more to a dark than add a little variance."""
        self._responses: dict[tuple[int, int], AdcResponse] = {}
        if self.shows_readout:
            sample = subsample(mean_dn, period, _SAMPLE_PIXELS // period**2)
            self._tabulate(sample, math.sqrt(variance_dn2))
            self.sigma_dn = self._solve_sigma(sample, variance_dn2)

    def level(self, mean_dn: Array, sigma_dn: Array | float) -> Array:
        return self._each(AdcResponse.level, mean_dn, sigma_dn) if self.shows_readout else mean_dn

    def recorded_variance(self, mean_dn: Array) -> Array | float:
        """What each pixel would show if all had the same analog noise."""
        if not self.shows_readout:
            return self.sigma_dn**2 + self._rounding
        return np.maximum(self._each(AdcResponse.variance, mean_dn, self.sigma_dn), 1e-6)

    def sigma(self, mean_dn: Array, variance_dn2: Array) -> Array:
        if self.shows_readout:
            return self._each(AdcResponse.sigma, mean_dn, variance_dn2)
        least = (LEAST_SIGMA_STEPS * self.step_dn) ** 2
        return np.asarray(np.sqrt(np.maximum(variance_dn2 - np.float32(self._rounding), least)))

    def mean_slope(self, mean_dn: Array, sigma_dn: Array | float) -> float:
        """How much of a small offset shows in the recorded values."""
        return (
            self._sample_mean(AdcResponse.slope, mean_dn, sigma_dn) if self.shows_readout else 1.0
        )

    def floor_share(self, mean_dn: Array, sigma_dn: Array | float) -> float:
        return self._sample_mean(AdcResponse.floor_share, mean_dn, sigma_dn)

    def _is_ragged(self, mean_dn: Array) -> bool:
        """Whether the steps differ among the few values that the noise reaches."""
        level = float(np.median(subsample(mean_dn, self.period, _SAMPLE_PIXELS // self.period**2)))
        if self.sigma_dn > _AVERAGED_STEPS * self.step_dn:
            return False
        widths = np.concatenate(
            [
                np.diff(edges[abs(edges - level) < _AVERAGED_STEPS * self.step_dn])
                for _, edges in self.cells.values()
            ]
        )
        return not np.allclose(widths, round(self.step_dn))

    def _plain_sigma(self, variance_dn2: float) -> float:
        return max(
            math.sqrt(max(variance_dn2 - self._rounding, 0)), LEAST_SIGMA_STEPS * self.step_dn
        )

    def _tabulate(self, sample: Array, recorded_sigma_dn: float) -> None:
        low, high = np.quantile(sample, [_EXTREME_SHARE, 1 - _EXTREME_SHARE])
        # Far above the usual level lie only hot pixels, whose own noise dithers them.
        high = min(high, float(np.median(sample)) + 8 * max(recorded_sigma_dn, self.step_dn))
        shared: dict[bytes, AdcResponse] = {}
        for position, cells in self.cells.items():
            if (key := cells.edges.tobytes()) not in shared:
                mean_range = max(low - self.step_dn, cells.values[0]), high + self.step_dn
                shared[key] = AdcResponse(
                    cells, self.step_dn, mean_range, recorded_sigma_dn, self.tail_weight
                )
            self._responses[position] = shared[key]

    def _solve_sigma(self, sample: Array, variance_dn2: float) -> float:
        def excess(sigma: float) -> float:
            return float(self._each(AdcResponse.variance, sample, sigma).mean()) - variance_dn2

        least, most = self._responses[0, 0].sigma_range
        if excess(least) >= 0 or excess(most) <= 0:
            return least if excess(least) >= 0 else most
        return float(brentq(excess, least, most, xtol=1e-5 * least))

    def _sample_mean(
        self, function: Callable[..., Array], mean_dn: Array, sigma_dn: Array | float
    ) -> float:
        tiles = _SAMPLE_PIXELS // self.period**2
        if isinstance(sigma_dn, np.ndarray):
            sigma_dn = subsample(sigma_dn, self.period, tiles)
        return float(self._each(function, subsample(mean_dn, self.period, tiles), sigma_dn).mean())

    def _each(self, function: Callable[..., Array], mean_dn: Array, other: Array | float) -> Array:
        """Apply each CFA position's own response."""
        out = np.empty(mean_dn.shape, np.float32)
        for (y, x), response in self._responses.items():
            own = np.s_[y :: self.period, x :: self.period]
            out[own] = function(
                response, mean_dn[own], other[own] if isinstance(other, np.ndarray) else other
            )
        return out


def fit_tail_weight(
    readout: Readout, mean_dn: Array, variance_dn2: Array | float, typical_variance_dn2: float
) -> float:
    """How heavy the tails of clipped noise are, as `adc.noise_cdf` counts it.

    A recorded mean and variance fit any shape, each with its own black. The share of the pixels
    that are clipped tells which shape is the true one.
    """
    share, period = readout.summary.clipped_share, len(readout.rows)
    if share < _TELLING_SHARE:
        return 0.0
    tiles, errors = _SAMPLE_PIXELS // period**2, []
    means = subsample(mean_dn, period, tiles)
    for weight in _TAIL_WEIGHTS:
        white_dn = readout.rows.shape[2] - 1
        model = AnalogModel(readout, white_dn, period, means, typical_variance_dn2, weight)
        sigma: Array | float = model.sigma_dn
        if isinstance(variance_dn2, np.ndarray):
            sigma = model.sigma(means, subsample(variance_dn2, period, tiles))
        errors.append(model.floor_share(means, sigma) - share)
    fine = np.linspace(0, _TAIL_WEIGHTS[-1], 61)
    # Of the shapes that fit about equally well, take the nearest to a Gaussian.
    misfit = abs(np.interp(fine, _TAIL_WEIGHTS, errors))
    return round(float(fine[np.argmax(misfit < misfit.min() + _SHARE_ERROR)]), 3)
