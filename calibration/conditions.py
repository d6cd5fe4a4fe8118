"""Sorting one ISO's darks by exposure time and temperature.

The shortest exposures give black, the pattern and the read noise. The others give dark current.
"""

from dataclasses import dataclass

import numpy as np

from sied_synth.calibration import checks
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.sensor.dark_current import SAME_TEMPERATURE_C

_READOUT_S = 0.2  # a sensor gathers dark current for about this long even at no exposure
_SAME_TIME_RATIO = 1.25  # just under a third of a stop, a camera's smallest usual step


@dataclass(frozen=True)
class IsoDarks:
    base: list[Survey]
    """Two or more, of one time and temperature."""
    others: list[Survey]


def sort_darks(iso: int, darks: list[Survey], findings: Findings) -> IsoDarks | None:
    """Screen and sort one ISO's darks. None where there are not two good ones of a kind."""
    groups, shortest_s = _by_condition(darks), min(_seconds(dark) for dark in darks)
    for index, group in enumerate(groups):
        is_long = _seconds(group[0]) > _SAME_TIME_RATIO * shortest_s
        groups[index] = checks.good_darks(group, findings, may_be_bright=is_long)
    groups = [group for group in groups if group]
    paired = [group for group in groups if len(group) > 1]
    if not paired and len(groups) > 1:
        findings.note(
            f"No two darks at ISO {iso} share an exposure time and temperature, so the two "
            "shortest are taken as alike. Shoot several with the same settings."
        )
        paired = [groups[0] + groups[1]]
    if not paired:
        findings.advice.append(f"ISO {iso} is not calibrated. Shoot 8 good darks at it.")
        for dark in groups[0] if groups else []:
            reason = f"it is the only good dark at ISO {iso}, and noise shows only between two"
            clipping = checks.describe_clipping(dark)
            findings.leave_out(
                dark.frame.name, f"{reason}. Also, {clipping}" if clipping else reason
            )
        return None
    first_s = _seconds(paired[0][0])
    base = max((g for g in paired if _seconds(g[0]) <= _SAME_TIME_RATIO * first_s), key=len)
    return IsoDarks(base, [dark for group in groups for dark in group if dark not in base])


def _seconds(dark: Survey) -> float:
    return (dark.frame.exposure_s or 0) + _READOUT_S


def _by_condition(darks: list[Survey]) -> list[list[Survey]]:
    """Shortest first. Darks keep their order within a group."""
    times = _clusters(np.log([_seconds(dark) for dark in darks]), float(np.log(_SAME_TIME_RATIO)))
    stated = [dark.frame.temperature_c for dark in darks if dark.frame.temperature_c is not None]
    usual_c = float(np.median(stated)) if stated else 0.0
    celsius = [usual_c if d.frame.temperature_c is None else d.frame.temperature_c for d in darks]
    groups: dict[tuple[int, int], list[Survey]] = {}
    for dark, *key in zip(
        darks, times, _clusters(np.array(celsius), SAME_TEMPERATURE_C), strict=True
    ):
        groups.setdefault((key[0], key[1]), []).append(dark)
    return [groups[key] for key in sorted(groups)]


def _clusters(values: Array, width: float) -> list[int]:
    """Each value's cluster, numbered from the lowest. No cluster spans more than `width`."""
    starts: list[float] = []
    for value in np.sort(values):
        if not starts or value > starts[-1] + width:
            starts.append(value)
    return list(np.searchsorted(starts, values, side="right") - 1)
