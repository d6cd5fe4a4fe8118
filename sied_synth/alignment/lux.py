"""The illuminance of a real capture, read off the standards' line."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sied_synth.alignment.bands import PAPER_BANDS, Band
from sied_synth.alignment.line import Basis, Line, measured_line, modelled_line
from sied_synth.alignment.standards import load_standards
from sied_synth.errors import InputError
from sied_synth.frames.frame import Frame
from sied_synth.noise.profile import Profile
from sied_synth.noise.sensor import sensor_of
from sied_synth.storage.files import PathArgument


@dataclass(frozen=True)
class LuxEstimate:
    """For a scene that reflects as much as the standards' chart."""

    electrons: float
    lux: float | None
    """None where the frame is too dark to tell."""
    lux_error: float
    """Half a 95% interval."""
    lux_at_most: float | None
    """None where saturated pixels make `lux` a lower bound."""
    band: str | None
    lux_basis: Basis
    too_dark: bool


def light_line(profile: Profile, standards: PathArgument | None = None) -> Line:
    """The line measured on a folder of standards, or else the modelled one."""
    if standards is not None:
        return measured_line(load_standards(Path(standards), profile))
    if line := modelled_line(profile, profile.camera.white_balance):
        return line
    raise InputError(
        "A sensor described by gain_db has no ISO speed to model lux from. Shoot a standard, and "
        "give --standards."
    )


def estimate_lux(frame: Frame, profile: Profile, line: Line | None = None) -> LuxEstimate:
    line = line or light_line(profile)
    sensor = sensor_of(profile, frame)
    for setting, used in (("exposure_s", line.uses_time), ("f_number", line.uses_f_number)):
        if used and getattr(frame, setting) is None:
            raise InputError(
                f"{frame.name} states no {setting}, and its lux depends on that. Write its value, "
                f"as in `{setting} = 2`, in a sensor.toml in its folder or a parent."
            )
    seconds, f_number = frame.exposure_s or 1.0, frame.f_number or 1.0
    per_dn = 1 / (sensor.gain_dn_per_e * line.electrons_per_lux(seconds, f_number))
    expo_dn = sensor.expo_dn(frame)
    lux, noise = expo_dn * per_dn, sensor.expo_error_dn(frame) * per_dn
    low, high = sensor.nearest.gain_ci or (1, 1)
    gain_error = (high - low) / (high + low) / 2 if sensor.served else 0.05
    error = 2 * math.hypot(noise, lux * line.error, lux * gain_error)
    too_dark = lux < 3 * noise
    band = None if too_dark else next((each for each in PAPER_BANDS if each.holds(lux)), None)
    saturated = np.count_nonzero(frame.mosaic >= sensor.nearest.saturation_dn) / frame.mosaic.size
    return LuxEstimate(
        electrons=expo_dn / sensor.gain_dn_per_e,
        lux=None if too_dark else lux,
        lux_error=error,
        lux_at_most=None if saturated > 0.01 else max(lux, 0) + error,
        band=band.name if band else None,
        lux_basis=line.basis(lux, band or Band(lux, lux), seconds, f_number),
        too_dark=too_dark,
    )
