"""Foi et al. (2008): shot noise, and one Gaussian for everything else."""

import math
from dataclasses import replace

from sied_synth.sensor.state import SensorState
from sied_synth.synthesis.terms import NoiseTerms


def poisson_gaussian(sensor: SensorState) -> NoiseTerms:
    # It is fitted to single darks, in which the fixed pattern counts as noise.
    sigma = math.sqrt(sensor.analog_variance_dn2 + sensor.fixed_sigma_dn**2)
    ideal = replace(sensor.uniform(), pixel_sigma_dn=sigma, row_sigma_dn=0, column_sigma_dn=0)
    return NoiseTerms(ideal, gaussian_sigma_dn=sigma)
