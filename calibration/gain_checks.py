"""The gain of an ISO that has no flats: a neighbour's in proportion, unless the frames object."""

import math
from collections.abc import Mapping

from sied_synth.calibration.checks import Findings
from sied_synth.calibration.transfer import Gain
from sied_synth.sensor.documents import IsoProfile

_ISO_MARGIN = 0.03  # how far gain may be from proportional to ISO, as a 95% margin
_ODD_SCENES = 0.1  # scene pairs give a gain no better than this


def with_gains(
    entries: list[IsoProfile],
    extended: Mapping[int, float],
    gains: list[Gain],
    scene_gains: list[Gain],
    findings: Findings,
) -> list[IsoProfile]:
    """`scene_gains` are from scene pairs, and only check a gain that is scaled.

    `extended` gives, for an extended ISO, the ISO whose gain it repeats.
    """
    found = []
    for entry in entries if gains else []:
        nearest = min(gains, key=lambda gain: abs(math.log(gain.iso / entry.iso)))
        own_iso, nearest_iso = (extended.get(iso, iso) for iso in (entry.iso, nearest.iso))
        value, share = nearest.dn_per_e * own_iso / nearest_iso, nearest.margin / nearest.dn_per_e
        update: dict[str, object] = {
            "gain_source": nearest.source,
            "nonlinearity": nearest.nonlinearity,
        }
        if nearest.iso != entry.iso:
            update = {"gain_source": f"{nearest.source} at ISO {nearest.iso}, scaled"}
            share = math.hypot(share, _ISO_MARGIN)
            if extended.keys() & {entry.iso, nearest.iso}:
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
