"""The darks of each ISO against those of the others: is it the same sensor, and is the ISO true?

Hot pixels grow with the gain, so their height over the ISO is the same at every true ISO. They
also grow with temperature, so an ISO is doubted only if its read noise is out of place too. That
follows `variance = (the sensor's own noise x ISO)^2 + the ADC's variance`, apart from a switch of
conversion gain, which only lowers it. So noise that grows faster than the ISO is always wrong.
"""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from sied_synth.calibration.checks import Findings
from sied_synth.calibration.conditions import IsoDarks
from sied_synth.calibration.fingerprint import Fingerprint, hot_pixel_heights, isos_by_sensor
from sied_synth.calibration.majority import has_majority, named, sides_by_range
from sied_synth.calibration.survey import Survey
from sied_synth.errors import InputError
from sied_synth.sensor.dark_current import SAME_TEMPERATURE_C

_ODD_PATTERN = 1.5  # a few degrees between two ISOs' darks change hot pixels by less than this
_IMPOSSIBLE_PATTERN = 2.5  # and it would take 8 degrees to change them by this
_SAME_PATTERN, _SAME_NOISE = 0.12, 0.03  # well under what a third of a stop changes them by
_LEAST_ISO_RATIO = 1.2  # nearer ISOs can't be told apart by their darks
_NOISE_MISFIT = 1.12  # real sensors follow the law of read noise about this well
_IMPOSSIBLE_NOISE = 1.3  # times the ratio of two ISOs, which digital gain reaches and none passes
_LOWEST_BASE_ISO, _HIGHEST_BASE_ISO = 100, 200  # cameras' ISOs under their base are extended
_MOST_EXTENSION = 2.6  # they reach up to a stop and a third below it


@dataclass(frozen=True)
class IsoVerdicts:
    extended: dict[int, float]
    """For each extended ISO, the ISO that its gain is in proportion to."""
    mislabelled: dict[int, float]
    """For each ISO whose darks were left out for their gain, the ISO that they look like."""
    kept: dict[int, IsoDarks]


def vote_on_sensor(
    darks: dict[int, IsoDarks], prints: dict[int, Fingerprint], findings: Findings
) -> dict[int, IsoDarks]:
    """Without the ISOs whose darks are another camera's."""
    found = isos_by_sensor(prints)
    if len(found) < 2:
        return darks
    if not has_majority(found):
        listed = "; ".join(f"ISO {_listed(side)} ({named(darks[side[0]].base)})" for side in found)
        raise InputError(
            "The darks are of several cameras of one size, and no majority settles which is "
            f"meant. These have different hot pixels: {listed}. Keep one camera's darks."
        )
    foreign = [iso for side in found[1:] for iso in side]
    for iso in foreign:
        findings.leave_all_out(
            darks[iso].all,
            "it is of another camera: its hot pixels and fixed pattern are not those at ISO "
            + _listed(found[0]),
        )
    return {iso: group for iso, group in darks.items() if iso not in foreign}


