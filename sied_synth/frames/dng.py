"""Writing a Frame as an uncompressed DNG."""

import io
import struct
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from sied_synth.frames.cfa import MONO, colour_index
from sied_synth.frames.colour import XYZ_FROM_SRGB, camera_from_srgb
from sied_synth.frames.frame import Frame
from sied_synth.storage.files import PathArgument, atomic

_BYTE, _ASCII, _SHORT, _LONG, _RATIONAL, _SRATIONAL = 1, 2, 3, 4, 5, 10
_EXIF_POINTER = 34665
_PLACEHOLDER = _EXIF_POINTER - 1  # tifffile drops the real tag; this one sorts to the same place
_D65, _CFA, _LINEAR_RAW = 21, 32803, 34892


def write_dng(frame: Frame, path: PathArgument) -> None:
    with atomic(Path(path)) as file:
        file.writelines(encode_dng(frame))


def encode_dng(frame: Frame) -> tuple[bytes, memoryview]:
    """The file's tags, and its pixels, which follow them.

    Black is written as the nearest whole number, as cameras do: LibRaw truncates fractions,
    and would read 511.98 as 511.
    """
    camera = frame.camera.encode("ascii", "replace").decode() or "Unknown camera"
    make, _, model = camera.partition(" ")
    black = np.zeros((1, 1)) if frame.black_dn is None else np.rint(frame.black_dn).clip(0)
    if not np.ptp(black):
        black = black[:1, :1]
    tags: list[tuple[int, int, int, Any]] = [
        (271, _ASCII, 0, make),
        (272, _ASCII, 0, model or make),
        (274, _SHORT, 1, frame.orientation),
        (_PLACEHOLDER, _LONG, 1, 0),
        (50706, _BYTE, 4, bytes([1, 4, 0, 0])),  # DNGVersion
        (50707, _BYTE, 4, bytes([1, 1, 0, 0])),  # DNGBackwardVersion
        (50708, _ASCII, 0, camera),  # UniqueCameraModel
        (50713, _SHORT, 2, black.shape),  # BlackLevelRepeatDim
        (50714, _LONG, black.size, black.astype(int).ravel().tolist()),  # BlackLevel
        (50717, _LONG, 1, frame.white_dn),  # WhiteLevel
    ]
    if frame.cfa != MONO:
        tags += _colour_tags(frame)
    place = None
    if frame.size != frame.sensor_size:
        place = "sied-synth crop at {},{} of {}x{}".format(*frame.origin, *frame.sensor_size)
    file = io.BytesIO()
    pixels = np.ascontiguousarray(frame.mosaic, frame.mosaic.dtype.newbyteorder("<"))
    tifffile.imwrite(
        file,
        pixels[:1],  # all the rows would be copied twice
        byteorder="<",
        photometric="cfa",
        description=place,
        software="sied-synth",
        metadata=None,
        extratags=[(254, _LONG, 1, 0, True), *((*tag, True) for tag in tags)],
    )
    if frame.cfa == MONO:  # tifffile takes LinearRaw to mean three planes
        _replace_entry(file, (262, _SHORT, 1, _CFA), (262, _SHORT, 1, _LINEAR_RAW))
    first_row = file.seek(-pixels[0].nbytes, io.SEEK_END)
    file.truncate()
    _append_exif(file, frame)
    file.write(bytes(-file.seek(0, io.SEEK_END) % 16))
    for tag, old, new in (
        (257, 1, len(pixels)),  # ImageLength
        (273, first_row, len(file.getvalue())),  # StripOffsets
        (278, 1, len(pixels)),  # RowsPerStrip
        (279, pixels[0].nbytes, pixels.nbytes),  # StripByteCounts
    ):
        _replace_entry(file, (tag, _LONG, 1, old), (tag, _LONG, 1, new))
    return file.getvalue(), pixels.data


def _colour_tags(frame: Frame) -> list[tuple[int, int, int, Any]]:
    pattern = bytes(colour_index(frame.cfa).ravel().tolist())
    from_srgb = camera_from_srgb(frame.white_balance, frame.color_matrix)
    tags: list[tuple[int, int, int, Any]] = [
        (33421, _SHORT, 2, (frame.period, frame.period)),  # CFARepeatPatternDim
        (33422, _BYTE, len(pattern), pattern),  # CFAPattern
        (50721, _SRATIONAL, 9, _rationals((from_srgb @ np.linalg.inv(XYZ_FROM_SRGB)).ravel())),
        (50778, _SHORT, 1, _D65),  # CalibrationIlluminant1, for ColorMatrix1 above
    ]
    if frame.white_balance:
        tags.append((50728, _RATIONAL, 3, _rationals(1 / np.array(frame.white_balance))))
    return tags


def _rationals(values: Iterable[float]) -> list[int]:
    fractions = (Fraction(v).limit_denominator(int(10**8 / max(abs(v), 1))) for v in values)
    return [part for fraction in fractions for part in fraction.as_integer_ratio()]


def _append_exif(file: io.BytesIO, frame: Frame) -> None:
    """LibRaw looks for the ISO only in an Exif IFD, which tifffile can't write."""
    entries = [
        (tag, _RATIONAL, 1, struct.pack("<II", *_rationals([value])))
        for tag, value in ((33434, frame.exposure_s), (33437, frame.f_number))
        if value
    ]
    if frame.iso:
        entries += [
            (34855, _SHORT, 1, struct.pack("<I", min(frame.iso, 65535))),
            (34864, _SHORT, 1, struct.pack("<I", 2)),  # the true value is in the next tag
            (34866, _LONG, 1, struct.pack("<I", frame.iso)),
        ]
    entries.append((36864, 7, 4, b"0230"))  # ExifVersion
    start = file.seek(0, io.SEEK_END)
    table, values = struct.pack("<H", len(entries)), b""
    for tag, kind, count, value in entries:
        if len(value) > 4:
            offset = start + 2 + 12 * len(entries) + 4 + len(values)
            values, value = values + value, struct.pack("<I", offset)
        table += struct.pack("<HHI", tag, kind, count) + value
    file.write(table + bytes(4) + values)
    _replace_entry(file, (_PLACEHOLDER, _LONG, 1, 0), (_EXIF_POINTER, _LONG, 1, start))


def _replace_entry(file: io.BytesIO, old: tuple[int, ...], new: tuple[int, ...]) -> None:
    file.seek(0)
    file.seek(file.read(1024).index(struct.pack("<HHII", *old)))
    file.write(struct.pack("<HHII", *new))
