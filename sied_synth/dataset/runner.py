"""Making a dataset: plan, run one job a scene on an executor, then index and report."""

import logging
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager, suppress
from pathlib import Path

from sied_synth.dataset import folder
from sied_synth.dataset.documents import DOCUMENT, RECORDS, DatasetDocument, load_record
from sied_synth.dataset.places import all_places, scene_places
from sied_synth.dataset.plan import Request, changed, make_plan
from sied_synth.dataset.reader import Dataset
from sied_synth.dataset.report import write_report
from sied_synth.dataset.splits import index_of_test_scenes
from sied_synth.dataset.summary import Outcome, describe_plan, summarise
from sied_synth.dataset.worker import Job, is_of_scene, run_job
from sied_synth.errors import InputError
from sied_synth.progress import track
from sied_synth.report.page import REPORT
from sied_synth.storage import locks
from sied_synth.storage.files import write_text
from sied_synth.threads import cores

log = logging.getLogger(__name__)


def run_request(
    request: Request,
    jobs: int | None,
    overwrite: bool,
    dry_run: bool,
    shard: tuple[int, int],
    scheduler: str | None,
) -> Outcome:
    stored = folder.stored_document(request.out)
    document = make_plan(request, None if overwrite or not stored else _pruned(stored, request))
    folder.check_free(request.out, document)
    todo = _jobs(request, document, shard, fresh=overwrite)
    outcome = Outcome(
        plan=describe_plan(document, request.profile.sensor),
        to_do=sum(len(job.places) for job in todo),
        bytes_needed=folder.bytes_needed(document, [p for job in todo for p in job.places]),
        bytes_free=folder.bytes_free(request.out),
    )
    if overwrite and stored:
        outcome.bytes_free += folder.bytes_stored(request.out, stored)
    for line in outcome.plan:
        log.info(line)
    if outcome.bytes_needed > outcome.bytes_free:
        raise InputError(
            f"The dataset needs about {outcome.bytes_needed / 1e9:.2f} GB more, and the disk of "
            f"{request.out} "
            f"has {outcome.bytes_free / 1e9:.2f} GB free. Make room, or choose another --out."
        )
    if dry_run:
        return outcome
    with _executor(jobs, scheduler) as executor, locks.writing(request.out, shard):
        _begin(request.out, document, stored, overwrite)
        outcome.failed = _run(executor, todo, request.out, document)
        with locks.gate(request.out):
            if not locks.other_writers(request.out, shard):
                folder.remove_partial_files(request.out)
            _finish(request, document, outcome)
    return outcome


def _pruned(stored: DatasetDocument, request: Request) -> DatasetDocument:
    """Without the scenes that are gone and never had a record, such as a broken file."""
    scenes = {
        key: entry
        for key, entry in stored.scenes.items()
        if key in request.scenes
        or any(load_record(request.out, place.id) for place in scene_places(stored, key))
    }
    return stored.model_copy(update={"scenes": scenes})


def _jobs(
    request: Request, document: DatasetDocument, shard: tuple[int, int], fresh: bool
) -> list[Job]:
    """This shard's scenes that have samples still to do. Refuses scenes that have changed."""
    out, todo, tested = request.out.absolute(), [], index_of_test_scenes(document)
    for key, entry in document.scenes.items():
        if entry.number % shard[1] != shard[0]:
            continue
        places, scene = list(scene_places(document, key)), request.scenes.get(key)
        records = [None if fresh else load_record(out, place.id) for place in places]
        made = [record for record in records if record and record.sample]
        stored = {record.fingerprint: record for record in records if record}
        current = {each for each, record in stored.items() if scene and is_of_scene(record, scene)}
        if any(record.fingerprint not in current for record in made):
            how = "whose files have changed" if scene else "which is no longer among the scenes"
            raise changed(request.out, f"holds samples of {key}, {how}")
        places = [
            place
            for place, record in zip(places, records, strict=True)
            if not (record and record.fingerprint in current and folder.is_done(out, place, record))
        ]
        if places and scene:
            alone = document.model_copy(update={"scenes": {key: entry}})
            standards = request.standards and request.standards.absolute()
            profile = request.profile.path and request.profile.path.absolute()
            todo.append(
                Job(
                    alone,
                    out,
                    profile,
                    standards,
                    scene.absolute(),
                    places,
                    request.decoded,
                    tested,
                )
            )
    request.decoded.keep_only({path for job in todo for path in job.scene.files})
    return sorted(todo, key=lambda job: not request.decoded.holds(job.scene))  # to free them soon


@contextmanager
def _executor(jobs: int | None, scheduler: str | None) -> Iterator[Executor]:
    if scheduler:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("--scheduler needs sied-synth's `cluster` extra.") from error
        with Client(scheduler, set_as_default=False) as client:
            yield client.get_executor(pure=False)
        return
    with ThreadPoolExecutor(jobs or cores()) as pool:
        yield pool


def _begin(
    out: Path, document: DatasetDocument, stored: DatasetDocument | None, overwrite: bool
) -> None:
    """Store the plan, unless another run has stored a different one since we looked."""
    with locks.gate(out):
        now = folder.stored_document(out)
        if now not in (stored, document):
            raise InputError(f"Another run has just changed {out}. Run the command again.")
        if overwrite and now:
            folder.delete(out, now)
        if overwrite or now != document:
            write_text(out / DOCUMENT, document.to_json(indent=2))
        (out / RECORDS).mkdir(exist_ok=True)


def _run(
    executor: Executor, todo: list[Job], out: Path, document: DatasetDocument
) -> dict[str, str]:
    """Returns why each scene that failed did."""
    if todo:
        (out / REPORT).unlink(missing_ok=True)
    futures = {executor.submit(run_job, job): job.places[0].scene_key for job in todo}
    try:
        done = track(as_completed(futures), "Generating", len(futures))
        return dict(sorted((futures[f], why) for f in done if (why := f.result())))
    except BaseException:  # Ctrl-C or a full disk: let the running jobs end, and list what is done
        wait([future for future in futures if not future.cancel()])
        with suppress(OSError), locks.gate(out):
            folder.write_index(out, document)
        raise


def _finish(request: Request, document: DatasetDocument, outcome: Outcome) -> None:
    """Rebuild the index. The last shard to end also writes the report."""
    out = request.out
    # Other shards add records meanwhile. Counted first, a complete dataset gets a complete index.
    records = folder.read_records(out, all_places(document))
    summarise(outcome, document, records, request.scenes.keys())
    folder.write_index(out, document)
    if outcome.complete and outcome.samples and not (out / REPORT).exists():
        dataset = Dataset(out, document, [], request.profile)  # the report reads the few it shows
        write_report(dataset, dataset.chart(request.standards))
