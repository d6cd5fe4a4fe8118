"""Finding frames in folders as people keep them."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from sied_synth.errors import InputError
from sied_synth.frames.read import CAMERA_SUFFIXES, FRAME_SUFFIXES

MAX_FILES = 200_000
_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files of these kinds under `folder`, sorted, without hidden ones or our own output."""
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        here = Path(parent)
        ours = here != folder and {"dataset.json", "profile.json"} & set(names)
        if ours or here.resolve() in visited:
            folders.clear()
            continue
        visited.add(here.resolve())
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _LITTER)
        paths = (here / name for name in names if name[0] != ".")
        found += (path for path in paths if path.suffix.lower() in suffixes)
        if len(found) > MAX_FILES:
            raise InputError(f"{folder} holds over {MAX_FILES:,} frames, the limit. Split it.")
    return sorted(found, key=Path.as_posix)


def find_frames(folder: Path) -> list[Path]:
    """As `find_files`. A TIFF or PNG named like a RAW file beside it is an export, and ignored."""
    paths = find_files(folder, FRAME_SUFFIXES)
    raw = {path.with_suffix("") for path in paths if path.suffix.lower() in CAMERA_SUFFIXES}
    return [p for p in paths if p.suffix.lower() in CAMERA_SUFFIXES or p.with_suffix("") not in raw]


def need_frames(folder: Path, what: str) -> list[Path]:
    paths = find_frames(folder)
    if not paths:
        raise InputError(
            f"{folder} holds no {what}. Expected camera RAW files, or TIFF, PNG, PGM, .npy, FITS "
            "or .raw files with a sensor.toml."
        )
    return paths


def frames_in(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the frames in the folders named."""
    return [f for path in paths for f in (need_frames(path, "frames") if path.is_dir() else [path])]


def _refuse(error: OSError) -> None:
    raise InputError(f"The folder {error.filename} can't be read: {error.strerror}.")
