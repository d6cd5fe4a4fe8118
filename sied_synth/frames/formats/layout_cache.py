"""Remembering what a stack holds, so that reading each of its frames doesn't list them all."""

from collections.abc import Callable
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_FILES_REMEMBERED = 256  # a stack's frames are read one after another, so a few would do


def until_the_file_changes(examine: Callable[[Path], T]) -> Callable[[Path], T]:
    """Cache a function of a file."""

    @lru_cache(_FILES_REMEMBERED)
    def examine_version(path: Path, version: tuple[int, ...]) -> T:
        return examine(path)

    @wraps(examine)
    def cached(path: Path) -> T:
        status = path.stat()
        version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
        return examine_version(path, version)

    return cached
