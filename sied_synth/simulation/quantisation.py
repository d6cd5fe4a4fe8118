"""Traits that leave a file with fewer values than its bit depth allows."""

from dataclasses import dataclass

import numpy as np

from sied_synth.compiled import Array
from sied_synth.simulation.checks import check_whole
from sied_synth.simulation.stages import PixelGrid, Readout, Trait, round_half_up


@dataclass(frozen=True)
class CoarseAdc(Trait):
    """The ADC has fewer bits than the file. With 12 in a 14-bit file, values lie 4 apart."""

    bits: int = 12

    def __post_init__(self) -> None:
        check_whole("CoarseAdc.bits", self.bits, 1, 16)

    def check_fits(self, grid: PixelGrid, bit_depth: int) -> None:
        check_whole("CoarseAdc.bits", self.bits, 1, bit_depth)

    def adc_step_dn(self, bit_depth: int) -> int:
        return 1 << (bit_depth - self.bits)


@dataclass(frozen=True)
class LossyCurve(Trait):
    """Lossy compression keeps every value in the shadows, and ever fewer above them.

    From `knee_dn` above black, values lie 2 apart. The step doubles again whenever the signal has
    grown four times, because that doubles the shot noise that hides it.
    """

    knee_dn: int = 128

    def __post_init__(self) -> None:
        check_whole("LossyCurve.knee_dn", self.knee_dn, low=1)

    def process(self, values_dn: Array, readout: Readout) -> Array:
        black_dn = readout.levels.stated_black_dn
        signal_dn = values_dn - black_dn
        step_dn = np.ones(signal_dn.shape)
        knee_dn = self.knee_dn
        while knee_dn <= signal_dn.max():
            step_dn[signal_dn >= knee_dn] *= 2
            knee_dn *= 4
        return np.asarray(black_dn + step_dn * round_half_up(signal_dn / step_dn))
