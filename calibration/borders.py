"""Junk borders: lines at a frame's edge that are no part of the picture.

They are left out of every fit and of new crops. Frames keep their size, and pixels their place.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sied_synth.calibration.darks import dead_pattern
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.frames.cfa import tile_over
from sied_synth.sensor.calibrated import IsoArrays
from sied_synth.sensor.documents import IsoProfile

Box = tuple[int, int, int, int]

_WIDEST_SHARE = 0.15  # of a side
_JUNK_SIGMAS = 4  # of one pixel's noise. Shading this strong never begins abruptly
_DEAD_SHARE = 0.2  # of the light that the lines further in get: no vignetting is as abrupt
_LIT_SIGMAS = 20  # a flat this far above the noise shows which lines get no light
_PIXELS_A_LINE, _TRIMMED_SHARE = 200, 0.1  # give a line's level to a tenth of the noise
_INNER_LINES = 8  # give the usual level beside a border; more would take in shading


def find_usable_area(
    darks: list[Survey], flats: list[Survey], mosaic_of: Callable[[Survey], Array]
) -> Box | None:
    """(x, y, width, height) in whole CFA tiles. None where there is no junk."""
    frame = darks[0].frame
    margins = []
    for axis in (0, 1):
        found = [(0, 0)]
        for iso in {dark.frame.iso for dark in darks}:
            own = [dark for dark in darks if dark.frame.iso == iso]
            sigma = max(float(np.median([dark.sigma_dn for dark in own])), 0.5)
            black = float(np.median([dark.median_dn for dark in own]))
            typical = sorted(own, key=lambda dark: dark.level_dn)[len(own) // 2]
            found.append(_junk_lines(typical, mosaic_of, axis, 0, _JUNK_SIGMAS * sigma, 0))
            for flat in (flat for flat in flats if flat.frame.iso == iso):
                if flat.median_dn - black > _LIT_SIGMAS * sigma:
                    found.append(_junk_lines(flat, mosaic_of, axis, black, 0, 1 - _DEAD_SHARE))
        margins.append(
            [-(-margin // frame.period) * frame.period for margin in np.max(found, axis=0)]
        )
    (left, right), (top, bottom) = np.array(margins).tolist()
    if not (left or right or top or bottom):
        return None
    return left, top, frame.size[0] - left - right, frame.size[1] - top - bottom


def _junk_lines(
    frame: Survey,
    mosaic_of: Callable[[Survey], Array],
    axis: int,
    black_dn: float,
    least_dn: float,
    least_share: float,
) -> tuple[int, int]:
    """How many lines at each end are junk. They are columns for axis 0, and rows for axis 1."""
    means = (frame.rows if axis else frame.columns) + frame.level_dn
    if not any(_both_ends(means - black_dn, least_dn, least_share)):
        return 0, 0
    # One stuck pixel can move a line's mean as far as junk does, so look at the pixels.
    pixels = np.moveaxis(mosaic_of(frame), axis, 0)
    pixels = np.sort(pixels[:: len(pixels) // _PIXELS_A_LINE | 1], axis=0)
    trimmed = int(_TRIMMED_SHARE * len(pixels))
    means = pixels[trimmed : len(pixels) - trimmed].mean(axis=0)
    return _both_ends(means - black_dn, least_dn, least_share)


def _both_ends(levels: Array, least_dn: float, least_share: float) -> tuple[int, int]:
    return _margin(levels, least_dn, least_share), _margin(levels[::-1], least_dn, least_share)


def _margin(levels: Array, least_dn: float, least_share: float) -> int:
    """The most lines at the start that end in an abrupt step, and of which most stand out."""
    widest = min(int(_WIDEST_SHARE * len(levels)), len(levels) - _INNER_LINES)
    inner = np.lib.stride_tricks.sliding_window_view(
        levels[1 : widest + _INNER_LINES], _INNER_LINES
    )
    usual = np.median(inner, axis=1)
    limit = least_dn + least_share * abs(usual)
    steady = abs(inner - usual[:, None]).max(axis=1) < limit / 2 + least_share * abs(usual)
    for count in np.flatnonzero((abs(levels[:widest] - usual) > limit) & steady)[::-1] + 1:
        if np.mean(abs(levels[:count] - usual[count - 1]) > limit[count - 1]) > 0.5:
            return int(count)
    return 0


def with_borders(
    entry: IsoProfile, arrays: IsoArrays, area: Box, dark: Array
) -> tuple[IsoProfile, IsoArrays]:
    """From a fit of the usable area to the whole sensor, whose borders read as in `dark`."""
    assert arrays.pixels is not None and arrays.rows is not None and arrays.columns is not None
    x, y, width, height = area
    inside, period = np.s_[y : y + height, x : x + width], round(len(entry.black_dn) ** 0.5)
    black = tile_over(np.reshape(entry.analog.black_dn, (period, period)), dark.shape)
    border = np.ones(dark.shape, bool)
    border[inside] = False
    fixed, noise = np.zeros((2, *dark.shape), np.float16)
    fixed[border], fixed[inside] = dead_pattern(dark[border], black[border]), arrays.fixed
    noise[inside] = 1 if arrays.noise is None else arrays.noise

    def padded(lines: Array, before: int, length: int) -> Array:
        return np.pad(lines, ((0, 0), (before, length - before - lines.shape[1])), "wrap")

    effects = entry.effects.model_copy(
        update={
            "dead_pixels": entry.effects.dead_pixels + int(border.sum()),
            "bank_shape": arrays.pixels.shape[1:],
        }
    )
    return entry.model_copy(update={"effects": effects}), replace(
        arrays,
        fixed=fixed,
        noise=noise,
        rows=padded(arrays.rows, y, dark.shape[0]),
        columns=padded(arrays.columns, x, dark.shape[1]),
    )
