"""A dataset's folder as a whole: what is done, what may be deleted, and its index."""

import contextlib
import hashlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from sied_synth.dataset.documents import (
    DOCUMENT,
    MANIFEST,
    RECORDS,
    DatasetDocument,
    ManifestEntry,
    Record,
    load_document,
    load_record,
    record_path,
)
from sied_synth.dataset.layouts import layout_of
from sied_synth.dataset.places import Place, all_places
from sied_synth.errors import InputError
from sied_synth.report.page import REPORT
from sied_synth.storage.files import PARTIAL, atomic, inside, sha256, write_text

_RECORD_BYTES, _REPORT_BYTES = 8192, 10**6  # with room to spare


def _own_files(out: Path, document: DatasetDocument) -> Iterator[Path]:
    """Every file that this document may have led us to write. No path is read from a record."""
    names = [REPORT, MANIFEST, *layout_of(document).index_files([])]
    yield from (inside(out, name) for name in names)
    checked = {out}
    for place in all_places(document):
        for path in (record_path(out, place.id), *(out / name for name in place.files)):
            if (parent := path.parent) not in checked:
                inside(out, str(parent.relative_to(out)))
                checked.add(parent)
            yield path


def check_free(out: Path, document: DatasetDocument) -> None:
    """Refuse to write over any file that is not ours."""
    present = {path for path in _own_files(out, document) if path.exists()}
    # Read after looking: another shard stores its document before it writes anything else.
    stored = stored_document(out)
    if present := present - set(_own_files(out, stored) if stored else []):
        raise InputError(f"{min(present)} is in the way, and is not ours. Choose another --out.")


def stored_document(out: Path) -> DatasetDocument | None:
    if out.is_file():
        raise InputError(f"{out} is a file. Choose a folder for --out.")
    return load_document(out) if (out / DOCUMENT).exists() else None


def delete(out: Path, document: DatasetDocument) -> None:
    """Delete our files and no others. The document goes last, so that a kill loses no track."""
    paths = list(_own_files(out, document))
    for path in [*sorted(paths, key=lambda path: path.parent.name != RECORDS), out / DOCUMENT]:
        path.unlink(missing_ok=True)
    folders = {parent for path in paths for parent in path.parents if out in parent.parents}
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):
            folder.rmdir()


def remove_partial_files(out: Path) -> None:
    """What killed writers left. Call it only while no other writer runs."""
    for path in out.rglob(f".*{PARTIAL}"):
        if path.is_file():
            path.unlink()


def is_done(out: Path, place: Place, record: Record | None) -> bool:
    if not record or not record.sample:
        return bool(record)
    paths = (out / name for name in place.files)
    return all(path.is_file() and path.stat().st_size for path in paths)


def read_records(out: Path, places: Iterable[Place]) -> Iterator[tuple[Place, Record | None]]:
    """One at a time, since a dataset may have very many. None is a sample still to do."""
    return ((place, load_record(out, place.id)) for place in places)


def write_index(out: Path, document: DatasetDocument) -> None:
    """Rebuild the manifest, and the layout's lists, from the records."""

    def samples() -> Iterator[ManifestEntry]:
        records = read_records(out, sorted(all_places(document), key=lambda place: place.id))
        return (record.sample for _, record in records if record and record.sample)

    path, digest = out / MANIFEST, hashlib.sha256()
    with contextlib.suppress(_UnchangedError), atomic(path) as file:
        for sample in samples():
            file.write(line := sample.to_json(as_read=True).encode())
            digest.update(line)
        if path.is_file() and sha256(path) == digest.hexdigest():
            raise _UnchangedError
    for name, text in layout_of(document).index_files(samples()).items():
        write_text(out / name, text)


class _UnchangedError(Exception):
    """Leaves a file that is already right alone."""


def bytes_needed(document: DatasetDocument, places: list[Place]) -> int:
    """An upper estimate: 2 bytes a pixel for each mosaic, and as much for a reference picture."""
    camera, (width, height) = document.camera, document.settings.crop
    pixels = min(width, camera.width) * min(height, camera.height)
    scenes = (document.scenes[place.scene_key] for place in places)
    sizes = [pixels if scene.whole_pixels is None else scene.whole_pixels for scene in scenes]
    crops = {place.paths.reference: size for place, size in zip(places, sizes, strict=True)}
    picture = layout_of(document).picture_bytes_a_pixel
    text = _RECORD_BYTES * len(places) + _REPORT_BYTES * bool(places)
    lows = 2 * document.settings.frames * sum(sizes)
    return int(lows + (2 + picture) * sum(crops.values()) + text)


def bytes_free(out: Path) -> int:
    return shutil.disk_usage(next(p for p in (out, *out.absolute().parents) if p.exists())).free


def bytes_stored(out: Path, document: DatasetDocument) -> int:
    return sum(path.stat().st_size for path in set(_own_files(out, document)) if path.is_file())
