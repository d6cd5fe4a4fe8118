"""Flats must agree on the gain: pair with pair, ISO with ISO, and with the scene pairs."""

import math
from dataclasses import dataclass
from statistics import median

import numpy as np

from sied_synth.calibration.checks import Findings
from sied_synth.calibration.conditions import IsoDarks
from sied_synth.calibration.fingerprint import Fingerprint
from sied_synth.calibration.flat_pairs import pair_up
from sied_synth.calibration.iso_votes import IsoVerdicts
from sied_synth.calibration.majority import has_majority, named, sides_by_range
from sied_synth.calibration.rough_gain import RoughGain, dark_level_dn, rough_gain
from sied_synth.calibration.survey import Survey
from sied_synth.errors import InputError
from sied_synth.frames.camera_names import may_be_one_camera

_SAME_GAIN_AT_ONE_ISO = 1.3  # from one level to the next, a bent curve changes it by less
_SAME_GAIN = 1.15  # beyond the errors. ISO steps are true to about 10%, and a third stop is 1.26
# A bent curve's gain in the shadows is up to this much above that from this share of white up.
_MOST_BEND, _BEND_LEVEL = 0.25, 0.1
_LEAST_SCENES = 2  # that agree. One pair alone may have moved by too little to show
_MOST_FRAMES = 4  # that are searched for the darks' fingerprint
_MISLABELLED_ALIKE = 1.3  # how well hot pixels give a gain


@dataclass(frozen=True, eq=False)
class _Witness:
    """The flats of one ISO, or the scene pairs."""

    iso: int | None
    """None for the scenes."""
    frames: list[Survey]
    gain_per_iso: tuple[float, float]
    """The least and the most that it may be, at any level."""
    usual_per_iso: float

    @property
    def dimmest(self) -> list[Survey]:
        """The frames in which hot pixels show best."""
        frames = sorted(self.frames, key=lambda each: each.sigma_dn)
        return [each for each in frames if each.frame.iso == frames[0].frame.iso][:_MOST_FRAMES]

    @property
    def dimmest_iso(self) -> int:
        return self.dimmest[0].frame.need_iso()

    @property
    def seconds(self) -> float:
        return self.dimmest[0].frame.exposure_s or 0

    def describe(self, at_iso: float) -> str:
        what = f"the flats at ISO {self.iso}" if self.iso else "the scene pairs"
        return f"{what} ({named(self.frames)}) give {self.gain(at_iso):.3g}"

    def gain(self, at_iso: float) -> float:
        return self.usual_per_iso * at_iso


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
    witnesses = [_witness(iso, own, verdicts) for iso, own in gains.items() if own]
    if witnesses and (own := _scene_gains(scene_pairs, verdicts.kept)):
        scenes = _witness(None, own, verdicts)
        if not _names_another_camera(scenes, verdicts.kept, prints):
            witnesses.append(scenes)
        elif all(_names_another_camera(each, verdicts.kept, prints) for each in witnesses):
            dark, flat = next(iter(verdicts.kept.values())).base[0], witnesses[0].frames[0]
            raise InputError(
                f"The darks are of the camera '{dark.frame.camera}' ({dark.frame.name}), but no "
                f"flat or scene is: {flat.frame.name} is of '{flat.frame.camera}'. Give darks of "
                "the camera that shot them."
            )
    found = sides_by_range(witnesses, [each.gain_per_iso for each in witnesses], _SAME_GAIN)

    odd: dict[int | None, str] = {}
    for side in list(found):
        if all(_names_another_camera(each, verdicts.kept, prints) for each in side):
            found.remove(side)
            reason = f"it is of another camera than the darks, '{side[0].frames[0].frame.camera}'"
            odd |= {each.iso: reason for each in side}
    if len(found) > 1:
        winner = _winner(found, verdicts, prints)
        for each in (each for side in found if side is not winner for each in side):
            at_iso = verdicts.extended.get(each.dimmest_iso, each.dimmest_iso)
            against = f"{each.describe(at_iso)} DN an electron, and {winner[0].describe(at_iso)}"
            odd[each.iso] = (
                f"at that ISO {against}. Its ISO tag or folder is wrong, or it is of another camera"
            )
            if each.iso is None:
                findings.note(
                    f"At ISO {each.dimmest_iso} {against}. The flats' gain is used. The scenes may "
                    "have a wrong ISO, or be another camera's."
                )
    for iso in sorted(flats.keys() & odd.keys()):
        findings.leave_all_out(flats[iso], odd[iso])
    return {iso: group for iso, group in flats.items() if iso not in odd}


def _witness(iso: int | None, gains: list[RoughGain], verdicts: IsoVerdicts) -> _Witness:
    isos = [gain.frames[0].frame.need_iso() for gain in gains]
    ends = np.array([gain.range for gain in gains]).T / [verdicts.extended.get(i, i) for i in isos]
    sure = ends[1].min(), ends[0].max()  # a vague pair must not widen what the others fix
    frames = _frames(gains) if iso else [gain.without_picture for gain in gains]
    level = min(
        (f.level_dn - dark_level_dn(f, verdicts.kept).mean()) / f.frame.white_dn for f in frames
    )
    unseen = 1 + _MOST_BEND * min(level / _BEND_LEVEL, 1)
    return _Witness(iso, frames, (min(sure), max(sure) * unseen), float(np.median(ends.mean(0))))


def _names_another_camera(
    witness: _Witness, darks: dict[int, IsoDarks], prints: dict[int, Fingerprint]
) -> bool:
    """A converter may rename a camera, so the darks' hot pixels overrule the name."""
    name = witness.frames[0].frame.camera
    if any(may_be_one_camera(name, group.base[0].frame.camera) for group in darks.values()):
        return False
    nearest = min(darks, key=lambda iso: abs(iso - witness.dimmest_iso))
    return not prints[nearest].shows_in(witness.dimmest)


def _winner(
    found: list[list[_Witness]], verdicts: IsoVerdicts, prints: dict[int, Fingerprint]
) -> list[_Witness]:
    """The darks vote first: against frames that lack their hot pixels, where others show them.

    Hot pixels grow with time, so a shorter exposure than those others is excused.
    """
    judged = [each for side in found for each in side if each.dimmest_iso in verdicts.kept]
    lacking = [each for each in judged if prints[each.dimmest_iso].is_missing_from(each.dimmest)]
    showing = [w for w in judged if w not in lacking and prints[w.dimmest_iso].shows_in(w.dimmest)]
    enough_s = min((each.seconds for each in showing), default=math.inf)
    found = [
        side for side in found if not any(w in lacking and w.seconds >= enough_s for w in side)
    ] or found
    # All the flats may have one fault, so their number can't outvote scenes that alone show them.
    is_contested = [each.iso for each in showing] == [None] and showing[0] not in found[0]
    if has_majority(found) and not (is_contested and len(found) > 1):
        return found[0]
    return _side_of_sound_darks(found, verdicts)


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
    iso = found[0][0].dimmest_iso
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


def _frames(gains: list[RoughGain]) -> list[Survey]:
    return [frame for gain in gains for frame in gain.frames]


def _gain(gains: list[RoughGain]) -> float:
    return median(gain.dn_per_e for gain in gains)
