"""Finding files in folders as people keep them. Each is used, or listed with the reason why not."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sied_synth.errors import InputError
from sied_synth.frames.gain_settings import check_gain_settings
from sied_synth.frames.read import CAMERA_SUFFIXES, FRAME_SUFFIXES, count_frames
from sied_synth.frames.stacks import path_in_stack

log = logging.getLogger(__name__)

MAX_FILES = 200_000
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_MARKS_OF_OUR_OUTPUT = {"dataset.json", "profile.json"}
_NUMBER = re.compile(r"\.\d+\W*(lux|lx)?$", re.IGNORECASE)  # .05 is a standard's lux, not hidden
_NAMES_SHOWN = 5


class Unused(NamedTuple):
    path: Path
    """A file, or a folder with all that it holds."""
    reason: str
    """Worded to fit any number of files, as in "hidden"."""


@dataclass
class Listing:
    """All that lies under a folder."""

    paths: list[Path] = field(default_factory=list)
    """Sorted."""
    unused: list[Unused] = field(default_factory=list)

    def notes(self) -> list[str]:
        return describe_unused(self.unused)


def describe_unused(unused: Iterable[Unused]) -> list[str]:
    """A line for each reason, with the first few names and the count of the rest."""
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for path, reason in sorted(unused):
        by_reason[reason].append(str(path))
    return [f"Not used ({reason}): {first_few(names)}." for reason, names in by_reason.items()]


def first_few(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def list_files(folder: Path, suffixes: Collection[str]) -> Listing:
    """The files of these kinds under `folder`, without hidden ones or our own output."""
    listing = Listing()
    visited = {folder.resolve()}  # links can lead to a folder twice, or in a circle
    for parent, folders, names in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        for path in [Path(parent, name) for name in sorted(folders)]:
            if reason := _why_not_entered(path, visited):
                listing.unused.append(Unused(path, reason))
                folders.remove(path.name)
            else:
                visited.add(path.resolve())
        folders.sort()
        for path in (Path(parent, name) for name in names if name != "sensor.toml"):
            if reason := _why_not_read(path, suffixes):
                listing.unused.append(Unused(path, reason))
            else:
                listing.paths.append(path)
        _check_count(len(listing.paths), folder)
    listing.paths.sort(key=Path.as_posix)
    return listing


def list_frames(folder: Path, what: str) -> Listing:
    """At least one frame, for frames that are used together. `what` names them in an error."""
    listing = _at_least_one_frame(folder, what)
    check_gain_settings(listing.paths)
    return listing


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return list_files(folder, suffixes).paths


def find_frames(folder: Path) -> list[Path]:
    return _list_frames(folder).paths


def need_frames(folder: Path, what: str) -> list[Path]:
    """As `list_frames`, for a folder whose unused files have been named already."""
    return list_frames(folder, what).paths


def frames_in(paths: Iterable[Path]) -> list[Path]:
    """The frames of the files and folders named. What a folder holds besides is logged."""
    frames: list[Path] = []
    for path in paths:
        listing = (
            _at_least_one_frame(path, "frames") if path.is_dir() else Listing(_frames_of(path))
        )
        frames += listing.paths
        for note in listing.notes():
            log.warning(note)
    return frames


def _why_not_entered(folder: Path, visited: set[Path]) -> str | None:
    if folder.name in _SYSTEM_FOLDERS or (folder.name[0] == "." and not _NUMBER.match(folder.name)):
        return "hidden or system folder"
    if folder.resolve() in visited:
        return "folder that is also reached by another path"
    marks = (folder / name for name in _MARKS_OF_OUR_OUTPUT)
    if any(mark.is_file() and _is_our_document(mark) for mark in marks):
        return "folder that sied-synth wrote"
    return None


def _is_our_document(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"format_version"' in file.read(4096)


def _why_not_read(path: Path, suffixes: Collection[str]) -> str | None:
    if path.name[0] == ".":
        return "hidden file"
    if not path.is_file():
        return "link that leads nowhere" if path.is_symlink() else "not a regular file"
    if path.suffix.lower() not in suffixes:
        return "file of a kind that is not read here"
    return None


def _list_frames(folder: Path) -> Listing:
    """With a path for each frame of a stack."""
    files = list_files(folder, FRAME_SUFFIXES)
    raw_names = {f.with_suffix("") for f in files.paths if f.suffix.lower() in CAMERA_SUFFIXES}
    listing = Listing(unused=files.unused)
    for file in files.paths:
        if file.suffix.lower() in CAMERA_SUFFIXES or file.with_suffix("") not in raw_names:
            listing.paths += _frames_of(file)
            _check_count(len(listing.paths), folder)
        else:
            listing.unused.append(Unused(file, "export of the RAW file beside it"))
    return listing


def _at_least_one_frame(folder: Path, what: str) -> Listing:
    if not folder.exists():
        raise InputError(f"There is no folder {folder}. Put your {what} in it, or name another.")
    listing = _list_frames(folder)
    if not listing.paths:
        expected = (
            f"{folder} holds no {what}. Expected camera RAW files, or TIFF, PNG, PGM, .npy, FITS "
            "or .raw files with a sensor.toml."
        )
        raise InputError(" ".join([expected, *listing.notes()]))
    return listing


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
