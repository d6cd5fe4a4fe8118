"""Traits of noise reduction that a camera applies even to its RAW files."""

from dataclasses import dataclass

import numpy as np

from sied_synth.compiled import Array
from sied_synth.simulation.checks import check_number
from sied_synth.simulation.stages import Readout, Trait, round_half_up

_BESIDE = ((-1, 0), (1, 0), (0, -1), (0, 1))
_AROUND = (*_BESIDE, (-1, -1), (-1, 1), (1, -1), (1, 1))


@dataclass(frozen=True)
class NeighbourFilter(Trait):
    """Each pixel is mixed with the four of its colour that lie one CFA tile away."""

    weight: float = 0.06
    """Of each neighbour. The pixel itself has the rest, so the mean level stays."""

    def __post_init__(self) -> None:
        check_number("NeighbourFilter.weight", self.weight, high=1 / len(_BESIDE))

    def process(self, values_dn: Array, readout: Readout) -> Array:
        neighbours = _same_colour_neighbours(values_dn, len(readout.grid.cfa), _BESIDE)
        own_weight = 1 - len(neighbours) * self.weight
        return round_half_up(own_weight * values_dn + self.weight * sum(neighbours))


@dataclass(frozen=True)
class NeighbourClamp(Trait):
    """Each pixel is kept within the range of the eight of its colour around it.

    Sony does this in long exposures. It removes hot pixels, and small stars with them.
    """

    from_exposure_s: float = 0.0
    """Shorter exposures are left alone."""

    def __post_init__(self) -> None:
        check_number("NeighbourClamp.from_exposure_s", self.from_exposure_s)

    def process(self, values_dn: Array, readout: Readout) -> Array:
        if readout.exposure_s < self.from_exposure_s:
            return values_dn
        neighbours = _same_colour_neighbours(values_dn, len(readout.grid.cfa), _AROUND)
        return np.asarray(values_dn.clip(np.min(neighbours, axis=0), np.max(neighbours, axis=0)))


def _same_colour_neighbours(
    image: Array, period: int, offsets: tuple[tuple[int, int], ...]
) -> list[Array]:
    """For each (down, across) offset in CFA tiles, the (H, W) image of the pixels there.

    A neighbour beyond the edge is replaced by the one on the opposite side of the pixel.
    """

    def shifted(length: int, tiles: int) -> Array:
        own = np.arange(length)
        there = own + tiles * period
        return np.where((there >= 0) & (there < length), there, own - tiles * period)

    height, width = image.shape
    return [image[shifted(height, down)][:, shifted(width, across)] for down, across in offsets]
