"""A DNG's white balance and colour matrix, after chapter 6 of the DNG specification.

A DNG gives the matrix from CIE XYZ to the camera's colours under one or two illuminants.
"""

from dataclasses import dataclass

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.fields import Matrix, Triple
from sied_synth.frames.formats.camera_colour import stated_balance, to_srgb_matrix
from sied_synth.frames.formats.tiff_tags import Ifd, Tag

# Illuminants go by Exif's LightSource numbers.
D65 = 21
_OTHER_DAYLIGHTS = 1, 4, 20, 22, 23  # daylight, flash, D55, D75, D50
_KELVIN_OF_ILLUMINANT = {
    **{17: 2856, 18: 4874, 19: 6774},  # the standard illuminants A, B and C
    **{23: 5003, 20: 5503, D65: 6504, 22: 7504},  # D50 to D75
    **{3: 2856, 24: 3200},  # tungsten, studio tungsten
    **{1: 5500, 4: 5500, 9: 5500, 10: 6500, 11: 7500},  # daylight, flash, sun, cloud, shade
}
_CALIBRATION_TAGS = (
    (Tag.CalibrationIlluminant1, Tag.ColorMatrix1, Tag.CameraCalibration1),
    (Tag.CalibrationIlluminant2, Tag.ColorMatrix2, Tag.CameraCalibration2),
)
# sRGB's primaries with the digits that LibRaw uses, so that a DNG gets the same matrix in both.
# They differ from `colour.XYZ_FROM_SRGB` in the fifth decimal.
_XYZ_FROM_SRGB = np.array(
    [
        [0.4124564, 0.3575761, 0.1804375],
        [0.2126729, 0.7151522, 0.0721750],
        [0.0193339, 0.1191920, 0.9503041],
    ]
)


@dataclass(frozen=True)
class _Calibration:
    illuminant: int
    camera_from_xyz: Array


def read_colour(main: Ifd) -> tuple[Triple | None, Matrix | None]:
    """The white balance and the colour matrix, each None where the file doesn't state it."""
    calibrations = _calibrations(main)
    matrix = None
    if calibrations:
        matrix = to_srgb_matrix(_for_daylight(calibrations).camera_from_xyz @ _XYZ_FROM_SRGB)
    neutral = _neutral(main, calibrations)
    if neutral is None or neutral.min() <= 0:
        return None, matrix
    return stated_balance(*(1 / neutral)), matrix


def _calibrations(main: Ifd) -> list[_Calibration]:
    analog_balance = np.diag(main.array(Tag.AnalogBalance, (3,), default=(1, 1, 1)))
    calibrations = []
    for illuminant_tag, matrix_tag, correction_tag in _CALIBRATION_TAGS:
        if matrix_tag in main:
            of_the_model = main.array(matrix_tag, (3, 3))
            of_this_camera = main.array(correction_tag, (3, 3), default=tuple(np.eye(3).flat))
            camera_from_xyz = analog_balance @ of_this_camera @ of_the_model
            calibrations.append(_Calibration(main.integer(illuminant_tag, 0), camera_from_xyz))
    return calibrations


def _for_daylight(calibrations: list[_Calibration]) -> _Calibration:
    """The calibration nearest to sRGB's white, D65. Failing that the last, as in LibRaw."""
    for wanted in ((D65,), _OTHER_DAYLIGHTS):
        for calibration in calibrations:
            if calibration.illuminant in wanted:
                return calibration
    return calibrations[-1]


def _neutral(main: Ifd, calibrations: list[_Calibration]) -> Array | None:
    """The camera's red, green and blue response to white in the scene's light."""
    if Tag.AsShotNeutral in main:
        return main.array(Tag.AsShotNeutral, (3,))
    if Tag.AsShotWhiteXY not in main or not calibrations:
        return None
    x, y = main.array(Tag.AsShotWhiteXY, (2,))
    white_xyz = np.array([x, y, 1 - x - y])
    if white_xyz.min() <= 0:
        return None
    return np.asarray(_camera_from_xyz_under(x, y, calibrations) @ white_xyz)


def _camera_from_xyz_under(x: float, y: float, calibrations: list[_Calibration]) -> Array:
    """The matrix for light of this chromaticity, interpolated in inverse colour temperature."""
    kelvins = [_KELVIN_OF_ILLUMINANT.get(each.illuminant, 0) for each in calibrations]
    if len(set(kelvins) - {0}) < 2:
        return _for_daylight(calibrations).camera_from_xyz
    kelvin = np.clip(_colour_temperature_k(x, y), min(kelvins), max(kelvins))
    weight = (1 / kelvin - 1 / kelvins[1]) / (1 / kelvins[0] - 1 / kelvins[1])
    first, second = (each.camera_from_xyz for each in calibrations)
    return np.asarray(weight * first + (1 - weight) * second)


def _colour_temperature_k(x: float, y: float) -> float:
    """McCamy's cubic approximation to the correlated colour temperature."""
    slope = (x - 0.3320) / (0.1858 - y)
    return 449 * slope**3 + 3525 * slope**2 + 6823.3 * slope + 5520.33