def vote_on_isos(
    darks: dict[int, IsoDarks],
    prints: dict[int, Fingerprint],
    flat_gains: dict[int, float],
    findings: Findings,
) -> IsoVerdicts:
    """`flat_gains` are rough. They can show that the ISOs are mere labels, as on some sensors."""
    alike = _comparable(darks)
    noise = {iso: _noise_dn(darks[iso].base) for iso in alike}
    heights = hot_pixel_heights({iso: prints[iso] for iso in alike}) if len(alike) > 1 else {}
    heights = heights if _follow_the_gain(heights, noise) else {}
    extended = _repeating_isos(noise, heights)
    noise = {iso: sigma for iso, sigma in noise.items() if iso not in extended}
    heights = {iso: height for iso, height in heights.items() if iso not in extended}

    mislabelled: dict[int, float] = {}
    if len(heights) > 1:
        per_iso = [(height / iso,) * 2 for iso, height in heights.items()]
        found = sides_by_range(list(heights), per_iso, _ODD_PATTERN)
        is_label = any(dark.frame.gain_db is not None for dark in darks[alike[0]].base)
        if (is_label or not has_majority(found)) and _flats_bear_out(found, heights, flat_gains):
            findings.note(
                "Darks and flats agree that the gain is not in proportion to the ISO, so "
                "only the ISOs that have flats are sure of theirs."
            )
            return IsoVerdicts(extended | _isos_by_height(heights, found[0]), {}, darks)
        lowest = min(darks)
        if len(found) == 2 and [lowest] in found and lowest < _LOWEST_BASE_ISO:
            seeming = _isos_by_height(heights, next(side for side in found if side != [lowest]))
            if 1 < seeming[lowest] / lowest < _MOST_EXTENSION:
                extended[lowest], found = seeming[lowest], [list(heights)]
                del noise[lowest]
        mislabelled = _odd_by_pattern(found, heights, noise, darks, findings)
    for iso, seeming_iso in mislabelled.items():
        findings.leave_all_out(
            darks[iso].all,
            f"it is filed as ISO {iso}, but beside the other ISOs' darks its hot pixels and noise "
            f"are those of about ISO {_rounded(seeming_iso)}. Correct its ISO tag or folder",
        )
    noise = {iso: sigma for iso, sigma in noise.items() if iso not in mislabelled}
    wrong = [*mislabelled, *_odd_by_noise(noise, darks, findings)]
    for iso, base_iso in extended.items():
        findings.note(
            f"ISO {iso} is extended: its darks are those of ISO {_rounded(base_iso)}, so it has "
            "that ISO's gain."
        )
    return IsoVerdicts(extended, mislabelled, {i: g for i, g in darks.items() if i not in wrong})


