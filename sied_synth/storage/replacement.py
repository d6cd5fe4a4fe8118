"""Replacing one result by another, so that a kill leaves either the old one or the new one.

The new result is made in a hidden folder inside the output folder: the stage. Once it is whole, a
journal is written, and from that moment the new result counts. Its files are then moved into place.
If the process dies meanwhile, whoever opens the folder next finishes the moves.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from sied_synth.errors import InputError
from sied_synth.storage import documents, locks
from sied_synth.storage.documents import Model
from sied_synth.storage.files import PARTIAL, all_inside, delete_files, write_text

STAGE, _JOURNAL = ".sied-new", ".sied-journal"


class _Journal(Model):
    """What becomes of the old result's files before the new ones are moved in."""

    renamed: dict[str, str] = {}
    deleted: list[str] = []


def staged_names(stage: Path) -> Iterator[str]:
    for parent, _, names in os.walk(stage):
        below = Path(parent).relative_to(stage)
        yield from ((below / name).as_posix() for name in names if not name.endswith(PARTIAL))


def replace_result(folder: Path, deleted: Iterable[str], renamed: Mapping[str, str]) -> None:
    """Put the stage's files in place of the old result's. Nothing may map or hold either open."""
    journal = _Journal(renamed=dict(renamed), deleted=sorted(deleted))
    with locks.gate(folder):
        write_text(folder / _JOURNAL, journal.to_json())
        _carry_out(folder, journal)


def finish_replacement(folder: Path) -> None:
    """Call this before reading a result. It does nothing unless a replacement is under way."""
    if not (folder / _JOURNAL).is_file():
        return
    try:
        with locks.gate(folder):
            if (folder / _JOURNAL).is_file():
                _carry_out(folder, documents.load(_Journal, folder / _JOURNAL))
    except OSError as error:
        raise InputError(
            f"{folder} was left half replaced, and that can't be finished: {error}. Close the "
            "programs that use it, make it writable, and run the command again."
        ) from error


def _carry_out(folder: Path, journal: _Journal) -> None:
    """Each step may be repeated after a kill."""
    renamed = journal.renamed
    sources, targets = all_inside(folder, renamed), all_inside(folder, renamed.values())
    for source, target in zip(sources, targets, strict=True):
        if source.exists():
            _move(source, target)
    delete_files(folder, journal.deleted)
    # New files now take old names, so the steps above must not be repeated.
    write_text(folder / _JOURNAL, _Journal().to_json())
    names = sorted(staged_names(folder / STAGE))
    for name, target in zip(names, all_inside(folder, names), strict=True):
        _move(folder / STAGE / name, target)
    shutil.rmtree(folder / STAGE, ignore_errors=True)
    (folder / _JOURNAL).unlink()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
