"""Another camera's scene, as a noiseless frame with this camera's CFA and colours."""

from dataclasses import replace

import numpy as np

from sied_synth.errors import InputError
from sied_synth.frames.cfa import MONO, mosaic_of, shift_cfa, shift_tile, tile_over
from sied_synth.frames.colour import XYZ_FROM_SRGB, camera_from_srgb, matrix_or_identity
from sied_synth.frames.fields import MIN_SIDE, Triple
from sied_synth.frames.frame import Frame
from sied_synth.frames.isp import IspSettings, camera_rgb_strips, grey_world
from sied_synth.sensor.image import frame_from
from sied_synth.sensor.model import SensorModel
from sied_synth.sensor.state import SensorState


def as_this_camera(
    frame: Frame, model: SensorModel, white_balance: Triple | None
) -> tuple[Frame, SensorState]:
    """The middle of the frame, as far as it fits the sensor, placed at the sensor's corner.

    It counts as taken at the lowest ISO, by a sensor without a fixed pattern.
    """
    camera, lowest = model.camera, model.calibrated[0]
    sensor = lowest.on_plain_black(np.rint(lowest.black_dn))
    if frame.black_dn is None:
        raise InputError(f"{frame.name} states no black. Write black_level in a sensor.toml.")
    if min(frame.size) < MIN_SIDE:
        raise InputError(f"{frame.name} is too small: a frame needs {MIN_SIDE} pixels a side.")
    part = frame.centre(camera.width, camera.height)
    part = replace(part, white_balance=part.white_balance or grey_world([part]))
    convert = matrix_or_identity(frame.color_matrix or camera.color_matrix)
    if camera.pattern == MONO:
        convert = np.tile(XYZ_FROM_SRGB[1] @ convert, (3, 1))
    else:
        convert = camera_from_srgb(white_balance, camera.color_matrix) @ convert
    convert = (convert * sensor.span_dn).astype(np.float32)
    mosaic = np.empty(part.mosaic.shape, np.uint16)
    for rows, planes in camera_rgb_strips(part.mosaic, IspSettings.of(part)):
        cfa, black = (
            shift_cfa(camera.pattern, 0, rows.start),
            shift_tile(sensor.black_dn, 0, rows.start),
        )
        light = mosaic_of(np.moveaxis(planes, 0, 2) @ convert.T, cfa).clip(0)
        mosaic[rows] = np.rint(light + tile_over(black, light.shape)).clip(0, sensor.white_dn)
    ours = frame_from(sensor, mosaic, white_balance)
    return replace(ours, orientation=frame.orientation, name=frame.name), sensor
