"""A map over jobs whose results are folders."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import cloudpickle

from drivesim.errors import InputError
from drivesim.jobs import cluster, local
from drivesim.jobs.fingerprints import fingerprint, source_fingerprint
from drivesim.jobs.job import REPORT_S, Call, Job, Report, Work, WorkerDied, carry_out, progress_file, read_progress
from drivesim.jobs.needs import Needs

_ATTEMPTS = 3  # at a job whose worker dies


@dataclass(frozen=True)
class Pool:
    """Where jobs run: on this computer, or on the Ray `cluster` at HOST:PORT or "auto".

    By default there are as many `workers` as cores and memory are good for. A single one here is this process itself.
    """

    workers: int | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers is {self.workers}, but must be 1 or more")
        if self.cluster is not None:
            cluster.connected(self.cluster)  # a wrong address is reported before any work

    def width(self, count: int, needs: Needs) -> int:
        """How many of `count` jobs run at once."""
        most = self.workers or (cluster.room(self.cluster, needs) if self.cluster else local.room(count, needs))
        return max(int(min(most, count)), 1)

    def map(
        self, work: Work, jobs: Sequence[Job], folder: Path, needs: Needs, progress: Report | None = None
    ) -> Generator[Path]:
        """Each job's result in order, as a folder in `folder`. One that is already there is not made again.

        `work(job.argument, empty_folder, report)` may be any function or callable object that cloudpickle takes.
        A worker gets it once, so it can carry a scene and keep what it loads.
        """
        with closing(self.attempt(work, jobs, folder, needs, progress)) as results:
            for result in results:
                if isinstance(result, InputError):
                    raise result
                yield result

    def attempt(
        self, work: Work, jobs: Sequence[Job], folder: Path, needs: Needs, progress: Report | None = None
    ) -> Generator[Path | InputError]:
        """Like `map`, but a job's InputError takes the place of its result, and the others go on."""
        folder = folder.absolute()
        results = [folder / fingerprint(source_fingerprint(), job.name, job.key) for job in jobs]
        waiting = {result: job for result, job in zip(results, jobs, strict=True) if not result.exists()}
        done, width = len(jobs) - len(waiting), self.width(len(waiting), needs)

        def report(before: int, stage: str, share: float) -> None:
            if progress:
                progress(stage, (before + share) / len(jobs))

        if not waiting or (width == 1 and not self.cluster):
            for result, job in zip(results, jobs, strict=True):
                yield carry_out(work, job.argument, result, partial(report, done)) or result
                done += result in waiting
            return
        with self._begun(work, waiting, folder, width, needs) as futures:
            told: dict[Path, tuple[str, float]] = {}
            for result in results:
                while result in futures and wait([futures[result]], REPORT_S).not_done:
                    busy = [other for other, future in futures.items() if not future.done()]
                    told = {r: now for r in islice(busy, width) if (now := read_progress(r) or told.get(r))}
                    if result in told:
                        report(len(jobs) - len(busy), told[result][0], sum(share for _, share in told.values()))
                yield (result in futures and futures[result].result()) or result

    @contextmanager
    def _begun(
        self, work: Work, jobs: Mapping[Path, Job], folder: Path, width: int, needs: Needs
    ) -> Iterator[dict[Path, Future[InputError | None]]]:
        pickled, foremen = cloudpickle.dumps(work), ThreadPoolExecutor(width)  # each waits on one worker
        workers = (
            cluster.workers(self.cluster, pickled, width, needs, folder)
            if self.cluster
            else local.workers(pickled, width)
        )
        try:
            with workers as call:
                yield {result: foremen.submit(_insist, call, job, result) for result, job in jobs.items()}
        finally:
            foremen.shutdown(cancel_futures=True)
            for result in jobs:
                progress_file(result).unlink(missing_ok=True)


def _insist(call: Call, job: Job, result: Path) -> InputError | None:
    for _ in range(_ATTEMPTS):
        with suppress(WorkerDied):
            if (error := call(cloudpickle.dumps((job.argument, result)))) is None or isinstance(error, InputError):
                return error
            raise error
    return InputError(f"{job.name}: its worker died {_ATTEMPTS} times; if memory ran out, fewer --workers need less")
