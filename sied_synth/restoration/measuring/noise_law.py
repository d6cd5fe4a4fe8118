"""Gain and read noise from one frame, for a camera without a profile."""

from typing import NamedTuple

import numpy as np

from sied_synth.compiled import Array
from sied_synth.restoration.measuring.regions import Regions
from sied_synth.sensor.rounding import ROUNDING_VARIANCE

# A scene of one brightness can't tell read noise from shot noise. Then this decides.
_USUAL_READ_E, _READ_E_LOG_SIGMA = 2.5, 0.8
_READ_E = np.geomspace(0.3, 100, 60)
_MODEL_ERROR = 0.04  # of a region's variance: sensors are not quite uniform or linear
_MOST_REGIONS = 300  # worth of evidence, since such errors don't average out
_OUTLIER_DOF = 4  # of Student's t


class NoiseLaw(NamedTuple):
    gain_dn_per_e: float
    read_variance_dn2: float

    def variance_dn2(self, signal_dn: Array | float) -> Array:
        return np.asarray(self.gain_dn_per_e * np.maximum(signal_dn, 0) + self.read_variance_dn2)


ONLY_ROUNDING = NoiseLaw(ROUNDING_VARIANCE**0.5 / _USUAL_READ_E, ROUNDING_VARIANCE)


def fit_noise_law(regions: Regions, usable: Array) -> NoiseLaw:
    """The most probable line through the `usable` regions' variances against their means."""
    usable = usable & (regions.variance > ROUNDING_VARIANCE / 10)
    if not usable.any():
        return ONLY_ROUNDING
    step = usable.sum() // 1500 + 1
    light, variance, leak, samples = (
        np.broadcast_to(each, usable.shape)[usable][::step]
        for each in (regions.mean.clip(0), regions.variance, regions.scene_error, regions.samples)
    )
    error2 = 3 / samples + _MODEL_ERROR**2 + (3 * leak / variance) ** 2
    read_e2, weights = _READ_E[:, None] ** 2, 1 / error2
    # For each read noise in electrons, the gain that each region gives solves a quadratic.
    each_gain = 2 * variance / (light + np.sqrt(light**2 + 4 * read_e2 * variance))
    gain = np.median(each_gain, axis=1, keepdims=True)
    for _ in range(8):  # Gauss-Newton on log gain, with Student's weights
        expected = gain * light + gain**2 * read_e2
        misfit, slope = np.log(variance / expected), 1 + gain**2 * read_e2 / expected
        weights = slope / (_OUTLIER_DOF * error2 + misfit**2)
        gain *= np.exp((weights * misfit).sum(1) / (weights * slope).sum(1))[:, None]
    cost = (_OUTLIER_DOF + 1) / 2 * np.log1p(misfit**2 / (_OUTLIER_DOF * error2))
    prior = 0.5 * (np.log(_READ_E / _USUAL_READ_E) / _READ_E_LOG_SIGMA) ** 2
    best = np.argmin(cost.mean(axis=1) * min(len(light), _MOST_REGIONS) + prior)
    return NoiseLaw(float(gain[best, 0]), float((gain[best, 0] * _READ_E[best]) ** 2))
