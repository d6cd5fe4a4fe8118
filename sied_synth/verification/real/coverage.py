"""What the real frames have shown, what they have not, and what to shoot to show the rest."""

from dataclasses import dataclass
from typing import get_args

from sied_synth.sensor.model import describe_ranges
from sied_synth.verification.real.causes import describe
from sied_synth.verification.real.check import RealCheck
from sied_synth.verification.real.claim import Claim
from sied_synth.verification.real.judging import Term

_TERMS: list[Term] = [term for term in reversed(get_args(Term)) if term != "levels"]
_LEVEL_MARGIN = 3  # noise changes slowly with the light, so a level speaks for others this near


@dataclass(frozen=True)
class Coverage:
    """Each list holds phrases."""

    checked_at: list[str]
    """The ISOs and levels at which the gain passed. Without one, nothing counts as checked."""
    covered: list[str]
    not_covered: list[str]
    to_shoot: list[str]


def coverage_of(checks: list[RealCheck], claim: Claim) -> Coverage:
    doubts = [(c, check) for check in checks for c in check.comparisons if c.is_suspect]
    doubted = {c.term for c, _ in doubts} | {
        term for each in checks for term in each.terms("failed")
    }
    telling = [_without(check, doubted) for check in checks if check.can_pass]
    telling = [check for check in telling if check.terms("passed")]
    lit = [check for check in telling if "gain" in check.terms("passed")]
    checked_at = [
        f"ISO {iso} ({_levels([c for c in lit if c.iso == iso])})"
        for iso in sorted({check.iso for check in lit})
    ]
    passed = {term for check in telling for term in check.terms("passed")}
    open_terms = [term for term in _TERMS if term not in passed]
    not_covered, to_shoot = [], []
    other_isos = _other_isos(claim, {check.iso for check in lit})
    if other_isos:
        not_covered.append(other_isos)
    time = f" of {claim.exposure_s:.3g} s" if claim.exposure_s else ""
    lacks_time = bool(time) and not any(claim.has_time(c.exposure_s) for c in telling)
    if lacks_time:
        not_covered.append(f"the exposure time{time}")
    if lit:
        not_covered += _other_levels(claim, telling, "read noise" in passed)
    not_covered += [f"these comparisons: {', '.join(open_terms)}"] if open_terms else []
    for found, check in doubts[:1]:
        to_shoot.append(
            f"More frames like the {check.title}. In those, {describe(found, None)}. "
            "That may be chance."
        )
    if not lit or lacks_time or "read noise" in open_terms:
        to_shoot.append(
            f"A still scene at {_an_iso(claim)}, with an exposure{time or ' like the darks'}: once "
            "in light so dim that it barely shows, then in about 10 and 100 times that light. Give "
            "the frames as standards, or to verify-kl as --real."
        )
    elif other_isos:
        to_shoot.append("The same dim frames at the other ISOs that matter to you, for --real.")
    if lit and {"dark signal", "hot pixels", "row noise"} & {*open_terms}:
        to_shoot.append(f"Two more darks{time}, for --real. Keep them out of calibrate.")
    titles = dict.fromkeys(check.title for check in telling)
    covered = [_describe([check for check in telling if check.title == title]) for title in titles]
    return Coverage(checked_at, covered, [*not_covered, "saturated highlights"], to_shoot)


def _without(check: RealCheck, terms: set[Term]) -> RealCheck:
    """What is in doubt in one group of frames is not passed by another."""
    kept = [each for each in check.comparisons if each.term not in terms]
    return check.model_copy(update={"comparisons": kept})


def _levels(checks: list[RealCheck]) -> str:
    low, high = min(c.electrons[0] for c in checks), max(c.electrons[1] for c in checks)
    return f"{_rounded(low)} to {_rounded(high)} electrons a pixel"


def _rounded(electrons: float) -> str:
    return f"{float(f'{electrons:.2g}'):g}"


def _describe(alike: list[RealCheck]) -> str:
    passed = [term for term in _TERMS if any(term in check.terms("passed") for check in alike)]
    rest = [term for term in _TERMS if term not in passed]
    terms = f"all but {', '.join(rest)}" if len(rest) < len(passed) else ", ".join(passed)
    levels = "" if alike[0].kind == "darks" else f", {_levels(alike)}"
    return f"{alike[0].title}{levels}: {terms if rest else 'every comparison'}"


def _other_isos(claim: Claim, checked: set[int]) -> str | None:
    ranges = [(low, high) for low, high in claim.iso_ranges if low < high or low not in checked]
    inside = [str(iso) for iso in sorted(checked) if any(a <= iso <= b for a, b in ranges)]
    but = f" other than {', '.join(inside)}" if inside else ""
    return f"ISO {describe_ranges(ranges)}{but}" if ranges else None


def _other_levels(claim: Claim, telling: list[RealCheck], reaches_dark: bool) -> list[str]:
    low, high = min(c.electrons[0] for c in telling), max(c.electrons[1] for c in telling)
    dimmest, brightest = claim.electrons or (0, 0)
    levels = []
    if not reaches_dark and dimmest < low / _LEVEL_MARGIN:
        levels.append(f"levels under {_rounded(low)} electrons")
    if brightest > high * _LEVEL_MARGIN:
        levels.append(f"levels over {_rounded(high)} electrons")
    return levels


def _an_iso(claim: Claim) -> str:
    low, high = claim.iso_ranges[0][0], claim.iso_ranges[-1][1]
    return f"ISO {low}" if low == high else f"an ISO in {describe_ranges(claim.iso_ranges)}"
