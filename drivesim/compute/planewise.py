"""Formulas over whole images, in one pass on all cores."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, wraps
from typing import Any, cast

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.buffers import scratch
from drivesim.compute.formula import Term, Value, Values
from drivesim.compute.jit import kernel
from drivesim.compute.lanewise import add_planes, constants, lanewise
from drivesim.compute.simd import LANES, joined, plane_reader, scalar_reader, write_planes
from drivesim.compute.threads import parallel_for


def flatten(tree: Any) -> list[float]:
    """The numbers of nested tuples and arrays."""
    if isinstance(tree, np.ndarray):
        return tree.ravel().tolist()
    return [number for branch in tree for number in flatten(branch)] if isinstance(tree, tuple | list) else [tree]


def unflatten(like: Any, numbers: Iterator[Value]) -> Any:
    if not isinstance(like, tuple | list) and not np.ndim(like):
        return next(numbers)
    branches = [unflatten(branch, numbers) for branch in like]
    return like._make(branches) if hasattr(like, "_make") else branches


def planewise(formula: Callable[..., Values]) -> Callable[..., np.ndarray]:
    """Turn `formula(*planes, setting)` into `run(*arrays, settings)`.

    Each array is [planes, ...], with the same trailing shape. `settings` lists one or more trees of numbers, all of one
    shape. The result, float32 [outputs, ...], is the formula's sum over them.
    """
    example: list[Any] = []

    def apply(planes: Values, row: Values) -> Values:
        return tuple(formula(*planes, unflatten(example[0], iter(row))))

    @cache
    def build(counts: tuple[int, ...], numbers: int) -> tuple[Callable[..., None], int]:
        name = "_".join(map(str, (formula.__module__.rpartition(".")[2], formula.__name__, *counts)))
        outputs = len(apply([[Term()] * count for count in counts], [Term()] * numbers))
        step, zeros = lanewise(apply, name), constants(*(0.0,) * outputs)
        read, read_row = joined(*map(plane_reader, counts)), scalar_reader(numbers)

        def over_planes(first: int, last: int, arrays: Any, rows: np.ndarray, results: np.ndarray) -> None:
            size = results.shape[1]
            for group in range(first, last):
                at = min(group * LANES, size - LANES)  # the last run overlaps the one before it
                total = zeros()
                for row in range(len(rows)):
                    total = add_planes(total, step(read(arrays, at, size), read_row(rows, row * numbers)))
                write_planes(results, at, size, total)

        over_planes.__module__ = formula.__module__  # which decides what makes its cache stale
        return kernel(over_planes, name), outputs

    @wraps(formula)
    def run(*arguments: Any) -> np.ndarray:
        arrays, settings = arguments[:-1], arguments[-1]
        example[:] = example or settings[:1]
        numbers = [flatten(setting) for setting in settings]
        if gpu.current() and any(map(gpu.on_device, arrays)):
            from drivesim.compute.gpu import launch

            return cast(np.ndarray, launch.planewise(apply, arrays, numbers))
        shape, rows = arrays[0].shape[1:], np.array(numbers, np.float32)
        function, outputs = build(tuple(map(len, arrays)), rows.shape[1])
        size = math.prod(shape)
        results = scratch((outputs, max(size, LANES)))
        parallel_for(function, -(-size // LANES), _flat(arrays, size), rows, results, grain=2048 // len(rows) + 1)
        return results[:, :size].reshape(outputs, *shape)

    return run


def _flat(arrays: Sequence[np.ndarray], size: int) -> tuple[np.ndarray, ...]:
    flat = (np.ascontiguousarray(array, np.float32).reshape(len(array), size) for array in arrays)
    return tuple(np.pad(array, ((0, 0), (0, LANES - size))) if size < LANES else array for array in flat)
