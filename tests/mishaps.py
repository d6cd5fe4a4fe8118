"""Stand-ins for what can befall a command: a kill, and a system that guards open files."""

import os
import sys
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import pytest

_watchers = []


@cache
def _listen():
    """An audit hook can't be removed, so one serves every test."""

    def hook(event, arguments):
        if _watchers and event in ("os.rename", "os.remove", "shutil.rmtree"):
            named = arguments[:2] if event == "os.rename" else arguments[:1]
            for watcher in _watchers:
                watcher([os.fsdecode(path) for path in named])

    sys.addaudithook(hook)


@contextmanager
def _watching(watcher):
    _listen()
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def _files_in_use():
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    yield from (line.split(maxsplit=5)[-1] for line in lines)
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if link.is_file():
                yield str(link.readlink())


@contextmanager
def as_on_windows(folder):
    """Refuse to rename, replace or delete a file in `folder` that this process maps or has open."""
    if not Path("/proc/self/maps").exists():
        pytest.skip("this stand-in needs /proc")
    refused, root = [], str(folder.resolve())

    def refuse(paths):
        for path in map(os.path.realpath, paths):
            # The lock library has its own code for Windows.
            if path.startswith(root) and ".sied-lock" not in path:
                for used in _files_in_use():
                    if used == path or used.startswith(path + os.sep):
                        refused.append(used)
                        raise PermissionError(13, "The file is in use", used)

    with _watching(refuse):
        yield
    assert not refused  # also where the command ignored the error


class Killed(BaseException):
    pass


@contextmanager
def killed_after(changes):
    """Let that many renames and deletions happen. All later ones fail, so nothing is tidied up.

    A file appears only by a rename, so this leaves what a kill at that moment would. It yields a
    list, which is not empty if the kill came.
    """
    allowed, came = iter(range(changes)), []

    def count(paths):
        is_other = any(mark in paths[-1] for mark in (".sied-lock", "__pycache__"))
        if not is_other and next(allowed, None) is None:
            came.append(paths)
            raise Killed

    with suppress(Killed), _watching(count):
        yield came


def flip_byte(path, place=0.5):
    """Change one bit, at a share of the file's length, and put its size and mtime back."""
    before, data = path.stat(), bytearray(path.read_bytes())
    data[min(int(place * len(data)), len(data) - 1)] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
