"""The hashes of files that have been read before, so that a rerun need not read them again.

They are kept in the user's cache folder: inputs may be read-only, and a dataset must have the same
bytes wherever it is made. Each folder of files has one text file there, with a line for each hash.
Processes only append to it, so they need no lock, and a line that is lost costs only time.
"""

import os
import threading
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from platformdirs import user_cache_path
from xxhash import xxh3_64_hexdigest

# A file's clock moves in ticks, and a second write within one tick leaves its times as they were.
_TICK_NS = 50_000_000  # Linux ticks in at most 10 ms, and Windows in 16 ms
_WHOLE_SECOND_TICK_NS = 2_100_000_000  # FAT ticks in 2 s
_LINES_A_FILE = 4  # with more than this, most lines are out of date and worth dropping

_loading = threading.Lock()


def stamp_of(status: os.stat_result) -> str:
    """Changes whenever the file is written or replaced. A program can set mtime, but not ctime."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def has_settled(status: os.stat_result) -> bool:
    """Whether the file is old enough that any further write must change its stamp."""
    tick_ns = _TICK_NS if status.st_mtime_ns % 10**9 else _WHOLE_SECOND_TICK_NS
    now_ns = time.time_ns()
    # A camera with a wrong clock gives an mtime in the future, which a write would change too.
    return now_ns - status.st_ctime_ns > tick_ns and abs(now_ns - status.st_mtime_ns) > tick_ns


def recall(path: Path, method: str, stamp: str) -> str | None:
    stored_stamp, digest = _entries(_cache_file(path)).get(_key(path, method), ("", None))
    return digest if stored_stamp == stamp else None


def remember(path: Path, method: str, stamp: str, digest: str) -> None:
    file, key = _cache_file(path), _key(path, method)
    _entries(file)[key] = stamp, digest
    with suppress(OSError):  # without a cache, the next run reads the file again
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        with Path(file).open("ab") as lines:
            lines.write(_line(key, stamp, digest))


def _cache_file(path: Path) -> str:
    folder = os.environ.get("SIED_SYNTH_CACHE") or _usual_folder()
    return f"{folder}/hashes/{xxh3_64_hexdigest(os.fsencode(path.absolute().parent))}"


@lru_cache
def _usual_folder() -> Path:
    return user_cache_path("sied-synth", appauthor=False)


def _key(path: Path, method: str) -> str:
    return f"{method}:{xxh3_64_hexdigest(os.fsencode(path.name))}"


def _line(key: str, stamp: str, digest: str) -> bytes:
    """It ends in its own checksum, since appends from two machines can cut into each other."""
    fields = f"{key} {stamp} {digest}".encode()
    return b"%s %s\n" % (fields, xxh3_64_hexdigest(fields).encode())


def _entries(file: str) -> dict[str, tuple[str, str]]:
    with _loading:
        return _load(file)


@lru_cache(maxsize=4096)
def _load(file: str) -> dict[str, tuple[str, str]]:
    entries = {}
    with suppress(OSError):
        lines = Path(file).read_bytes().splitlines()
        for fields, _, checksum in (line.rpartition(b" ") for line in lines):
            if checksum == xxh3_64_hexdigest(fields).encode():
                key, stamp, digest = fields.decode().split()
                entries[key] = stamp, digest
        if len(lines) > _LINES_A_FILE * len(entries):
            Path(file).write_bytes(b"".join(_line(key, *each) for key, each in entries.items()))
    return entries
