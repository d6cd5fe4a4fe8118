"""FITS files, of one frame or of a stack.

A FITS file is a list of units, each a header with an array. A stack is one three-dimensional
array, called a cube, or a unit for each frame.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.formats.arrays import check_mosaic_shape
from sied_synth.frames.formats.fits_header import Header, frame_fields, gain_settings
from sied_synth.frames.formats.fits_structure import check_unit_sizes
from sied_synth.frames.formats.layout_cache import until_the_file_changes

# Pipelines store maps of bad pixels and of errors beside a frame, in units of these names.
_COMPANION_NAMES = frozenset(
    {"BPM", "DQ", "ERR", "ERROR", "FLAGS", "IVAR", "MASK", "UNCERT", "VAR", "VARIANCE", "WEIGHT"}
)


@dataclass(frozen=True)
class _Unit:
    """A unit that holds frames."""

    index: int
    frame_count: int
    fields: dict[str, Any]
    gain_settings: dict[str, float]


def count_fits_frames(path: Path) -> int:
    return sum(unit.frame_count for unit in _units(path))


def fits_gain_settings(path: Path) -> list[tuple[str, float]]:
    """The keyword and value of every gain setting that the file states."""
    return [setting for unit in _units(path) for setting in unit.gain_settings.items()]


def read_fits_frame(path: Path, index: int) -> tuple[Array, dict[str, Any]]:
    """One frame's pixels, in stored order, and the Frame fields that its header states."""
    for unit in _units(path):
        if index < unit.frame_count:
            break
        index -= unit.frame_count
    with _astropy_fits(path).open(path, memmap=False) as file:
        image = file[unit.index]
        # A section reads only the part that is asked for.
        pixels = image.section[index] if len(image.shape) == 3 else image.data
        return np.array(pixels), dict(unit.fields)


def _astropy_fits(path: Path) -> Any:
    try:
        from astropy.io import fits
    except ImportError as error:
        raise InputError(f"{path} is FITS, which needs sied-synth's `fits` extra.") from error
    return fits


@until_the_file_changes
def _units(path: Path) -> tuple[_Unit, ...]:
    """The first unit with a picture, and the later ones like it."""
    fits = _astropy_fits(path)
    check_unit_sizes(path)
    with fits.open(path, memmap=False) as file:
        images = [(index, unit) for index, unit in enumerate(file) if unit.is_image and unit.shape]
        if not images:
            raise InputError(f"{path} holds no mosaic: it has no image at all.")
        first = images[0][1]
        units = []
        for index, image in images:
            is_alike = image.shape[-2:] == first.shape[-2:] and _bits(image) == _bits(first)
            if image is first or (is_alike and image.name.upper() not in _COMPANION_NAMES):
                header = Header(image.header, file[0].header)
                frame_count = _frame_count(image.shape, header, path)
                fields = frame_fields(header, height=image.shape[-2])
                units.append(_Unit(index, frame_count, fields, gain_settings(header)))
        return tuple(units)


def _bits(image: Any) -> int:
    return int(image.header["BITPIX"])


def _frame_count(shape: tuple[int, ...], header: Header, path: Path) -> int:
    is_cube = len(shape) == 3 and shape[0] > 0
    if is_cube and shape[0] == 3 and not _is_said_to_be_a_series(header):
        raise InputError(
            f"{path} holds no mosaic: a cube of three planes is an RGB picture. If they are three "
            "frames, write CTYPE3 = 'TIME' in its header."
        )
    check_mosaic_shape(shape[1:] if is_cube else shape, path)
    return shape[0] if is_cube else 1


def _is_said_to_be_a_series(header: Header) -> bool:
    """Whether the third axis is time, or these are calibration frames, which stay undemosaiced."""
    frame_type = header.text("IMAGETYP", "FRAMETYP").upper()
    is_for_calibration = any(word in frame_type for word in ("BIAS", "DARK", "FLAT"))
    return is_for_calibration or header.text("CTYPE3").upper() in ("TIME", "UTC", "FRAME")
