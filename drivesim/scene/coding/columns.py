"""Columns of numbers as bytes.

Each number is predicted from those before it. The miss, counted in the number's own step, joins a stream of misses
that were expected to be about as large, and Zstandard fits an entropy code to each stream. All of it is integer
arithmetic, so that every computer decodes the same numbers.
"""

from compression import zstd

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import leading_zeros

from drivesim.compute.jit import inline, kernel

POINT = 20  # numbers are int64, in units of 2 ** -POINT
FINEST, COARSEST = -16, 10  # exponents of steps
FORGETFUL, NO_TREND = 0, 62  # memories that predict the number before, and 0
_LARGEST = 2.0**24
_CLASSES = 12  # of expected misses, an octave apart
_STREAMS = 2 * _CLASSES + 1  # for columns with a memory, for those without, and the further bytes of large misses
_MOST_BYTES = 7  # of one miss
# Almost without a search for repeats, which finds only chance ones in noise; and with one, for long runs of zeros.
_ZSTD: dict[int, int] = {
    zstd.CompressionParameter.strategy: zstd.Strategy.fast,
    zstd.CompressionParameter.window_log: 17,
    zstd.CompressionParameter.hash_log: 6,
    zstd.CompressionParameter.min_match: 7,
}


def fixed_point(values: np.ndarray) -> np.ndarray | None:
    """None unless all are multiples of the finest step."""
    if values.dtype.kind != "f":
        return values.astype(np.int64) << POINT
    if not abs(values).max() < _LARGEST or ((steps := values * 2.0**-FINEST) != np.rint(steps)).any():
        return None
    return steps.astype(np.int64) << (POINT + FINEST)


def exponents(numbers: np.ndarray) -> np.ndarray:
    """Of the coarsest step that each is a multiple of."""
    numbers = numbers | 1 << (POINT + COARSEST)
    return np.bitwise_count((numbers - 1) & ~numbers).view(np.int8) - np.int8(POINT)


class Encoder:
    def __init__(self, numbers: int) -> None:
        self._streams = np.empty((_STREAMS - 1 + _MOST_BYTES) * numbers, np.uint8)  # mostly never touched
        self._starts = np.arange(_STREAMS) * numbers
        self._cursors = self._starts.copy()

    def put(self, numbers: np.ndarray, steps: np.ndarray | int, memory: int) -> None:
        """`steps` are exponents. Each prediction is a running mean over about 2 ** `memory` numbers."""
        _encode(numbers, _shifts(steps, len(numbers)), memory, self._streams, self._cursors)

    def put_whole(self, values: np.ndarray) -> None:
        self.put(values.astype(np.int64) << POINT, 0, 2)

    def finish(self) -> bytes:
        compressor = zstd.ZstdCompressor(options=_ZSTD)
        pieces = [compressor.compress((self._cursors - self._starts).astype("<u4").tobytes())]
        for start, end in zip(self._starts, self._cursors, strict=True):
            pieces += (
                compressor.flush(compressor.FLUSH_BLOCK),
                compressor.compress(self._streams[start:end].data),
            )
        return b"".join([*pieces, compressor.flush()])


class Decoder:
    """Raises ValueError unless the content holds what is asked of it."""

    def __init__(self, content: bytes | memoryview, numbers: int) -> None:
        try:
            unpack = zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 20}).decompress
            self._ends = np.frombuffer(unpack(content, 4 * _STREAMS), "<u4", _STREAMS).cumsum(dtype=np.int64)
            if self._ends[-1] > _MOST_BYTES * numbers:
                raise ValueError("it has more bytes than its numbers need")
            size = int(self._ends[-1])
            self._streams = np.frombuffer(unpack(b"", size) if size else b"", np.uint8, size)
        except (zstd.ZstdError, EOFError) as error:
            raise ValueError(str(error)) from None
        self._cursors = np.append(0, self._ends[:-1])

    def take(self, count: int, steps: np.ndarray | int, memory: int) -> np.ndarray:
        numbers = np.empty(count, np.int64)
        if not _decode(numbers, _shifts(steps, count), memory, self._streams, self._cursors, self._ends):
            raise ValueError("it ends early")
        return numbers

    def take_whole(self, count: int) -> np.ndarray:
        return self.take(count, 0, 2) >> POINT


def _shifts(steps: np.ndarray | int, count: int) -> np.ndarray:
    return np.full(count, np.clip(steps, FINEST, COARSEST) + POINT, np.int8)


@inline
def _expect(mean: int, spread: int, shift: int, memory: int) -> tuple[int, int]:
    """The next number in steps, and its stream."""
    size = 64 - leading_zeros((spread << 4) >> shift)
    return (mean + (1 << (shift - 1))) >> shift, min(size, _CLASSES - 1) + _CLASSES * (memory == 0)


@inline
def _learn(mean: int, spread: int, number: int, miss: int, memory: int) -> tuple[int, int]:
    return mean + ((number - mean) >> memory), spread + ((abs(miss) - spread) >> (3 if memory else 2))


@kernel
def _encode(numbers: np.ndarray, shifts: np.ndarray, memory: int, streams: np.ndarray, cursors: np.ndarray) -> None:
    mean = spread = 0
    for index in range(len(numbers)):
        shift = int64(shifts[index])
        expected, stream = _expect(mean, spread, shift, memory)
        miss = (numbers[index] >> shift) - expected
        mean, spread = _learn(mean, spread, numbers[index], miss << shift, memory)
        rest = (miss << 1) ^ (miss >> 63)
        while True:
            streams[uint64(cursors[uint64(stream)])] = (rest & 127) | (rest > 127) << 7
            cursors[uint64(stream)] += 1
            rest, stream = rest >> 7, _STREAMS - 1
            if not rest:
                break


@kernel
def _decode(
    numbers: np.ndarray, shifts: np.ndarray, memory: int, streams: np.ndarray, cursors: np.ndarray, ends: np.ndarray
) -> bool:
    mean = spread = 0
    for index in range(len(numbers)):
        shift = int64(shifts[index])
        expected, stream = _expect(mean, spread, shift, memory)
        folded, place, byte = 0, 0, 128
        while byte > 127:
            cursor = cursors[uint64(stream)]
            if cursor == ends[uint64(stream)] or place == 7 * _MOST_BYTES:
                return False
            byte, cursors[uint64(stream)] = int64(streams[uint64(cursor)]), cursor + 1
            folded, place, stream = folded | (byte & 127) << place, place + 7, _STREAMS - 1
        miss = (folded >> 1) ^ -(folded & 1)
        numbers[index] = (expected + miss) << shift
        mean, spread = _learn(mean, spread, numbers[index], miss << shift, memory)
    return True
