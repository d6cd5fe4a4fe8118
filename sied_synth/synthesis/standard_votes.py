"""Standards must agree with the profile on the camera and ISO, and with each other on the light.

A minority that doesn't is left out. Where there is no majority, they are refused.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace

from sied_synth.errors import InputError
from sied_synth.frames.discover import first_few
from sied_synth.synthesis.standard_noise import NoiseEvidence

_WRONG_NOISE = 1.8  # in variance. One stop makes it 2 to 4, and a sensor's quirks less than this
_DOUBTFUL_NOISE = 1.4  # enough where hot pixels or the other standards speak for a wrong ISO too
_ODD_NOISE = 1.25  # enough where its name or its hot pixels speak for another camera too
_ODD_HOT_PIXELS, _NO_HOT_PIXELS = 1.5, 0.4  # of their height in the darks
_LABEL_ERROR = 1.14  # either way. Two readings of a cheap lux meter differ by less than 1.3
_FOLDERS_FOR_OFFSET = 3  # a line with an offset passes through any two
_VOTING_ERRORS, _SURE_ERRORS = 3, 5  # it takes more to leave a standard out than to count it


@dataclass(frozen=True)
class Testimony:
    """What one standard says."""

    name: str
    folder: str
    electrons: float
    error_e: float
    light: tuple[float, float]
    """The least and the most lux x seconds / f-number^2 that its folder's name allows."""
    iso: int
    other_camera: str | None
    """The camera that its file names, if that isn't the profile's."""
    noise: NoiseEvidence

    @property
    def middle(self) -> float:
        """Of its `light`."""
        return math.sqrt(self.light[0] * self.light[1])

    @property
    def slope(self) -> float:
        return self.electrons / self.middle

    @property
    def has_the_profiles_hot_pixels(self) -> bool:
        least, most = self.noise.hot_pixels
        return least < _ODD_HOT_PIXELS and most > 1 / _ODD_HOT_PIXELS

    def agrees_with(self, other: "Testimony", errors: float) -> bool:
        (low, high), (other_low, other_high) = self._slopes(errors), other._slopes(errors)
        return low <= other_high and other_low <= high

    def _slopes(self, errors: float) -> tuple[float, float]:
        low, high = (self.electrons + sign * errors * self.error_e for sign in (-1, 1))
        return low / self.light[1] / _LABEL_ERROR, high / self.light[0] * _LABEL_ERROR


def vote_on_camera(standards: list[Testimony]) -> dict[str, str]:
    """The reason for each standard that another camera took, or this one at another ISO."""
    some_have_hot_pixels = any(each.noise.hot_pixels[0] > _NO_HOT_PIXELS for each in standards)
    misfits = [each.noise.misfit for each in standards]
    all_are_wrong = all(m > _DOUBTFUL_NOISE for m in misfits) and any(
        m > _WRONG_NOISE for m in misfits
    )
    reasons = {}
    for each in standards:
        (least, most), noise = each.noise.hot_pixels, each.noise
        hot_misfit = least if noise.variance_ratio > 1 else 1 / max(most, 1e-3)
        if all_are_wrong or (noise.misfit > _DOUBTFUL_NOISE and hot_misfit > _ODD_HOT_PIXELS):
            reasons[each.name] = _describe_noise(each)
        elif each.other_camera and (most < _NO_HOT_PIXELS or noise.misfit > _ODD_NOISE):
            reasons[each.name] = f"it is of another camera, '{each.other_camera}'"
        elif most < _NO_HOT_PIXELS and (some_have_hot_pixels or noise.misfit > _ODD_NOISE):
            reasons[each.name] = "it is of another camera: it lacks the profile's hot pixels"
    return reasons


