"""Jiang et al. (ICCV 2025), section 3: shot noise, Gaussian read noise, and a real dark frame.

The dark frame holds the read noise already, so this counts it twice. It is here for comparison.
"""

import math

from sied_synth.sensor.state import SensorState
from sied_synth.synthesis.terms import NoiseTerms


def paper(sensor: SensorState) -> NoiseTerms:
    has_darks = not sensor.camera.built_in  # without them, their published shape stands in
    return NoiseTerms(
        sensor,
        bank_sigma_dn=sensor.pixel_sigma_dn * has_darks,
        tukey_sigma_dn=sensor.pixel_sigma_dn * (not has_darks),
        gaussian_sigma_dn=math.sqrt(sensor.read_variance_dn2),
        allows_for_source=False,
    )
