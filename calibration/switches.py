"""Where the sensor jumps between two calibrated ISOs, so that nothing between can be inferred.

Black, white and the emitted values show their jumps plainly. A switch of conversion gain doesn't.
On either side of one,

    read variance = (the sensor's own noise x gain)^2 + the ADC's variance,

and at the switch the sensor's own noise, in electrons, falls. But noise in electrons also falls
with ISO where the ADC's share fades. Telling the two apart takes at least three calibrated ISOs.
With fewer, we assume the worst and don't use the ISOs in between.
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from sied_synth.sensor.documents import IsoProfile, UnsupportedRange
from sied_synth.sensor.model import BLACK_STEP_DN, SAME_WHITE_SHARE

MAX_FALL = 0.3
"""In the sensor's own noise. Real switches cut it by half or more."""
_THIRD_STOP = 1.3  # cameras offer no ISO between two that are this near
_FAR_APART = 8  # beyond this ratio, the next pair of ISOs says too little of the ADC
_CAUSES = {"levels": "Black or white steps", "readout": "The values that the camera emits change"}


def unsupported_ranges(
    isos: list[IsoProfile], readouts: Mapping[int, int]
) -> list[UnsupportedRange]:
    """`readouts` gives the same number for neighbouring ISOs that emit the same values."""
    found = {each.below: each for each in _gain_switches(isos)}
    for below, above in pairwise(isos):
        ends = {"below": below.iso, "above": above.iso, "switch_found": True}
        if _levels_step(below, above):
            found[below.iso] = UnsupportedRange(**ends, cause="levels")
        elif readouts[below.iso] != readouts[above.iso]:
            found[below.iso] = UnsupportedRange(**ends, cause="readout")
    return [found[iso] for iso in sorted(found)]


def advice_on(unsupported: UnsupportedRange) -> str | None:
    """Which darks would narrow a range. None where it is as narrow as it gets."""
    below, above = unsupported.below, unsupported.above
    if above < _THIRD_STOP * below:
        return None
    switch = (
        "Conversion gain switches" if unsupported.switch_found else "Conversion gain may switch"
    )
    middle = float(f"{(below * above) ** 0.5:.2g}")
    return (
        f"{_CAUSES.get(unsupported.cause, switch)} between ISO {below} and {above}, so no ISO "
        f"between them is drawn. Shoot darks near ISO {middle:.0f} to narrow the gap."
    )


def _levels_step(below: IsoProfile, above: IsoProfile) -> bool:
    low, high = below.effects, above.effects
    if abs((high.white_dn or 1) / (low.white_dn or 1) - 1) > SAME_WHITE_SHARE:
        return True
    if low.stated_black_dn and high.stated_black_dn:
        return abs(high.stated_black_dn - low.stated_black_dn) >= BLACK_STEP_DN
    # A black that is not stated may hold amplified dark current, which is no step.
    step_dn = abs(np.mean(above.black_dn) - np.mean(below.black_dn))
    return bool(step_dn >= BLACK_STEP_DN + above.read_sigma_dn)


def _gain_switches(isos: list[IsoProfile]) -> list[UnsupportedRange]:
    neighbours = list(pairwise(isos))
    found: list[UnsupportedRange] = []
    for index, (below, above) in enumerate(neighbours):
        adc_variance = 0.0
        if index > 0:
            # The lowest ISOs measure it best. A switch between them only inflates their figure.
            adc_variance = _adc_variance(*neighbours[0])
            if found and found[0].below == isos[0].iso:
                adc_variance = (
                    min(adc_variance, _adc_variance(*neighbours[1])) if index > 1 else 0.0
                )
        elif len(neighbours) > 1 and above.iso <= _FAR_APART * below.iso:
            adc_variance = _adc_variance(*neighbours[1])
        adc_variance = min(adc_variance, _variance(below))
        own_below = (_variance(below) - adc_variance) / below.iso**2
        own_above = (_variance(above) - adc_variance) / above.iso**2
        quieter = _variance(above) < _variance(below)  # in DN, which only a switch can make it
        if own_above < (1 - MAX_FALL) ** 2 * own_below or _variance(above) < 0.9 * _variance(below):
            adc_is_known = index > 0 and not found
            sure = adc_is_known or quieter or above.iso < _THIRD_STOP * below.iso
            found.append(UnsupportedRange(below=below.iso, above=above.iso, switch_found=sure))
    return found


def _variance(entry: IsoProfile) -> float:
    return entry.analog.pixel_sigma_dn**2


def _adc_variance(below: IsoProfile, above: IsoProfile) -> float:
    """The line through both, in ISO^2, at ISO 0."""
    slope = (_variance(above) - _variance(below)) / (above.iso**2 - below.iso**2)
    return max(_variance(below) - max(slope, 0) * below.iso**2, 0)
