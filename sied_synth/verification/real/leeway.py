"""How far a right profile's read noise may be from a real frame's, as the darks show it."""

import math
from dataclasses import dataclass

import numpy as np

from sied_synth.compiled import Array
from sied_synth.sensor.profile import Profile
from sied_synth.verification.real.frames import RealFrame

_SAMPLING_VARIANCE = 5  # of a log variance, times its pixels: twice what Gaussian noise would give
_WILD_SIGMAS = 4


@dataclass(frozen=True)
class Leeway:
    """Both are shares of the read variance."""

    unsteady: float
    """The sigma by which it differs from one real dark to the next, as the sensor warms."""
    unlocated: float
    """A pattern may hold this much that is too weak for the darks to locate."""


def leeway_at(iso: int, profile: Profile, kept: list[RealFrame]) -> Leeway:
    entry = min(profile.isos, key=lambda each: abs(math.log(each.iso / iso)))
    # The mean of n darks can't locate a pattern that is weaker than their noise over n.
    unlocated = min((entry.fixed_sigma_dn / entry.read_sigma_dn) ** 2, 1 / max(entry.darks, 1))
    darks = [each for each in kept if each.kind == "darks" and each.sensor.iso == entry.iso]
    shortest = [each for each in darks if abs(each.sensor.added_seconds) < 1]
    if len(shortest) < 2:
        return Leeway(0.0, unlocated)
    logs = np.log([_variances(each) for each in shortest])
    scatter = logs.var(axis=0, ddof=1).mean() - _SAMPLING_VARIANCE / shortest[0].values[0].size
    return Leeway(math.sqrt(max(scatter, 0)), unlocated)


def _variances(dark: RealFrame) -> Array:
    """Of each window, from neighbours in a row."""
    period, most_dn = (
        dark.sensor.period,
        _WILD_SIGMAS * math.sqrt(2 * dark.sensor.read_variance_dn2),
    )
    steps = np.subtract(dark.values[..., period:], dark.values[..., :-period], dtype=np.float32)
    return np.asarray(np.mean(steps.clip(-most_dn, most_dn) ** 2, axis=(1, 2)).clip(1e-9))
