"""A dataset's folder as a whole: which files are its own, what is done, and its index."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from sied_synth.dataset.documents import (
    DOCUMENT,
    MANIFEST,
    MANIFEST_HASH,
    DatasetDocument,
    Record,
    damaged,
    load_document,
    load_record,
    read_manifest,
    record_name,
    stored_manifest_hashes,
)
from sied_synth.dataset.layouts import layout_of
from sied_synth.dataset.places import Place, all_places
from sied_synth.errors import InputError
from sied_synth.report.page import REPORT, is_foreign_page
from sied_synth.storage.files import atomic, sha256, write_text
from sied_synth.storage.identity import remembered_sha256
from sied_synth.storage.output import OutputFolder

_RECORD_BYTES, _REPORT_BYTES = 8192, 10**6  # with room to spare

Records = Iterator[tuple[Place, Record | None]]
"""One at a time, since a dataset may have very many. None is a sample still to do."""


def open_output(out: Path, inputs: Iterable[Path | None]) -> OutputFolder:
    output = OutputFolder(out, "generate", inputs)
    with suppress(InputError) if output.names else nullcontext():  # either one can name our files
        if stored := stored_document(out):
            output.adopt(file_names(stored))
    if is_foreign_page(out / REPORT):
        output.disown(REPORT)
    return output


def file_names(document: DatasetDocument) -> set[str]:
    """Every file that this document may lead us to write. No path is read from a record."""
    names = {DOCUMENT, REPORT, MANIFEST, MANIFEST_HASH, *layout_of(document).index_files([])}
    for place in all_places(document):
        names.update([record_name(place.id), *place.files])
    return names


def stored_document(out: Path) -> DatasetDocument | None:
    return load_document(out) if (out / DOCUMENT).exists() else None


def is_done(out: Path, place: Place, record: Record) -> bool:
    """A file that is missing is made again. One that has other bytes may be the user's work."""
    if not (sample := record.sample):
        return True
    hashes = [sample.sha256.get(key) for key in place.paths._fields]
    hashes += [frame.sha256 for frame in sample.burst]
    is_whole = True
    for name, stored in zip(place.files, hashes, strict=False):
        path = out / name
        try:
            if remembered_sha256(path) != stored:
                if path.stat().st_size:  # a power cut leaves empty files
                    raise damaged(path)
                is_whole = False
        except FileNotFoundError:
            is_whole = False
    return is_whole


@contextmanager
def indexing(out: Path, document: DatasetDocument) -> Iterator[Records]:
    """Rebuild the manifest, and the layout's lists, from the records as the caller reads them."""
    path, digest = out / MANIFEST, hashlib.sha256()
    before = sha256(path) if path.is_file() else None

    def store_hashes(*hashes: str | None) -> None:
        if document.format_version > 1:
            write_text(out / MANIFEST_HASH, "".join(f"{each}\n" for each in hashes if each))

    with suppress(_UnchangedError), atomic(path) as file:

        def records() -> Records:
            for place in sorted(all_places(document), key=lambda place: place.id):
                if (record := load_record(out, place.id)) and record.sample:
                    file.write(line := record.sample.to_json(as_read=True).encode())
                    digest.update(line)
                yield place, record

        yield (unread := records())
        for _ in unread:
            pass
        if digest.hexdigest() == before:
            raise _UnchangedError
        # Until the manifest has been replaced, the one that it replaces counts as well.
        store_hashes(digest.hexdigest(), *stored_manifest_hashes(out), before)
    store_hashes(digest.hexdigest())
    for name, text in layout_of(document).index_files(read_manifest(out)).items():
        write_text(out / name, text)


def write_index(out: Path, document: DatasetDocument) -> None:
    with indexing(out, document):
        pass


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
