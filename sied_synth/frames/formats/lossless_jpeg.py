"""Decoding one tile of lossless JPEG (ITU T.81, annex H), the usual compression in a DNG."""

import struct

import imagecodecs

from sied_synth.compiled import Array
from sied_synth.frames.formats.failures import UnsupportedError

_START_OF_IMAGE, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
_LOSSLESS_FRAME, _LOSSY_FRAMES = 0xFFC3, (0xFFC0, 0xFFC1, 0xFFC2)


def decode_lossless_jpeg(data: bytes, most_samples: int) -> Array:
    """The samples in stored order, as one long row.

    The JPEG's own shape means nothing. Adobe stores a tile as two components of half its width,
    and others join two rows into one, both so that a pixel is predicted from its own colour.
    """
    bits, sample_count = _frame_header(data)
    if sample_count > most_samples:
        raise ValueError(f"a tile of {most_samples} pixels holds a JPEG of {sample_count}")
    end = data.rfind(_END_OF_IMAGE)
    if end < 0:
        raise ValueError("a JPEG tile has no end")
    samples: Array = imagecodecs.jpeg_decode(data)
    # When the data runs out, libjpeg silently fills the remaining rows with mid-grey. A picture
    # can end in such a row too, but then more data after its end would change nothing.
    if (samples[-1] == 2 ** (bits - 1)).all():
        lengthened = data[:end] + bytes(samples[-1].size * 4) + _END_OF_IMAGE  # 4 bytes a sample
        if (imagecodecs.jpeg_decode(lengthened) != samples).any():
            raise ValueError("a JPEG tile ends early")
    return samples.ravel()


def _frame_header(data: bytes) -> tuple[int, int]:
    """The bits of a sample, and the number of samples."""
    if not data.startswith(_START_OF_IMAGE):
        raise ValueError("a tile is not the JPEG that it should be")
    place = len(_START_OF_IMAGE)
    while True:  # each segment is a marker and a length; struct raises at the end of the data
        marker, length = struct.unpack_from(">HH", data, place)
        if marker == _LOSSLESS_FRAME:
            bits, height, width, components = struct.unpack_from(">BHHB", data, place + 4)
            return bits, height * width * components
        if marker in _LOSSY_FRAMES:
            raise UnsupportedError("its pixels are lossy JPEG")
        place += 2 + length
