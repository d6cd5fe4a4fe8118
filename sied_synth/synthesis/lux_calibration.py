"""How many electrons a lux gives: measured on standards, or modelled by ISO 12232."""

import logging
import math
from typing import Literal

import numpy as np

from sied_synth.errors import InputError
from sied_synth.frames.cfa import colour_index
from sied_synth.frames.chart import MEAN_REFLECTANCE, chart_reflectance
from sied_synth.frames.colour import camera_from_srgb
from sied_synth.frames.discover import describe_unused, first_few
from sied_synth.frames.fields import Triple
from sied_synth.sensor.documents import LeftOut
from sied_synth.sensor.profile import Profile
from sied_synth.sensor.quantities import (
    Figure,
    NonNegativeFigure,
    PositiveFigure,
)
from sied_synth.storage.documents import Model
from sied_synth.synthesis.bands import Band
from sied_synth.synthesis.standards import Standard, Standards

log = logging.getLogger(__name__)

Basis = Literal["measured", "extrapolated", "modelled"]

DEFAULT_EXPOSURE_S, DEFAULT_F_NUMBER = 1.0, 2.0
_METER_ERROR = 0.03  # of a cheap lux meter
_SURE_ERRORS = 5
_MOST_LOGGED = 10  # standards with their reasons. The dataset lists them all
_DIM_LUX = 0.1  # the top of the paper's bands
# ISO 12232: a sensor saturates at 78 / ISO lux seconds, and a lens passes 0.65 of the light.
_SATURATION_LUX_S, _LENS_FACTOR = 78, 0.65


class MeasuredStandard(Model):
    name: str
    lux: PositiveFigure
    light: PositiveFigure
    """lux x seconds / f-number^2."""
    electrons: Figure
    error_e: Figure


class LuxCalibration(Model):
    """Mean electrons a pixel = slope x lux x seconds / f-number^2."""

    slope: PositiveFigure
    error: NonNegativeFigure
    """The slope's relative standard error."""
    points: list[MeasuredStandard] = []
    """The standards. There are none where the line is modelled."""
    uses_time: bool = True
    """False where no standard states its time, which then counts as the same everywhere."""
    uses_f_number: bool = True
    left_out: list[LeftOut] = []
    """The standards that disagreed with the others or with the profile."""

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


def fit_lux_calibration(screened: Standards) -> LuxCalibration:
    """A weighted fit through the origin, in which each standard has a lux meter's error.

    The files that it doesn't use are logged.
    """
    _log_unused(screened)
    standards = screened.kept
    unit = LuxCalibration(
        slope=1,
        error=0,
        uses_time=standards[0].exposure_s is not None,
        uses_f_number=standards[0].f_number is not None,
        left_out=screened.left_out,
    )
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
    scatter = np.average((slopes - slope) ** 2, weights=weights) / max(len(points) - 1, 1)
    relative = math.sqrt(max(1 / weights.sum(), scatter)) / slope
    return unit.model_copy(update={"slope": slope, "error": relative, "points": points})


def _log_unused(screened: Standards) -> None:
    for note in describe_unused(screened.unused):
        log.warning(note)
    for each in screened.left_out[:_MOST_LOGGED]:
        log.warning("Left out the standard %s: %s.", each.file, each.reason)
    if rest := [each.file for each in screened.left_out[_MOST_LOGGED:]]:
        log.warning("Also left out: %s.", first_few(rest))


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
    if not over_green > 0:
        raise InputError("By the camera's color_matrix, grey has no light. Check that matrix.")
    return LuxCalibration(slope=green * over_green, error=math.log(2) / 2)  # within about a stop


def default_exposure(standards: list[Standard]) -> tuple[float, float]:
    """Seconds and f-number of the dimmest standard at or under 0.1 lux, else 1 s at f/2."""
    dim = [each for each in standards if each.lux <= _DIM_LUX]
    if not dim:
        return DEFAULT_EXPOSURE_S, DEFAULT_F_NUMBER
    dimmest = min(dim, key=lambda each: (each.lux, -(each.exposure_s or 0)))
    return dimmest.exposure_s or DEFAULT_EXPOSURE_S, dimmest.f_number or DEFAULT_F_NUMBER
