"""A set of Gaussians as blocks that are coded apart. Each one's steps are found from its values alone."""

from collections.abc import Sequence

import numpy as np

from drivesim.compute.buffers import scratch
from drivesim.compute.simd import LANES
from drivesim.compute.threads import parallel_map
from drivesim.scene.coding.columns import COARSEST, FINEST, POINT, Decoder, Encoder, exponents, fixed_point
from drivesim.scene.coding.layout import FAMILIES, FIXED, LAYOUTS, Code
from drivesim.scene.gaussians import Gaussians

_BLOCK_GROUPS = 2048
_LEANING = 2  # the first families have an upright column
_LEANS = np.arange(-4, 5, dtype=np.int8)  # of an upright column's exponent from its family's


def encode_set(gaussians: Gaussians) -> list[bytes] | None:
    """None if it is not on the grid."""

    def encode(first: int) -> bytes:
        return _encode(gaussians.groups[first : first + _BLOCK_GROUPS], gaussians.count - first * LANES)

    blocks = parallel_map(encode, range(0, len(gaussians.groups), _BLOCK_GROUPS))
    return blocks if all(blocks) else None


def _encode(groups: np.ndarray, count: int) -> bytes:
    layout, columns = LAYOUTS[groups.shape[1]], {}
    for code in layout:
        if (numbers := fixed_point(groups[:, code.column].ravel()[:count])) is None:
            return b""
        columns[code.column] = numbers
    coded = {code: columns[code.column] - (0 if code.minus is None else columns[code.minus]) for code in layout}
    found = {code: exponents(numbers) - np.int8(code.offset) for code, numbers in coded.items()}
    if any(found[code].min() < 0 for code in layout if code.family == FIXED):
        return b""
    (place, turn, grade), leans = zip(*(_shared(found, family) for family in FAMILIES), strict=True)
    encoder = Encoder((len(layout) + len(FAMILIES)) * len(grade) + _LEANING)
    for whole in np.array(leans[:_LEANING]), grade, place - grade, turn - grade:
        encoder.put_whole(whole)
    for code, numbers in coded.items():
        encoder.put(numbers, code.exponent((place, turn, grade), leans), code.memory)
    return encoder.finish()


def _shared(found: dict[Code, np.ndarray], family: int) -> tuple[np.ndarray, int]:
    """The coarsest exponent that fits all of each Gaussian's columns in a family, and the lean that saves most bits."""
    level = [own for code, own in found.items() if code.family == family and not code.upright]
    shared, lean = np.minimum.reduce(level), 0
    for upright in (own for code, own in found.items() if code.family == family and code.upright):
        tried = np.minimum(shared, upright - _LEANS[:, None])
        best = np.argmax((len(level) + 1) * tried.mean(1) + _LEANS)
        shared, lean = tried[best], int(_LEANS[best])
    return shared, lean


def decode_set(blocks: Sequence[memoryview], shape: tuple[int, ...], dtype: np.dtype) -> Gaussians:
    count, columns = shape
    # From the pool, or the stretches of a long drive would leave holes all over the heap.
    groups, layout = scratch((-(-count // LANES), columns, LANES), dtype), LAYOUTS[columns]
    if len(blocks) != -(-len(groups) // _BLOCK_GROUPS):
        raise ValueError("it has the wrong number of blocks")

    def decode(index: int) -> None:
        part = groups[index * _BLOCK_GROUPS : (index + 1) * _BLOCK_GROUPS]
        rows = min(count - index * _BLOCK_GROUPS * LANES, len(part) * LANES)
        decoder = Decoder(blocks[index], (columns + len(FAMILIES)) * rows + _LEANING)
        leans, grade, place, turn = (decoder.take_whole(length) for length in (_LEANING, rows, rows, rows))
        shared = [own.clip(2 * FINEST, 2 * COARSEST).astype(np.int8) for own in (place + grade, turn + grade, grade)]
        decoded: dict[int, np.ndarray] = {}
        planes = np.empty((columns, len(part) * LANES), np.float32)
        for code in layout:
            numbers = decoder.take(rows, code.exponent(shared, leans.clip(_LEANS[0], _LEANS[-1]).tolist()), code.memory)
            decoded[code.column] = numbers if code.minus is None else numbers + decoded[code.minus]
            planes[code.column, :rows] = decoded[code.column]
        planes[:, rows:] = planes[:, rows - 1, None]
        np.multiply(planes.reshape(columns, -1, LANES).swapaxes(0, 1), np.float32(2.0**-POINT), out=part)

    parallel_map(decode, range(len(blocks)))
    return Gaussians(groups, count)
