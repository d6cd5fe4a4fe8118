"""Reading and encoding 8-bit sRGB pictures."""

import struct
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from isal import isal_zlib

from sied_synth.compiled import Array
from sied_synth.errors import InputError

THUMBNAIL_WIDTH = 420
PICTURE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp"})
_STRIP_ROWS = 48
_RGB = _LESS_THE_ROW_ABOVE = 2  # PNG's colour type and filter


def read_picture(path: Path) -> Array:
    """(H, W, 3) uint8 RGB, upright."""
    try:
        picture = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except (OSError, cv2.error) as error:
        raise InputError(f"{path} is missing, empty, unreadable or too large.") from error
    if picture is None:
        raise InputError(f"{path} is not a picture, or is truncated or corrupt.")
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)


def encode_png(picture: Array) -> bytes:
    """From (H, W, 3) uint8. ISA-L deflates four times as fast as OpenCV, into 7% more bytes."""
    rows = picture.reshape(len(picture), -1)
    header = struct.pack(">IIBBBBB", picture.shape[1], len(picture), 8, _RGB, 0, 0, 0)
    parts = [b"\x89PNG\r\n\x1a\n"]
    chunks = [(b"IHDR", header), *((b"IDAT", part) for part in _deflated(rows)), (b"IEND", b"")]
    for kind, data in chunks:
        check = isal_zlib.crc32(data, isal_zlib.crc32(kind))
        parts += len(data).to_bytes(4), kind, data, check.to_bytes(4)
    return b"".join(parts)


def _deflated(rows: Array) -> Iterator[bytes]:
    """In strips, which stay in the processor's cache."""
    deflater, above = isal_zlib.compressobj(), np.zeros_like(rows[0])
    for top in range(0, len(rows), _STRIP_ROWS):
        strip = rows[top : top + _STRIP_ROWS]
        filtered = np.empty((len(strip), 1 + strip.shape[1]), np.uint8)
        filtered[:, 0], filtered[0, 1:] = _LESS_THE_ROW_ABOVE, strip[0] - above
        np.subtract(strip[1:], strip[:-1], out=filtered[1:, 1:])
        above = strip[-1]
        yield deflater.compress(filtered.data)
    yield deflater.flush()


def encode_jpeg(picture: Array, quality: int = 100) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality]
    return cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def thumbnail(picture: Array) -> bytes:
    """A JPEG for a report."""
    size = THUMBNAIL_WIDTH, max(1, THUMBNAIL_WIDTH * len(picture) // picture.shape[1])
    return encode_jpeg(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), 85)
