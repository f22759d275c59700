"""A map over jobs whose results are folders."""

from collections.abc import Generator, Sequence
from concurrent.futures import wait
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from drivesim.errors import InputError
from drivesim.jobs.fingerprints import fingerprint, source_fingerprint
from drivesim.jobs.job import REPORT_S, Job, Needs, Report, Submit, Work, carry_out, progress_file, read_progress

_LEAST_WORK_S = 8.0  # for which a worker is started; that takes about two
_CONTAINER = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Pool:
    """By default, as many workers as this computer's cores and memory are good for. One worker is this process."""

    workers: int | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers is {self.workers}, but must be 1 or more")

    def width(self, count: int, needs: Needs) -> int:
        """How many of `count` jobs run at once."""
        most = self.workers or min(
            _cores() // needs.cores, _free_bytes() // needs.memory_bytes, count * needs.seconds // _LEAST_WORK_S
        )
        return max(min(int(most), count), 1)

    def map(
        self, work: Work, jobs: Sequence[Job], folder: Path, needs: Needs, progress: Report | None = None
    ) -> Generator[Path, None, None]:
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
    ) -> Generator[Path | InputError, None, None]:
        """Like `map`, but a job's InputError takes the place of its result, and the others go on."""
        results = [folder.absolute() / fingerprint(source_fingerprint(), job.name, job.key) for job in jobs]
        waiting = {result: job for result, job in zip(results, jobs, strict=True) if not result.exists()}
        done = len(jobs) - len(waiting)

        def report(before: float, stage: str, share: float) -> None:
            if progress:
                progress(stage, (before + share) / len(jobs))

        if (width := self.width(len(waiting), needs)) == 1:
            for result, job in zip(results, jobs, strict=True):
                yield carry_out(work, job.argument, result, partial(report, done)) or result
                done += result in waiting
            return
        try:
            with self._workers(work, width) as submit:
                futures = {result: submit(job, result) for result, job in waiting.items()}
                told: dict[Path, tuple[str, float]] = {}
                for result in results:
                    while result in futures and wait([futures[result]], REPORT_S).not_done:
                        busy = [other for other, future in futures.items() if not future.done()]
                        told = {r: now for r in busy[: 2 * width] if (now := read_progress(r) or told.get(r))}
                        if result in told:
                            report(len(jobs) - len(busy), told[result][0], sum(share for _, share in told.values()))
                    yield (result in futures and futures[result].result()) or result
        finally:
            for result in waiting:
                progress_file(result).unlink(missing_ok=True)

    def _workers(self, work: Work, width: int) -> AbstractContextManager[Submit]:
        from drivesim.jobs.local import local_workers

        return local_workers(work, width, max(_cores() // width, 1))


def _cores() -> int:
    from drivesim.compute.threads import THREADS

    return THREADS


def _free_bytes() -> int:
    import psutil

    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # no container, or one without a limit
        used = dict(line.split() for line in (_CONTAINER / "memory.stat").read_text().splitlines())["anon"]
        free = min(free, int((_CONTAINER / "memory.max").read_text()) - int(used))
    return int(free)
