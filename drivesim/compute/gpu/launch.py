"""Triton kernels whose source is recorded from formulas."""

import hashlib
import linecache
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from drivesim.compute import gpu
from drivesim.compute.formula import Term, Values
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import empty
from drivesim.compute.gpu.source import Source, Table

WARP = 32
_WARPS = 4
_INTERPRETED_BLOCK = 1 << 16  # the interpreter pays for each program, and next to nothing for its size


class Kernel:
    """`record(source, *arguments)` writes it, once for each kind of call. Arrays reach that as Tables.

    The work is a row of items, which the source knows as `item`, with `real` false where that is past the last one.
    """

    def __init__(self, name: str, record: Callable[..., None], block: int, warps: int) -> None:
        self._name, self._record, self._block, self._warps = name, record, block, warps
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def block(self, items: int) -> int:
        """How many go to one program."""
        interpreted = triton.knobs.runtime.interpret
        return min(triton.next_power_of_2(items), _INTERPRETED_BLOCK) if interpreted else self._block

    def __call__(self, items: int, *arguments: Array | float, block: int = 0) -> None:
        if not items:
            return
        flat: list[Any] = []
        kinds: list[Any] = []
        for argument in arguments:
            if isinstance(argument, int | float | np.generic):
                flat.append(argument.item() if isinstance(argument, np.generic) else argument)
                kinds.append(None)
            else:
                tensor = gpu.placed(argument).tensor
                flat += [tensor, *tensor.shape, *tensor.stride()]
                kinds.append((tensor.ndim, tensor.stride(-1) == 1))
        block = block or self.block(items)
        # Triton launches on the current GPU, wherever the tensors are. Its interpreter is NumPy, which would warn.
        with torch.cuda.device(tensor.device) if tensor.is_cuda else np.errstate(all="ignore"):
            self._jitted(tuple(kinds))[(-(-items // block),)](*flat, items, block, num_warps=self._warps)

    def _jitted(self, kinds: tuple[Any, ...]) -> Any:
        if kinds not in self._compiled:
            self._compiled[kinds] = jitted(self._name, self._text(kinds))
        return self._compiled[kinds]

    def _text(self, kinds: Sequence[Any]) -> str:
        source = Source()
        source.write(
            "item = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)",
            "real = item < items",
            "item = tl.minimum(item, items - 1)",
        )
        names = (f"a{k}" for k in range(len(kinds)))
        arguments = [
            Table.parameter(source, name, *kind) if kind else source.parameter(name)
            for name, kind in zip(names, kinds, strict=True)
        ]
        self._record(source, *arguments)
        source.lower()
        header = f"def {self._name}({', '.join(source.parameters)}, items, BLOCK: tl.constexpr):"
        return "\n".join([header, *source.lines, ""])


def jitted(name: str, text: str) -> Any:
    path = f"<formula {name} {hashlib.sha256(text.encode()).hexdigest()[:12]}>"
    linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path  # where Triton looks for the source
    module: dict[str, Any] = {"tl": tl, "__name__": __name__}
    exec(compile(text, path, "exec"), module)
    # Or it would compile anew whenever a size was 1 or a multiple of 16.
    return triton.jit(module[name], do_not_specialize=range(module[name].__code__.co_argcount - 1))


def itemwise(name: str, formula: Callable[..., None]) -> Kernel:
    """With a thread for each item, from `formula(source, item, *arguments)`."""

    def record(source: Source, *arguments: Any) -> None:
        source.write("inside = real")
        formula(source, source.variable("item"), *(source.spread(a) if isinstance(a, Term) else a for a in arguments))

    return Kernel(name, record, _WARPS * WARP, _WARPS)


def gridwise(formula: Callable[..., None]) -> Callable[..., None]:
    """Turn `formula(row, column, *tables)` into `run((rows, columns), *arrays)`, with a thread for each cell."""
    kernel = itemwise(formula.__name__, lambda _, item, width, *rest: formula(item // width, item % width, *rest))
    return lambda shape, *arguments: kernel(shape[0] * shape[1], shape[1], *arguments)


def placed_rows(rows: Sequence[Sequence[Any]]) -> Array:
    """A table of numbers, any of which may be on the device already."""
    table = gpu.placed(np.array([[0 if gpu.on_device(cell) else cell for cell in row] for row in rows], np.float32))
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            if gpu.on_device(cell):
                table[y, x] = cell
    return table


@cache
def _over_planes(apply: Callable[..., Values], counts: tuple[int, ...], numbers: int) -> tuple[Any, int]:
    def over_planes(y: Term, x: Term, results: Table, rows: Table, *arrays: Table) -> None:
        planes = [array.planes(count, y, x) for array, count in zip(arrays, counts, strict=True)]
        for k, total in enumerate(
            rows.source.summed(rows.shape[0], lambda row: apply(planes, rows.columns(numbers, row)))
        ):
            results[k, y, x] = total

    return gridwise(over_planes), len(apply([[Term()] * count for count in counts], [Term()] * numbers))


def planewise(apply: Callable[..., Values], arrays: Sequence[Array], rows: Sequence[Sequence[Any]]) -> Array:
    """As `compute.planewise` does it, for `apply(planes, row)`."""
    shape, (kernel, outputs) = arrays[0].shape[1:], _over_planes(apply, tuple(map(len, arrays)), len(rows[0]))
    results = empty((outputs, *shape))
    if results.size:
        flat = (a if a.ndim == 3 else a.reshape(len(a), -1, shape[-1]) for a in map(gpu.placed, (results, *arrays)))
        first, *rest = flat
        kernel(first.shape[1:], first, placed_rows(rows), *rest)
    return results
