"""Writing a profile, so that a failed or killed run leaves the earlier one as it was."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.report.page import REPORT
from sied_synth.sensor.calibrated import IsoArrays
from sied_synth.sensor.documents import ProfileDocument
from sied_synth.sensor.profile import DARK_CURRENT, DOCUMENT, array_name
from sied_synth.storage import documents, locks
from sied_synth.storage.files import PARTIAL, write_text


def is_finished(out: Path, digest: Callable[[str], str], overwrite: bool) -> bool:
    """Whether `out` is the profile of these inputs. Refuses to go on where that would lose work."""
    if out.is_file() or (out / "dataset.json").exists():
        raise InputError(f"{out} is not a profile's folder. Choose another --out.")
    if not (out / DOCUMENT).exists():
        if (out / REPORT).exists():
            raise InputError(f"{out} holds a {REPORT} that is no profile's. Choose another --out.")
        return False
    if overwrite:
        return False
    earlier = documents.load(ProfileDocument, out / DOCUMENT)
    changed = [kind for kind, stored in earlier.inputs.items() if digest(kind) != stored]
    fills_in_gain = earlier.isos[0].gain_dn_per_e is None and "darkframes" not in changed
    if changed and not fills_in_gain:
        raise InputError(
            f"{out} holds a profile from other {' and '.join(changed)}. Pass --overwrite to "
            "replace it, or choose another --out."
        )
    return not changed


@contextmanager
def staging(out: Path) -> Iterator[Path]:
    stage, is_new = out / PARTIAL, not out.exists()
    try:
        with locks.writing(out):
            shutil.rmtree(stage, ignore_errors=True)
            stage.mkdir()
            try:
                yield stage
            finally:
                shutil.rmtree(stage, ignore_errors=True)
    finally:
        if is_new and {path.name for path in out.glob("*")} <= {locks.GATE}:
            shutil.rmtree(out, ignore_errors=True)


def stage_array(stage: Path, name: str, array: Array) -> Array:
    """Move an array from memory to disk."""
    np.save(path := stage / f"{name}.npy", array)
    return np.asarray(np.load(path, mmap_mode="r"))


def commit(stage: Path, out: Path, document: ProfileDocument, report: str) -> None:
    write_text(stage / REPORT, report)
    write_text(stage / DOCUMENT, document.to_json(indent=2))
    # With the document gone first and back last, old and new files never pass for one profile.
    for name in (REPORT, DOCUMENT, f"{DARK_CURRENT}.npy"):
        (out / name).unlink(missing_ok=True)
    for path in out.glob("iso*.npy"):
        iso = path.name[3:].partition("-")[0]
        if iso.isdecimal() and path.stem in (
            array_name(int(iso), f.name) for f in fields(IsoArrays)
        ):
            path.unlink()
    for path in [*stage.glob("*.npy"), stage / DOCUMENT, stage / REPORT]:
        path.replace(out / path.name)
