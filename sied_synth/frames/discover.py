"""Finding frames in folders as people keep them."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from sied_synth.errors import InputError
from sied_synth.frames.gain_settings import check_gain_settings
from sied_synth.frames.read import CAMERA_SUFFIXES, FRAME_SUFFIXES, count_frames
from sied_synth.frames.stacks import path_in_stack

MAX_FILES = 200_000
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_MARKS_OF_OUR_OUTPUT = {"dataset.json", "profile.json"}


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files of these kinds under `folder`, sorted, without hidden ones or our own output."""
    found: list[Path] = []
    visited = set()  # links can lead to a folder twice, or in a circle
    for parent, folders, names in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        here = Path(parent)
        is_our_output = here != folder and _MARKS_OF_OUR_OUTPUT.intersection(names)
        if is_our_output or here.resolve() in visited:
            folders.clear()
            continue
        visited.add(here.resolve())
        folders[:] = sorted(n for n in folders if n[0] != "." and n not in _SYSTEM_FOLDERS)
        paths = (here / name for name in names if name[0] != ".")
        found += (path for path in paths if path.suffix.lower() in suffixes)
        _check_count(len(found), folder)
    return sorted(found, key=Path.as_posix)


def find_frames(folder: Path) -> list[Path]:
    """The frames under `folder`, with a path for each frame of a stack.

    A TIFF or PNG named like a RAW file beside it is an export, and is ignored.
    """
    files = find_files(folder, FRAME_SUFFIXES)
    raw_names = {file.with_suffix("") for file in files if file.suffix.lower() in CAMERA_SUFFIXES}
    frames: list[Path] = []
    for file in files:
        if file.suffix.lower() in CAMERA_SUFFIXES or file.with_suffix("") not in raw_names:
            frames += _frames_of(file)
            _check_count(len(frames), folder)
    return frames


def need_frames(folder: Path, what: str) -> list[Path]:
    """As `find_frames`, for frames that are used together. `what` names them in an error."""
    frames = _at_least_one_frame(folder, what)
    check_gain_settings(frames)
    return frames


def frames_in(paths: Iterable[Path]) -> list[Path]:
    """The frames of the files and folders named."""
    frames: list[Path] = []
    for path in paths:
        frames += _at_least_one_frame(path, "frames") if path.is_dir() else _frames_of(path)
    return frames


def _at_least_one_frame(folder: Path, what: str) -> list[Path]:
    frames = find_frames(folder)
    if not frames:
        raise InputError(
            f"{folder} holds no {what}. Expected camera RAW files, or TIFF, PNG, PGM, .npy, FITS "
            "or .raw files with a sensor.toml."
        )
    return frames


def _frames_of(file: Path) -> list[Path]:
    try:
        count = count_frames(file)
    except InputError:  # whoever reads the file reports it, and may carry on without it
        return [file]
    if count == 1:
        return [file]
    _check_count(count, file)
    frames = [path_in_stack(file, number, count) for number in range(1, count + 1)]
    for path in frames:
        if path.exists():
            raise InputError(f"{path} has the name of a frame of the stack {file}. Rename one.")
    return frames


def _check_count(count: int, place: Path) -> None:
    if count > MAX_FILES:
        raise InputError(f"{place} holds over {MAX_FILES:,} frames, the limit. Split it.")


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"The folder {error.filename} can't be read: {error.strerror}.")
