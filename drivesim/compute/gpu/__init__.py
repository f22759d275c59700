"""Where arrays live. Nothing here imports torch until a device is in use.

Inside `using(device)`, drawings come back as `DeviceArray`s. NumPy's operators and `planewise` formulas take those as
they are. A function that is built on Numba or OpenCV instead is marked with `twin`, `linear` or `on_host`.
"""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from importlib import import_module
from typing import Any, cast

import numpy as np

from drivesim.compute.buffers import scratch

Array = Any  # a NumPy array or a DeviceArray


class _Place(threading.local):
    device: Any = None


_place = _Place()
_mirrors: dict[int, dict[Any, Array]] = {}


def current() -> Any:
    """The torch device that this thread draws on, or None for the CPU's own kernels."""
    return _place.device


@contextmanager
def using(device: Any) -> Iterator[None]:
    before, _place.device = _place.device, device
    try:
        yield
    finally:
        _place.device = before


def on_device(array: object) -> bool:
    return hasattr(array, "tensor")


def _holds(value: object) -> bool:
    """Whether it is on a device, or is a list or a tuple that begins with such a thing."""
    return bool(value) and _holds(value[0]) if isinstance(value, list | tuple) else on_device(value)


def placed(array: Array) -> Array:
    """The array, on the device in use."""
    if current() is None or on_device(array):
        return array
    from drivesim.compute.gpu.array import DeviceArray, upload

    return DeviceArray(upload(array, current()))


def resident(array: Array) -> Array:
    """As `placed`, for an array that never changes. It is sent once, and stays for as long as the original lives."""
    if current() is None or on_device(array):
        return array
    if id(array) not in _mirrors:
        _mirrors[id(array)] = {}
        weakref.finalize(array, _mirrors.pop, id(array), None).atexit = False
    if current() not in (mirrors := _mirrors[id(array)]):
        mirrors[current()] = placed(array)
    return mirrors[current()]


def beside(array: np.ndarray, other: Array) -> Array:
    """An array that never changes, where another one is."""
    return resident(array) if on_device(other) else array


def empty(shape: tuple[int, ...], dtype: type = np.float32) -> Array:
    """On the device in use, or else scratch."""
    if current() is None:
        return scratch(shape, dtype)
    from drivesim.compute.gpu import array

    return array.empty(shape, dtype)


def zeros(shape: tuple[int, ...], dtype: type = np.float32) -> Array:
    """On the device in use."""
    return np.zeros(shape, dtype) if current() is None else empty(shape, dtype).fill(0)


def hosted(array: Array) -> Any:
    return np.asarray(array) if on_device(array) else array


def as_tensor(array: Array) -> Any:
    """A torch tensor on the device in use, or with none, one that shares a NumPy array's memory."""
    import torch

    return placed(array).tensor if current() else torch.from_numpy(array)


def number(value: Array) -> Any:
    """A float, unless it would have to be fetched from a device."""
    return value if on_device(value) else float(value)


def twin[Function: Callable[..., Any]](module: str) -> Callable[[Function], Function]:
    """When an argument is on a device, the function of the same name in `module` runs in place of this one."""

    def mark(function: Function) -> Function:
        name = function.__name__.lstrip("_")

        @wraps(function, updated=())
        def run(*arguments: Any) -> Any:
            moved = current() is not None and any(map(_holds, arguments))
            return (getattr(import_module(module), name) if moved else function)(*arguments)

        return cast(Function, run)

    return mark


def linear[Function: Callable[..., Any]](function: Function) -> Function:
    """For `function(array, *settings)` that does one linear thing to each row along the last axis.

    On a device, it is a product with the matrix that the function makes of the identity.
    """

    @lru_cache(maxsize=64)
    def matrix(size: int, *settings: Any) -> np.ndarray:
        return function(np.eye(size, dtype=np.float32), *settings)

    @wraps(function)
    def run(array: Array, *settings: Any) -> Array:
        return array @ resident(matrix(array.shape[-1], *settings)) if on_device(array) else function(array, *settings)

    return cast(Function, run)


def on_host[Function: Callable[..., Any]](function: Function) -> Function:
    """Arguments are copied to the host, and a result that is an array goes back. They must not be changed in place."""

    @wraps(function)
    def run(*arguments: Any) -> Any:
        if current() is None or not any(map(on_device, arguments)):
            return function(*arguments)
        with using(None):
            result = function(*map(hosted, arguments))
        return placed(result) if isinstance(result, np.ndarray) else result

    return cast(Function, run)
