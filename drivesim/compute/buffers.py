"""Large scratch arrays that are reused, since touching fresh memory costs as much as a whole pass over it."""

import math
import weakref

import numpy as np
from numpy.typing import DTypeLike

_CACHE_LINE = 64
_SPARES_PER_SIZE = 6
_spare: dict[int, list[np.ndarray]] = {}


def _give_back(size: int, memory: np.ndarray) -> None:
    if len(spares := _spare.setdefault(size, [])) < _SPARES_PER_SIZE:
        spares.append(memory)


def scratch(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Like `np.empty`, aligned to a cache line. The memory returns to a pool once the last view of it is gone."""
    count = math.prod(shape)
    size = max(count * np.dtype(dtype).itemsize - 1, _CACHE_LINE).bit_length()
    try:
        memory = _spare[size].pop()
    except KeyError, IndexError:
        memory = np.empty(2**size + _CACHE_LINE, np.uint8)
        memory = memory[-memory.ctypes.data % _CACHE_LINE :]
    owner = np.frombuffer(memory.data, dtype, count)  # through a memoryview, so that views keep this array alive
    weakref.finalize(owner, _give_back, size, memory).atexit = False
    return owner.reshape(shape)


def release() -> None:
    """Hand the pool's memory back to the system."""
    _spare.clear()
