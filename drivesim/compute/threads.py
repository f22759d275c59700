"""One pool of threads for all kernels. Unlike OpenMP, it survives a fork, which vector environments need."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS: int = numba.config.NUMBA_NUM_THREADS
_local = threading.local()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(THREADS - 1, 1), "drivesim")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Results in order. The caller works too, and a nested call stays on its thread."""
    jobs = list(items)
    if len(jobs) < 2 or getattr(_local, "busy", False):
        return [function(job) for job in jobs]
    results: list[Any] = [None] * len(jobs)
    waiting = iter(range(len(jobs)))

    def work() -> None:
        _local.busy = True
        try:
            for index in waiting:
                results[index] = function(jobs[index])
        finally:
            _local.busy = False
            for _ in waiting:  # after an error or Ctrl-C, the other threads take nothing more
                pass

    helpers = [_pool().submit(work) for _ in range(min(THREADS, len(jobs)) - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def spans(count: int, grain: int = 1) -> list[tuple[int, int]]:
    """Cut range(count) into enough pieces to balance the threads, none much shorter than `grain`."""
    pieces = max(min(count // grain, 6 * THREADS), 1)
    return [(count * k // pieces, count * (k + 1) // pieces) for k in range(pieces)]


def parallel_for(function: Callable[..., object], count: int, *arguments: object, grain: int = 1) -> None:
    """Call `function(first, last, *arguments)` over spans that cover range(count)."""
    parallel_map(lambda span: function(*span, *arguments), spans(count, grain))
