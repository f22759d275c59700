"""Any array as blocks that are coded apart, with its first axis running fastest."""

from collections.abc import Sequence

import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.scene.coding.columns import FORGETFUL, NO_TREND, POINT, Decoder, Encoder, exponents, fixed_point

_BLOCK, _RUN = 1 << 18, 256  # numbers; those of a run share a step


def encode_array(values: np.ndarray) -> list[bytes] | None:
    """None if it is not on a grid."""
    flat = values.ravel("F")
    blocks = parallel_map(lambda first: _encode(flat[first : first + _BLOCK]), range(0, len(flat), _BLOCK))
    return blocks if all(blocks) else None


def _encode(values: np.ndarray) -> bytes:
    if (numbers := fixed_point(values)) is None:
        return b""
    steps = exponents(np.bitwise_or.reduceat(numbers, np.arange(0, len(numbers), _RUN)))
    steps = np.minimum(steps, 0)  # or every sparse run of whole numbers would have a step of its own
    sample = numbers[: len(numbers) // _RUN * _RUN].reshape(-1, _RUN)[::8]
    memory = FORGETFUL if abs(np.diff(sample)).sum() < abs(sample).sum() else NO_TREND
    encoder = Encoder(len(numbers) + len(steps) + 1)
    encoder.put_whole(np.append(memory, steps))
    encoder.put(numbers, steps.repeat(_RUN)[: len(numbers)], memory)
    return encoder.finish()


def decode_array(blocks: Sequence[memoryview], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    values = np.empty(shape, dtype, "F")
    flat = values.ravel("F")
    if len(blocks) != -(-len(flat) // _BLOCK):
        raise ValueError("it has the wrong number of blocks")

    def decode(index: int) -> None:
        part = flat[index * _BLOCK : (index + 1) * _BLOCK]
        runs = -(-len(part) // _RUN)
        decoder = Decoder(blocks[index], len(part) + runs + 1)
        memory, steps = np.split(decoder.take_whole(runs + 1), [1])
        numbers = decoder.take(len(part), steps.repeat(_RUN)[: len(part)], int(memory.clip(FORGETFUL, NO_TREND)[0]))
        part[:] = numbers * 2.0**-POINT if dtype.kind == "f" else numbers >> POINT

    parallel_map(decode, range(len(blocks)))
    return np.ascontiguousarray(values)
