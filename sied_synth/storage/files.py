"""Writing files so that a kill leaves the old one or the new one, and telling files apart."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sied_synth.errors import InputError

PathArgument = str | os.PathLike[str]
PARTIAL = ".sied-partial"
_CHUNK, _CHUNKS = 1 << 14, 32


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, *parts: bytes | memoryview) -> str:
    """Write atomically, and return the SHA-256."""
    digest = hashlib.sha256()
    with atomic(path) as file:
        for part in parts:
            file.write(part)
            digest.update(part)
    return digest.hexdigest()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 atomically. A file that already holds this text is left alone."""
    data = text.encode(errors="backslashreplace")
    if not (path.is_file() and path.read_bytes() == data):
        write_bytes(path, data)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(path: Path) -> str:
    """A hash of the size and of 512 kB spread over the file: two captures differ everywhere."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(_CHUNK, size // _CHUNKS)):
            file.seek(start)
            digest.update(file.read(_CHUNK))
    return digest.hexdigest()


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def inside(folder: Path, relative: str) -> Path:
    """`folder / relative`, refused where `..`, a root or a link leads out of the folder."""
    path = folder / relative
    if "\0" in relative or folder.resolve() not in path.resolve().parents:
        raise InputError(f"{folder} names the path {relative!r}, which is outside it.")
    return path


def relative_to(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
