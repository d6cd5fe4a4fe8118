"""How many electrons a lux gives: measured on standards, or modelled by ISO 12232."""

import math
from typing import Literal

import numpy as np

from sied_synth.errors import InputError
from sied_synth.frames.cfa import colour_index
from sied_synth.frames.chart import MEAN_REFLECTANCE, chart_reflectance
from sied_synth.frames.colour import camera_from_srgb
from sied_synth.frames.frame import Triple
from sied_synth.sensor.profile import Profile
from sied_synth.storage.documents import Model
from sied_synth.synthesis.bands import Band
from sied_synth.synthesis.standards import Standard

Basis = Literal["measured", "extrapolated", "modelled"]

DEFAULT_EXPOSURE_S, DEFAULT_F_NUMBER = 1.0, 2.0
_METER_ERROR = 0.03  # of a cheap lux meter
_SURE_ERRORS = 5
_MOST_DISAGREEMENT = 0.5  # no meter is this far off, so a standard that is has a wrong label
_DIM_LUX = 0.1  # the top of the paper's bands
# ISO 12232: a sensor saturates at 78 / ISO lux seconds, and a lens passes 0.65 of the light.
_SATURATION_LUX_S, _LENS_FACTOR = 78, 0.65


class MeasuredStandard(Model):
    name: str
    lux: float
    light: float
    """lux x seconds / f-number^2."""
    electrons: float
    error_e: float


class LuxCalibration(Model):
    """Mean electrons a pixel = slope x lux x seconds / f-number^2."""

    slope: float
    error: float
    """The slope's relative standard error."""
    points: list[MeasuredStandard] = []
    """The standards. There are none where the line is modelled."""
    uses_time: bool = True
    """False where no standard states its time, which then counts as the same everywhere."""
    uses_f_number: bool = True

    def __repr__(self) -> str:
        basis = f"measured on {len(self.points)} standards" if self.points else "modelled"
        return f"<LuxCalibration: {self.slope:.4g} electrons a lux second at f/1, {basis}>"

    def light(self, lux: float, seconds: float, f_number: float) -> float:
        time = seconds if self.uses_time else 1.0
        return lux * time / (f_number**2 if self.uses_f_number else 1.0)

    def electrons_per_lux(self, seconds: float, f_number: float) -> float:
        return self.slope * self.light(1.0, seconds, f_number)

    def residual(self, point: MeasuredStandard) -> float:
        return point.electrons / (self.slope * point.light) - 1

    def basis(self, lux: float, band: Band, seconds: float, f_number: float) -> Basis:
        """A level is measured where standards lie on both sides of it, or one lies in its band."""
        if not self.points:
            return "modelled"
        levels = [point.light / self.light(1.0, seconds, f_number) for point in self.points]
        between = Band(min(levels), max(levels)).holds(lux)
        return "measured" if between or any(map(band.holds, levels)) else "extrapolated"


def fit_lux_calibration(standards: list[Standard]) -> LuxCalibration:
    """A weighted fit through the origin, in which each standard has a lux meter's error."""
    uses_time = _all_or_none(standards, "exposure_s")
    uses_f_number = _all_or_none(standards, "f_number")
    unit = LuxCalibration(slope=1, error=0, uses_time=uses_time, uses_f_number=uses_f_number)
    points = [
        MeasuredStandard(
            name=each.name,
            lux=each.lux,
            light=unit.light(each.lux, each.exposure_s or 1, each.f_number or 1),
            electrons=each.electrons,
            error_e=each.error_e,
        )
        for each in standards
    ]
    light, electrons, error = np.array([(p.light, p.electrons, p.error_e) for p in points]).T
    slopes, weights = electrons / light, (light / error) ** 2
    rough = np.average(slopes, weights=weights)
    if rough < _SURE_ERRORS / np.sqrt(weights.sum()):
        raise InputError(
            "The standards are too dark to measure: their signal is within the black level's "
            "error. Shoot the chart in more light, at a level that your lux meter can read."
        )
    weights = 1 / (1 / weights + (_METER_ERROR * rough) ** 2)
    slope = float(np.average(slopes, weights=weights))
    far_off = abs(slopes / slope - 1) > _MOST_DISAGREEMENT
    if np.any(far_off & (abs(slopes - slope) > _SURE_ERRORS * error / light)):
        listed = ", ".join(f"{p.name} {p.electrons / p.light:.3g}" for p in points[:12])
        raise InputError(
            f"The standards are not on one line. Their electrons for a unit of light: {listed}. "
            "Check each folder's lux, and each file's ISO, exposure time and f-number."
        )
    scatter = np.average((slopes - slope) ** 2, weights=weights) / max(len(points) - 1, 1)
    relative = math.sqrt(max(1 / weights.sum(), scatter)) / slope
    return unit.model_copy(update={"slope": slope, "error": relative, "points": points})


def _all_or_none(standards: list[Standard], setting: str) -> bool:
    silent = [each.name for each in standards if getattr(each, setting) is None]
    if 0 < len(silent) < len(standards):
        raise InputError(
            f"The standard {silent[0]} states no {setting}, and others do. Write {setting} in a "
            "sensor.toml beside it."
        )
    return not silent


def model_lux_calibration(profile: Profile, white_balance: Triple | None) -> LuxCalibration | None:
    """A chart of mean reflectance 0.18, by ISO 12232. None for a sensor with no ISO speed."""
    camera = profile.camera
    if not camera.has_iso_speed:
        return None
    full_scale_e_iso = np.median(
        [state.span_dn / state.gain_dn_per_e * state.iso for state in profile.sensor.calibrated]
    )
    green = _LENS_FACTOR * MEAN_REFLECTANCE / (_SATURATION_LUX_S * math.pi) * full_scale_e_iso
    to_camera = camera_from_srgb(white_balance, camera.color_matrix)
    colours = to_camera @ chart_reflectance(120, 80).mean(axis=(0, 1))
    over_green = colours[colour_index(camera.pattern)].mean() / colours[1]
    return LuxCalibration(slope=green * over_green, error=math.log(2) / 2)  # within about a stop


def default_exposure(standards: list[Standard]) -> tuple[float, float]:
    """Seconds and f-number of the dimmest standard at or under 0.1 lux, else 1 s at f/2."""
    dim = [each for each in standards if each.lux <= _DIM_LUX]
    if not dim:
        return DEFAULT_EXPOSURE_S, DEFAULT_F_NUMBER
    dimmest = min(dim, key=lambda each: (each.lux, -(each.exposure_s or 0)))
    return dimmest.exposure_s or DEFAULT_EXPOSURE_S, dimmest.f_number or DEFAULT_F_NUMBER
