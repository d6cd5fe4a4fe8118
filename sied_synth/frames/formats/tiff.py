"""Plain TIFF files, of one frame or of a stack with a frame on each page."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.fields import check_size
from sied_synth.frames.formats.arrays import check_mosaic_shape
from sied_synth.frames.formats.layout_cache import until_the_file_changes
from sied_synth.frames.formats.tiff_tags import open_tiff


@dataclass(frozen=True)
class _Layout:
    pages: tuple[int, ...]
    """The indices of the pages that are frames."""
    frames_per_page: int = 1
    """Past 4 GB, ImageJ describes only the first frame, and lets the others follow its pixels."""


def count_tiff_frames(path: Path) -> int:
    layout = _layout(path)
    return len(layout.pages) * layout.frames_per_page


def read_tiff_frame(path: Path, index: int) -> Array:
    layout = _layout(path)
    page_index, frames_before = divmod(index, layout.frames_per_page)
    with open_tiff(path) as tiff:
        page = tiff.pages.get(layout.pages[page_index]).aspage()
        check_size(page.tilewidth, page.tilelength * page.tiledepth, f"A tile of {path}")
        # tifffile would fill a missing strip or tile with zeros.
        places = (*page.dataoffsets, *page.databytecounts)
        if len(places) < 2 * math.prod(page.chunked) or not all(places):
            raise ValueError("some of its pixels are missing")
        if max(page.databytecounts) > tiff.filehandle.size:
            raise ValueError("its pixels run past its end")
        if not frames_before:
            return page.asarray()
        start = page.dataoffsets[0] + frames_before * page.nbytes
        dtype = np.dtype(page.dtype).newbyteorder(tiff.byteorder)
        return np.fromfile(path, dtype, page.size, offset=start).reshape(page.shape)


@until_the_file_changes
def _layout(path: Path) -> _Layout:
    """The frames are the pages like the largest one. Any others are thumbnails or masks."""
    with open_tiff(path) as tiff:
        pages = _pages(tiff)
        _check_last_page_is_there(tiff)
        imagej = tiff.imagej_metadata or {}
    largest = max(pages, key=lambda page: (not page.is_mask, page.imagelength * page.imagewidth))
    check_mosaic_shape(largest.shape, path)
    if imagej.get("mode") == "composite":
        raise InputError(
            f"{path} holds no mosaic: its pages are the channels of a colour picture. Save the "
            "undemosaiced data."
        )
    kind = largest.shape, largest.dtype
    frames = tuple(index for index, page in enumerate(pages) if (page.shape, page.dtype) == kind)
    if len(pages) == 1 and largest.is_final:
        return _Layout(frames, max(int(imagej.get("images", 1)), 1))
    return _Layout(frames)


def _pages(tiff: tifffile.TiffFile) -> list[tifffile.TiffPage]:
    """tifffile would follow a circle of pages without end."""
    pages: dict[int, tifffile.TiffPage] = {}
    for page in tiff.pages:
        if page.offset in pages:
            raise ValueError(f"page {len(pages)} leads back to an earlier one")
        pages[page.offset] = page.aspage()
    return list(pages.values())


def _check_last_page_is_there(tiff: tifffile.TiffFile) -> None:
    """Each page points to the next, and the last holds 0. tifffile just stops at a lost one."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise ValueError(f"it breaks off after page {len(tiff.pages)}")
