"""Flats must agree on the gain: pair with pair, ISO with ISO, and with the scene pairs."""

import re
from dataclasses import dataclass
from statistics import median

from sied_synth.calibration.checks import Findings
from sied_synth.calibration.conditions import IsoDarks
from sied_synth.calibration.fingerprint import Fingerprint
from sied_synth.calibration.flat_pairs import pair_up
from sied_synth.calibration.iso_votes import IsoVerdicts
from sied_synth.calibration.majority import has_majority, named, sides_by_range
from sied_synth.calibration.rough_gain import RoughGain, dark_level_dn, rough_gain
from sied_synth.calibration.survey import Survey
from sied_synth.errors import InputError

_SAME_GAIN_AT_ONE_ISO = 1.3  # from one level to the next, a bent curve changes it by less
_SAME_GAIN = 1.15  # beyond the errors. ISO steps are true to about 10%, and a third stop is 1.26
_LEAST_SCENES = 2  # that agree. One pair alone may have moved by too little to show
_MOST_FRAMES = 4  # that are searched for the darks' fingerprint
_MISLABELLED_ALIKE = 1.3  # how well hot pixels give a gain


@dataclass(frozen=True)
class _Witness:
    """The flats of one ISO, or the scene pairs."""

    iso: int | None
    """None for the scenes."""
    frames: list[Survey]
    gain_per_iso: tuple[float, float]

    def describe(self, at_iso: float) -> str:
        what = f"the flats at ISO {self.iso}" if self.iso else "the scene pairs"
        return f"{what} ({named(self.frames)}) give {self.gain(at_iso):.3g}"

    def gain(self, at_iso: float) -> float:
        return sum(self.gain_per_iso) / 2 * at_iso


def vote_within_iso(
    flats: list[Survey], darks: dict[int, IsoDarks], findings: Findings
) -> tuple[list[Survey], list[RoughGain]]:
    """One ISO's flats without the pairs whose gain is not the others', and the others' gains."""
    black_dn = float(dark_level_dn(flats[0], darks).mean())
    lit = [flat for flat in flats if flat.level_dn > black_dn]
    pairs = pair_up(lit, black_dn, Findings([], quiet=True))  # the fit names those without a twin
    gains = [gain for pair in pairs if (gain := rough_gain(*pair, darks))]
    if not gains:
        return flats, []
    found = sides_by_range(gains, [gain.range for gain in gains], _SAME_GAIN_AT_ONE_ISO)
    iso = flats[0].frame.iso
    if not has_majority(found):
        listed = "; ".join(f"{named(_frames(s))} give {_gain(s):.3g}" for s in found[:4])
        raise InputError(
            f"The flats at ISO {iso} disagree on the gain, and no majority settles it: {listed} "
            "DN an electron. Some have a wrong ISO tag or folder, or are another camera's. Remove "
            "them, or add pairs."
        )
    for side in found[1:]:
        findings.leave_all_out(
            _frames(side),
            f"its pair gives a gain of {_gain(side):.3g} DN an electron, and the other flats at "
            f"ISO {iso} give {_gain(found[0]):.3g}. Its ISO tag or folder is wrong, it is of "
            "another camera, or the light flickered",
        )
    odd = [flat for side in found[1:] for flat in _frames(side)]
    return [flat for flat in flats if flat not in odd], found[0]


