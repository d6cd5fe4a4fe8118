"""A photograph as a noiseless frame of this camera, by undoing our ISP.

The steps are those of Brooks et al., "Unprocessing Images for Learned Raw Denoising" (CVPR 2019):
undo the sRGB curve, the colour matrix and the white balance, and then mosaic. Two things differ:

- Our ISP has no tone curve, so none is undone, and the frame renders back to the photograph.
- Brooks et al. raise red and blue in clipped highlights until they saturate too. A darkened frame
  no longer clips there, so its lamps would be pink. Here a highlight keeps its colour, and white
  lies one step under saturation, so that it is darkened as light and not taken for a lamp.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from sied_synth.compiled import Array, kernel
from sied_synth.frames.cfa import MONO, colour_index
from sied_synth.frames.colour import (
    XYZ_FROM_SRGB,
    camera_from_srgb,
    linear_from_srgb,
    srgb_from_linear,
)
from sied_synth.frames.fields import MAX_DN, Triple
from sied_synth.frames.frame import Frame
from sied_synth.frames.window import Window
from sied_synth.sensor.enlarged import covering
from sied_synth.sensor.image import frame_from
from sied_synth.sensor.model import SensorModel
from sied_synth.sensor.state import SensorState

_LEAST_SPAN_DN = 2**13  # with fewer steps, neighbouring sRGB levels in the shadows would merge


def photo_sensor(model: SensorModel, window: Window) -> SensorState:
    """The ideal sensor that a photograph counts as taken by, at the lowest ISO."""
    lowest = model.calibrated[0].uniform()
    black, white = np.full_like(lowest.black_dn, round(lowest.mean_black_dn)), lowest.white_dn
    if lowest.span_dn < _LEAST_SPAN_DN:
        black, white = np.zeros_like(black), MAX_DN
    return covering(replace(lowest.on_plain_black(black, white), saturation_dn=white), window)


def place_photo(
    photo: Array, model: SensorModel, white_balance: Triple | None, seed: int
) -> tuple[Frame, SensorState, Array]:
    """The frame at a random place on the sensor, that sensor, and the (H, W, 3) uint8 reference."""
    camera, area = model.camera, model.calibrated[0].usable_area
    period, rng, (height, width) = area.period, np.random.default_rng(seed), photo.shape[:2]

    def place(start: int, room: int, length: int) -> int:
        first = start + -start % period
        return first + period * int(
            rng.integers(max(start + room - first - length, 0) // period + 1)
        )

    x, y = place(area.x, area.width, width), place(area.y, area.height, height)
    sensor = photo_sensor(model, Window(x, y, width, height, period))
    if camera.pattern == MONO:
        to_camera = np.tile(XYZ_FROM_SRGB[1], (3, 1))
    else:
        to_camera = camera_from_srgb(white_balance, camera.color_matrix)
    top, black = sensor.span_dn - 1, sensor.mean_black_dn
    weights = (to_camera * top)[colour_index(camera.pattern)].astype(np.float32)
    mosaic = np.empty((height, width), np.uint16)
    photo.flags.writeable = False  # one type, so one compilation
    linear = _linear(int(np.iinfo(photo.dtype).max))
    _unprocess(photo, linear, weights, np.float32(top), np.float32(black), mosaic)
    frame = frame_from(sensor, mosaic, white_balance, (x, y))
    if camera.pattern == MONO:  # no network could tell the colours
        levels = (np.arange(sensor.white_dn + 1) - black).clip(0, top) / top
        photo = np.rint(255 * srgb_from_linear(levels)).astype(np.uint8)[mosaic]
        photo = photo[..., None].repeat(3, axis=2)
    elif photo.dtype == np.uint16:
        photo = np.rint(np.arange(2**16) / 257).astype(np.uint8)[photo]
    return frame, sensor, photo


@cache
def _linear(white: int) -> Array:
    return linear_from_srgb(np.arange(white + 1) / white).astype(np.float32)


@kernel
def _unprocess(
    photo: Array, linear: Array, weights: Array, top: np.float32, black: np.float32, mosaic: Array
) -> None:
    """`weights` is (p, p, 3): what each CFA position makes of linear red, green and blue."""
    period = len(weights)
    for y in range(len(mosaic)):
        for phase in range(period):
            red, green, blue = weights[y % period, phase]
            for x in range(phase, mosaic.shape[1], period):
                r, g, b = linear[photo[y, x, 0]], linear[photo[y, x, 1]], linear[photo[y, x, 2]]
                light = min(max(red * r + green * g + blue * b, np.float32(0)), top)
                mosaic[y, x] = np.int32(light + black + np.float32(0.5))
