"""A sample's level and noise, from its pixels and its reference's alone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sied_synth.compiled import Array, kernel
from sied_synth.dataset.documents import Sample
from sied_synth.dataset.opened import Stored
from sied_synth.errors import InputError
from sied_synth.noise.profile import NoiseModel
from sied_synth.noise.rounding import ROUNDING_VARIANCE, harmonics, rounding_effect
from sied_synth.noise.sensor import Sensor

SHOT_SHARES = np.array([0.1, 0.3, 1, 3, 10, 30, 100, 1000])
"""The edges of the signal bins, as shot variance over read variance."""
_NOISE_PIXELS, _STRIP_ROWS = 600_000, 32


class Estimate(NamedTuple):
    """Measured over expected."""

    ratio: float
    random: float
    """The standard error that averages out over samples, and the one that doesn't."""
    systematic: float = 0.0

    @property
    def error(self) -> float:
        return float(np.hypot(self.random, self.systematic))


@dataclass(frozen=True)
class Measurement:
    by_mean: Estimate
    by_slope: Estimate
    """By regression on the reference, within rows, which black and row noise can't disturb."""
    noise: dict[int, Estimate]
    """By signal bin."""


def measure(
    sample: Sample, low: Stored, reference: Stored, level_dn: float, model: NoiseModel
) -> Measurement:
    sensor, period = low.sensor, low.frame.period
    analog = sensor.analog_black_dn + np.reshape(sample.offset_dn, (period, period))
    read = sensor.analog_variance_dn2
    if model in ("calibrated", "paper"):
        y = replace(sensor, analog_black_dn=analog).signal(low.frame)
    else:  # these count the fixed pattern as noise
        y, read = sensor.without_pattern(analog).signal(low.frame), read + sensor.fixed_sigma_dn**2
    z = reference.signal
    clear = reference.frame.mosaic < reference.sensor.nearest.saturation_dn
    lit = float(np.einsum("ij,ij->i", z, clear).sum(dtype=float)) / z.size
    if not (lit > 0 and level_dn > 0):
        raise InputError("its reference or its claimed level is black.")
    k = level_dn * (1 - sample.saturated_share) / lit  # the claim, in DN for a reference DN
    white = sensor.nearest.saturation_dn
    headroom = white - 6 * np.sqrt(read + sensor.gain_dn_per_e * (white - analog.mean()))
    for top in range(0, len(z), _STRIP_ROWS):  # which stay in the cache
        strip = slice(top, top + _STRIP_ROWS)
        clear[strip] &= low.frame.mosaic[strip] - y[strip] + np.float32(k) * z[strip] < headroom
    rounding: Array | float = ROUNDING_VARIANCE
    if harmonics(read**0.5):
        electrons = z.clip(0) * np.float32(k / sensor.gain_dn_per_e)
        dark = low.frame.mosaic - y
        bias, rounding = rounding_effect(dark, read**0.5, sensor.gain_dn_per_e, electrons)
        y -= bias

    by_mean, by_slope = _level(y, z, clear, k, sensor, period, _rounding_doubt(sensor, model))
    # A short source's own offset went into its Expo, and the reference's goes into the claim.
    doubt = 0.0
    if sample.source == "short":
        doubt = np.hypot(
            sample.source_error_dn / level_dn, reference.sensor.expo_error_dn(reference.frame) / lit
        )
    by_slope = by_slope._replace(systematic=float(np.hypot(by_slope.systematic, doubt)))
    fitted = k * (by_slope.ratio if by_slope.random < 0.02 else 1)

    rows = slice(None, None, max(1, y.size // _NOISE_PIXELS) // period * period + 1)
    base = np.broadcast_to(read + low.added_variance + rounding, y.shape)[rows]
    noise = _noise(y[rows], z[rows], clear[rows], base, k, fitted, sample, low, reference)
    return Measurement(by_mean, by_slope, noise)


def _rounding_doubt(sensor: Sensor, model: NoiseModel) -> float:
    """How far the real noise's response to rounding is from the Gaussian's that is assumed."""
    if model != "calibrated" and not harmonics(sensor.pixel_sigma_dn):
        return 0.0
    noise = sensor.bank.pixels[0].ravel()[:200_000].astype(np.float32)
    turn = np.float32(2 * np.pi * sensor.pixel_sigma_dn / sensor.nearest.analog.pixel_sigma_dn)
    wave = np.hypot(np.cos(turn * noise).mean(), np.sin(turn * noise).mean())
    gaussian = np.exp(-2 * (np.pi * sensor.pixel_sigma_dn) ** 2)
    rows = np.exp(-2 * (np.pi * sensor.row_sigma_dn) ** 2)
    return float(abs(wave - gaussian) * rows / 2)


def _level(
    y: Array, z: Array, clear: Array, k: float, sensor: Sensor, period: int, rounding_doubt: float
) -> tuple[Estimate, Estimate]:
    by_row, by_column = np.zeros((len(y), 7)), np.zeros((2, y.shape[1]))
    _sums(y, z, clear, k, period, by_row, by_column)
    pixels, signal, rest, squares, leverage, pull, scatter = by_row.sum(axis=0)
    if pixels < 100 or signal <= 0:
        return Estimate(1.0, np.inf), Estimate(1.0, np.inf)
    lines = sensor.row_sigma_dn**2 * np.sum(by_row[:, 0] ** 2)
    lines += sensor.column_sigma_dn**2 * np.sum(by_column[0] ** 2)
    floor_dn = (
        rounding_doubt / np.pi + 1e-4 + 1e-4 * sensor.pixel_sigma_dn
    )  # and the bank's float16
    by_mean = Estimate(
        1 + rest / signal, np.sqrt(squares + lines) / signal, floor_dn * pixels / signal
    )
    if leverage <= 0:
        return by_mean, Estimate(1.0, np.inf)
    scatter += sensor.column_sigma_dn**2 * np.sum(by_column[1] ** 2)
    return by_mean, Estimate(1 + pull / leverage, np.sqrt(scatter) / leverage, 2 * rounding_doubt)


@kernel
def _sums(
    y: Array, z: Array, clear: Array, k: float, period: int, by_row: Array, by_column: Array
) -> None:
    """Regress on a pixel's neighbours in the reference, whose noise is not its own."""
    for row in range(len(y)):
        ys, zs, ok = y[row], z[row], clear[row]
        n = signal = rest = squares = guide = 0.0
        for x in range(period, len(ys) - period):
            if ok[x]:
                e = ys[x] - k * zs[x]
                n, signal, rest, squares = n + 1, signal + k * zs[x], rest + e, squares + e * e
                guide += zs[x - period] + zs[x + period]
        leverage = pull = scatter = 0.0
        mean_guide, mean_rest = guide / max(n, 1), rest / max(n, 1)
        for x in range(period, len(ys) - period):
            if ok[x]:
                w = zs[x - period] + zs[x + period] - mean_guide
                we = w * (ys[x] - k * zs[x] - mean_rest)
                leverage, pull, scatter = leverage + w * k * zs[x], pull + we, scatter + we * we
                by_column[0, x] += 1
                by_column[1, x] += w
        for index, total in enumerate((n, signal, rest, squares, leverage, pull, scatter)):
            by_row[row, index] = total


def _noise(
    y: Array,
    z: Array,
    clear: Array,
    base: Array,
    claimed: float,
    fitted: float,
    sample: Sample,
    low: Stored,
    reference: Stored,
) -> dict[int, Estimate]:
    period, gain = low.frame.period, low.sensor.gain_dn_per_e
    inner = np.s_[:, period:-period]
    guide = (z[:, : -2 * period] + z[:, 2 * period :]).clip(0) * np.float32(claimed * gain / 2)
    y, z, clear, base = y[inner], z[inner], clear[inner], base[inner]
    if not clear.any():
        return {}
    rest = y - np.float32(fitted) * z
    rest -= rest.mean(where=clear, dtype=float)
    # A long source's noise is in both frames and cancels. Beside a short one, it is extra.
    own = reference.sensor
    shared = fitted**2 * (own.gain_dn_per_e * z + own.read_variance_dn2)
    shared *= {"long": 1, "short": -1, "foreign": 0}[sample.source]
    weight = clear / (base + guide)
    bins = np.searchsorted(SHOT_SHARES, guide / low.sensor.read_variance_dn2)
    cells = (np.arange(len(y))[:, None] * (len(SHOT_SHARES) + 1) + bins).ravel()

    def by_row(values: Array) -> Array:
        sums = np.bincount(cells, values.ravel(), len(y) * (len(SHOT_SHARES) + 1))
        return sums.reshape(len(y), -1)

    measured, allowed = by_row(weight * (rest**2 + shared)), by_row(weight * shared).sum(axis=0)
    expected = by_row(weight * (base + np.float32(gain * claimed) * z))
    found = {}
    for index in np.flatnonzero(expected.sum(axis=0) > 300):
        total = expected[:, index].sum()
        ratio = measured[:, index].sum() / total
        # Row noise ties a row's pixels together, so the error comes from the scatter of rows.
        scatter = np.linalg.norm(measured[:, index] - ratio * expected[:, index]) / total
        doubt = abs(allowed[index]) / total * (0.03 if own.served else 0.5)
        found[int(index)] = Estimate(ratio, max(scatter, np.sqrt(2 / total)), doubt)
    return found
