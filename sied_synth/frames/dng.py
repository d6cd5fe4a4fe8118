"""Writing a Frame as an uncompressed DNG."""

import io
import re
import struct
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
import tifffile

from sied_synth.arguments import as_path
from sied_synth.errors import InputError
from sied_synth.frames.cfa import MONO, colour_index
from sied_synth.frames.colour import XYZ_FROM_SRGB, camera_from_srgb
from sied_synth.frames.formats.dng_colour import D65
from sied_synth.frames.formats.dng_opcodes import encode_gain_maps
from sied_synth.frames.formats.dng_patterns import LONGEST_BLACK_PERIOD
from sied_synth.frames.formats.dng_reader import (
    COLOUR_FILTER_ARRAY,
    CROP_DESCRIPTION,
    LINEAR_RAW,
    OUR_SOFTWARE,
)
from sied_synth.frames.formats.exif import LARGEST_SHORT_ISO
from sied_synth.frames.formats.tiff_tags import Tag
from sied_synth.frames.frame import Frame, need_frame
from sied_synth.storage.files import PathArgument, atomic

# TIFF's types of value
_BYTE, _ASCII, _SHORT, _LONG, _RATIONAL, _UNDEFINED, _SIGNED_RATIONAL = 1, 2, 3, 4, 5, 7, 10
_DOUBLE = 12
_ENTRY = struct.Struct("<HHII")  # of an IFD: the tag, type, count, and value or its offset
_EXIF_PLACEHOLDER = Tag.ExifIFD - 1  # tifffile drops the real tag; this one sorts to the same place
_RECOMMENDED_EXPOSURE_INDEX = 2  # of SensitivityType: it names the tag that holds a long ISO
_LARGEST_FRACTION_PART = 10**8  # leaves room under the 2**31 that a signed part holds
_PIXEL_ALIGNMENT = 16  # bytes, so that a mapped file's pixels suit vector instructions

_TagValue = tuple[int, int, int, Any]
"""A tag, its type, its count of values, and the values."""


def write_dng(frame: Frame, path: PathArgument) -> None:
    """Save a frame as an uncompressed DNG, which `read_frame` and RAW converters open.

    The pixels are kept exactly. Black is rounded to whole numbers, because LibRaw would truncate
    fractions. `gain_db` is not kept, only the ISO that stands for it.

    Parameters
    ----------
    frame : Frame
        A crop keeps its place on the sensor, and its part of any gain maps.
    path : str or path
        It ends in `.dng`. Missing folders are made. A file that is already there is replaced,
        once the new one is complete.

    Returns
    -------
    None

    Raises
    ------
    InputError
        If `frame` is no Frame or has a value that a DNG can't hold, or if `path` doesn't end in
        `.dng` or can't be written.

    Examples
    --------
    >>> part = ss.read_frame("scenes/long/coffee.dng").crop(64, 32, 128, 96)
    >>> ss.write_dng(part, "crops/coffee.dng")
    >>> back = ss.read_frame("crops/coffee.dng")
    >>> back.origin, np.array_equal(back.mosaic, part.mosaic)
    ((64, 32), True)
    """
    frame, path = need_frame(frame), as_path("The DNG's path", path)
    if path.suffix.lower() != ".dng":
        raise InputError(f"{path} doesn't end in .dng, so it could not be read back. Rename it.")
    parts = encode_dng(frame)
    try:
        with atomic(path) as file:
            file.writelines(parts)
    except OSError as error:
        raise InputError(f"{path} can't be written: {error.strerror or error}.") from error


