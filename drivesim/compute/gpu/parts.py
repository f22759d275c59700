"""One launch for the arrays of many parts, such as a scene's actors. A launch costs more than a small part's work."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from drivesim.compute.formula import Term, Value
from drivesim.compute.gpu.launch import Kernel, itemwise
from drivesim.compute.gpu.source import Source, Table
from drivesim.compute.simd import LANES


class Parts(NamedTuple):
    """Lists with an entry for each part. In a formula, each list has become the entry of the lane's own part."""

    groups: Any  # how many to work on
    numbers: Sequence[Any]  # whole ones
    arrays: Sequence[Any]  # on the device and dense. Those of one list differ only in length


class Place(NamedTuple):
    part: Value
    group: Value  # in that part
    lane: Value
    item: Value  # counted through all parts


def partwise(formula: Callable[..., None]) -> Callable[..., None]:
    """Turn `formula(place, parts, *tables)` into `run(parts, *arrays)`, with a thread for each lane of each group.

    Each part begins a new program. A directory has a column for each: its first item with that padding, its first
    without, its number of items, its own numbers, and then each array's address and length.
    """

    @cache
    def kernel(numbers: int, kinds: tuple[tuple[str, tuple[int, ...]], ...]) -> Kernel:
        def record(source: Source, item: Term, directory: Table, *tables: Table) -> None:
            part = _own_part(source, directory)
            padded_first, first, count, *own = (directory.whole((row, part)) for row in range(3 + numbers))
            source.write(f"inside = real & {source.lower([item - padded_first < count])[0]}")
            rank = np.minimum(item - padded_first, count - 1)
            arrays = [_table(source, directory, 3 + numbers + 2 * k, part, *kind) for k, kind in enumerate(kinds)]
            formula(Place(part, rank // LANES, rank % LANES, first + rank), Parts(None, own, arrays), *tables)

        return itemwise(formula.__name__, record)

    def run(parts: Parts, *arrays: Any) -> None:
        rows, kinds = [*parts.numbers], []
        for own in parts.arrays:
            tensors = [array.tensor for array in own]
            [kind] = {(str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape[1:])) for tensor in tensors}
            if not all(tensor.is_contiguous() for tensor in tensors):
                raise ValueError("the arrays of parts must be dense")
            rows += [tensor.data_ptr() for tensor in tensors], [tensor.shape[0] for tensor in tensors]
            kinds.append(kind)
        launch, counts = kernel(len(parts.numbers), tuple(kinds)), [groups * LANES for groups in parts.groups]
        block = launch.block(max(*counts, 1))
        *padded_firsts, total = 0, *accumulate(count + -count % block for count in counts)
        directory = np.array([padded_firsts, [0, *accumulate(counts[:-1])], counts, *rows], np.int64)
        launch(total, directory, *arrays, block=block)

    return run


def _own_part(source: Source, directory: Table) -> Term:
    """The last that does not begin after this program, by bisection."""
    source.write("part = tl.program_id(0) * 0", f"step = {source.lower([directory.shape[1]])[0]}")
    with source.block("while step > 1:"):
        source.write("step = (step + 1) // 2")
        later = Term("tl.minimum(part + step, {0} - 1)", directory.shape[1])
        test = "tl.where(tl.load({0}) <= tl.program_id(0) * BLOCK, {1}, part)"
        source.write(f"part = {source.lower([Term(test, directory.address((0, later)), later)])[0]}")
    return source.spread(source.variable("part"))


def _table(source: Source, directory: Table, row: int, part: Value, dtype: str, rest: tuple[int, ...]) -> Table:
    """The part's array, whose address is in this row of the directory and whose length is in the next."""
    start = Term(f"tl.load({{0}}).to(tl.pointer_type(tl.{dtype}))", directory.address((row, part)))
    strides = [math.prod(rest[axis:]) for axis in range(len(rest) + 1)]
    return Table(source, start, [source.scalar(directory.whole((row + 1, part))), *rest], strides)
