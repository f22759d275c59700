"""One pool of threads for all kernels. Unlike OpenMP, it survives a fork, which vector environments need."""

import os
import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numba
import numpy as np

from drivesim.compute import gpu

THREADS: int = numba.config.NUMBA_NUM_THREADS
_local = threading.local()


class _Batch:
    """The jobs of one call of `parallel_map`."""

    def __init__(self, function: Callable[[Any], Any], jobs: list[Any]) -> None:
        self.function, self.jobs, self.waiting = function, jobs, iter(range(len(jobs)))
        self.results: list[Any] = [None] * len(jobs)
        self.errors: list[BaseException] = []
        self.lineage: tuple[int, ...] = (*getattr(_local, "lineage", ()), id(self))  # the calls that it is nested in
        self.helpers = 0

    def work(self) -> None:
        outer, _local.lineage = getattr(_local, "lineage", ()), self.lineage
        try:
            for index in self.waiting:
                self.results[index] = self.function(self.jobs[index])
        except BaseException as error:  # after an error or Ctrl-C, the other threads take nothing more
            self.errors.append(error)
            for _ in self.waiting:
                pass
        finally:
            _local.lineage = outer


class _Pool:
    def __init__(self) -> None:
        self._changed, self._open = threading.Condition(), list[_Batch]()
        for _ in range(THREADS - 1):
            threading.Thread(target=self._serve, name="drivesim", daemon=True).start()

    def run(self, batch: _Batch) -> None:
        with self._changed:
            self._open.append(batch)
            self._changed.notify_all()
        batch.work()
        with self._changed:
            self._close(batch)
            while batch.helpers:
                self._help(batch)

    def _serve(self) -> None:
        with self._changed:
            while True:
                self._help(None)

    def _help(self, own: _Batch | None) -> None:
        """Work on a batch, or wait for a change. A caller takes only what its own waits for, so it cannot deadlock."""
        batch = next((batch for batch in self._open if own is None or id(own) in batch.lineage), None)
        if batch is None:
            self._changed.wait()
            return
        batch.helpers += 1
        self._changed.release()
        try:
            batch.work()
        finally:
            self._changed.acquire()
            self._close(batch)
            batch.helpers -= 1
            self._changed.notify_all()

    def _close(self, batch: _Batch) -> None:
        if batch in self._open:
            self._open.remove(batch)


_pool = cache(_Pool)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Results in order. The caller works too, and threads that are out of work join in nested calls."""
    jobs = list(items)
    if min(len(jobs), THREADS) < 2 or gpu.current():  # one thread feeds a GPU
        return [function(job) for job in jobs]
    batch = _Batch(function, jobs)
    _pool().run(batch)
    if batch.errors:
        raise batch.errors[0]
    return batch.results


def on_all_threads(function: Callable[[np.ndarray], object]) -> None:
    """For a kernel that shares out its own work with `simd.take_turn`, and so needs the GIL just once on each."""
    parallel_map(function, [np.zeros(1, np.int64)] * THREADS)


def spans(count: int, grain: int = 1) -> list[tuple[int, int]]:
    """Cut range(count) into enough pieces to balance the threads, none much shorter than `grain`."""
    pieces = max(min(count // grain, 6 * THREADS), 1)
    return [(count * k // pieces, count * (k + 1) // pieces) for k in range(pieces)]


def parallel_for(function: Callable[..., object], count: int, *arguments: object, grain: int = 1) -> None:
    """Call `function(first, last, *arguments)` over spans that cover range(count)."""
    parallel_map(lambda span: function(*span, *arguments), spans(count, grain))