def encode_dng(frame: Frame) -> tuple[bytes, memoryview]:
    """The file's tags, and its pixels, which follow them.

    tifffile would copy all the pixels twice. So it writes a picture of one row, whose tags are
    then changed to describe the whole.
    """
    pixels = np.ascontiguousarray(frame.mosaic, "<u2")
    tags = _camera_tags(frame) + _level_tags(frame) + _colour_tags(frame) + _gain_map_tags(frame)
    if frame.noise_profile:
        values = [value for pair in frame.noise_profile for value in pair]
        tags.append((Tag.NoiseProfile, _DOUBLE, len(values), values))
    is_crop = frame.size != frame.sensor_size
    file = io.BytesIO()
    tifffile.imwrite(
        file,
        pixels[:1],
        byteorder="<",
        photometric="cfa",
        description=CROP_DESCRIPTION.format(*frame.origin, *frame.sensor_size) if is_crop else None,
        software=OUR_SOFTWARE,
        metadata=None,
        extratags=[(int(tag), kind, count, value, True) for tag, kind, count, value in tags],
    )
    if frame.cfa == MONO:  # tifffile takes LinearRaw to mean three planes
        _change_value(file, Tag.PhotometricInterpretation, _SHORT, COLOUR_FILTER_ARRAY, LINEAR_RAW)
    one_row_offset = file.seek(-pixels[0].nbytes, io.SEEK_END)
    file.truncate()
    _append_exif_ifd(file, _exif_tags(frame))
    file.write(bytes(-file.seek(0, io.SEEK_END) % _PIXEL_ALIGNMENT))
    _change_value(file, Tag.StripOffsets, _LONG, one_row_offset, file.tell())
    _change_value(file, Tag.StripByteCounts, _LONG, pixels[0].nbytes, pixels.nbytes)
    _change_value(file, Tag.ImageLength, _LONG, 1, len(pixels))
    _change_value(file, Tag.RowsPerStrip, _LONG, 1, len(pixels))
    return file.getvalue(), pixels.data


def _camera_tags(frame: Frame) -> list[_TagValue]:
    printable = re.sub(r"[^ -~]", "?", frame.camera.strip())  # TIFF's text is ASCII
    camera = printable or "Unknown camera"
    make, _, model = camera.partition(" ")
    oldest_reader = (1, 3, 0, 0) if frame.gain_maps else (1, 1, 0, 0)  # opcodes came with 1.3
    return [
        (Tag.NewSubfileType, _LONG, 1, 0),
        (Tag.Make, _ASCII, 0, make),
        (Tag.Model, _ASCII, 0, model or make),
        (Tag.Orientation, _SHORT, 1, frame.orientation),
        (_EXIF_PLACEHOLDER, _LONG, 1, 0),
        (Tag.DNGVersion, _BYTE, 4, bytes([1, 4, 0, 0])),
        (Tag.DNGBackwardVersion, _BYTE, 4, bytes(oldest_reader)),
        (Tag.UniqueCameraModel, _ASCII, 0, camera),
    ]


def _level_tags(frame: Frame) -> list[_TagValue]:
    """Black is the nearest whole number, as cameras write it: LibRaw would read 511.98 as 511."""
    black = np.zeros((1, 1)) if frame.black_dn is None else np.rint(frame.black_dn).clip(0)
    if not np.ptp(black):
        black = black[:1, :1]
    if black.max() >= frame.white_dn:
        raise InputError(f"{frame.name}'s black rounds to its white, {frame.white_dn}.")
    if len(black) > LONGEST_BLACK_PERIOD:
        raise InputError(
            f"{frame.name} has {len(black)}x{len(black)} black levels, and a DNG holds at most "
            f"{LONGEST_BLACK_PERIOD} a side. Give one for each CFA position."
        )
    return [
        (Tag.BlackLevelRepeatDim, _SHORT, 2, black.shape),
        (Tag.BlackLevel, _LONG, black.size, black.astype(int).ravel().tolist()),
        (Tag.WhiteLevel, _LONG, 1, frame.white_dn),
    ]


def _colour_tags(frame: Frame) -> list[_TagValue]:
    if frame.cfa == MONO:
        return []
    pattern = bytes(colour_index(frame.cfa).ravel().tolist())
    tags: list[_TagValue] = [
        (Tag.CFARepeatPatternDim, _SHORT, 2, (frame.period, frame.period)),
        (Tag.CFAPattern, _BYTE, len(pattern), pattern),
    ]
    if frame.white_balance:
        neutral = 1 / np.array(frame.white_balance)
        tags.append((Tag.AsShotNeutral, _RATIONAL, 3, _fractions(neutral)))
    from_srgb = camera_from_srgb(frame.white_balance, frame.color_matrix)
    from_xyz = from_srgb @ np.linalg.inv(XYZ_FROM_SRGB)
    _check_positive_fractions(frame, "color_matrix", abs(from_xyz).max(axis=1))
    return [
        *tags,
        (Tag.ColorMatrix1, _SIGNED_RATIONAL, 9, _fractions(from_xyz.flat)),
        (Tag.CalibrationIlluminant1, _SHORT, 1, D65),
    ]


