"""The bank of real temporal noise, and drawing a frame's share of it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.scenes import Split
from sied_synth.sensor.half_floats import from_halves
from sied_synth.sensor.line_noise import LineSpectrum

_LEAST_RUN = 4  # rows: shorter runs would only cost time
_SAMPLE_ROWS, _SAMPLE_COLUMNS, _MOST_LAG = 128, 1024, 8
_SURE_ERRORS = 5
_LOST_CORRELATION = 0.004  # a fifth of what could be told from a real frame's


@dataclass(frozen=True, eq=False)
class DarkBank:
    """Real darks less all that they share, in DN before rounding."""

    pixels: Array
    """(darks, rows, columns) float16: each dark, or a strip of it, without its rows and columns.

    It is divided by the noise map, so it may be put anywhere on the sensor."""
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

    def is_whole(self, height: int) -> bool:
        """Whether it holds the full height of each dark, and not just a strip."""
        return bool(self.pixels.shape[1] == height)

    def draw_places(
        self,
        height: int,
        of_sensor: int,
        period: int,
        split: Split | None,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        """Where each of `height` rows finds its pixel noise, on a sensor `of_sensor` rows high.

        Returns the row of the bank, counted through all its darks, and the column to start at.
        The last quarter of the darks is kept for the test split.
        """
        count, rows, columns = self.pixels.shape
        first_test = count - max(1, count // 4)
        first, end = {"train": (0, max(first_test, 1)), "test": (first_test, count)}.get(
            split or "", (0, count)
        )
        if self.is_whole(of_sensor):  # one dark, shifted by whole CFA tiles
            dark = rng.integers(first, end)
            down, across = (period * rng.integers(side // period) for side in (rows, columns))
            places = np.arange(height) + (dark * rows + down)
            places[rows - down :] -= rows
            return places, np.full(height, across)
        # Strips are dealt out in short runs of rows. Each run is used once before any is used
        # again, and each use has its own sideways shift, so no two parts of a frame look alike.
        run = max(min(self._correlated_rows, rows) // period, 1) * period
        runs_a_dark, needed = max(rows // run, 1), -(-height // run)
        runs = (end - first) * runs_a_dark
        dealt = np.concatenate([rng.permutation(runs) for _ in range(0, needed, runs)])[:needed]
        starts = (first + dealt // runs_a_dark) * rows + dealt % runs_a_dark * run
        shifts = rng.integers(max(columns // period, 1), size=needed) * period
        places = (starts[:, None] + np.arange(run) % rows).ravel()
        return places[:height], shifts.repeat(run)[:height]

    @cached_property
    def _correlated_rows(self) -> int:
        """How many rows must stay together for the noise to keep its vertical correlation."""
        sample = from_halves(self.pixels[0, :_SAMPLE_ROWS, :_SAMPLE_COLUMNS])
        power, needed = max(float(np.mean(sample**2)), 1e-30), _LEAST_RUN
        for lag in range(1, min(_MOST_LAG + 1, len(sample))):
            correlation = abs(float(np.mean(sample[lag:] * sample[:-lag]))) / power
            if correlation > _SURE_ERRORS / math.sqrt(sample.size):
                # A run of n rows parts `lag` of its n pairs.
                needed = max(needed, int(lag * correlation / _LOST_CORRELATION))
        return needed
