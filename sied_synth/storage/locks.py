"""One writer for a folder, or one for each of its shards. A killed writer holds nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from sied_synth.errors import InputError

GATE = ".sied-lock"
Shard = tuple[int, int]


def gate(folder: Path) -> FileLock:
    """The lock that writers wait for around their short updates of shared files.

    A thread that holds it may take it again.
    """
    return FileLock(folder.resolve() / GATE, is_singleton=True)


def other_writers(folder: Path, shard: Shard | None = None) -> list[Shard]:
    """The shards, besides `shard`, that are being written now. Call it inside the gate."""
    running = []
    for path in sorted(folder.glob(f"{GATE}-*-of-*")):
        index, _, count = path.name.split("-")[-3:]
        if (int(index), int(count)) == shard:
            continue
        try:
            with FileLock(path, timeout=0):
                pass
            path.unlink(missing_ok=True)
        except Timeout:
            running.append((int(index), int(count)))
    return running


@contextmanager
def writing(folder: Path, shard: Shard = (0, 1)) -> Iterator[None]:
    """Claim a shard of `folder`, or by default all of it."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{GATE}-{shard[0]}-of-{shard[1]}"
    claim = FileLock(path, timeout=0)
    with gate(folder):
        if any(other == shard or other[1] != shard[1] for other in other_writers(folder)):
            raise InputError(
                f"Another run is writing to {folder}. Wait for it, or choose another --out."
            )
        claim.acquire()
    try:
        yield
    finally:
        with gate(folder):
            claim.release()
            path.unlink(missing_ok=True)
