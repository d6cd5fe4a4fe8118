"""A run's folder: whether training resumes in it, and when a new run replaces an old one."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from sied_synth.errors import InputError
from sied_synth.restoration import checkpoint
from sied_synth.restoration.checkpoint import CURVES, CURVES_SUFFIX, MODEL, SENSOR, STATE, Run
from sied_synth.sensor.profile import Profile
from sied_synth.storage.output import OutputFolder

log = logging.getLogger(__name__)

Differences = Callable[[Run], list[str]]
"""What a stored run was set up with that this one is not."""


@dataclass(frozen=True)
class Start:
    """Where training writes, and what it goes on from."""

    folder: Path
    """The output folder, or its stage while it still holds a run that is to be replaced."""
    run: Run | None = None
    state: dict[str, Tensor] | None = None


def open_output(out: Path, inputs: list[Path | None]) -> OutputFolder:
    output = OutputFolder(out, "train", inputs)
    output.adopt(name for name in (MODEL, STATE, SENSOR) if checkpoint.is_ours(out / name))
    output.adopt(f"{CURVES}/{path.name}" for path in (out / CURVES).glob(f"*{CURVES_SUFFIX}"))
    output.check_free([MODEL, STATE, SENSOR])
    output.check_no_inputs([f"{CURVES}/events"])
    return output


def find_start(output: OutputFolder, differences: Differences, overwrite: bool) -> Start:
    """Only reads, so that all processes of a run come to the same answer."""
    out = output.path
    if not ((out / MODEL).exists() or (out / STATE).exists()):
        return Start(out)
    changed = []
    if not overwrite:
        stored = _stored(out)
        assert stored.run
        if not (changed := differences(stored.run)):
            return stored
    with suppress(InputError):  # a replacement that was stopped goes on
        if (staged := _stored(output.stage)).run and not differences(staged.run):
            return staged
    if overwrite:
        return Start(output.stage)
    raise InputError(
        f"{out} holds a run with other {', '.join(changed)}. Pass --overwrite to replace it, "
        "or give it as --init with another --out."
    )


def prepare(output: OutputFolder, start: Start, profile: Profile | None) -> None:
    if start.folder == output.stage:
        log.info("%s keeps its old run until the new one in %s is done.", output.path, start.folder)
    else:
        if not start.run:
            output.delete_files()  # of a run that was stopped before it saved a model
        output.list_files(output.names)
    if not (start.run and start.folder == output.stage):
        output.clear_stage()  # going on with the old run gives up its replacement
    if not start.run:
        start.folder.mkdir(exist_ok=True)
        if profile:
            checkpoint.save_sensor(start.folder, profile)


def finish(output: OutputFolder, start: Start) -> None:
    """Files are listed only once written. Until then, `open_output` knows them by their content."""
    if start.folder == output.stage:
        output.commit()
    elif not start.run or start.run.progress < 1:
        output.list_files(open_output(output.path, []).names)


def _stored(folder: Path) -> Start:
    """All of its files are read, so that damage to any is found."""
    if (folder / STATE).exists() and not (folder / MODEL).exists():
        raise InputError(f"{folder / MODEL} is missing. Pass --overwrite to train it again.")
    run = checkpoint.load(folder / MODEL, Run)[1]
    checkpoint.load_sensor(folder, run)
    if not (folder / STATE).exists():
        return Start(folder, run, {})
    state, resumed = checkpoint.load(folder / STATE, Run)
    if resumed.recipe != run.recipe:
        raise InputError(f"{folder / STATE} is of another run than {MODEL}. Delete one of them.")
    return Start(folder, resumed, state)
