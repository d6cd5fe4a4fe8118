"""Finding the Exif tags in a camera maker's own RAW format.

Most such formats are TIFFs, which exifread reads as they are. Three keep their tags in an
embedded block, which exifread must be handed.
"""

import io
import logging
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import exifread

# exifread warns of each container that it doesn't know, and LibRaw serves those.
logging.getLogger("exifread").setLevel(logging.CRITICAL)

_RW2_MAGIC = b"IIU\0"
_RW2_JPEG_TAG = 0x2E
_RAF_MAGIC = b"FUJIFILMCCD-RAW "
_RAF_JPEG_POINTER = 84  # where the header gives the JPEG's offset
_CR3_BRAND = b"ftypcrx "
_CANON_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
# Enough for a JPEG's Exif segment, which holds at most 64 kB, or for the boxes that open a CR3.
_BLOCK_BYTES = 1 << 18


def read_maker_exif(path: Path) -> dict[str, Any]:
    """The tags under exifread's names, such as "Image Model". Empty if they can't be read."""
    tags: dict[str, Any] = {}
    with path.open("rb") as file:
        try:
            for block in _exif_blocks(file):
                tags |= exifread.process_file(block, details=False, extract_thumbnail=False)
        except Exception:  # LibRaw has read the file, and its values stand
            return tags
    return tags


def _exif_blocks(file: BinaryIO) -> Iterator[BinaryIO]:
    start = file.read(_BLOCK_BYTES)
    if start[4:].startswith(_CR3_BRAND):
        yield from _cr3_blocks(start)
    elif start.startswith(_RAF_MAGIC):
        yield _block_at(file, struct.unpack_from(">I", start, _RAF_JPEG_POINTER)[0])
    elif start.startswith(_RW2_MAGIC):
        yield _block_at(file, _rw2_jpeg_offset(start))
    else:
        file.seek(0)
        yield file


def _block_at(file: BinaryIO, offset: int) -> BinaryIO:
    file.seek(offset)
    return io.BytesIO(file.read(_BLOCK_BYTES))


def _rw2_jpeg_offset(start: bytes) -> int:
    """An RW2 is laid out as a little-endian TIFF, with a JPEG as the value of one tag."""
    (ifd,) = struct.unpack_from("<I", start, 4)
    (tag_count,) = struct.unpack_from("<H", start, ifd)
    entries = struct.iter_unpack("<HHII", start[ifd + 2 :][: 12 * tag_count])
    offset_of_tag: dict[int, int] = {tag: offset for tag, _, _, offset in entries}
    return offset_of_tag[_RW2_JPEG_TAG]


def _cr3_blocks(start: bytes) -> Iterator[BinaryIO]:
    """A CR3 is nested boxes. CMT1 is a TIFF with the camera's name, and CMT2 one with settings."""
    movie = dict(_boxes(start))[b"moov"]
    for kind, content in _boxes(movie):
        if kind == b"uuid" and content.startswith(_CANON_UUID):
            canon = dict(_boxes(content.removeprefix(_CANON_UUID)))
            yield from (io.BytesIO(canon[name]) for name in (b"CMT1", b"CMT2"))


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each box's kind and content. A box starts with its size and its kind, four bytes each."""
    place = 0
    while place + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, place)
        if size < 8:  # sizes 0 and 1 mark the huge box of pixels, which comes last
            return
        yield kind, data[place + 8 : place + size]
        place += size
