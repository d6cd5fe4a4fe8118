"""Decoding the pixels of a DNG's raw IFD.

They are stored in segments: strips as wide as the picture, or a grid of tiles.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import imagecodecs
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.fields import check_size
from sied_synth.frames.formats.failures import UnsupportedError
from sied_synth.frames.formats.lossless_jpeg import decode_lossless_jpeg
from sied_synth.frames.formats.tiff_tags import Ifd, Tag
from sied_synth.threads import ahead

_UNCOMPRESSED, _LOSSLESS_JPEG, _DEFLATE, _JPEG_XL = 1, 7, 8, 52546
_LOSSY_JPEG = 34892
_NO_PREDICTOR = 1
# With a predictor, a sample is stored as its difference from the one this many columns before.
_PREDICTOR_DISTANCE = {2: 1, 34892: 2, 34893: 4}
# A thread takes this many pixels at once: milliseconds of work, so that handing it over is cheap.
_BATCH_PIXELS = 1_000_000


@dataclass(frozen=True)
class _Encoding:
    """What all the segments of a picture share."""

    compression: int
    predictor: int
    bits: int
    byte_order: str
    segment_height: int
    segment_width: int

    @property
    def row_bytes(self) -> int:
        """Of a segment's row before compression. Every row starts on a whole byte."""
        return (self.segment_width * self.bits + 7) // 8


@dataclass(frozen=True)
class _Segment:
    top: int
    left: int
    offset: int
    byte_count: int


def read_pixels(raw: Ifd, path: Path) -> tuple[Array, tuple[int, int, int, int]]:
    """(H, W) uint16, linear in light, and the active area's top, left, bottom and right in it."""
    height, width = raw.integer(Tag.ImageLength), raw.integer(Tag.ImageWidth)
    check_size(width, height, path)
    top, left, bottom, right = raw.integers(Tag.ActiveArea, (0, 0, height, width))[:4]
    if not (0 <= top < bottom <= height and 0 <= left < right <= width):
        raise ValueError(f"its active area is empty, or outside its {width}x{height} pixels")
    encoding = _encoding(raw, height, width)
    check_size(encoding.segment_width, encoding.segment_height, f"A tile of {path}")
    segments = _segments(raw, encoding, height, width)
    if _is_one_plain_block(encoding, segments, width):
        stored = np.fromfile(
            path, f"{encoding.byte_order}u2", height * width, offset=segments[0].offset
        )
        pixels = stored.reshape(height, width).astype(np.uint16, copy=False)
    else:
        pixels = _decode_segments(path, encoding, segments, (height, width))
    pixels = _undo_interleaving(pixels, raw.integer(Tag.RowInterleaveFactor, 1), axis=0)
    pixels = _undo_interleaving(pixels, raw.integer(Tag.ColumnInterleaveFactor, 1), axis=1)
    if Tag.LinearizationTable in raw:  # values past the table's end take its last entry
        table = raw.numbers(Tag.LinearizationTable).astype(np.uint16)
        pixels = table.take(pixels, mode="clip")
    return pixels, (top, left, bottom, right)


def _encoding(raw: Ifd, height: int, width: int) -> _Encoding:
    compression = raw.integer(Tag.Compression, _UNCOMPRESSED)
    if compression == _LOSSY_JPEG:
        raise UnsupportedError("its pixels are lossy JPEG")
    if compression not in (_UNCOMPRESSED, _LOSSLESS_JPEG, _DEFLATE, _JPEG_XL):
        raise UnsupportedError(f"its compression, number {compression}, is unknown")
    predictor = _NO_PREDICTOR
    if compression == _DEFLATE:
        predictor = raw.integer(Tag.Predictor, _NO_PREDICTOR)
    if predictor not in (_NO_PREDICTOR, *_PREDICTOR_DISTANCE):
        raise UnsupportedError(f"its predictor, number {predictor}, is unknown")
    bits = raw.integer(Tag.BitsPerSample)
    if not 1 <= bits <= 16:
        raise UnsupportedError(f"its samples have {bits} bits, and a frame has at most 16")
    if Tag.TileOffsets in raw:
        shape = raw.integer(Tag.TileLength), raw.integer(Tag.TileWidth)
    else:
        shape = min(raw.integer(Tag.RowsPerStrip, height), height), width
    if min(shape) < 1:
        raise ValueError("its strips or tiles are empty")
    return _Encoding(compression, predictor, bits, raw.tiff.byteorder, *shape)


