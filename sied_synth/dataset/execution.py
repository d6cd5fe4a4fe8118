"""Running a dataset's jobs, on threads or on a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager
from dataclasses import dataclass

from sied_synth.dataset.worker import Job, run_job
from sied_synth.errors import InputError
from sied_synth.progress import track
from sied_synth.threads import cores


@dataclass(frozen=True)
class Workers:
    executor: Executor
    death: tuple[type[Exception], ...] = ()
    """What a job gives when its worker has died."""

    def run(self, jobs: list[Job]) -> dict[str, str]:
        """Returns why each scene that failed did."""
        failed, suspects = self._run_together(jobs)
        # A worker that dies takes all its jobs with it. Only one that is alone can be blamed.
        for job in suspects:
            failed_alone, killers = self._run_together([job])
            failed |= failed_alone
            if killers:
                failed[job.scene_key] = (
                    f"{job.scene.long} kills the worker that reads it. It may be damaged, or need "
                    "more memory than a worker has."
                )
        return dict(sorted(failed.items()))

    def _run_together(self, jobs: list[Job]) -> tuple[dict[str, str], list[Job]]:
        """Also returns the jobs whose workers died."""
        futures, failed, suspects = {}, {}, []
        try:
            for job in jobs:
                futures[self.executor.submit(run_job, job)] = job
            for future in track(as_completed(futures), "Generating", len(futures)):
                if isinstance(future.exception(), self.death):
                    suspects.append(futures[future])
                elif why := future.result():
                    failed[futures[future].scene_key] = why
        except BaseException:  # Ctrl-C or a full disk: let the running jobs end
            wait([future for future in futures if not future.cancel()])
            raise
        return failed, suspects


@contextmanager
def start_workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    if scheduler:
        try:
            from distributed import Client, KilledWorker
        except ImportError as error:
            raise InputError("--scheduler needs sied-synth's `cluster` extra.") from error
        with Client(scheduler, set_as_default=False) as client:
            yield Workers(client.get_executor(pure=False), (KilledWorker,))
        return
    with ThreadPoolExecutor(jobs or cores()) as pool:
        yield Workers(pool)
