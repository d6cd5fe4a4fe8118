"""Windows of real frames that a profile keeps, so that the check against them travels with it."""

import hashlib
import math
from dataclasses import replace
from typing import Literal

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.frame import Frame
from sied_synth.frames.window import Window
from sied_synth.sensor.quantities import (
    Celsius,
    Iso,
    Seconds,
)
from sied_synth.storage.documents import Model

KEPT_WINDOWS = "real-windows"
"""The name of the array."""
UsedAs = Literal["darks", "flats", "scenes"]

ACROSS = 3
"""Windows come in a grid of 3 by 3, which tells the corners from the edges and the centre."""
LEAST_SIDE = 16
"""A smaller window is mostly edge."""
_HELD_OUT_SHARE = 0.14  # of each side: the fit loses a sixth of a small sensor's flats
_HELD_OUT_SIDE = 96  # nine such windows give a variance to 0.5%
_FLAT_BLOCK_TILES = 8  # flats are fitted in such blocks, and a window spoils all that it touches
_DARK_SIDE = 64  # three darks' windows then show a row noise that is half of what it should be
_MARK_SIDE = 32  # noise makes these many pixels differ between any two captures


class KeptFrame(Model):
    """The settings of a frame whose windows are kept. Their pixels are in one array, in order."""

    name: str
    kind: Literal["darks", "flats"]
    iso: Iso
    exposure_s: Seconds | None = None
    temperature_c: Celsius | None = None

    def windows(self, sensor: Window, usable: Window) -> list[Window]:
        """`usable` is the part of the `sensor` inside any junk borders."""
        if self.kind == "flats":
            return held_out_windows(sensor)
        return spread_windows(usable, _DARK_SIDE)


def held_out_windows(sensor: Window) -> list[Window]:
    """The parts of each flat that the fit never sees. A tiny sensor has none."""
    step = max(_FLAT_BLOCK_TILES * sensor.period, LEAST_SIDE)
    width, height = (
        _whole_steps(min(_HELD_OUT_SHARE * side, _HELD_OUT_SIDE), step)
        for side in (sensor.width, sensor.height)
    )
    margin_x, margin_y = sensor.width // 7, sensor.height // 7  # the fit needs the corners
    inner = sensor.crop(
        margin_x, margin_y, sensor.width - 2 * margin_x, sensor.height - 2 * margin_y
    )
    return _grid(inner, width, height, step)


def spread_windows(area: Window, most_side: int) -> list[Window]:
    """Windows that reach the area's edges and corners, and nearly fill a small one."""
    width, height = (
        _whole_steps(min((side - area.period + 1) // ACROSS, most_side), area.period)
        for side in (area.width, area.height)
    )
    return _grid(area, width, height, area.period)


def cut_windows(mosaic: Array, windows: list[Window]) -> Array:
    """(windows, height, width): a copy, so that the whole frame can be let go."""
    return np.stack([window.cut(mosaic) for window in windows])


def with_windows_hidden(flat: Frame) -> Frame:
    """The held-out windows are painted over with the pixels to their right."""
    mosaic = flat.mosaic.copy()
    for window in reversed(held_out_windows(Window(0, 0, *flat.size, flat.period))):
        window.cut(mosaic)[:] = window.crop(window.width, 0, window.width, window.height).cut(
            mosaic
        )
    return replace(flat, mosaic=mosaic)


def capture_mark(frame: Frame) -> str:
    """Tells one capture from every other, whatever its file's name or format."""
    pixels = frame.mosaic[len(frame.mosaic) // 4 :, frame.size[0] // 4 :][:_MARK_SIDE, :_MARK_SIDE]
    return hashlib.sha256(pixels.astype("<u2").tobytes()).hexdigest()[:16]


def _whole_steps(side: float, step: int) -> int:
    """An even number of pixels too, since windows are compared half against half."""
    step = math.lcm(2, step)
    return int(side // step * step)


def _grid(area: Window, width: int, height: int, step: int) -> list[Window]:
    """Row by row. All begin with the CFA tile's first pixel, at a multiple of `step`."""

    def starts(first: int, length: int, side: int) -> list[int]:
        steps = np.linspace(-(-first // step), (first + length - side) // step, ACROSS)
        return [int(each) * step for each in steps]

    if min(width, height) < LEAST_SIDE:
        return []
    return [
        Window(x, y, width, height, area.period)
        for y in starts(area.y, area.height, height)
        for x in starts(area.x, area.width, width)
    ]
