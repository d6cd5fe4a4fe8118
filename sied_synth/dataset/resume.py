"""What a run still has to do, and where: in the output folder, or in its stage."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sied_synth.dataset import folder
from sied_synth.dataset.documents import DOCUMENT, DatasetDocument, load_record
from sied_synth.dataset.places import scene_places
from sied_synth.dataset.plan import Request, changed, make_plan
from sied_synth.dataset.splits import index_of_test_scenes
from sied_synth.dataset.worker import Job, is_of_scene
from sied_synth.errors import InputError
from sied_synth.frames.sidecar import FolderSidecars
from sied_synth.sensor.versions import earlier_document_name
from sied_synth.storage.locks import Shard
from sied_synth.storage.output import OutputFolder


@dataclass(frozen=True)
class Work:
    folder: Path
    """The output folder, or its stage while it still holds a dataset that is to be replaced."""
    stored: DatasetDocument | None
    """What that folder holds and the run goes on from. None to start afresh."""
    document: DatasetDocument
    jobs: list[Job]


def find_work(request: Request, output: OutputFolder, overwrite: bool, shard: Shard) -> Work:
    """Writes nothing. Refuses to go on from a dataset of other settings or inputs."""
    out, stage = output.path, output.stage
    if not any((out / name).exists() for name in output.names):
        return _afresh(request, out, make_plan(request, None), shard)
    if overwrite:
        document = make_plan(request, None)
        with suppress(InputError):  # a replacement that was stopped goes on
            if folder.stored_document(stage) == document:
                return Work(stage, document, document, _jobs(request, stage, document, shard))
        return _afresh(request, stage, document, shard)
    try:
        return _going_on(request, out, shard)
    except InputError:
        if shard == (0, 1):
            with suppress(InputError):
                return _going_on(request, stage, shard)
        raise


def _afresh(request: Request, target: Path, document: DatasetDocument, shard: Shard) -> Work:
    return Work(target, None, document, _jobs(request, target, document, shard, fresh=True))


def _going_on(request: Request, target: Path, shard: Shard) -> Work:
    if not (stored := folder.stored_document(target)):
        raise changed(target, f"has lost its {DOCUMENT}")
    if request.profile.path and stored.profile.hash != request.profile.digest:
        earlier = request.profile.path / earlier_document_name(stored.profile.hash)
        if earlier.is_file():
            how = f"was made with another profile. To go on with that one, give --profile {earlier}"
            raise changed(target, how)
    document = make_plan(request, _pruned(stored, request, target))
    return Work(target, stored, document, _jobs(request, target, document, shard))


def _pruned(stored: DatasetDocument, request: Request, target: Path) -> DatasetDocument:
    """Without the scenes that are gone and never had a record, such as a broken file."""
    scenes = {
        key: entry
        for key, entry in stored.scenes.items()
        if key in request.scenes
        or any(load_record(target, place.id) for place in scene_places(stored, key))
    }
    return stored.model_copy(update={"scenes": scenes})


def _jobs(
    request: Request, target: Path, document: DatasetDocument, shard: Shard, fresh: bool = False
) -> list[Job]:
    """This shard's scenes that have samples still to do. Refuses scenes that have changed."""
    out, todo, tested = target.absolute(), [], index_of_test_scenes(document)
    sidecars = FolderSidecars()
    for key, entry in document.scenes.items():
        if entry.number % shard[1] != shard[0]:
            continue
        places, scene = list(scene_places(document, key)), request.scenes.get(key)
        records = [None if fresh else load_record(out, place.id) for place in places]
        stored = {record.fingerprint: record for record in records if record}
        current = {each for each, r in stored.items() if scene and is_of_scene(r, scene, sidecars)}
        if any(r and r.sample and r.fingerprint not in current for r in records):
            how = "whose files have changed" if scene else "which is no longer among the scenes"
            raise changed(target, f"holds samples of {key}, {how}")
        places = [
            place
            for place, record in zip(places, records, strict=True)
            if not (
                record and record.fingerprint in current and folder.is_done(target, place, record)
            )
        ]
        if places and scene:
            alone = document.model_copy(update={"scenes": {key: entry}})
            standards = request.standards and request.standards.absolute()
            profile = request.profile.path and request.profile.path.absolute()
            scene, decoded = scene.absolute(), request.decoded
            todo.append(Job(alone, out, profile, standards, scene, places, decoded, tested))
    request.decoded.keep_only({path for job in todo for path in job.scene.files})
    return sorted(todo, key=lambda job: not request.decoded.holds(job.scene))  # to free them soon
