"""Opening files with TIFF's structure, which DNGs share, and reading their tags.

Such a file is a set of image file directories (IFDs). Each is a list of numbered tags that
describes one picture, or in the case of the Exif IFD, the shot.
"""

import logging
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from pathlib import Path

import numpy as np
import tifffile

from sied_synth.compiled import Array


class Tag(IntEnum):
    """The tags that we read or write, named as in the TIFF, Exif and DNG specifications."""

    NewSubfileType = 254
    ImageWidth = 256
    ImageLength = 257
    BitsPerSample = 258
    Compression = 259
    PhotometricInterpretation = 262
    ImageDescription = 270
    Make = 271
    Model = 272
    StripOffsets = 273
    Orientation = 274
    SamplesPerPixel = 277
    RowsPerStrip = 278
    StripByteCounts = 279
    Software = 305
    Predictor = 317
    TileWidth = 322
    TileLength = 323
    TileOffsets = 324
    TileByteCounts = 325
    SubIFDs = 330
    SampleFormat = 339
    CFARepeatPatternDim = 33421
    CFAPattern = 33422
    ExposureTime = 33434
    FNumber = 33437
    ExifIFD = 34665
    ISOSpeedRatings = 34855
    SensitivityType = 34864
    StandardOutputSensitivity = 34865
    RecommendedExposureIndex = 34866
    ISOSpeed = 34867
    ExifVersion = 36864
    ShutterSpeedValue = 37377
    ApertureValue = 37378
    Temperature = 37888
    DNGVersion = 50706
    DNGBackwardVersion = 50707
    UniqueCameraModel = 50708
    CFAPlaneColor = 50710
    CFALayout = 50711
    LinearizationTable = 50712
    BlackLevelRepeatDim = 50713
    BlackLevel = 50714
    BlackLevelDeltaH = 50715
    BlackLevelDeltaV = 50716
    WhiteLevel = 50717
    ColorMatrix1 = 50721
    ColorMatrix2 = 50722
    CameraCalibration1 = 50723
    CameraCalibration2 = 50724
    AnalogBalance = 50727
    AsShotNeutral = 50728
    AsShotWhiteXY = 50729
    CalibrationIlluminant1 = 50778
    CalibrationIlluminant2 = 50779
    ActiveArea = 50829
    RowInterleaveFactor = 50975
    OpcodeList2 = 51009
    NoiseProfile = 51041
    ColumnInterleaveFactor = 52547


# tifffile logs each oddity that it meets. We raise an error for those that matter, so its log is
# muted while we read, and only then: the program that calls us may use tifffile too.
_we_are_reading = ContextVar("we_are_reading", default=False)
logging.getLogger("tifffile").addFilter(lambda _: not _we_are_reading.get())


def _read_tags(path: Path) -> tifffile.TiffFile:
    try:
        return tifffile.TiffFile(path)
    except MemoryError as error:  # no pixels have been read yet, so a sound file can't cause it
        raise ValueError("a tag states an impossible size") from error


@contextmanager
def open_tiff(path: Path) -> Iterator[tifffile.TiffFile]:
    token = _we_are_reading.set(True)
    try:
        with _read_tags(path) as tiff:
            if not tiff.pages:
                raise ValueError("it lists no picture")
            yield tiff
    finally:
        _we_are_reading.reset(token)


class Ifd:
    """One IFD, whose tags are read when they are asked for.

    tifffile's pages drop a damaged tag, which would turn a lost black level into a black of 0.
    Here, asking for a damaged tag raises an error, and one that nobody asks for does no harm.
    """

    def __init__(self, tiff: tifffile.TiffFile, offset: int) -> None:
        self.tiff = tiff
        layout, file = tiff.tiff, tiff.filehandle
        file.seek(offset)
        (tag_count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
        start, length = file.tell(), tag_count * layout.tagsize
        if start + length > file.size:
            raise ValueError("a list of tags runs past its end")
        entries = file.read(length)
        self._offset_of_tag = {
            struct.unpack_from(f"{layout.byteorder}H", entries, place)[0]: start + place
            for place in range(0, length, layout.tagsize)
        }

    def __contains__(self, tag: Tag) -> bool:
        return tag in self._offset_of_tag

    def data(self, tag: Tag) -> bytes:
        """The tag's value as it is stored, or no bytes if the tag is absent."""
        return self._read(tag)[1] if tag in self else b""

    def text(self, tag: Tag) -> str:
        return self.data(tag).partition(b"\0")[0].decode(errors="replace").strip()

    def numbers(self, tag: Tag, default: tuple[float, ...] | None = None) -> Array:
        """The tag's values as floats. Without a default, the tag must be there."""
        if tag not in self:
            if default is None:
                raise ValueError(f"it has no {tag.name} tag")
            return np.array(default, float)
        value_format, data = self._read(tag)
        numbers_per_value, type_letter = value_format[0], value_format[1]
        values = np.frombuffer(data, self.tiff.byteorder + type_letter).astype(float)
        if numbers_per_value == "2":  # fractions, in which writers use 0/0 for "unknown"
            top, bottom = values[::2], values[1::2]
            values = np.divide(top, bottom, out=np.zeros_like(top), where=bottom != 0)
        if not np.isfinite(values).all():
            raise ValueError(f"its {tag.name} tag is not a number")
        return values

    def array(
        self, tag: Tag, shape: tuple[int, ...], default: tuple[float, ...] | None = None
    ) -> Array:
        """A tag of known shape. Some writers count too many values, so extra ones are ignored."""
        values, needed = self.numbers(tag, default), math.prod(shape)
        if values.size < needed:
            raise ValueError(f"its {tag.name} tag has {values.size} values, not {needed}")
        return values[:needed].reshape(shape)

    def integers(self, tag: Tag, default: tuple[int, ...] | None = None) -> list[int]:
        return [int(value) for value in self.numbers(tag, default).tolist()]

    def integer(self, tag: Tag, default: int | None = None) -> int:
        """The tag's first value."""
        values = self.integers(tag, None if default is None else (default,))
        if not values:
            raise ValueError(f"its {tag.name} tag is empty")
        return values[0]

    def children(self, pointer: Tag) -> list["Ifd"]:
        """The IFDs that a tag such as SubIFDs points to."""
        return [Ifd(self.tiff, offset) for offset in self.integers(pointer, ()) if offset]

    def _read(self, tag: Tag) -> tuple[str, bytes]:
        """The format of one value, such as "2I" for a fraction, and the bytes of all values."""
        layout, file = self.tiff.tiff, self.tiff.filehandle
        file.seek(self._offset_of_tag[tag])
        _, data_type, count, value = struct.unpack(
            layout.tagheaderformat, file.read(layout.tagsize)
        )
        if data_type not in tifffile.TIFF.DATA_FORMATS:
            raise ValueError(f"its {tag.name} tag has the unknown type {data_type}")
        value_format = tifffile.TIFF.DATA_FORMATS[data_type]
        length = count * struct.calcsize(value_format)
        if length <= len(value):  # a short value lies in the entry, and a long one elsewhere
            return value_format, value[:length]
        (offset,) = struct.unpack(layout.offsetformat, value)
        if offset + length > file.size:
            raise ValueError(f"its {tag.name} tag runs past its end")
        file.seek(offset)
        return value_format, file.read(length)
