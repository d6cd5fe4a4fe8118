"""The gain of an ISO that has no flats: a neighbour's in proportion, unless the frames object."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from sied_synth.calibration.checks import Findings
from sied_synth.calibration.transfer import Gain
from sied_synth.sensor.calibrated import IsoArrays
from sied_synth.sensor.documents import IsoProfile

_ISO_MARGIN = 0.03  # how far gain may be from proportional to ISO, as a 95% margin
_HOT_SIGMAS = 4  # times the read noise: such a pixel's height is known to about 10%
_LEAST_HOT_PIXELS, _MOST_HOT_PIXELS = 8, 2000  # for a median that is steady, and quick
_SAME_PATTERN, _SAME_NOISE = 0.1, 0.05  # well under what a third of a stop changes them by
_LEAST_ISO_RATIO = 1.2  # nearer ISOs can't be told apart by their darks
_ODD_PATTERN = 1.5  # a few degrees between two ISOs' darks change hot pixels by less than this
_STUCK_SHARE = 0.03  # of white: a higher pixel may be clipped, or lie beside a stuck one
_ODD_SCENES = 0.1  # scene pairs give a gain no better than this


def with_gains(
    entries: list[IsoProfile],
    arrays: Mapping[int, IsoArrays],
    gains: list[Gain],
    scene_gains: list[Gain],
    findings: Findings,
) -> list[IsoProfile]:
    """`scene_gains` are from scene pairs, and only check a gain that is scaled."""
    by_iso, found = {entry.iso: entry for entry in entries}, []
    for entry in entries if gains else []:
        nearest = min(gains, key=lambda gain: abs(math.log(gain.iso / entry.iso)))
        value, share = nearest.dn_per_e * entry.iso / nearest.iso, nearest.margin / nearest.dn_per_e
        update: dict[str, object] = {
            "gain_source": nearest.source,
            "nonlinearity": nearest.nonlinearity,
        }
        if nearest.iso != entry.iso:
            update = {"gain_source": f"{nearest.source} at ISO {nearest.iso}, scaled"}
            share = math.hypot(share, _ISO_MARGIN)
            # An extended ISO repeats its neighbour's gain, here or on the way here.
            if repeated := _repeated_share(entry.iso, nearest.iso, by_iso, arrays, findings):
                value *= repeated
                update["gain_source"] = f"{nearest.source} at ISO {nearest.iso}, and the darks"
            for seen in (gain for gain in scene_gains if gain.iso == entry.iso):
                if abs(seen.dn_per_e - value) > _ODD_SCENES * value + seen.margin:
                    findings.note(
                        f"At ISO {entry.iso} the scene pairs give a gain of {seen.dn_per_e:.3g}, "
                        f"not the {value:.3g} that the ISO suggests. Theirs is used. Flats would "
                        "settle it."
                    )
                    value, share = seen.dn_per_e, seen.margin / seen.dn_per_e
                    update["gain_source"] = seen.source
        interval = value * max(1 - share, 0), value * (1 + share)
        found.append(
            entry.model_copy(update=update | {"gain_dn_per_e": value, "gain_ci": interval})
        )
    return found or entries


def _repeated_share(
    iso: int,
    measured_iso: int,
    entries: Mapping[int, IsoProfile],
    arrays: Mapping[int, IsoArrays],
    findings: Findings,
) -> float | None:
    """The factor on a proportional gain, if the darks show ISOs on the way that change nothing."""
    way = sorted(
        (i for i in entries if min(iso, measured_iso) <= i <= max(iso, measured_iso)),
        reverse=iso < measured_iso,
    )
    factor = 1.0
    for start, end in pairwise(way):
        first, second = entries[start], entries[end]
        ratio = _pattern_ratio(first, second, arrays)
        if ratio is None or max(start, end) < _LEAST_ISO_RATIO * min(start, end):
            continue
        same_noise = abs(second.read_sigma_dn / first.read_sigma_dn - 1) < _SAME_NOISE
        if abs(ratio - 1) < _SAME_PATTERN and same_noise:
            factor *= start / end
            if end == iso:
                findings.note(
                    f"ISO {end} has the same darks as ISO {start}, so it gets the same gain."
                )
        elif end == iso and abs(math.log(max(ratio, 1e-3) * start / end)) > math.log(_ODD_PATTERN):
            findings.advice.append(
                f"Hot pixels are {ratio:.2g} times as high at ISO {end} as at ISO {start}, which "
                f"doesn't fit those ISOs. Shoot flats at ISO {end} to measure its gain."
            )
    return None if factor == 1 else factor


def _pattern_ratio(
    first: IsoProfile, second: IsoProfile, arrays: Mapping[int, IsoArrays]
) -> float | None:
    """How much higher the same hot pixels are in the second's darks."""
    if first.exposure_s != second.exposure_s:
        return None
    own, other = arrays[first.iso], arrays[second.iso]
    # Positive float16 values rise with their bit patterns, which NumPy compares far faster.
    least = np.float16(min(_HOT_SIGMAS * first.read_sigma_dn, 60_000)).view(np.int16)
    hot = np.flatnonzero(own.fixed.view(np.int16) > least)[:_MOST_HOT_PIXELS]
    for noise in (own.noise, other.noise):
        hot = hot if noise is None else hot[noise.flat[hot] != 0]
    hot = hot[other.fixed.flat[hot] < _STUCK_SHARE * second.saturation_dn]
    hot = hot[own.fixed.flat[hot] < _STUCK_SHARE * first.saturation_dn]
    if len(hot) < _LEAST_HOT_PIXELS:
        return None
    return float(np.median(other.fixed.flat[hot].astype(float) / own.fixed.flat[hot]))
