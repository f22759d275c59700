"""Workers on a Ray cluster, whose nodes have the same drivesim and see the same files."""

import os
import secrets
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from drivesim.errors import InputError
from drivesim.extras import require
from drivesim.jobs.fingerprints import source_fingerprint
from drivesim.jobs.job import Call, Worker, WorkerDied, progress_file, thread_limits
from drivesim.jobs.needs import Needs

_DIAL_S = 5.0


def connected(address: str) -> Any:
    """Ray, which stays connected until this process ends. A connection that the caller has made is used as it is."""
    ray = require("ray", "ray", "--cluster")
    if not ray.is_initialized():
        try:
            if address != "auto":
                _dial(address)  # Ray itself would try for minutes
            ray.init(address, logging_level="error", log_to_driver=False)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:300]
            raise InputError(f"{address}: cannot be joined as a Ray cluster: {cause}") from None
    return ray


def _dial(address: str) -> None:
    parts = urlsplit(f"//{address}")
    if parts.path or not (parts.hostname and parts.port):
        raise ValueError("give HOST:PORT, as `ray start --head` prints it, or auto")
    socket.create_connection((parts.hostname, parts.port), _DIAL_S).close()


def _nodes(address: str) -> list[tuple[int, float]]:
    """The cores and the memory of each that takes work."""
    offers = [node["Resources"] for node in connected(address).nodes() if node["Alive"]]
    return [(int(offer["CPU"]), offer.get("memory", 0.0)) for offer in offers if offer.get("CPU", 0) >= 1]


def room(address: str, needs: Needs) -> float:
    """For how many workers."""
    return sum(max(min(cores // needs.cores, memory // needs.memory_bytes), 1) for cores, memory in _nodes(address))


def _shares(nodes: list[tuple[int, float]], width: int, needs: Needs) -> tuple[int, int]:
    """The most cores and memory that each of `width` workers can have, so that Ray spreads them over the nodes."""
    if not nodes:  # a cluster that grows on demand
        return needs.cores, 0
    sizes = range(1, max(cores for cores, _ in nodes) + 1)
    threads = max((size for size in sizes if sum(cores // size for cores, _ in nodes) >= width), default=1)
    return threads, int(min(needs.memory_bytes, *(memory / max(cores // threads, 1) for cores, memory in nodes)))


@contextmanager
def workers(address: str, pickled_work: bytes, width: int, needs: Needs, folder: Path) -> Iterator[Call]:
    ray, (threads, memory) = connected(address), _shares(_nodes(address), width, needs)
    limits = {"num_cpus": threads, "memory": memory or None, "runtime_env": {"env_vars": thread_limits(threads)}}
    task = ray.remote(max_retries=0, **limits)(_answer)  # the pool tries again, as it does on one computer
    sign = progress_file(folder / secrets.token_hex(8))
    terms = [ray.put(pickled_work)], source_fingerprint(), sign, Path.cwd()  # in a list, Ray passes it on unopened
    running, lock, over = set(), threading.Lock(), False

    def call(request: bytes) -> Exception | None:
        with lock:
            if over:
                raise CancelledError
            running.add(reference := task.remote(request, *terms))
        try:
            return ray.get(reference)
        except ray.exceptions.RayTaskError as error:  # a job's own errors come back as answers
            cause = str(error.cause).strip().rpartition("\n")[2]
            raise InputError(f"{address}: a node cannot run drivesim: {cause}") from None
        except ray.exceptions.RayError:
            raise WorkerDied from None
        finally:
            with lock:
                running.remove(reference)

    folder.mkdir(parents=True, exist_ok=True)
    sign.touch()
    try:
        yield call
    finally:
        with lock:
            over = True
            for reference in running:
                ray.cancel(reference, force=True)
        sign.unlink(missing_ok=True)


def _answer(request: bytes, work: list[Any], version: str, sign: Path, directory: Path) -> Exception | None:
    """On a node."""
    if source_fingerprint() != version:
        raise InputError(f"{socket.gethostname()} has another version of drivesim, or of the libraries under it")
    if not sign.exists():
        raise InputError(f"{socket.gethostname()} does not see {sign.parent}, which must be on a shared file system")
    with suppress(OSError):  # then only relative paths fail, each under its own name
        os.chdir(directory)
    return _worker(*work).answer(request)


@lru_cache(1)
def _worker(reference: Any) -> Worker:
    return Worker(require("ray", "ray", "--cluster").get(reference))
