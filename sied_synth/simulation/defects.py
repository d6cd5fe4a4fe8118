"""Traits of pixels that don't respond to light."""

from dataclasses import dataclass

import numpy as np

from sied_synth.compiled import Array
from sied_synth.simulation.checks import check_number, check_whole
from sied_synth.simulation.stages import PixelGrid, Readout, Stream, Trait


@dataclass(frozen=True)
class StuckPixels(Trait):
    """Some pixels always read the same: half of them saturation, and half of them 0."""

    share: float = 0.001

    def __post_init__(self) -> None:
        check_number("StuckPixels.share", self.share, high=1)

    def pixels(self, grid: PixelGrid) -> Array:
        """(H, W) bool: the stuck pixels."""
        return grid.scattered(self.share, Stream.STUCK_PIXELS)

    def process(self, values_dn: Array, readout: Readout) -> Array:
        stuck = self.pixels(readout.grid)
        result = values_dn.copy()
        result[stuck] = np.resize([readout.levels.saturation_dn, 0], stuck.sum())
        return result


@dataclass(frozen=True)
class JunkColumns(Trait):
    """The file's last columns are no part of the picture. Each holds one arbitrary value."""

    count: int = 26
    highest_dn: int = 2048

    def __post_init__(self) -> None:
        check_whole("JunkColumns.count", self.count, low=1)
        check_whole("JunkColumns.highest_dn", self.highest_dn)

    def check_fits(self, grid: PixelGrid, bit_depth: int) -> None:
        check_whole("JunkColumns.count", self.count, 1, grid.width - 1)

    def pixels(self, grid: PixelGrid) -> Array:
        """(H, W) bool: the junk."""
        return np.broadcast_to(np.arange(grid.width) >= grid.width - self.count, grid.shape)

    def process(self, values_dn: Array, readout: Readout) -> Array:
        grid = readout.grid
        junk_dn = grid.rng(Stream.JUNK_COLUMNS).integers(self.highest_dn + 1, size=grid.width)
        return np.where(self.pixels(grid), junk_dn, values_dn)