def _lifted_by_dark_signal(standards: list[Testimony]) -> dict[str, str]:
    """The dim ones, if all would be on one line but for a signal that they share.

    Their labels are then right and the profile's black is not, which verification will name.
    """
    if len({each.folder for each in standards}) < _FOLDERS_FOR_OFFSET:
        return {}
    dimmest, *_, brightest = sorted(standards, key=lambda each: each.light)
    low, high = (math.sqrt(math.prod(each.light)) for each in (dimmest, brightest))
    shared_e = (dimmest.electrons * high - brightest.electrons * low) / max(high - low, 1e-30)
    without = [replace(each, electrons=each.electrons - shared_e) for each in standards]
    lifted = [s.name for s in standards if abs(shared_e) > (_LABEL_ERROR - 1) * s.electrons]
    on_one_line = all(a.agrees_with(b, _VOTING_ERRORS) for a in without for b in without)
    reason = (
        f"all the standards have {shared_e:+.2g} electrons that are no light, which is too much of "
        "this one's signal. Their black or dark current is not the profile's"
    )
    return dict.fromkeys(lifted, reason) if on_one_line and brightest.name not in lifted else {}


def vote_on_light(standards: list[Testimony]) -> dict[str, str]:
    """The reason for each standard that is off the others' line. Raises InputError at a tie."""
    if _all_agree(standards):
        return {}
    voters = [each for each in standards if each.noise.misfit <= _WRONG_NOISE]
    # A label is a folder's, so each folder has one vote, which its frames share.
    sizes = Counter(each.folder for each in voters)

    def rivals(leader: Testimony) -> list[Testimony]:
        return [each for each in standards if not each.agrees_with(leader, _SURE_ERRORS)]

    def lead(leader: Testimony) -> float:
        """Its side's votes less its rivals'. One too dim to choose between them has none."""
        against = rivals(leader)
        side = [
            each
            for each in voters
            if each.agrees_with(leader, _VOTING_ERRORS)
            and not any(each.agrees_with(rival, _VOTING_ERRORS) for rival in against)
        ]
        rest = [each for each in standards if each not in against]
        if not _all_agree(rest):
            return 0.0
        ayes, noes = (
            sum(1 / sizes[each.folder] for each in group if each in voters)
            for group in (side, against)
        )
        return round(ayes - noes, 6)

    leader = max(voters, key=lambda each: (lead(each), each.electrons / each.error_e), default=None)
    if leader is None or lead(leader) <= 0:
        if lifted := _lifted_by_dark_signal(standards):
            return lifted
        listed = first_few([f"{each.name} {each.slope:.3g}" for each in standards])
        raise InputError(
            "The standards are not on one line, and no majority settles it. Their electrons for a "
            f"unit of light: {listed}. Check each folder's lux, and each file's ISO, exposure time "
            "and f-number, or add a standard at another level." + _black_hint(standards)
        )
    return {
        each.name: _describe_noise(each)
        if each.noise.misfit > _DOUBTFUL_NOISE
        else f"it has {each.slope / leader.slope:.2g} times the light that the other standards "
        "give for its label. Check its folder's lux, and its ISO, exposure time and f-number"
        for each in rivals(leader)
    }


def _black_hint(standards: list[Testimony]) -> str:
    """For standards that are on one line, but not through the profile's black."""
    dimmest, *_, brightest = sorted(standards, key=lambda each: each.middle)
    if len({each.middle for each in standards}) < 3:
        return ""
    slope = (brightest.electrons - dimmest.electrons) / (brightest.middle - dimmest.middle)
    offset_e = dimmest.electrons - slope * dimmest.middle
    moved = [replace(each, electrons=each.electrons - offset_e) for each in standards]
    if not _all_agree(moved):
        return ""
    return (
        f" They would agree if black were {offset_e:+.2g} electrons from the profile's. So the "
        "darks may lack their black, dark current, stuck pixels or junk border: shoot new darks."
    )


def _all_agree(standards: list[Testimony]) -> bool:
    return all(a.agrees_with(b, _SURE_ERRORS) for a in standards for b in standards)


def _describe_noise(standard: Testimony) -> str:
    return (
        f"its variance is {standard.noise.variance_ratio:.2g} times the profile's at ISO "
        f"{standard.iso}. Its ISO tag is wrong, or it and the profile are of different cameras"
    )
