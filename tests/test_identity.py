"""Files are told apart by all their bytes, and read again only when they may have changed."""

import hashlib
import os
import time

import numpy as np
import pytest

from sied_synth.errors import InputError
from sied_synth.storage import documents, hash_cache
from sied_synth.storage.identity import file_hash, remembered_sha256
from tests.mishaps import flip_byte


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("SIED_SYNTH_CACHE", str(tmp_path / "cache"))
    (path := tmp_path / "frame.bin").write_bytes(np.random.default_rng(0).bytes(3_000_000))
    return path


@pytest.fixture
def reads(monkeypatch):
    """The files that are read for their hash."""
    found, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(
        hashlib, "file_digest", lambda file, how: found.append(file) or file_digest(file, how)
    )
    return found


def let_the_clock_tick(file):
    while not hash_cache.has_settled(file.stat()):
        time.sleep(0.02)


def test_one_bit_anywhere_is_noticed_though_size_and_mtime_stay(file):
    hashes = set()
    for place in (0, 0.013, 0.5, 0.77, 1):
        let_the_clock_tick(file)
        hashes.add(file_hash(file))
        flip_byte(file, place)
    assert len(hashes | {file_hash(file)}) == 6


def test_a_later_process_does_not_read_an_unchanged_file(file, reads):
    let_the_clock_tick(file)
    first = remembered_sha256(file)
    hash_cache._load.cache_clear()
    assert remembered_sha256(file) == first == hashlib.sha256(file.read_bytes()).hexdigest()
    assert len(reads) == 1
    assert {path.name for path in file.parent.iterdir()} == {"frame.bin", "cache"}


def test_a_write_within_one_tick_of_the_clock_is_noticed(file, monkeypatch):
    status = file.stat()
    monkeypatch.setattr(time, "time_ns", lambda: status.st_ctime_ns + 1000)
    monkeypatch.setattr(hash_cache, "stamp_of", lambda _: "the-same-tick")
    before = file_hash(file)
    with file.open("r+b") as opened:
        opened.write(b"new")
    assert file_hash(file) != before


def test_a_damaged_or_unwritable_cache_costs_only_time(file, monkeypatch):
    let_the_clock_tick(file)
    right = file_hash(file)
    (stored,) = file.parent.glob("cache/hashes/*")
    stored.write_bytes(stored.read_bytes().replace(right.encode(), right[::-1].encode()) + b"\xff")
    hash_cache._load.cache_clear()
    assert file_hash(file) == right
    monkeypatch.setenv("SIED_SYNTH_CACHE", str(file / "not a folder"))
    assert file_hash(file) == right


class Note(documents.Sealed):
    format_version: int = 2
    name: str
    gain: float


def test_no_changed_bit_gives_a_sealed_document_other_values():
    note = Note(name=os.fsdecode(b"caf\xe9"), gain=0.25)
    text, refused = note.to_json().encode(), 0
    for index, bit in np.ndindex(len(text), 8):
        damaged = bytearray(text)
        damaged[index] ^= 1 << bit
        try:
            assert documents.parse(Note, bytes(damaged), "note") == note
        except InputError:
            refused += 1
    assert refused > 0.99 * 8 * len(text)
