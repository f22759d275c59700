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
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from drivesim.jobs.job import Call, Worker, WorkerDied, thread_limits
from drivesim.jobs.needs import Needs

_LEAST_WORK_S = 8.0  # for which a worker is started; that takes about two
_CONTAINER = Path("/sys/fs/cgroup")
# Ctrl-C is for the caller to answer.
_START = "import signal; signal.signal(signal.SIGINT, lambda *_: 0); from drivesim.jobs.local import serve; serve()"


def room(count: int, needs: Needs) -> float:
    """For how many workers."""
    return min(_cores() / needs.cores, _free_bytes() / needs.memory_bytes, count * needs.seconds / _LEAST_WORK_S)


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


@contextmanager
def workers(pickled_work: bytes, width: int) -> Iterator[Call]:
    """Each thread that calls gets a worker of its own."""
    settings = thread_limits(max(_cores() // width, 1)) | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    own, lock, over = threading.local(), threading.Lock(), False
    started: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        command, pipe = [sys.executable, "-P", "-c", _START], subprocess.PIPE
        with lock:
            if over:
                raise CancelledError
            own.worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | settings)
            started.append(own.worker)
        _send(own.worker.stdin, pickled_work)

    def call(request: bytes) -> Exception | None:
        try:
            if not getattr(own, "worker", None):
                start()
            _send(own.worker.stdin, request)
            return pickle.loads(_receive(own.worker.stdout))
        except EOFError, BrokenPipeError:
            own.worker = None
            raise WorkerDied from None

    try:
        yield call
    finally:
        with lock:
            over = True
        for worker in started:
            worker.kill()
        for worker in started:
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
    worker = Worker(waiting.get())
    while True:
        _send(answers, pickle.dumps(worker.answer(waiting.get())))
