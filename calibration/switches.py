"""Conversion-gain switches, which noise must never be interpolated across.

On one side of a switch, read variance = (own noise x gain)^2 + the converter's variance. A gap
may hide a switch if the own noise, in electrons, falls by over 30% across it. Any two ISOs fit
some converter noise with no switch, so a gap's converter noise must come from another gap.
"""

from itertools import pairwise

from sied_synth.sensor.documents import IsoProfile, UnsupportedRange

MAX_FALL = 0.3
_NARROW = 1.3  # a third of a stop: cameras offer no ISO in between
_WIDE = 8  # beyond this ratio, the next gap says too little of the converter


def unsupported_ranges(isos: list[IsoProfile]) -> list[UnsupportedRange]:
    gaps = list(pairwise(isos))
    closed: list[UnsupportedRange] = []
    for index, (below, above) in enumerate(gaps):
        converter = 0.0
        if index > 0:
            # The lowest gaps measure it best. A switch inside one only inflates its figure.
            converter = _converter_variance(*gaps[0])
            if closed and closed[0].below == isos[0].iso:
                converter = min(converter, _converter_variance(*gaps[1])) if index > 1 else 0.0
        elif len(gaps) > 1 and above.iso <= _WIDE * below.iso:
            converter = _converter_variance(*gaps[1])
        converter = min(converter, _variance(below))
        own_below = (_variance(below) - converter) / below.iso**2
        own_above = (_variance(above) - converter) / above.iso**2
        if own_above < (1 - MAX_FALL) ** 2 * own_below or _variance(above) < 0.9 * _variance(below):
            known = index > 0 and not closed
            found = known or _variance(above) < _variance(below) or above.iso < _NARROW * below.iso
            closed.append(UnsupportedRange(below=below.iso, above=above.iso, switch_found=found))
    return closed


def advice_on(gap: UnsupportedRange) -> str | None:
    """Which darks would narrow a gap. None where it is as narrow as it gets."""
    if gap.above < _NARROW * gap.below:
        return None
    verb = "switches" if gap.switch_found else "may switch"
    middle = float(f"{(gap.below * gap.above) ** 0.5:.2g}")
    return (
        f"Conversion gain {verb} between ISO {gap.below} and {gap.above}, so no ISO between them "
        f"is drawn. Shoot darks near ISO {middle:.0f} to narrow the gap."
    )


def _variance(entry: IsoProfile) -> float:
    return entry.analog.pixel_sigma_dn**2


def _converter_variance(below: IsoProfile, above: IsoProfile) -> float:
    """The line through both, in ISO^2, at ISO 0."""
    slope = (_variance(above) - _variance(below)) / (above.iso**2 - below.iso**2)
    return max(_variance(below) - max(slope, 0) * below.iso**2, 0)
