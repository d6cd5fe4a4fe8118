"""The forward model: from light to the values that a camera records.

This is the specification. It runs on NumPy arrays as the tests' oracle, and on torch tensors
inside `SensorNoise`. `backend/kernel.py` does the same on a CPU, far faster.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from sied_synth.compiled import Array
from sied_synth.sensor.state import WeightedMap
from sied_synth.synthesis.terms import FrameTerms

Values = Any
"""An array of the library in use."""


class ArrayLibrary(Protocol):
    """What the forward model needs beyond arithmetic. Results are float32 unless they index."""

    def array(self, values: Array) -> Values: ...
    def shared(self, values: Array) -> Values:
        """As `array`, for a large one that many frames use."""

    def floats(self, values: Values) -> Values: ...
    def poisson(self, means: Values) -> Values: ...
    def normal(self, shape: tuple[int, int]) -> Values: ...
    def uniform(self, shape: tuple[int, int]) -> Values: ...


def forward_model(
    electrons: Values,
    terms: FrameTerms,
    arrays: ArrayLibrary,
    thinning: Callable[[Values], tuple[Values, Values]] | None = None,
) -> Values:
    """(H, W) mean electrons -> (H, W) DN, black included.

    For a real capture's electrons, `Thinning.apply` takes the place of the Poisson draw.
    """
    sensor = terms.sensor
    if thinning:
        counts, pixel_noise_scale = thinning(electrons)
    else:
        counts, pixel_noise_scale = arrays.poisson(electrons.clip(0)), 1.0

    level = sensor.gain_dn_per_e * counts
    level = level + pixel_noise_scale * _pixel_noise(terms, arrays)
    level = level + arrays.array(terms.rows_dn)[:, None] + arrays.array(terms.columns_dn)
    level = level + sum(_under_frame(part, terms, arrays) for part in sensor.pattern)
    level = level + _tiled(sensor.analog_black_dn + terms.offset_dn, terms, arrays)
    return level.round().clip(0, sensor.saturation_dn)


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
        share, power = arrays.uniform(shape).clip(2**-24, 1 - 2**-24), terms.tukey_shape
        noise = noise + terms.tukey_scale_dn * (share**power - (1 - share) ** power) / power
    return noise


def _under_frame(sensor_map: WeightedMap, terms: FrameTerms, arrays: ArrayLibrary) -> Values:
    return sensor_map.weight * arrays.floats(terms.window.cut(arrays.shared(sensor_map.values)))


def _tiled(tile: Array, terms: FrameTerms, arrays: ArrayLibrary) -> Values:
    """(H, W) from a value for each CFA position."""
    rows, columns = (arrays.array(np.arange(side) % len(tile)) for side in terms.window.shape)
    return arrays.array(terms.window.in_phase(tile).astype(np.float32))[rows[:, None], columns]


class NumpyLibrary:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def array(self, values: Array) -> Array:
        return values

    shared = array

    def floats(self, values: Array) -> Array:
        return values.astype(np.float32)

    def poisson(self, means: Array) -> Array:
        return self.floats(self._rng.poisson(means))

    def normal(self, shape: tuple[int, int]) -> Array:
        return self._rng.standard_normal(shape, np.float32)

    def uniform(self, shape: tuple[int, int]) -> Array:
        return self._rng.random(shape, np.float32)
