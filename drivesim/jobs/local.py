"""Workers on this computer.

They are new interpreters that never import the caller's script, which therefore needs no `__main__` guard. They leave
as soon as their input ends, so none outlives a caller that is killed.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import cloudpickle

from drivesim.errors import InputError
from drivesim.jobs.job import ATTEMPTS, Job, Submit, Work, carry_out_apart, lost, thread_limits

# Ctrl-C is for the caller to answer.
_START = "import signal; signal.signal(signal.SIGINT, lambda *_: 0); from drivesim.jobs.local import serve; serve()"


@contextmanager
def local_workers(work: Work, count: int, threads: int) -> Iterator[Submit]:
    shared, own, closing = cloudpickle.dumps(work), threading.local(), threading.Lock()
    environment = os.environ | thread_limits(threads) | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    started: list[subprocess.Popen[bytes]] | None = []

    def start() -> None:
        with closing:
            if started is None:
                raise EOFError
            command = [sys.executable, "-P", "-c", _START]
            own.worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
            started.append(own.worker)
        _send(own.worker.stdin, shared)

    def run(job: Job, result: Path) -> InputError | None:
        for _ in range(ATTEMPTS):
            try:
                if not getattr(own, "worker", None):
                    start()
                _send(own.worker.stdin, cloudpickle.dumps((job.argument, result)))
                answer = _receive(own.worker.stdout)
            except (EOFError, BrokenPipeError):
                own.worker = None
                continue
            if (error := pickle.loads(answer)) is None or isinstance(error, InputError):
                return error
            raise error
        return lost(job)

    def submit(job: Job, result: Path) -> Future[InputError | None]:
        return foremen.submit(run, job, result)

    foremen = ThreadPoolExecutor(count)  # each waits on one worker
    try:
        yield submit
    finally:
        with closing:
            workers, started = started or [], None
        for worker in workers:
            worker.kill()
        foremen.shutdown(cancel_futures=True)
        for worker in workers:
            with suppress(OSError), worker:  # which closes its pipes and waits for it
                pass


def _send(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(8))
    stream.write(message)
    stream.flush()


def _receive(stream: IO[bytes]) -> bytes:
    size = int.from_bytes(stream.read(8))
    if not size or len(message := stream.read(size)) < size:
        raise EOFError
    return message


def serve() -> None:
    """A worker's whole life. Whatever a job prints goes to standard error."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                waiting.put(_receive(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    work, shared = None, waiting.get()
    while True:
        request = waiting.get()
        answer: BaseException | None
        try:
            if work is None:
                work, shared = pickle.loads(shared), b""
            answer = carry_out_apart(work, *pickle.loads(request))
        except (OSError, MemoryError) as error:  # the command line has words for these
            answer = error
        except Exception:
            answer = RuntimeError(f"a job failed in its worker:\n{traceback.format_exc()}")
        _send(answers, pickle.dumps(answer))
