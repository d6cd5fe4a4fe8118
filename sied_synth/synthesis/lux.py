"""The illuminance of a real capture."""

import math
from dataclasses import dataclass

import numpy as np

from sied_synth.arguments import as_path
from sied_synth.errors import InputError
from sied_synth.frames.frame import Frame, need_frame
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.profile import ProfileArgument, as_profile
from sied_synth.storage.files import PathArgument
from sied_synth.synthesis.bands import PAPER_BANDS, Band
from sied_synth.synthesis.lux_calibration import (
    Basis,
    LuxCalibration,
    fit_lux_calibration,
    model_lux_calibration,
)
from sied_synth.synthesis.standards import screen_standards

_LEAST_ERRORS = 3  # a mean nearer to black than this many standard errors may be no light at all
_MOST_SATURATED = 0.01  # of the pixels: with more, the mean is only a lower bound


@dataclass(frozen=True, repr=False)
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

    def describe(self) -> str:
        if self.lux is None:
            return f"too dark to tell: under {self.lux_at_most or 0:.2g}"
        if self.lux_at_most is None:
            return f"saturated: over {self.lux:.3g}"
        return f"{self.lux:.3g} ± {self.lux_error:.2g}"

    def __repr__(self) -> str:
        return f"<LuxEstimate: {self.describe()} lux, {self.lux_basis}>"


def light_line(profile: ProfileArgument, standards: PathArgument | None = None) -> LuxCalibration:
    """Find how many electrons a lux gives this camera.

    Parameters
    ----------
    profile : Profile or path
    standards : path, optional
        Captures of one chart, in folders named for their lux. Without them the figure is
        modelled from the ISO speed, and is good to about a stop.

    Returns
    -------
    LuxCalibration
        Mean electrons a pixel are its `slope` times lux x seconds / f-number^2.

    Raises
    ------
    InputError
        If the standards disagree with no majority or are too dark, or if there are none and the
        sensor has no ISO speed.

    Examples
    --------
    >>> len(ss.light_line("profile", "standards").points)
    3
    """
    profile = as_profile(profile)
    if standards is not None:
        return fit_lux_calibration(screen_standards(as_path("standards", standards), profile))
    if modelled := model_lux_calibration(profile, profile.camera.white_balance):
        return modelled
    raise InputError(
        "A sensor described by gain_db has no ISO speed to model lux from. Shoot a standard, and "
        "give --standards."
    )


def estimate_lux(
    frame: Frame, profile: ProfileArgument, line: LuxCalibration | None = None
) -> LuxEstimate:
    """Estimate the light that a frame was taken in.

    The scene is taken to reflect as much as the standards' chart.

    Parameters
    ----------
    frame : Frame
        It must state its ISO, exposure time and f-number.
    profile : Profile or path
    line : LuxCalibration, optional
        From `light_line`. The default is the modelled one.

    Returns
    -------
    LuxEstimate
        Its `lux` is None where the frame is too dark to tell, and `lux_at_most` then bounds it.
        `lux_error` is half a 95% interval, and `band` is the paper's band that holds it.

    Raises
    ------
    InputError
        If the frame is from another camera, or lacks a setting that its lux depends on.

    Examples
    --------
    >>> chart = ss.read_frame("standards/0.05/chart.dng")
    >>> ss.estimate_lux(chart, "profile", ss.light_line("profile", "standards")).band
    '0.01-0.1'
    """
    frame, profile = need_frame(frame), as_profile(profile)
    line = light_line(profile) if line is None else line
    if not isinstance(line, LuxCalibration):
        raise InputError(f"line is {line!r:.80}. Give ss.light_line(profile, standards).")
    image = SensorImage.of(frame, sensor := profile.sensor.state_of(frame)).usable_part()
    for setting, used in (("exposure_s", line.uses_time), ("f_number", line.uses_f_number)):
        if used and not getattr(frame, setting):
            raise InputError(
                f"{frame.name} states no {setting}, and its lux depends on that. Write its value, "
                f"as in `{setting} = 2`, in a sensor.toml in its folder or a parent."
            )
    seconds, f_number = frame.exposure_s or 1.0, frame.f_number or 1.0
    lux_per_dn = 1 / (sensor.gain_dn_per_e * line.electrons_per_lux(seconds, f_number))
    lux, noise_lux = image.expo_dn * lux_per_dn, image.expo_error_dn * lux_per_dn
    error = 2 * math.hypot(noise_lux, lux * line.error, lux * sensor.gain_error_share)
    too_dark = lux < _LEAST_ERRORS * noise_lux
    band = None if too_dark else next((each for each in PAPER_BANDS if each.holds(lux)), None)
    saturated = np.count_nonzero(image.values >= sensor.saturation_dn) / image.values.size
    return LuxEstimate(
        electrons=image.expo_e,
        lux=None if too_dark else lux,
        lux_error=error,
        lux_at_most=None if saturated > _MOST_SATURATED else max(lux, 0) + error,
        band=band.name if band else None,
        lux_basis=line.basis(lux, band or Band(lux, lux), seconds, f_number),
        too_dark=too_dark,
    )
