"""Traits that give some pixels more read noise than the rest."""

from dataclasses import dataclass

import numpy as np

from sied_synth.compiled import Array
from sied_synth.simulation.checks import check_number, check_whole
from sied_synth.simulation.stages import PixelGrid, Stream, Trait


@dataclass(frozen=True)
class FocusRows(Trait):
    """The rows that hold autofocus pixels are noisier."""

    every: int = 12
    sigma_factor: float = 1.3

    def __post_init__(self) -> None:
        check_whole("FocusRows.every", self.every, low=2)
        check_number("FocusRows.sigma_factor", self.sigma_factor)

    def pixels(self, grid: PixelGrid) -> Array:
        """(H, W) bool: the last row of each group of `every`."""
        on_focus_row = np.zeros(grid.shape, bool)
        on_focus_row[self.every - 1 :: self.every] = True
        return on_focus_row

    def read_noise_factor(self, grid: PixelGrid) -> Array:
        return np.where(self.pixels(grid), self.sigma_factor, 1.0)


@dataclass(frozen=True)
class NoisyPixels(Trait):
    """Single pixels are much noisier, always the same ones. Their mean is like any other's."""

    share: float = 0.01
    sigma_factor: float = 3.0

    def __post_init__(self) -> None:
        check_number("NoisyPixels.share", self.share, high=1)
        check_number("NoisyPixels.sigma_factor", self.sigma_factor)

    def pixels(self, grid: PixelGrid) -> Array:
        """(H, W) bool: the noisy pixels."""
        return grid.scattered(self.share, Stream.NOISY_PIXELS)

    def read_noise_factor(self, grid: PixelGrid) -> Array:
        return np.where(self.pixels(grid), self.sigma_factor, 1.0)
