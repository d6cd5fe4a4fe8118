"""Finding the pixels of a DNG that stores them as plain 16-bit values, as ours do.

LibRaw takes ten times as long to unpack those as it takes to read them, and it gives no metadata
before it has unpacked something.
"""

import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import tifffile

from sied_synth.compiled import Array

FIRST_ROWS = 48


@dataclass(frozen=True)
class PlainDng:
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    start: int
    """Of the pixels, in bytes."""
    height_field: tuple[str, int]
    """The format and place of the tag's value."""

    def mosaic(self) -> Array:
        pixels = np.fromfile(self.path, self.dtype, math.prod(self.shape), offset=self.start)
        return pixels.reshape(self.shape).astype(np.uint16, copy=False)

    def copy_all_but_later_rows(self, copy: BinaryIO) -> None:
        """Every tag keeps its place, so the rows that are left out become a hole in the file."""
        row = 2 * self.shape[1]
        with self.path.open("rb") as file:
            copy.write(file.read(self.start + FIRST_ROWS * row))
            copy.seek(file.seek(self.start + (self.shape[0] - 1) * row))
            copy.write(file.read())
        copy.flush()

    def shorten(self, copy: BinaryIO) -> None:
        """Make the copy state that the first rows are the whole picture."""
        copy.seek(self.height_field[1])
        copy.write(struct.pack(self.height_field[0], FIRST_ROWS))
        copy.flush()


def as_plain_dng(path: Path) -> PlainDng | None:
    try:
        with tifffile.TiffFile(path) as tiff:
            first = tiff.pages.first
            page = next(each for each in (first, *(first.pages or ())) if not each.subfiletype)
            assert isinstance(page, tifffile.TiffPage)
            start, height = page.dataoffsets[0], page.tags["ImageLength"]
            plain = (
                first.is_dng
                and page.is_final
                and page.dtype == np.uint16
                and (page.bitspersample, page.ndim) == (16, 2)
                and page.shape[0] > FIRST_ROWS
                and start + page.nbytes <= tiff.filehandle.size
                and "MaskedAreas" not in page.tags  # LibRaw would measure black there
            )
            field = tiff.byteorder + height.dataformat[-1], height.valueoffset
            dtype = np.dtype(tiff.byteorder + "u2")
            return PlainDng(path, page.shape, dtype, start, field) if plain else None
    except Exception:  # LibRaw judges a file that tifffile can't parse
        return None
