"""Judging one comparison, by its tolerance and by the scatter among the real pixels."""

import math
from typing import Literal

import numpy as np

from sied_synth.compiled import Array
from sied_synth.storage.documents import Model
from sied_synth.verification.estimate import Status
from sied_synth.verification.real.tally import BATCHES

Term = Literal[
    "levels",
    "emitted values",
    "clamping",
    "hot pixels",
    "dark signal",
    "neighbour correlation",
    "variance by region",
    "variance by colour",
    "variance by line",
    "tails",
    "row noise",
    "column noise",
    "gain",
    "read noise",
    "classifier",
]
"""From the most specific to the least: a fault that fails one often fails later ones too."""

# Chance then fails about one dataset in a thousand. The other terms are judged in many places each.
_SIGMAS, _OTHER_SIGMAS = {"gain": 4.0, "read noise": 4.5, "row noise": 4.5}, 5.5
_SUSPECT_SIGMAS = 3.0  # chance gives this in three of a thousand comparisons
_PROVEN_TOLERANCES = 1.5  # a pass needs the power to fail a fault of this many tolerances


class Comparison(Model):
    """One figure of real frames, less the same figure of their synthetic twins."""

    term: Term
    where: str = ""
    difference: float
    error: float | None
    """The standard error. None where there are too few pixels to know it."""
    tolerance: float
    status: Status

    @property
    def tolerances_off(self) -> float:
        return abs(self.difference) / self.tolerance

    @property
    def is_suspect(self) -> bool:
        """Too far off to be trusted, and not far enough to rule out chance."""
        bar = max(self.tolerance, _SUSPECT_SIGMAS * (self.error or math.inf))
        return self.status == "undecided" and abs(self.difference) > bar

    def undecided(self) -> "Comparison":
        return self.model_copy(update={"status": "undecided"})


def judged(
    term: Term, difference: float, error: float, tolerance: float, where: str = ""
) -> Comparison:
    """It fails beyond both its tolerance and its error bar. A pass needs the power to fail."""
    if not (math.isfinite(difference) and math.isfinite(error) and math.isfinite(tolerance)):
        return Comparison(term=term, difference=0, error=None, tolerance=1, status="undecided")
    bar = error * _SIGMAS.get(term, _OTHER_SIGMAS)
    status: Status = "undecided"
    if abs(difference) > max(tolerance, bar):
        status = "failed"
    elif abs(difference) <= tolerance and bar <= _PROVEN_TOLERANCES * tolerance:
        status = "passed"
    return Comparison(
        term=term,
        where=where,
        difference=difference,
        error=error,
        tolerance=tolerance,
        status=status,
    )


def leave_one_out(by_batch: Array, by_frame: list[Array]) -> Array:
    """(1 + batches + frames, ...): the total, then that without each batch, and each frame."""
    total = by_batch.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - by_batch, *(total - each for each in by_frame)])


def jackknifed(
    term: Term, figures: Array, tolerance: float, where: str = "", systematic: float = 0.0
) -> Comparison:
    """From a figure that was worked out for each row of `leave_one_out`."""
    parts = filter(len, np.split(figures[1:], [BATCHES]))
    error = math.hypot(math.sqrt(np.max([(len(p) - 1) * p.var() for p in parts])), systematic)
    return judged(term, float(figures[0]), error, float(tolerance), where)


def worst_of(found: list[Comparison]) -> Comparison:
    """Of one term in several places. It has passed if it has in most, and failed in none."""
    failed, passed = ([c for c in found if c.status == status] for status in ("failed", "passed"))
    decided = failed or (passed if 2 * len(passed) > len(found) else [])
    undecided = [each for each in found if each.status == "undecided"]
    return max(decided or undecided, key=lambda each: each.tolerances_off)
