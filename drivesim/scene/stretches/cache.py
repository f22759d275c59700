"""Keeping the few things that were last asked for, and making them on a thread so that they can be asked for early."""

import os
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any
from weakref import WeakValueDictionary


class Cache[Value]:
    """A value also stays for as long as someone else holds its future. A copy in another process starts empty."""

    def __init__(self, size: int) -> None:
        self._size, self._process, self._lock = size, os.getpid(), threading.Lock()
        self._known: WeakValueDictionary[Hashable, Future[Value]] = WeakValueDictionary()
        self.recent: tuple[Future[Value], ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self._size,)

    def ask(self, key: Hashable, make: Callable[[], Value]) -> Future[Value]:
        if self._process != os.getpid():  # a fork leaves the threads behind
            vars(self).update(vars(Cache(self._size)))
        with self._lock:
            if (future := self._known.get(key)) is None:
                future = self._known[key] = Future()
                threading.Thread(target=_fulfil, args=(future, make), name="drivesim-load").start()
            self.recent = (future, *(other for other in self.recent if other is not future))[: self._size]
        return future


def _fulfil[Value](future: Future[Value], make: Callable[[], Value]) -> None:
    try:
        future.set_result(make())
    except Exception as error:  # for whoever needs the value, if anyone ever does
        future.set_exception(error)
