"""The paper's KL for one scene: a bright standard, darkened, beside a dim one."""

import math

from sied_synth.synthesis.chart import StandardChart
from sied_synth.synthesis.histogram import kl_divergence
from sied_synth.synthesis.sample import Recipe, synthesise

_CLEAR_ERRORS = 10  # the bright standard's mean must be known to a tenth
_LEAST_RATIO = 1.5  # of the two levels, or too little of the noise would be ours


def kl_same_scene(chart: StandardChart, electrons: float) -> float | None:
    """KL(darkened || real), for the real standard nearest to `electrons`. It takes two levels."""
    supported = (each for each in chart.standards if each.source.image.sensor.supported)
    for dim in sorted(
        supported, key=lambda each: abs(math.log(max(each.electrons, each.error_e) / electrons))
    ):
        real = dim.source.image
        expo_dn = max(real.expo_dn, 0)
        # The brightest brings the least noise of its own, and so tests ours the hardest.
        for bright in reversed(chart.standards):
            clear = bright.electrons > _CLEAR_ERRORS * bright.error_e
            if bright is dim or not clear or bright.electrons <= _LEAST_RATIO * dim.electrons:
                continue
            scale = expo_dn / bright.source.image.expo_dn
            if scale <= bright.source.max_scale(real.sensor):
                made = synthesise(
                    Recipe(real.sensor.without_drift(), scale, 0, chart.noise), bright.source
                ).image
                return kl_divergence(
                    *(chart.histogram_of(each, real.sensor, expo_dn) for each in (made, real))
                )
    return None
