"""The forward model: from light to the values that a camera records.

This is the specification. It runs on NumPy arrays as the tests' oracle, and on torch tensors
inside `SensorNoise`. `backend/kernel.py` does the same on a CPU, far faster.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from sied_synth.compiled import Array
from sied_synth.sensor.readout import LOOKUP_STEPS
from sied_synth.sensor.tukey import tukey_quantile
from sied_synth.synthesis.terms import FrameTerms

Values = Any
"""An array of the library in use."""


class ArrayLibrary(Protocol):
    """What the forward model needs beyond arithmetic. Results are float32 unless they index."""

    def array(self, values: Array) -> Values: ...
    def shared(self, values: Array) -> Values:
        """As `array`, for a large one that many frames use."""

    def floats(self, values: Values) -> Values: ...
    def integers(self, values: Values) -> Values: ...
    def poisson(self, means: Values) -> Values: ...
    def binomial(self, counts: Values, chance: float) -> Values: ...
    def where(self, condition: Values, yes: Values, no: Values) -> Values: ...
    def normal(self, shape: tuple[int, int]) -> Values: ...
    def uniform(self, shape: tuple[int, int]) -> Values: ...


def forward_model(
    electrons: Values,
    terms: FrameTerms,
    arrays: ArrayLibrary,
    thinning: Callable[[Values], tuple[Values, Values, Values]] | None = None,
) -> Values:
    """(H, W) mean electrons -> (H, W) DN, black included.

    A capture's electrons are its signal over each pixel's own gain. For a real capture,
    `Thinning.apply` takes the place of the Poisson draw.
    """
    sensor = terms.sensor

    def under_frame(sensor_map: Array, weight: float = 1.0) -> Values:
        return weight * arrays.floats(terms.window.cut(arrays.shared(sensor_map)))

    local_gain = 1.0 if sensor.gain_map is None else under_frame(sensor.gain_map)

    # Shot noise. What a real capture brings has been through the camera's filter already.
    if thinning:
        brought, counts, extra_share = thinning(electrons)
    else:
        brought, counts, extra_share = 0.0, arrays.poisson(electrons.clip(0)), 0 * electrons
    if sensor.dark_current and sensor.added_seconds > 0:  # its mean is part of the fixed pattern
        dark = under_frame(sensor.dark_current.rates_e_per_s, sensor.added_seconds) / local_gain
        counts = counts + arrays.poisson(dark) - dark
    signal = sensor.gain_dn_per_e * (brought + _filtered(counts, terms, arrays))

    # Read noise of rows, columns and pixels.
    lines = arrays.array(terms.rows_dn)[:, None] + arrays.array(terms.columns_dn)
    share = terms.pixel_share.constant + sum(under_frame(*m) for m in terms.pixel_share.maps)
    share = share + extra_share * local_gain**2
    level = local_gain * (signal + lines) + share.clip(0) ** 0.5 * _pixel_noise(terms, arrays)
    if sensor.live_map is not None:
        level = level * (under_frame(sensor.live_map) > 0)

    # What every frame shares, and then the only rounding there is.
    level = level + sum(under_frame(*part) for part in sensor.pattern)
    level = level + _tiled(
        (sensor.analog_black_dn + terms.offset_dn).astype(np.float32), terms, arrays
    )
    return _read_out(level.clip(0, sensor.saturation_dn), terms, arrays)


def _filtered(counts: Values, terms: FrameTerms, arrays: ArrayLibrary) -> Values:
    """A neighbour beyond the frame's edge is replaced by the one on the pixel's other side."""

    def neighbours(length: int, offset: int) -> Values:
        own = np.arange(length)
        inside = (own + offset >= 0) & (own + offset < length)
        return arrays.array(np.where(inside, own + offset, own - offset).clip(0, length - 1))

    height, width = terms.window.shape
    taps = terms.sensor.filter_taps
    parts = (w * counts[neighbours(height, y)[:, None], neighbours(width, x)] for x, y, w in taps)
    return sum(parts) if taps else counts


def _read_out(level: Values, terms: FrameTerms, arrays: ArrayLibrary) -> Values:
    if not terms.sensor.readout:
        return level.round()
    table, starts = terms.sensor.readout.lookup
    index = _tiled(starts, terms, arrays) + arrays.integers(level * LOOKUP_STEPS)
    return arrays.floats(arrays.shared(table)[index])


def _pixel_noise(terms: FrameTerms, arrays: ArrayLibrary) -> Values:
    shape, noise = terms.window.shape, 0.0
    if bank := terms.bank:
        width = bank.pixels.shape[-1]
        rows = arrays.array(bank.rows)[:, None]
        columns = arrays.array(bank.first_columns)[:, None] + arrays.array(np.arange(shape[1]))
        real = arrays.shared(bank.pixels).reshape(-1, width)[rows, columns % width]
        noise = noise + bank.weight * arrays.floats(real)
    if terms.gaussian_sigma_dn:
        noise = noise + terms.gaussian_sigma_dn * arrays.normal(shape)
    if terms.tukey_scale_dn:
        share = arrays.uniform(shape).clip(2**-24, 1 - 2**-24)  # the ends are infinite
        noise = noise + terms.tukey_scale_dn * tukey_quantile(share, terms.sensor.tukey_lambda)
    return noise


def _tiled(tile: Array, terms: FrameTerms, arrays: ArrayLibrary) -> Values:
    """(H, W) from a value for each CFA position."""
    rows, columns = (arrays.array(np.arange(side) % len(tile)) for side in terms.window.shape)
    return arrays.array(terms.window.in_phase(tile))[rows[:, None], columns]


class NumpyLibrary:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def array(self, values: Array) -> Array:
        return values

    shared = array

    def floats(self, values: Array) -> Array:
        return values.astype(np.float32)

    def integers(self, values: Array) -> Array:
        return values.astype(np.int64)

    def poisson(self, means: Array) -> Array:
        return self.floats(self._rng.poisson(means))

    def binomial(self, counts: Array, chance: float) -> Array:
        return self.floats(self._rng.binomial(self.integers(counts), chance))

    def where(self, condition: Array, yes: Array, no: Array) -> Array:
        return np.where(condition, yes, no)

    def normal(self, shape: tuple[int, int]) -> Array:
        return self._rng.standard_normal(shape, np.float32)

    def uniform(self, shape: tuple[int, int]) -> Array:
        return self._rng.random(shape, np.float32)
