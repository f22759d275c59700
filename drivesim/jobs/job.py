"""What a job is, and how it is carried out, wherever that happens."""

import pickle
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drivesim.errors import InputError
from drivesim.files import atomic_folder

Report = Callable[[str, float], None]  # a stage, and the share of the work that is done
Work = Callable[[Any, Path, Report], object]  # from a job's argument to files in an empty folder
Call = Callable[[bytes], Exception | None]  # hands a request to any worker, and waits for its `Worker.answer`

REPORT_S = 0.5


@dataclass(frozen=True)
class Job:
    name: str  # for messages; no two jobs of a map have the same
    argument: Any  # pickled for a worker, so what all jobs share belongs in the work, which is sent once
    key: object  # all that decides the result, other than the name and drivesim's code, as `fingerprint` takes it


class WorkerDied(Exception):
    """What a `Call` raises if there will be no answer."""


def thread_limits(threads: int) -> dict[str, str]:
    """For a worker's environment."""
    return dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"), str(threads))


def carry_out(work: Work, argument: Any, result: Path, report: Report) -> InputError | None:
    """The folder `result` appears whole or not at all."""
    try:
        if not result.exists():  # a worker may have died just after it had finished
            with atomic_folder(result) as folder:
                work(argument, folder, report)
    except InputError as error:
        return InputError(str(error))  # a subclass might not survive pickling
    return None


class Worker:
    """The far end of a `Call`. It tells its progress through a file, which reaches every machine that results do."""

    def __init__(self, pickled_work: bytes) -> None:
        self._work: Work | bytes = pickled_work

    def answer(self, request: bytes) -> Exception | None:
        last_s = -REPORT_S

        def report(stage: str, share: float) -> None:
            nonlocal last_s
            if time.monotonic() - last_s >= REPORT_S:
                last_s = time.monotonic()
                progress_file(result).write_text(f"{share} {stage}\n", "utf-8", "replace")

        try:
            work = self._work = pickle.loads(self._work) if isinstance(self._work, bytes) else self._work
            argument, result = pickle.loads(request)
            return carry_out(work, argument, result, report)
        except (InputError, OSError, MemoryError) as error:  # the command line has words for these
            return error
        except Exception:
            return RuntimeError(f"a job failed in its worker:\n{traceback.format_exc()}")


def progress_file(result: Path) -> Path:
    return result.with_name(f".{result.name}.00000000.partial")  # named so that `own_folder` clears it after a kill


def read_progress(result: Path) -> tuple[str, float] | None:
    with suppress(OSError, ValueError):
        if (line := progress_file(result).read_text("utf-8")).endswith("\n"):
            share, stage = line[:-1].split(" ", 1)
            return stage, float(share)
    return None
