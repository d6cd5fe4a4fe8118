"""Making a dataset: plan, run one job a scene, then index and report."""

import logging
from contextlib import suppress
from dataclasses import replace

from sied_synth.dataset import folder
from sied_synth.dataset.documents import DOCUMENT, RECORDS
from sied_synth.dataset.execution import Workers, start_workers
from sied_synth.dataset.plan import Request
from sied_synth.dataset.reader import Dataset
from sied_synth.dataset.report import write_report
from sied_synth.dataset.resume import Work, find_work
from sied_synth.dataset.summary import Outcome, describe_plan, summarise
from sied_synth.errors import InputError
from sied_synth.report.page import REPORT
from sied_synth.storage import locks
from sied_synth.storage.files import delete_files, write_text
from sied_synth.storage.output import OutputFolder

log = logging.getLogger(__name__)


def run_request(
    request: Request,
    output: OutputFolder,
    jobs: int | None,
    overwrite: bool,
    dry_run: bool,
    shard: locks.Shard,
    scheduler: str | None,
) -> Outcome:
    work = find_work(request, output, overwrite, shard)
    replaces = work.folder == output.stage
    names = folder.file_names(work.document)
    output.check_free(names)
    output.check_no_inputs(output.names - names)
    places = [place for job in work.jobs for place in job.places]
    outcome = Outcome(
        plan=describe_plan(work.document, request.profile.sensor),
        to_do=len(places),
        bytes_needed=folder.bytes_needed(work.document, places),
        bytes_free=folder.bytes_free(request.out),
    )
    for line in outcome.plan:
        log.info(line)
    if outcome.bytes_needed > outcome.bytes_free:
        raise InputError(
            f"The dataset needs about {outcome.bytes_needed / 1e9:.2f} GB more, and the disk of "
            f"{request.out} has {outcome.bytes_free / 1e9:.2f} GB free. "
            + "The old dataset is deleted only once the new one is whole. " * replaces
            + "Make room, or choose another --out."
        )
    if dry_run:
        return outcome
    with start_workers(jobs, scheduler) as workers, output.writing(shard):
        _begin(output, work, names)
        outcome.failed = _run(workers, output, work) if work.jobs else {}
        with locks.gate(request.out):
            _finish(request, work, outcome)
        if replaces and outcome.samples and not outcome.failed:
            output.commit()
        elif replaces:
            outcome.complete = False
            outcome.notes.append(
                f"{request.out} keeps its old dataset, because the new one in {work.folder} is "
                "not whole. Mend or remove the scenes at fault, and run the command again."
            )
    return outcome


def _begin(output: OutputFolder, work: Work, names: set[str]) -> None:
    """Store the plan, unless another run has stored a different one since we looked."""
    with locks.gate(output.path):
        replaces = work.folder == output.stage
        starts_afresh = replaces and not work.stored
        # Adding to the old dataset gives up its replacement, which would lose what is added.
        if starts_afresh or (work.jobs and not replaces):
            output.clear_stage()
        target = OutputFolder(output.stage, output.command) if replaces else output
        now = folder.stored_document(work.folder)
        if now not in (work.stored, work.document):
            raise InputError(f"Another run has just changed {output.path}. Run the command again.")
        if work.jobs or now != work.document:
            delete_files(work.folder, target.names - names)  # of scenes that never got a record
            target.list_files(names)
        if work.jobs:
            (work.folder / REPORT).unlink(missing_ok=True)
        if now != work.document:
            write_text(work.folder / DOCUMENT, work.document.to_json(indent=2))
        (work.folder / RECORDS).mkdir(exist_ok=True)


def _run(workers: Workers, output: OutputFolder, work: Work) -> dict[str, str]:
    """Jobs write through a scratch folder. Once that is gone, one that still runs can't write."""
    try:
        with output.scratch() as scratch:
            return workers.run([replace(job, scratch=scratch.absolute()) for job in work.jobs])
    except BaseException:  # Ctrl-C or a full disk: list what is done
        with suppress(OSError), locks.gate(output.path):
            folder.write_index(work.folder, work.document)
        raise


def _finish(request: Request, work: Work, outcome: Outcome) -> None:
    """Rebuild the index. The last shard to end also writes the report."""
    out, document = work.folder, work.document
    # Other shards add records meanwhile, so the index and the counts come from one reading.
    with folder.indexing(out, document) as records:
        summarise(outcome, document, records, request.scenes.keys())
    if outcome.complete and outcome.samples and not (out / REPORT).exists():
        dataset = Dataset(out, document, [], request.profile)  # the report reads the few it shows
        write_report(dataset, dataset.chart(request.standards))
