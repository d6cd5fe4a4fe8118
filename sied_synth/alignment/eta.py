"""The search for Eq. 1's eta, which the paper tunes by hand."""

from dataclasses import dataclass

import numpy as np

from sied_synth.alignment.histogram import Viewer, kl_divergence
from sied_synth.compiled import Array
from sied_synth.noise.darken import Darkener

REACH = 2.0
_GRID = np.linspace(-1, 1, 9)


@dataclass(frozen=True)
class Alignment:
    factor: float
    """(ratio + eta) / ratio."""
    kl: float
    on_edge: bool = False


def align(
    darkener: Darkener,
    ratio: float,
    viewer: Viewer,
    standard: Array,
    seed: int,
    search: bool = True,
) -> Alignment:
    """The factor on `ratio` that minimises KL(sample || standard) of the Y histograms.

    Every trial has the same seed, so the curve is smooth enough for a parabola to find its least.
    """
    most = darkener.source.max_scale(darkener.target) / ratio

    def counts(factor: float) -> Array:
        return viewer.counts(darkener.run(ratio * factor, seed))

    unchanged = counts(1.0)
    plain = Alignment(1.0, kl_divergence(unchanged, standard))
    if not search:
        return plain
    steps = _GRID[max(most, 1) >= REACH**_GRID]
    trials = [counts(REACH**step) if step else unchanged for step in steps]
    curve = np.array([kl_divergence(trial, standard) for trial in trials])
    best = int(curve.argmin())
    factor, found, on_edge = REACH ** steps[best], trials[best], abs(steps[best]) == 1
    if 0 < best < len(steps) - 1:
        left, middle, right = curve[best - 1 : best + 2]
        vertex = (left - right) / (2 * (left - 2 * middle + right) + 1e-30)
        factor = REACH ** (steps[best] + vertex * (steps[1] - steps[0]))
        found = counts(factor)
    kl = kl_divergence(found, standard)
    if plain.kl - kl <= 3 * _error_of_gain(unchanged, found, standard):
        return plain
    return Alignment(float(factor), kl, bool(on_edge))


def _error_of_gain(before: Array, after: Array, standard: Array) -> float:
    """The standard error of a fall in KL, which the sampling of all three histograms causes."""
    p, r, q = ((counts + 0.5) / (counts + 0.5).sum() for counts in (before, after, standard))
    shift = np.sum((p - r) ** 2 / q)
    return float(
        np.sqrt(shift * (1 / before.sum() + 1 / standard.sum())) + len(q) / before.sum() / 3
    )