def _segments(raw: Ifd, encoding: _Encoding, height: int, width: int) -> list[_Segment]:
    """Where each segment lies, after checking that the file holds them all."""
    tiled = Tag.TileOffsets in raw
    offsets = raw.integers(Tag.TileOffsets if tiled else Tag.StripOffsets)
    byte_counts = raw.integers(Tag.TileByteCounts if tiled else Tag.StripByteCounts)
    tops, lefts = range(0, height, encoding.segment_height), range(0, width, encoding.segment_width)
    needed, listed = len(tops) * len(lefts), min(len(offsets), len(byte_counts))
    if listed < needed:
        raise ValueError(f"it lists {listed} of its {needed} strips or tiles")
    segments = []
    for index in range(needed):
        top, left = tops[index // len(lefts)], lefts[index % len(lefts)]
        offset, byte_count, least_bytes = offsets[index], byte_counts[index], 1
        if encoding.compression == _UNCOMPRESSED:
            least_bytes = min(encoding.segment_height, height - top) * encoding.row_bytes
            byte_count = min(byte_count, least_bytes)  # the rest is padding
        is_in_file = 0 < offset <= raw.tiff.filehandle.size - byte_count
        if byte_count < least_bytes or not is_in_file:
            raise ValueError(f"pixels are missing in the strip or tile at row {top}")
        segments.append(_Segment(top, left, offset, byte_count))
    return segments


def _is_one_plain_block(encoding: _Encoding, segments: list[_Segment], width: int) -> bool:
    """Whether the file holds the picture just as an array does, as ours do."""
    return (
        encoding.compression == _UNCOMPRESSED
        and encoding.bits == 16
        and encoding.segment_width == width
        and all(a.offset + a.byte_count == b.offset for a, b in pairwise(segments))
    )


def _decode_segments(
    path: Path, encoding: _Encoding, segments: list[_Segment], shape: tuple[int, int]
) -> Array:
    pixels = np.empty(shape, np.uint16)
    height, width = encoding.segment_height, encoding.segment_width

    def decode_batch(batch: list[_Segment]) -> None:
        with path.open("rb") as file:
            for segment in batch:
                file.seek(segment.offset)
                # At the picture's right and bottom edges, only part of a segment is wanted.
                target = pixels[segment.top :, segment.left :][:height, :width]
                decoded = _decode(file.read(segment.byte_count), encoding, target.shape)
                target[:] = decoded[: target.shape[0], : target.shape[1]]

    per_batch = max(1, _BATCH_PIXELS // (height * width))
    batches = (segments[first : first + per_batch] for first in range(0, len(segments), per_batch))
    for decoding in ahead(decode_batch, batches):
        decoding.result()
    return pixels


def _decode(data: bytes, encoding: _Encoding, wanted_shape: tuple[int, ...]) -> Array:
    """One segment, at least as large as `wanted_shape`."""
    height, width = encoding.segment_height, encoding.segment_width
    if encoding.compression == _LOSSLESS_JPEG:
        samples = decode_lossless_jpeg(data, most_samples=height * width)
    elif encoding.compression == _JPEG_XL:
        samples = _decode_jpeg_xl(data, encoding, wanted_shape)
    elif encoding.compression == _DEFLATE:
        inflated = imagecodecs.deflate_decode(data, out=height * encoding.row_bytes)
        samples = _unpack(bytes(inflated), encoding)
    else:
        samples = _unpack(data, encoding)
    if samples.size == wanted_shape[0] * wanted_shape[1]:  # the writer left out the padding
        width = wanted_shape[1]
    if samples.size % width or samples.size // width < wanted_shape[0]:
        raise ValueError("a strip or tile has too few pixels")
    rows = samples.reshape(-1, width)
    return rows if encoding.predictor == _NO_PREDICTOR else _undo_predictor(rows, encoding)


def _unpack(data: bytes, encoding: _Encoding) -> Array:
    if encoding.bits in (8, 16):
        return np.frombuffer(data, f"{encoding.byte_order}u{encoding.bits // 8}")
    # Other depths are packed with the highest bit first, whatever the file's byte order.
    dtype = np.uint16 if encoding.bits > 8 else np.uint8
    return imagecodecs.packints_decode(data, dtype, encoding.bits, runlen=encoding.segment_width)


def _decode_jpeg_xl(data: bytes, encoding: _Encoding, wanted_shape: tuple[int, ...]) -> Array:
    """The decoder is given its output array, so that it refuses data of any other size."""
    dtype = np.uint16 if encoding.bits > 8 else np.uint8
    whole = np.empty((encoding.segment_height, encoding.segment_width), dtype)
    try:
        return imagecodecs.jpegxl_decode(data, out=whole)
    except ValueError:  # a segment at the edge may be stored without its padding
        return imagecodecs.jpegxl_decode(data, out=np.empty(wanted_shape, dtype))


def _undo_predictor(differences: Array, encoding: _Encoding) -> Array:
    distance = _PREDICTOR_DISTANCE[encoding.predictor]
    sums = np.empty(differences.shape, np.uint16)
    for first in range(distance):
        sums[:, first::distance] = differences[:, first::distance].cumsum(axis=1, dtype=np.uint16)
    sums &= 2**encoding.bits - 1  # the differences wrap around at the bit depth
    return sums


def _undo_interleaving(stored: Array, factor: int, axis: int) -> Array:
    """With a factor of 2, the even rows are stored first and then the odd ones; columns likewise.

    That gathers each colour of a Bayer mosaic into a picture of its own, which compresses well.
    """
    length = stored.shape[axis]
    if not 1 <= factor <= length:
        raise ValueError(f"its interleave factor is {factor}")
    if factor == 1:
        return stored
    true_places = np.concatenate([np.arange(first, length, factor) for first in range(factor)])
    return stored.take(np.argsort(true_places), axis)