def vote_across_isos(
    flats: dict[int, list[Survey]],
    gains: dict[int, list[RoughGain]],
    scene_pairs: list[list[Survey]],
    verdicts: IsoVerdicts,
    prints: dict[int, Fingerprint],
    findings: Findings,
) -> dict[int, list[Survey]]:
    """Without the ISOs whose flats are mislabelled or another camera's.

    `scene_pairs` each hold a long and a short exposure.
    """
    darks = verdicts.kept

    def true_iso(frame: Survey) -> float:
        return verdicts.extended.get(iso := frame.frame.need_iso(), iso)

    def witness(iso: int | None, own: list[RoughGain]) -> _Witness:
        ends = [end / true_iso(gain.frames[0]) for gain in own for end in gain.range]
        sure = min(ends[1::2]), max(ends[::2])  # a vague pair must not widen what the others fix
        return _Witness(iso, [gain.frames[0] for gain in own], (min(sure), max(sure)))

    def is_darks_sensor(each: _Witness) -> bool:
        dimmest = sorted(each.frames, key=lambda frame: frame.sigma_dn)[:_MOST_FRAMES]
        nearest = min(darks, key=lambda iso: abs(iso - dimmest[0].frame.need_iso()))
        return prints[nearest].shows_in(dimmest)

    def names_another(each: _Witness) -> bool:
        own = each.frames[0].frame.camera
        return not any(_may_be_one_camera(own, d.base[0].frame.camera) for d in darks.values())

    witnesses = [witness(iso, own) for iso, own in gains.items() if own]
    if witnesses and (own := _scene_gains(scene_pairs, darks)):
        scenes = witness(None, own)
        witnesses += [] if names_another(scenes) and not is_darks_sensor(scenes) else [scenes]
    found = sides_by_range(witnesses, [each.gain_per_iso for each in witnesses], _SAME_GAIN)

    odd: dict[int, str] = {}
    for side in list(found):
        if all(map(names_another, side)) and not any(map(is_darks_sensor, side)):
            found.remove(side)
            reason = f"it is of another camera than the darks, '{side[0].frames[0].frame.camera}'"
            odd |= {each.iso: reason for each in side if each.iso}
    if len(found) > 1:
        # The darks vote too, for the one side whose frames surely show their hot pixels.
        vouched = [side for side in found if any(map(is_darks_sensor, side))]
        scenes_alone = len(vouched) == 1 and [each.iso for each in vouched[0]] == [None]
        if len(vouched) == 1 and (scenes_alone or not has_majority(found)):
            winner = vouched[0]
        elif has_majority(found):
            winner = found[0]
        else:
            winner = _side_of_sound_darks(found, verdicts)
        for each in (each for side in found if side is not winner for each in side):
            at_iso = true_iso(each.frames[0])
            against = f"{each.describe(at_iso)} DN an electron, and {winner[0].describe(at_iso)}"
            if each.iso:
                odd[each.iso] = (
                    f"at that ISO {against}. Its ISO tag or folder is wrong, or it is of another "
                    "camera"
                )
            else:
                findings.note(
                    f"At ISO {at_iso:.0f} {against}. The flats' gain is used. The scenes may have "
                    "a wrong ISO, or be another camera's."
                )
    for iso, reason in odd.items():
        findings.leave_all_out(flats[iso], reason)
    return {iso: group for iso, group in flats.items() if iso not in odd}


def _side_of_sound_darks(found: list[list[_Witness]], verdicts: IsoVerdicts) -> list[_Witness]:
    """Flats that were filed with mislabelled darks, and are off as far, share their label."""
    for side in found:
        others = [each for other in found if other is not side for each in other]
        if all(
            each.iso in verdicts.mislabelled
            and 1 / _MISLABELLED_ALIKE
            < each.gain(each.iso) / side[0].gain(verdicts.mislabelled[each.iso])
            < _MISLABELLED_ALIKE
            for each in others
        ):
            return side
    iso = found[0][0].frames[0].frame.need_iso()
    listed = "; ".join(side[0].describe(iso) for side in found[:4])
    raise InputError(
        f"The captures disagree on the gain, and no majority settles it. Scaled to ISO {iso}, "
        f"{listed} DN an electron. Some have a wrong ISO tag or folder, or are another camera's. "
        "Remove them, or add flats at another ISO."
    )


def _scene_gains(pairs: list[list[Survey]], darks: dict[int, IsoDarks]) -> list[RoughGain]:
    """Those that agree with each other, if they are enough."""
    gains = [
        gain
        for long, short in pairs
        if short.frame.iso in darks and (gain := rough_gain(short, long, darks))
    ]
    per_iso = [
        (g.range[0] / (iso := g.frames[0].frame.need_iso()), g.range[1] / iso) for g in gains
    ]
    found = sides_by_range(gains, per_iso, _SAME_GAIN)
    return found[0] if found and len(found[0]) >= _LEAST_SCENES else []


def _may_be_one_camera(name: str, other: str) -> bool:
    """Converters change a name's case and spaces, and add or drop the maker's."""
    first, second = (re.sub(r"[\W_]", "", each).casefold() for each in (name, other))
    return first.endswith(second) or second.endswith(first)


def _frames(gains: list[RoughGain]) -> list[Survey]:
    return [frame for gain in gains for frame in gain.frames]


def _gain(gains: list[RoughGain]) -> float:
    return median(gain.dn_per_e for gain in gains)