def _gain_map_tags(frame: Frame) -> list[_TagValue]:
    if not frame.gain_maps:
        return []
    x, y = frame.origin
    opcodes = encode_gain_maps((each.moved(-x, -y) for each in frame.gain_maps), *frame.size)
    return [(Tag.OpcodeList2, _UNDEFINED, len(opcodes), opcodes)]


def _exif_tags(frame: Frame) -> list[_TagValue]:
    """In the order of their numbers, with their values as bytes."""
    tags: list[_TagValue] = []
    for tag, key in ((Tag.ExposureTime, "exposure_s"), (Tag.FNumber, "f_number")):
        if (value := getattr(frame, key)) is not None:
            if value:  # a bias frame's 0 s needs no check
                _check_positive_fractions(frame, key, [value])
            tags.append((tag, _RATIONAL, 1, struct.pack("<II", *_fractions([value]))))
    if frame.iso:
        tags += [
            (Tag.ISOSpeedRatings, _SHORT, 1, struct.pack("<I", min(frame.iso, LARGEST_SHORT_ISO))),
            (Tag.SensitivityType, _SHORT, 1, struct.pack("<I", _RECOMMENDED_EXPOSURE_INDEX)),
            (Tag.RecommendedExposureIndex, _LONG, 1, struct.pack("<I", frame.iso)),
        ]
    if frame.temperature_c is None:
        return [*tags, (Tag.ExifVersion, _UNDEFINED, 4, b"0230")]
    temperature = struct.pack("<ii", *_fractions([frame.temperature_c]))
    return [
        *tags,
        (Tag.ExifVersion, _UNDEFINED, 4, b"0231"),  # the first with a temperature
        (Tag.Temperature, _SIGNED_RATIONAL, 1, temperature),
    ]


def _check_positive_fractions(frame: Frame, key: str, values: Iterable[float]) -> None:
    if not all(1 / _LARGEST_FRACTION_PART < value < _LARGEST_FRACTION_PART for value in values):
        raise InputError(
            f"{frame.name}'s {key}, {getattr(frame, key)}, is too large or too small for the "
            "fractions in a DNG."
        )


def _fractions(values: Iterable[float]) -> list[int]:
    """Each value's numerator, and then its denominator."""
    return [part for value in values for part in _fraction(float(value))]


@lru_cache(maxsize=256)  # a dataset's files mostly state the same colours
def _fraction(value: float) -> tuple[int, int]:
    largest_denominator = int(_LARGEST_FRACTION_PART / max(abs(value), 1))
    return Fraction(value).limit_denominator(largest_denominator).as_integer_ratio()


def _append_exif_ifd(file: io.BytesIO, tags: list[_TagValue]) -> None:
    """LibRaw looks for the ISO only in an Exif IFD, which tifffile can't write.

    An IFD is a count of 2 bytes, the entries, and 4 bytes that point to the next IFD. Values too
    long for an entry's own 4 bytes follow it.
    """
    start = file.seek(0, io.SEEK_END)
    long_values_start = start + 2 + _ENTRY.size * len(tags) + 4
    entries, long_values = b"", b""
    for tag, value_type, count, value in tags:
        if len(value) > 4:
            entries += _ENTRY.pack(tag, value_type, count, long_values_start + len(long_values))
            long_values += value
        else:
            entries += _ENTRY.pack(tag, value_type, count, int.from_bytes(value, "little"))
    file.write(struct.pack("<H", len(tags)) + entries + bytes(4) + long_values)
    placeholder = _ENTRY.pack(_EXIF_PLACEHOLDER, _LONG, 1, 0)
    _replace_entry(file, placeholder, _ENTRY.pack(Tag.ExifIFD, _LONG, 1, start))


def _change_value(file: io.BytesIO, tag: Tag, value_type: int, old: int, new: int) -> None:
    _replace_entry(file, _ENTRY.pack(tag, value_type, 1, old), _ENTRY.pack(tag, value_type, 1, new))


def _replace_entry(file: io.BytesIO, old: bytes, new: bytes) -> None:
    """The entries come before all else in the file, so the first match is the right one."""
    file.seek(file.getvalue().index(old))
    file.write(new)
