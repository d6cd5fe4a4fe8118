"""Sorting one ISO's darks by exposure time and temperature.

The shortest exposures give black, the pattern and the read noise. The others give dark current.
"""

from dataclasses import dataclass

import numpy as np

from sied_synth.calibration import checks, dark_votes
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.fingerprint import Fingerprint
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.frames.clamping import is_clamped
from sied_synth.sensor.dark_current import SAME_TEMPERATURE_C

_READOUT_S = 0.2  # a sensor gathers dark current for about this long even at no exposure
_SAME_TIME_RATIO = 1.25  # just under a third of a stop, a camera's smallest usual step
_FASTEST_DOUBLING_C = 4.0  # of dark current. Silicon's takes 6 to 7 degrees
_LIGHT_MARGIN = 1.5  # on the noise that time and warmth allow, for a warmth that is not stated
_QUIETER = 1.15  # a longer or warmer dark is never this much quieter


@dataclass(frozen=True)
class IsoDarks:
    base: list[Survey]
    """Two or more, of one time and temperature."""
    others: list[Survey]

    @property
    def all(self) -> list[Survey]:
        return self.base + self.others


def sort_darks(darks: dict[int, list[Survey]], findings: Findings) -> dict[int, IsoDarks]:
    """Screen and sort each ISO's darks. An ISO needs two good ones of a kind."""
    groups = {iso: _screened(own, findings) for iso, own in darks.items()}
    found = {}
    for iso, own in groups.items():
        wander = dark_votes.black_wander(
            [g[0] for other, g in groups.items() if g and other != iso]
        )
        steady = [dark_votes.of_one_black(group, wander, findings) for group in own]
        if both := _base_and_others(iso, steady, findings):
            found[iso] = _without_foreign_others(both, findings)
    return found


def _screened(darks: list[Survey], findings: Findings) -> list[list[Survey]]:
    """One ISO's good darks, by time and temperature."""
    groups, shortest_s = [], min(_seconds(dark) for dark in darks)
    for group in _by_condition(darks):
        seconds = _seconds(group[0])
        is_long = seconds > _SAME_TIME_RATIO * shortest_s
        group = checks.good_darks(group, findings, may_be_bright=is_long)
        if len(group) > 1:
            group = dark_votes.of_one_noise(group, findings, is_long or seconds > checks.LONG_S)
            group = dark_votes.of_one_sensor(checks.without_leaks(group, findings), findings)
        groups += [group] if group else []
    for group in list(groups):
        if reason := next(filter(None, (_conflict(group, other) for other in groups)), None):
            findings.leave_all_out(group, reason)
            groups.remove(group)
    return groups


def _conflict(group: list[Survey], other: list[Survey]) -> str | None:
    """Why a group can't be dark at this ISO, beside one of another time or temperature.

    Noise never falls as dark current grows, and grows at most in proportion to it.
    """
    if group is other:
        return None
    dark, rival = group[0], other[0]
    celsius = dark.frame.temperature_c, rival.frame.temperature_c
    warmer_c = 0.0 if celsius[0] is None or celsius[1] is None else celsius[0] - celsius[1]
    longer = _seconds(dark) / _seconds(rival)
    most_growth = max(longer, 1) * 2 ** (max(warmer_c, 0) / _FASTEST_DOUBLING_C)
    noisier = dark.noise_range_dn[0] / rival.noise_range_dn[1]
    brighter_dn = dark.level_dn - dark.stated_black_dn - rival.level_dn + rival.stated_black_dn
    if noisier > _LIGHT_MARGIN * most_growth and brighter_dn > dark.sigma_dn:
        return (
            f"it is not dark: it is {brighter_dn:.3g} DN above {rival.frame.name}, and noisier "
            "than dark current can make it. If it is a flat, move it to the flats"
        )
    either_is_clamped = any(is_clamped(d.middle, d.frame.period) for d in (dark, rival))
    if len(group) >= len(other) or either_is_clamped or brighter_dn < -rival.sigma_dn:
        return None
    quieter = rival.noise_range_dn[0] / dark.noise_range_dn[1]
    too_noisy = noisier > _QUIETER if most_growth == 1 else noisier > _LIGHT_MARGIN * most_growth
    if too_noisy or (longer >= 1 and warmer_c >= 0 and quieter > _QUIETER):
        return (
            f"its noise is {dark.sigma_dn:.3g} DN, which its exposure time can't explain beside "
            f"the {rival.sigma_dn:.3g} of {rival.frame.name}. Its ISO tag or folder is wrong, or "
            "it is of another camera"
        )
    return None


def _without_foreign_others(darks: IsoDarks, findings: Findings) -> IsoDarks:
    if not darks.others:
        return darks
    fingerprint = Fingerprint.of(darks.base)
    foreign = [
        dark
        for dark in darks.others
        if _seconds(dark) >= _seconds(darks.base[0])
        and (dark.frame.temperature_c or 0) >= (darks.base[0].frame.temperature_c or 0)
        and fingerprint.is_missing_from([dark])
        and not is_clamped(dark.middle, dark.frame.period)  # which removes hot pixels
    ]
    if foreign:
        reason = "it is of another camera: it lacks the hot pixels of the shorter darks"
        findings.leave_all_out(foreign, reason)
    return IsoDarks(darks.base, [dark for dark in darks.others if dark not in foreign])


def _base_and_others(iso: int, groups: list[list[Survey]], findings: Findings) -> IsoDarks | None:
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