def _comparable(darks: dict[int, IsoDarks]) -> list[int]:
    """The ISOs whose darks have the commonest exposure time and temperature."""
    frames = {iso: group.base[0].frame for iso, group in darks.items()}
    seconds = Counter(frame.exposure_s for frame in frames.values()).most_common(1)[0][0]
    celsius = {iso: f.temperature_c or 0 for iso, f in frames.items() if f.exposure_s == seconds}
    usual_c = sorted(celsius.values())[len(celsius) // 2]
    return [iso for iso, c in celsius.items() if abs(c - usual_c) <= SAME_TEMPERATURE_C]


def _follow_the_gain(heights: dict[int, float], noise: dict[int, float]) -> bool:
    """Noise can't outgrow the gain. Pixels that it does outgrow are offset after the amplifier."""
    if not heights:
        return False
    sigmas = [noise[iso] for iso in heights]
    growth = max(heights.values()) / min(heights.values())
    return max(sigmas) / min(sigmas) < _IMPOSSIBLE_NOISE * growth


def _repeating_isos(noise: dict[int, float], heights: dict[int, float]) -> dict[int, float]:
    """The lowest ISOs, as far as their darks are the same as the next one's."""
    repeating: list[int] = []
    for low, high in pairwise(noise):
        if low in heights and high in heights:
            is_same = abs(heights[high] / heights[low] - 1) < _SAME_PATTERN
        else:  # the ADC's noise can hide a change of gain, so only the number is left to go by
            is_same = low < _LOWEST_BASE_ISO
        is_same &= abs(noise[high] / noise[low] - 1) < _SAME_NOISE
        in_reach = high <= min(_HIGHEST_BASE_ISO, _MOST_EXTENSION * min(noise))
        if not (is_same and in_reach and high >= _LEAST_ISO_RATIO * low):
            return dict.fromkeys(repeating, low)
        repeating.append(low)
    return dict.fromkeys(repeating, max(noise))


def _isos_by_height(heights: dict[int, float], trusted: list[int]) -> dict[int, float]:
    """The ISO that each of the others' hot pixels suggest."""
    per_iso = float(np.median([heights[iso] / iso for iso in trusted]))
    return {iso: height / per_iso for iso, height in heights.items() if iso not in trusted}


def _flats_bear_out(
    found: list[list[int]], heights: dict[int, float], flat_gains: dict[int, float]
) -> bool:
    """Whether flats on two sides or more give gains in proportion to the hot pixels."""
    ratios = [flat_gains[iso] / height for iso, height in heights.items() if iso in flat_gains]
    sides_with_flats = sum(any(iso in flat_gains for iso in side) for side in found)
    return sides_with_flats > 1 and max(ratios) < _ODD_PATTERN * min(ratios)


def _odd_by_pattern(
    found: list[list[int]],
    heights: dict[int, float],
    noise: dict[int, float],
    darks: dict[int, IsoDarks],
    findings: Findings,
) -> dict[int, float]:
    trusted = {iso: noise[iso] for iso in found[0] if iso in noise}
    odd = {}
    for iso, seeming_iso in _isos_by_height(heights, found[0]).items():
        factor = max(seeming_iso / iso, iso / seeming_iso)
        if not has_majority(found) and factor > _IMPOSSIBLE_PATTERN:
            raise _no_majority(iso, found[0][0], "hot pixels", heights, darks)
        as_filed, as_seems = (_noise_misfit(i, noise[iso], trusted) for i in (iso, seeming_iso))
        if has_majority(found) and as_filed > min(_NOISE_MISFIT, as_seems + _SAME_NOISE):
            odd[iso] = seeming_iso
        else:
            findings.advice.append(
                f"The hot pixels at ISO {iso} suggest ISO {_rounded(seeming_iso)}, beside those at "
                f"ISO {_listed(found[0])}. Check those darks' ISO, or shoot flats at ISO {iso}."
            )
    return odd


def _odd_by_noise(
    noise: dict[int, float], darks: dict[int, IsoDarks], findings: Findings
) -> list[int]:
    """The one ISO without which the others' noise is possible, if it isn't as it stands."""

    def clash(isos: list[int]) -> tuple[int, int] | None:
        for low, high in combinations(isos, 2):
            most = max(dark.noise_range_dn[1] for dark in darks[low].base) * high / low
            if noise[high] > _IMPOSSIBLE_NOISE * most:
                return low, high
        return None

    if not (pair := clash(list(noise))):
        return []
    rests = {iso: {other: noise[other] for other in noise if other != iso} for iso in pair}
    suspects = [iso for iso in pair if len(noise) > 2 and not clash(list(rests[iso]))]
    if len(suspects) > 1:
        suspects = [iso for iso in suspects if _follows_the_law(rests[iso])]
    if len(suspects) != 1:
        raise _no_majority(*pair, "noise", noise, darks)
    (iso,) = suspects
    findings.leave_all_out(
        darks[iso].all,
        f"it is filed as ISO {iso}, but its noise of {noise[iso]:.3g} DN is not possible beside "
        f"that at ISO {_listed(list(rests[iso]))}. Its ISO tag or folder is wrong, it holds light, "
        "or it is of another camera",
    )
    return suspects


def _noise_misfit(iso: float, sigma_dn: float, others: dict[int, float]) -> float:
    """The least factor by which the law through two neighbouring ISOs nearby misses this noise."""
    place, misfits = sum(other < iso for other in others), [math.inf]
    for low, high in pairwise(sorted(others)[max(place - 2, 0) : place + 2]):
        slope = (others[high] ** 2 - others[low] ** 2) / (high**2 - low**2)
        if (variance := others[low] ** 2 + slope * (iso**2 - low**2)) > 0:
            misfits.append(max(variance / sigma_dn**2, sigma_dn**2 / variance) ** 0.5)
    return min(misfits)


def _follows_the_law(noise: dict[int, float]) -> bool:
    """Two ISOs always do, so it takes three."""
    isos = list(noise)
    return len(isos) > 2 and all(
        _noise_misfit(iso, noise[iso], {low: noise[low], high: noise[high]}) < _NOISE_MISFIT
        for low, iso, high in zip(isos, isos[1:], isos[2:], strict=False)
    )


def _no_majority(
    iso: int, other: int, what: str, values: dict[int, float], darks: dict[int, IsoDarks]
) -> InputError:
    low, high = sorted((iso, other))
    return InputError(
        f"The darks at ISO {low} ({named(darks[low].base)}) and at ISO {high} "
        f"({named(darks[high].base)}) contradict each other, and no majority settles it. The ISO "
        f"grows {high / low:.3g} times, and their {what} {values[high] / values[low]:.3g} times. "
        "Correct the ISO tag or folder that is wrong, or add darks at more ISOs."
    )


def _noise_dn(darks: list[Survey]) -> float:
    return float(np.median([dark.sigma_dn for dark in darks]))


def _rounded(iso: float) -> int:
    """To a third of a stop."""
    return round(float(f"{100 * 2 ** (round(3 * math.log2(iso / 100)) / 3):.2g}"))


def _listed(isos: list[int]) -> str:
    return ", ".join(map(str, isos))
