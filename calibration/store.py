"""Writing a profile. It replaces an earlier one only when it is whole, and keeps that one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.report.page import REPORT, is_foreign_page
from sied_synth.sensor.documents import ProfileDocument
from sied_synth.sensor.profile import array_layouts
from sied_synth.sensor.versions import DOCUMENT, EARLIER, earlier_array_name, earlier_document_name
from sied_synth.storage import documents
from sied_synth.storage.documents import Model
from sied_synth.storage.files import write_text
from sied_synth.storage.identity import file_hash
from sied_synth.storage.npy import map_npy
from sied_synth.storage.output import OutputFolder

log = logging.getLogger(__name__)

STEPS = "steps.json"


def open_output(out: Path, inputs: list[Path | None]) -> OutputFolder:
    if (out / "dataset.json").exists():
        raise InputError(f"{out} is not a profile's folder. Choose another --out.")
    output = OutputFolder(out, "calibrate", inputs)
    if stored := _stored_document(out):
        output.adopt([DOCUMENT, REPORT, *(f"{name}.npy" for name in _array_hashes(out, stored))])
    if is_foreign_page(out / REPORT):
        output.disown(REPORT)
    output.check_free([DOCUMENT, REPORT, STEPS])
    return output


@contextmanager
def staging(output: OutputFolder) -> Iterator[Path]:
    """An empty folder, whose files become the profile's if the block ends without an error."""
    with output.writing():
        with output.staging() as stage:
            yield stage
        _commit(output)


def stage_array(stage: Path, name: str, array: Array) -> Array:
    """Move an array from memory to disk. That makes it a part of the profile, and of its hash."""
    np.save(stage / f"{name}.npy", array)
    return open_staged(stage, name)


def open_staged(stage: Path, name: str) -> Array:
    return np.asarray(map_npy(stage / f"{name}.npy"))


def staged_arrays(stage: Path) -> dict[str, str]:
    """What `ProfileDocument.arrays` holds."""
    return {path.stem: file_hash(path) for path in sorted(stage.glob("*.npy"))}


def stage_document(stage: Path, document: ProfileDocument, report: str, steps: Model) -> None:
    write_text(stage / STEPS, steps.to_json())
    write_text(stage / REPORT, report)
    write_text(stage / DOCUMENT, document.to_json(indent=2))


def _commit(output: OutputFolder) -> None:
    """The profile that is replaced becomes an earlier version."""
    out, new = output.path, documents.load(ProfileDocument, output.stage / DOCUMENT)
    kept = {name for name in output.names if name.startswith(f"{EARLIER}/")}
    kept = {name for name in kept if (out / name).exists()}
    old, renamed = _stored_document(out), {}
    # Nothing can have been generated without a gain, but earlier versions may share its arrays.
    if old and old.digest != new.digest and (old.isos[0].gain_dn_per_e or kept):
        old = old.model_copy(update={"arrays": _array_hashes(out, old)})
        renamed = {
            f"{name}.npy": earlier_array_name(array_hash)
            for name, array_hash in old.arrays.items()
            if new.arrays.get(name) != array_hash
        }
        write_text(output.stage / earlier_document_name(old.digest), old.to_json(indent=2))
        output.adopt([earlier_document_name(old.digest), *renamed.values()])
        log.info(
            "The earlier profile stays in %s, for the datasets that were made with it. Delete "
            "that folder when they are no longer needed.",
            out / EARLIER,
        )
    output.commit(renamed, kept)


def _stored_document(out: Path) -> ProfileDocument | None:
    with suppress(OSError, InputError):
        return documents.load(ProfileDocument, out / DOCUMENT)
    return None


def _array_hashes(out: Path, document: ProfileDocument) -> dict[str, str]:
    """Format 1 stored none, so those of its arrays are taken now."""
    if document.arrays:
        return document.arrays
    paths = (out / f"{name}.npy" for name in array_layouts(document))
    return {path.stem: file_hash(path) for path in paths if path.is_file()}
