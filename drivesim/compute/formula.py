"""NumPy formulas as SIMD code, with their gradients.

A formula is a plain function written with NumPy's arithmetic. Called on arrays, it is just that. Called on `Term`s,
it records a graph, which `lanewise` turns into straight-line code for a kernel and `pull_back` differentiates. So each
piece of maths is written once, and its backward pass is exact by construction.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numpy.lib.mixins import NDArrayOperatorsMixin

from drivesim.compute import instructions
from drivesim.compute.simd import LANES, PLANE, SLICE, SUM, Builtin, broadcast, joined_slices, shuffle

Value = Any  # a Term, an array or a number
Values = Sequence[Value]
LN_2 = math.log(2)


class Term(NDArrayOperatorsMixin):
    """One step of a recorded formula."""

    _counter = itertools.count()

    def __init__(self, operation: Any = None, *operands: Value) -> None:
        self.operation, self.operands, self.number = operation, operands, next(self._counter)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Value, out: object = None) -> Value:
        return _COMPOSED[ufunc](*operands) if ufunc in _COMPOSED else Term(ufunc, *operands)

    def __array_function__(self, function: Any, kinds: object, operands: Values, keywords: object) -> Value:
        return _COMPOSED[function](*operands)

    def __bool__(self) -> bool:
        raise TypeError("lanes cannot branch; use np.where")


def detach(x: Value) -> Value:
    """The same value, with no gradient through it."""
    return Term(np.positive, x) if isinstance(x, Term) else x


def sigmoid(x: Value) -> Value:
    return 1 / (1 + np.exp(-x))


def dot(a: Values, b: Values) -> Value:
    first, *rest = (x * y for x, y in zip(a, b, strict=True))
    return sum(rest, first)


def mix(a: Value, b: Value, share: Value) -> Value:
    return a + (b - a) * share


def ramp(x: Value, start: Value, end: Value) -> Value:
    """A smooth step from 0 at `start` to 1 at `end`."""
    t = np.clip((x - start) * (1 / (end - start)), 0.0, 1.0)
    return t * t * (3 - 2 * t)


def _sin(angle: Value) -> Value:
    """Good to 1e-5."""
    turns = angle * (0.5 / np.pi)
    turns = turns - np.floor(turns + 0.5)
    square = turns * turns
    return turns * (
        6.2830556 + square * (-41.331226 + square * (81.367156 + square * (-74.471775 + square * 32.782837)))
    )


def _arctan2(y: Value, x: Value) -> Value:
    """Good to 2e-5 rad."""
    ratio = np.minimum(abs(x), abs(y)) / np.maximum(np.maximum(abs(x), abs(y)), 1e-30)
    square = ratio * ratio
    angle = ratio * (0.999866 + square * (-0.3302995 + square * (0.180141 + square * (-0.085133 + square * 0.0208351))))
    angle = np.where(abs(y) > abs(x), np.pi / 2 - angle, angle)
    angle = np.where(x < 0, np.pi - angle, angle)
    return np.where(y < 0, -angle, angle)


_COMPOSED: dict[Any, Callable[..., Value]] = {
    np.arctan2: _arctan2,
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.cos: lambda x: _sin(x + np.pi / 2),
    np.sin: _sin,
    np.exp: lambda x: np.exp2(np.clip(x * (1 / LN_2), -60.0, 60.0)),
    np.power: lambda x, power: np.square(x) if isinstance(power, int) and power == 2 else np.exp2(np.log2(x) * power),
    np.where: lambda test, a, b: Term(np.where, test, a, b) if isinstance(test, Term) else a if test else b,
}

# From the gradient of a result, the result and the operands to the operands' gradients.
_DERIVATIVES: dict[Any, Callable[..., Values]] = {
    np.add: lambda g, out, a, b: (g, g),
    np.subtract: lambda g, out, a, b: (g, -g),
    np.multiply: lambda g, out, a, b: (g * b, g * a),
    np.square: lambda g, out, a: (g * (a + a),),
    np.divide: lambda g, out, a, b: (g / b, -(g / b) * out),
    np.negative: lambda g, out, a: (-g,),
    np.absolute: lambda g, out, a: (np.where(a < 0, -g, g),),
    np.sqrt: lambda g, out, a: (0.5 * g / out,),
    np.exp2: lambda g, out, a: (g * out * LN_2,),
    np.ldexp: lambda g, out, a, whole: (g * out / a, None),
    np.log2: lambda g, out, a: (g / (a * LN_2),),
    np.minimum: lambda g, out, a, b: (np.where(a < b, g, 0.0), np.where(a < b, 0.0, g)),
    np.maximum: lambda g, out, a, b: (np.where(a > b, g, 0.0), np.where(a > b, 0.0, g)),
    np.where: lambda g, out, condition, a, b: (None, np.where(condition, g, 0.0), np.where(condition, 0.0, g)),
}


def history(results: Values) -> list[Term]:
    """Every term that the results depend on, in the order they were made."""
    found: dict[int, Term] = {}
    waiting = list(results)
    while waiting:
        term = waiting.pop()
        if isinstance(term, Term) and term.number not in found:
            found[term.number] = term
            waiting += term.operands
    return [found[number] for number in sorted(found)]


def pull_back(results: Values, result_gradients: Values, inputs: Values) -> tuple[Value, ...]:
    """Reverse-mode differentiation, inside a formula: the gradient of each input, given those of the results."""
    gradients: dict[int, Value] = {}

    def give(terms: Values, amounts: Values) -> None:
        for term, amount in zip(terms, amounts, strict=True):
            if isinstance(term, Term) and amount is not None:
                amount = amount if isinstance(amount, Term) else Term(np.positive, amount)
                gradients[term.number] = gradients[term.number] + amount if term.number in gradients else amount

    give(results, result_gradients)
    for term in reversed(history(results)):
        if term.number in gradients and term.operation in _DERIVATIVES:
            give(term.operands, _DERIVATIVES[term.operation](gradients[term.number], term, *term.operands))
    return tuple(gradients.get(term.number, 0.0) for term in inputs)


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
