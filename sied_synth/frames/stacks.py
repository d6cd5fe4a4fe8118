"""Stacks: TIFF and FITS files that hold many frames.

Each frame of a stack gets a path of its own, as if it were a file beside the stack. The third
frame of `darks.tif` is `darks@0003.tif`. So it has the stack's folder and suffix, and a stem that
no other frame has, and only the code that opens files needs to know of stacks.
"""

import re
from pathlib import Path

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
FITS_SUFFIXES = frozenset({".fits", ".fit", ".fts"})
_NUMBERED_STEM = re.compile(r"(.+)@([0-9]{1,9})")
_LEAST_DIGITS = 4  # numbers of equal length sort in their order


def path_in_stack(stack: Path, number: int, frame_count: int) -> Path:
    """The path of a stack's frame. They are numbered from 1."""
    digits = max(_LEAST_DIGITS, len(str(frame_count)))
    return stack.with_stem(f"{stack.stem}@{number:0{digits}}")


def file_and_number(path: Path) -> tuple[Path, int | None]:
    """The file that holds a frame, and the frame's number if the path names one of a stack."""
    numbered = _NUMBERED_STEM.fullmatch(path.stem)
    if numbered and path.suffix.lower() in TIFF_SUFFIXES | FITS_SUFFIXES and not path.exists():
        stack = path.with_stem(numbered[1])
        if stack.is_file():
            return stack, int(numbered[2])
    return path, None
