"""The check against real frames, step by step.

1. `frames.py` gathers real frames, and `pairing.py` finds each dim one a brighter source.
2. `residuals.py` darkens the source to the dim frame's level, and takes the noise of both.
3. `tally.py` sums that up, and `comparisons.py` and `classifier.py` judge it.
4. `coverage.py` and `causes.py` say in words what was shown.

Frames are judged in groups of one kind and ISO. Pooled, the darks that agree with a wrong profile
would hide the standards that don't.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from sied_synth.progress import track
from sied_synth.sensor.documents import LeftOut
from sied_synth.sensor.profile import Profile
from sied_synth.storage.documents import Model
from sied_synth.threads import cores
from sied_synth.verification.real.claim import Claim
from sied_synth.verification.real.classifier import area_under_curve, auc_between_real, patches_of
from sied_synth.verification.real.comparisons import compare, judged_auc
from sied_synth.verification.real.frames import Kind, RealFrame, kept_frames
from sied_synth.verification.real.judging import Comparison, Term
from sied_synth.verification.real.leeway import Leeway, leeway_at
from sied_synth.verification.real.pairing import Pair, pair_up
from sied_synth.verification.real.residuals import residuals_of
from sied_synth.verification.real.tally import tally_of
from sied_synth.verification.real.views import View, view_of

_GROUP_PIXELS = 700_000  # more would only shrink error bars that are far inside the tolerances


class RealCheck(Model):
    """A group of real frames, compared with their synthetic twins."""

    kind: Kind
    iso: int
    exposure_s: float | None
    """The longest."""
    frames: list[str]
    electrons: tuple[float, float]
    """The range of light in the pixels that were compared."""
    can_pass: bool
    """False for pixels that the fit used, and at an ISO or a time that the dataset doesn't have."""
    auc: float | None = None
    comparisons: list[Comparison]

    @property
    def title(self) -> str:
        time = f", {self.exposure_s:.3g} s" if self.kind == "darks" and self.exposure_s else ""
        return f"{self.kind} at ISO {self.iso}{time}"

    def terms(self, status: str) -> list[Term]:
        return [each.term for each in self.comparisons if each.status == status]


@dataclass(frozen=True)
class RealResult:
    checks: list[RealCheck]
    views: list[list[View]]
    """For each check, one for each of its frames."""
    unused: list[LeftOut]


class _Group(NamedTuple):
    kind: Kind
    iso: int
    can_pass: bool
    terms: frozenset[Term]
    has_the_time: bool
    dark_s: float | None
    """To a tenth of a second, in which no sensor gathers much dark current."""


def check_against_real(
    sets: list[list[RealFrame]], profile: Profile, claim: Claim, unused: list[LeftOut]
) -> RealResult:
    """Against the windows that the profile keeps, and the `sets` of other frames.

    A frame's source is looked for in its own set. `unused` holds the frames that were not read.
    """
    groups: dict[_Group, list[Pair]] = {}
    kept = list(kept_frames(profile))
    pairs = pair_up(kept, claim.most_electrons, [])
    pairs += [each for frames in sets for each in pair_up(frames, claim.most_electrons, unused)]
    for pair in pairs:
        real = pair.real
        if terms := claim.terms_for(real, profile.sensor):
            passes, in_time = claim.can_be_passed_by(real), claim.has_time(real.exposure_s)
            dark_s = None if pair.source else round(real.exposure_s or 0, 1)
            key = _Group(real.kind, real.sensor.iso, passes, terms, in_time, dark_s)
            groups.setdefault(key, []).append(pair)
    order = sorted(groups, key=lambda key: (not key.can_pass, key.kind, key.iso, key.dark_s or 0))
    with ThreadPoolExecutor(cores()) as pool:
        check = partial(_check_group, claim)
        leeways = [leeway_at(key.iso, profile, kept) for key in order]
        results = pool.map(check, order, leeways, [_enough(groups[key]) for key in order])
        found = list(track(results, "Comparing with real frames", len(order)))
    found += [(each, []) for each in _other_levels(sets, profile, claim)]
    return RealResult([check for check, _ in found], [views for _, views in found], unused)


def _enough(pairs: list[Pair]) -> list[Pair]:
    """From the dimmest to the brightest."""
    pairs = sorted(pairs, key=lambda pair: pair.real.electrons)
    count = min(max(_GROUP_PIXELS // pairs[0].real.values.size, 2), len(pairs))
    return [pairs[round(index)] for index in np.linspace(0, len(pairs) - 1, count)]


def _check_group(
    claim: Claim, group: _Group, leeway: Leeway, pairs: list[Pair]
) -> tuple[RealCheck, list[View]]:
    sensor, tallies, patches, views = pairs[0].real.sensor, [], [], []
    for number, pair in enumerate(pairs):
        found = residuals_of(pair, claim.noise, number)
        tallies.append(tally_of(found, sensor.period, number))
        patches.append(patches_of(found))
        views.append(view_of(pair.real, found))
    auc, auc_error = area_under_curve(patches)
    are_alike = group.kind == "darks"
    comparisons = compare(tallies, are_alike, sensor, leeway)
    comparisons.append(
        judged_auc(auc, auc_error, auc_between_real(patches if are_alike else []), leeway)
    )
    times = [pair.real.exposure_s for pair in pairs if pair.real.exposure_s is not None]
    ends = [end for view in views for end in view.electrons] or [0.0]
    check = RealCheck(
        kind=group.kind,
        iso=group.iso,
        exposure_s=max(times, default=None),
        frames=[pair.real.name for pair in pairs],
        electrons=(min(ends), max(ends)),
        can_pass=group.can_pass,
        auc=auc if "classifier" in group.terms and comparisons[-1].status != "undecided" else None,
        comparisons=[each for each in comparisons if each.term in group.terms],
    )
    return check, views


def _other_levels(sets: list[list[RealFrame]], profile: Profile, claim: Claim) -> list[RealCheck]:
    """Frames at one of the dataset's ISOs that state another black or white than its samples."""
    checks = {}
    for frame in (each for frames in sets for each in frames):
        own = frame.sensor
        if not own.supported and claim.has_iso(own.iso):
            ours = profile.sensor.state_at(own.iso)
            black, white = own.mean_black_dn - ours.mean_black_dn, own.white_dn - ours.white_dn
            where, difference = ("black", black) if abs(black) >= 1 else ("white", white)
            comparison = Comparison(
                term="levels",
                where=where,
                difference=difference,
                error=0,
                tolerance=1,
                status="failed",
            )
            checks[frame.kind, own.iso] = RealCheck(
                kind=frame.kind,
                iso=own.iso,
                exposure_s=frame.exposure_s,
                frames=[frame.name],
                electrons=(0, 0),
                can_pass=False,
                comparisons=[comparison],
            )
    return list(checks.values())
