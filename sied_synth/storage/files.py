"""Writing files so that a kill leaves the old one or the new one, and keeping paths in bounds."""

import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sied_synth.errors import InputError

PathArgument = str | os.PathLike[str]
PARTIAL = ".sied-partial"


@contextmanager
def atomic(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the name `path` only once it is complete.

    Until then it lies beside that path, or in `scratch`. So removing `scratch` stops its writers.
    """
    if not scratch:
        path.parent.mkdir(parents=True, exist_ok=True)
    partial = (scratch or path.parent) / f".{uuid.uuid4().hex[:16]}{PARTIAL}"
    try:
        with partial.open("wb") as file:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, *parts: bytes | memoryview, scratch: Path | None = None) -> str:
    """Write atomically, and return the SHA-256."""
    digest = hashlib.sha256()
    with atomic(path, scratch) as file:
        for part in parts:
            file.write(part)
            digest.update(part)
    return digest.hexdigest()


def write_text(path: Path, text: str, scratch: Path | None = None) -> None:
    """Write UTF-8 atomically. A file that already holds this text is left alone."""
    data = text.encode(errors="backslashreplace")
    if not (path.is_file() and path.read_bytes() == data):
        write_bytes(path, data, scratch=scratch)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def inside(folder: Path, relative: str) -> Path:
    """`folder / relative`, refused where `..`, a root or a link leads out of the folder."""
    path = folder / relative
    if "\0" in relative or folder.resolve() not in path.resolve().parents:
        raise InputError(f"{folder} names the path {relative!r}, which is outside it.")
    return path


def all_inside(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    """As `inside`, for many files that are to be written or deleted. A file may be a link."""
    checked = {folder}
    for name in names:
        path = folder / name
        if path.name == ".." or "\0" in name or path == folder:
            inside(folder, name)
        if path.parent not in checked:
            inside(folder, str(Path(name).parent))
            checked.add(path.parent)
        yield path


def delete_files(folder: Path, names: Iterable[str]) -> None:
    """And the folders below `folder` that this leaves empty."""
    emptied = set()
    for path in all_inside(folder, names):
        if not path.is_dir():
            path.unlink(missing_ok=True)
        emptied.add(path.parent)
    above = {each for path in emptied for each in (path, *path.parents) if folder in each.parents}
    for path in sorted(above, reverse=True):
        with suppress(OSError):  # it holds other files
            path.rmdir()


def relative_to(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
