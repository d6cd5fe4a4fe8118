"""A measured ratio with its errors, and how one is judged."""

import math
from typing import Literal, NamedTuple

import numpy as np

Status = Literal["passed", "failed", "undecided"]

SIGMAS = 5.0
"""With a few dozen checks in a dataset, chance then fails under one dataset in a thousand."""
_BEST_ERROR = 0.01  # no sample counts as surer, so that one bright sample can't speak for a band
_PROVEN_TOLERANCES = 3  # a check passes only if a fault of this many tolerances would have failed


class Estimate(NamedTuple):
    ratio: float
    """Measured over expected."""
    random_error: float
    """The standard error that averages out over samples."""
    systematic_error: float = 0.0
    """The one that doesn't."""

    @property
    def error(self) -> float:
        return math.hypot(self.random_error, self.systematic_error)


UNKNOWN = Estimate(1.0, math.inf)


def pooled(estimates: list[Estimate]) -> Estimate:
    """The mean, weighted by precision."""
    known = [each for each in estimates if math.isfinite(each.error)]
    if not known:
        return UNKNOWN
    ratio, random, systematic = np.array(known).T
    weights = 1 / (random**2 + systematic**2 + _BEST_ERROR**2)
    weights /= weights.sum()
    return Estimate(weights @ ratio, float(np.linalg.norm(weights * random)), weights @ systematic)


def judge(estimate: Estimate, tolerance: float, sigmas: float = SIGMAS) -> Status:
    off = abs(estimate.ratio - 1)
    if off > max(tolerance, sigmas * estimate.error):
        return "failed"
    had_the_power = sigmas * estimate.error <= _PROVEN_TOLERANCES * tolerance
    return "passed" if off <= tolerance and had_the_power else "undecided"
