"""The likely cause of each comparison that failed, in words."""

import math
from typing import get_args

from sied_synth.verification.real.check import RealCheck
from sied_synth.verification.real.judging import Comparison, Term


def causes_of(checks: list[RealCheck], noise_model: str) -> list[str]:
    """One for each term that failed, from the frames that it failed worst in."""
    failed = [(c, check) for check in checks for c in check.comparisons if c.status == "failed"]
    causes, named = list[str](), None
    for term in get_args(Term):
        own = [each for each in failed if each[0].term == term]
        if own and not (term == "classifier" and causes):  # it would only repeat them
            worst, check = max(own, key=lambda each: each[0].tolerances_off)
            causes.append(describe(worst, None if check is named else check))
            named = check
    if causes and noise_model != "calibrated":
        causes.insert(0, f"the {noise_model} noise model is unlike this camera")
    return causes


def describe(found: Comparison, check: RealCheck | None) -> str:
    off, where = abs(found.difference), found.where and f" {found.where}"
    more, higher = ("more", "higher") if found.difference > 0 else ("less", "lower")
    sigma_off = abs(math.sqrt(max(1 + found.difference, 0)) - 1)
    descriptions: dict[Term, str] = {
        "levels": f"the stated {found.where} level is {off:.0f} DN {higher} than the profile's",
        "emitted values": f"the readout gives other values{where} than ours: it has gaps or "
        "clips, as with fewer bits, digital gain, scaled colours, a lossy curve or clipping",
        "clamping": "pixels stand above all their neighbours "
        f"{more} often than ours, as where noise reduction clamps or filters them",
        "hot pixels": "hot, warm or stuck pixels are not where ours are",
        "dark signal": f"the signal{where} is {off:.2g} DN {higher} than ours, as where black has "
        "drifted, or dark current, amplifier glow or a junk border differs",
        "neighbour correlation": f"neighbours{where} have a correlation {off:.2f} {higher} than "
        "ours, as where a filter mixes them",
        "variance by region": f"the variance{where} is {off:.0%} {higher} than the rest would "
        "suggest, as where lens shading is corrected or an amplifier glows",
        "variance by colour": f"the variance{where} is {off:.0%} {higher} than ours, as where "
        "colours are scaled",
        "variance by line": f"the variance{where} is {math.sqrt(off):.0%} off, as where rows of "
        "focus pixels are noisier",
        "tails": f"the noise has {'heavier' if found.difference > 0 else 'lighter'} tails than "
        "ours, as where single pixels are noisy",
        "row noise": f"there is {more} row noise than in ours",
        "column noise": f"there is {more} column noise than in ours",
        "read noise": f"the read noise is {sigma_off:.0%} {higher} than ours",
        "gain": f"the shot noise shows a gain {off:.0%} {higher} than the profile's",
        "classifier": f"a classifier tells real noise from ours, with an AUC of {off + 0.5:.2f}",
    }
    return (f"in the {check.title}, " if check else "") + descriptions[found.term]
