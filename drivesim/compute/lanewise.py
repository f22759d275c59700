"""Formulas as straight-line SIMD code for kernels."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from drivesim.compute import instructions
from drivesim.compute.formula import Term, Value, Values, history
from drivesim.compute.simd import LANES, PLANE, SLICE, SUM, Builtin, broadcast, joined_slices, shuffle


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, tuple | list):
        for branch in tree:
            yield from _leaves(branch)
    else:
        yield tree


def _unpacked(builder: Any, kinds: Any, values: Any) -> Iterator[tuple[Any, Any]]:
    """The type and the value of each leaf of nested tuples."""
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, types.BaseTuple):
            yield from _unpacked(builder, kind, cgutils.unpack_tuple(builder, value, len(kind)))
        else:
            yield kind, value


class _Sum(Term):
    """An argument that all slices add to."""


def _adds_to_sum(result: Any) -> bool:
    return isinstance(result, Term) and result.operation is np.add and isinstance(result.operands[0], _Sum)


def _type_of(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return types.Tuple([_type_of(branch) for branch in result])
    if _adds_to_sum(result):
        return SUM
    return types.uint64 if isinstance(result, Term) and result.operation in instructions.CONDITIONS else PLANE


class Lanewise(Builtin):
    formula: Callable[..., Any]  # for a GPU's kernels


def lanewise(formula: Callable[..., Any], variant: str = "") -> Lanewise:
    """Make a formula callable from kernels, where it works on 16 lanes at once.

    Arguments are planes, scalars and nested tuples of them. Results are planes, and conditions come back as one bit
    for each lane. `variant` tells apart formulas of one name that were built with different settings.
    """

    def terms(kind: Any) -> Any:
        return tuple(map(terms, kind)) if isinstance(kind, types.BaseTuple) else _Sum() if kind == SUM else Term()

    @cache
    def record(*kinds: Any) -> tuple[Any, Any]:
        inputs = tuple(map(terms, kinds))
        return inputs, formula(*inputs)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        inputs, results = record(*map(types.unliteral, signature.args))
        given = [*zip(_leaves(inputs), _unpacked(builder, signature.args, arguments), strict=True)]
        values, leaves, slices = dict[int, Any](), [*_leaves(results)], []

        def value_of(term: Value) -> Any:
            return values[term.number] if isinstance(term, Term) else SLICE(float(term))

        for term, (kind, value) in given:
            if kind != PLANE:
                scalar = kind != SUM and context.cast(builder, value, kind, types.float32)
                values[term.number] = broadcast(builder, scalar) if scalar else value
        for first in range(0, LANES, SLICE.count):
            lanes = range(first, first + SLICE.count)
            values |= {term.number: shuffle(builder, v, v, lanes) for term, (kind, v) in given if kind == PLANE}
            for term in history(leaves):
                if term.operation is not None:
                    values[term.number] = instructions.EMITTERS[term.operation](builder, *map(value_of, term.operands))
            slices.append([*map(value_of, leaves)])
            values |= {leaf.operands[0].number: value_of(leaf) for leaf in leaves if _adds_to_sum(leaf)}
        found = zip(*slices, strict=True)

        def pack(result: Any) -> Any:
            kind = _type_of(result)
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [pack(branch) for branch in result])
            if kind == SUM:
                return next(found)[-1]
            whole = joined_slices(builder, next(found))
            return whole if kind == PLANE else instructions.lane_bits(builder, whole)

        return pack(results)

    def result(*kinds: Any) -> Any:
        return _type_of(record(*map(types.unliteral, kinds))[1])

    made = Lanewise(f"{formula.__name__}_{variant}", result, emit)
    made.formula = formula
    return made


def constants(*numbers: float) -> Builtin:
    """A function for kernels that gives one plane filled with each number."""
    return lanewise(lambda: numbers, str(numbers))


@lanewise
def add_planes(a: Values, b: Values) -> Values:
    return tuple(x + y for x, y in zip(a, b, strict=True))
