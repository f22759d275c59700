"""NumPy formulas as graphs, with their gradients.

A formula is a plain function written with NumPy's arithmetic. Called on arrays, it is just that. Called on `Term`s,
it records a graph, which `lanewise` turns into straight-line code for a kernel and `pull_back` differentiates. So each
piece of maths is written once, and its backward pass is exact by construction.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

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
    np.square: lambda g, out, a: ((g + g) * a,),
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
