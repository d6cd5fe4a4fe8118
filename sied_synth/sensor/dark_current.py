"""Dark current: electrons that heat frees, at a rate of each pixel's own.

The darks hold the dark current of their own time and temperature, in their pattern and in their
noise. Only the difference from that is added, or taken away.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sied_synth.compiled import Array
from sied_synth.sensor.effects import DarkCurrentFit

SAME_TEMPERATURE_C = 3.0
"""Dark current differs by about 40% over this much, and an uncooled camera wanders as far."""
SAME_TIME_RATIO = 4.0
"""Darks of one time stand for exposures up to this many times longer or shorter."""
_MOST_DOUBLINGS = 30  # keeps the rate finite at an absurd temperature


@dataclass(frozen=True, eq=False)
class DarkCurrent:
    fit: DarkCurrentFit
    rates_e_per_s: Array
    """(H, W) float16 at the fit's temperature, times the gain map where there is one."""
    mean_e_per_s: float

    def seconds(self, exposure_s: float, temperature_c: float | None) -> float:
        """The time in which the map's rates give as many electrons as this exposure does."""
        temperature_c = steadied(temperature_c, self.fit.held_at_c)
        return exposure_s * growth(self.fit.doubling_c, self.fit.temperature_c, temperature_c)

    def at(self, temperature_c: float | None) -> "DarkCurrent":
        """With the warm pixels' rates adjusted, so that `seconds` holds for them too."""
        if not self.fit.warm_pixels or temperature_c is None:
            return self
        return _adjusted(self, round(2 * temperature_c) / 2)  # half degrees can share a map


def steadied(reading_c: float | None, held_at_c: list[tuple[float, float]]) -> float | None:
    """A cooled sensor's thermometer flickers between two steps while its temperature holds."""
    for low, high in held_at_c:
        if reading_c is not None and low <= reading_c <= high:
            return (low + high) / 2
    return reading_c


def growth(doubling_c: float | None, from_c: float | None, to_c: float | None) -> float:
    """The factor on a rate. It is 1 unless all three are known."""
    if doubling_c is None or from_c is None or to_c is None:
        return 1.0
    return float(2 ** min((to_c - from_c) / doubling_c, _MOST_DOUBLINGS))


@lru_cache(maxsize=4)
def _adjusted(dark: DarkCurrent, temperature_c: float) -> DarkCurrent:
    fit, warm = dark.fit, dark.fit.warm_pixels
    assert warm
    factor = growth(warm.doubling_c, fit.temperature_c, temperature_c)
    factor /= growth(fit.doubling_c, fit.temperature_c, temperature_c)
    # A table of every float16 from 0 up is far faster than arithmetic on the map.
    rates = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(float)
    rates += (factor - 1) * (rates - warm.above_e_per_s).clip(0)
    table = np.minimum(rates, np.finfo(np.float16).max).astype(np.float16)
    adjusted = table.take(dark.rates_e_per_s.view(np.int16), mode="clip")
    return DarkCurrent(fit, adjusted, dark.mean_e_per_s + (factor - 1) * warm.mean_e_per_s)
