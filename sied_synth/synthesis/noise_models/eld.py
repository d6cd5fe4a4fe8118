"""Wei et al. (CVPR 2020): Tukey-lambda read noise, Gaussian rows, and a colour bias."""

import math
from dataclasses import replace

from sied_synth.sensor.state import SensorState
from sied_synth.synthesis.terms import NoiseTerms


def eld(sensor: SensorState) -> NoiseTerms:
    # It is fitted to single darks, in which the fixed pattern and the columns count as pixel noise.
    sigma = math.hypot(sensor.pixel_sigma_dn, sensor.column_sigma_dn, sensor.fixed_sigma_dn)
    ideal = replace(sensor.uniform(), pixel_sigma_dn=sigma, column_sigma_dn=0)
    return NoiseTerms(ideal, tukey_sigma_dn=sigma, offset_choices_dn=sensor.dark_offsets_dn)
