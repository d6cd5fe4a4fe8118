"""The bank of real temporal noise, and drawing a frame's share of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.scenes import Split
from sied_synth.sensor.line_noise import LineSpectrum


@dataclass(frozen=True, eq=False)
class DarkBank:
    """Real darks less all that they share, in DN before rounding."""

    pixels: Array
    """(darks, H, W) float16: what is left of each once its rows and columns are taken out."""
    rows: Array
    """(darks, H) float32: the mean of each row."""
    columns: Array
    """(darks, W) float32."""
    sigma_dn: float
    """Of `pixels`."""

    @cached_property
    def row_spectrum(self) -> LineSpectrum:
        return LineSpectrum.measured(self.rows)

    @cached_property
    def column_spectrum(self) -> LineSpectrum:
        return LineSpectrum.measured(self.columns)

    def draw_places(
        self, split: Split | None, period: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Where each row of the sensor finds its pixel noise: one dark, shifted by CFA tiles.

        Returns the row of the bank, counted through all its darks, and the column to start at.
        The last quarter of the darks is kept for the test split.
        """
        count, height, width = self.pixels.shape
        first_test = count - max(1, count // 4)
        first, end = {"train": (0, max(first_test, 1)), "test": (first_test, count)}.get(
            split or "", (0, count)
        )
        dark, down, across = rng.integers([first, 0, 0], [end, height // period, width // period])
        down, across = down * period, across * period
        return dark * height + (np.arange(height) + down) % height, np.full(height, across)
