"""Remembering each step of a calibration, so that a profile can grow without repeating them.

A step's key is a hash of all that it reads. Where the stored profile has a step of that key, its
result, arrays and findings are taken over. So the outcome is that of a run from scratch.
"""

import json
import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import numpy as np
from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from sied_synth.calibration import store
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.read import frame_fingerprint
from sied_synth.sensor.documents import ProfileDocument
from sied_synth.storage import documents
from sied_synth.storage.documents import FORMAT_VERSION, Model, Sealed
from sied_synth.storage.files import digest_of
from sied_synth.storage.identity import file_hash

log = logging.getLogger(__name__)

T = TypeVar("T")
SmallArray = Annotated[Array, PlainValidator(np.array), PlainSerializer(np.ndarray.tolist)]
"""In a step's result, which stores it as JSON."""


class StoredStep(Model):
    result: Any
    arrays: dict[str, str]
    """The hash of each array that it made, by name."""
    left_out: list[tuple[int, str]]
    """Each frame's place among the step's, and the reason."""
    notes: list[str]


class StepsDocument(Sealed):
    """What `steps.json` holds. Only `calibrate` reads it."""

    format_version: int = FORMAT_VERSION
    frames: dict[str, list[str]]
    """The fingerprint of each frame, by kind."""
    context: str
    """A hash of what else the profile tells of: the files' names, and the scenes looked at."""
    steps: dict[str, StoredStep]


def load_steps(out: Path, profile: ProfileDocument) -> StepsDocument | None:
    """None where they are missing, damaged or another profile's, and all must be measured again."""
    with suppress(OSError, InputError):
        stored = documents.load(StepsDocument, out / store.STEPS)
        digests = {kind: digest_of(each) for kind, each in stored.frames.items()}
        return stored if digests == profile.inputs else None
    return None


@dataclass(frozen=True)
class Done(Generic[T]):
    key: str
    """For the steps that depend on this one."""
    result: T
    arrays: dict[str, Array]
    """Mapped from the stage."""


class Steps:
    """Runs steps into the folder `stage`, or takes them over from the profile in `out`."""

    def __init__(
        self, stage: Path, findings: Findings, out: Path, earlier: StepsDocument | None
    ) -> None:
        self.done: dict[str, StoredStep] = {}
        self._stage, self._findings, self._out = stage, findings, out
        self._earlier = earlier.steps if earlier else {}
        self._release = version("sied-synth")

    def run(
        self,
        what: str,
        frames: Sequence[Survey],
        depends_on: object,
        result_type: type[T],
        measure: Callable[[], tuple[T, Mapping[str, Array]]],
    ) -> Done[T]:
        """`measure` gives a result and named arrays, from `frames` and `depends_on` alone."""
        names = [each.frame.name for each in frames]
        identities = [(self._findings.portable(n), frame_fingerprint(Path(n))) for n in names]
        key = digest_of(self._release, what, identities, depends_on)
        adapter, step = TypeAdapter(result_type), self._earlier.get(key)
        if step and self._has_arrays(step):
            log.info("Nothing that was added affects %s, so that measurement is kept.", what)
            self._take_over(step, names)
        else:
            step = self._measure(measure, adapter, names)
        self.done[key] = step
        arrays = {name: store.open_staged(self._stage, name) for name in step.arrays}
        return Done(key, adapter.validate_python(step.result), arrays)

    def _has_arrays(self, step: StoredStep) -> bool:
        paths = {self._out / f"{name}.npy": stored for name, stored in step.arrays.items()}
        return all(path.is_file() and file_hash(path) == stored for path, stored in paths.items())

    def _take_over(self, step: StoredStep, names: list[str]) -> None:
        for name in step.arrays:
            shutil.copyfile(self._out / f"{name}.npy", self._stage / f"{name}.npy")
        for index, reason in step.left_out:
            self._findings.leave_out(names[index], reason)
        for note in step.notes:
            self._findings.note(note)

    def _measure(
        self,
        measure: Callable[[], tuple[T, Mapping[str, Array]]],
        adapter: TypeAdapter[T],
        names: list[str],
    ) -> StoredStep:
        findings = self._findings
        left_out_before, notes_before = len(findings.left_out), len(findings.notes)
        result, arrays = measure()
        for name, array in arrays.items():
            store.stage_array(self._stage, name, array)
        places = {findings.portable(name): index for index, name in enumerate(names)}
        return StoredStep(
            result=json.loads(json.dumps(adapter.dump_python(result))),
            arrays={name: file_hash(self._stage / f"{name}.npy") for name in arrays},
            left_out=[(places[e.file], e.reason) for e in findings.left_out[left_out_before:]],
            notes=findings.notes[notes_before:],
        )
