"""Our own model: every effect that calibration measured, with pixel noise from the real darks."""

from sied_synth.sensor.state import SensorState
from sied_synth.synthesis.terms import NoiseTerms


def calibrated(sensor: SensorState) -> NoiseTerms:
    if sensor.camera.built_in:  # it has no darks, only the size and shape of their noise
        return NoiseTerms(sensor, tukey_sigma_dn=sensor.pixel_sigma_dn)
    return NoiseTerms(sensor, bank_sigma_dn=sensor.pixel_sigma_dn)
