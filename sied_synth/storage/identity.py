"""Telling files and values apart by their content."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from sied_synth.storage import hash_cache

FileHash = Callable[[Path], str]

_METHODS: dict[str, Callable[[], Any]] = {"xxh3": xxh3_128, "sha256": hashlib.sha256}
_LEAST_REMEMBERED_BYTES = 1 << 14  # a smaller file is hashed as quickly as it is looked up
_SAMPLE_BYTES, _SAMPLES = 1 << 14, 32


def file_hash(path: Path) -> str:
    """A hash of all of a file's bytes. It is XXH3, which keeps up with any disk."""
    return _remembered(path, "xxh3")


def remembered_sha256(path: Path) -> str:
    """The hash that a manifest holds. The file is read only if it may have changed."""
    return _remembered(path, "sha256")


def remember_written(path: Path, sha256: str) -> None:
    """Spare later runs from reading a file that we have just written, in a folder that we hold."""
    status = path.stat()
    if status.st_size >= _LEAST_REMEMBERED_BYTES:
        hash_cache.remember(path, "sha256", hash_cache.stamp_of(status), sha256)


def bytes_hash(*parts: bytes | memoryview) -> str:
    """What `file_hash` gives for a file of these bytes."""
    digest = xxh3_128()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def sampled_hash(path: Path) -> str:
    """How format 1 identified a file: by its size, and 512 kB spread over it."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(start)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def is_unchanged(stored: str, identify: Callable[[FileHash], str]) -> bool:
    """Whether some files still have the identity that was stored, by this format or format 1."""
    return any(identify(hash_file) == stored for hash_file in (file_hash, sampled_hash))


def _remembered(path: Path, method: str) -> str:
    status = path.stat()
    stamp, is_large = hash_cache.stamp_of(status), status.st_size >= _LEAST_REMEMBERED_BYTES
    if is_large and (known := hash_cache.recall(path, method, stamp)):
        return known
    has_settled = hash_cache.has_settled(status)
    with path.open("rb") as file:
        digest: str = hashlib.file_digest(file, _METHODS[method]).hexdigest()
    if is_large and has_settled:
        hash_cache.remember(path, method, stamp, digest)
    return digest
