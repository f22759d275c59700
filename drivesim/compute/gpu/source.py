"""Formulas as Triton source: the second lowering of the Terms that `lanewise` turns into LLVM code."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np

from drivesim.compute.formula import Term, Value, Values, history

_SIGNS = {
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.divide: "/",
    np.floor_divide: "//",  # this and the next are for indices, which are not negative
    np.remainder: "%",
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
    np.bitwise_and: "&",
    np.bitwise_or: "|",
    np.left_shift: "<<",
}
EXPRESSIONS: dict[Any, str] = {operation: f"{{0}} {sign} {{1}}" for operation, sign in _SIGNS.items()} | {
    np.negative: "-{0}",
    np.square: "{0} * {0}",
    np.positive: "{0}",
    np.absolute: "tl.abs({0})",
    np.sqrt: "tl.sqrt({0})",
    np.floor: "tl.floor({0})",
    np.ceil: "tl.ceil({0})",
    np.exp2: "tl.exp2({0})",
    np.ldexp: "{0} * tl.exp2({1})",
    np.log2: "tl.log2({0})",
    # Not tl.minimum, which treats a NaN otherwise than the CPU's kernels do.
    np.minimum: "tl.where({0} < {1}, {0}, {1})",
    np.maximum: "tl.where({0} > {1}, {0}, {1})",
    np.where: "tl.where({0}, {1}, {2})",
}


class Source:
    """A kernel's parameters and lines. An operation that is a string is its own expression."""

    def __init__(self) -> None:
        self.parameters: list[str] = []
        self.lines: list[str] = []
        self.effects: list[Term] = []
        self._names: dict[int, str] = {}
        self._scalars: dict[int, Value] = {}
        self._indent = "    "

    def variable(self, name: str) -> Term:
        term = Term()
        self._names[term.number] = name
        return term

    def parameter(self, name: str) -> Term:
        self.parameters.append(name)
        return self.variable(name)

    def spread(self, scalar: Value) -> Term:
        """Over a row of items, as Triton's interpreter cannot combine a lone condition with those of lanes."""
        term = Term("{0} + 0 * item", scalar)
        self._scalars[term.number] = scalar
        return term

    def scalar(self, value: Value) -> Value:
        """What was spread to give this, or None if it may differ from lane to lane."""
        return self._scalars.get(value.number) if isinstance(value, Term) else value

    def write(self, *lines: str) -> None:
        self.lines += [self._indent + line for line in lines]

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.write(opening)
        self._indent += "    "
        yield
        self._indent = self._indent[:-4]

    def summed(self, count: Value, body: Callable[[Value], Values]) -> Values:
        """The sums of `body(k)` for k below a count, as a loop over a row of items. It may also store."""
        earlier, self.effects, counter = self.effects, [], self.variable("counter")
        parts = body(self.spread(counter))
        given = [term for term in history([*parts, *self.effects]) if term.number < counter.number]
        inner, self.effects = self.effects, earlier
        stop, *_ = self.lower([count if self.scalar(count) is None else self.scalar(count), *given])
        sums = [f"sum{len(self.lines)}_{k}" for k in range(len(parts))]
        self.write(*(f"{name} = 0.0 * item" for name in sums), "counter = tl.program_id(0) * 0")
        outside, self.effects = dict(self._names), inner
        with self.block(f"while counter < {stop}:"):
            self.write(*map("{} += {}".format, sums, self.lower(parts), strict=True), "counter += 1")
        self._names = outside
        return [*map(self.variable, sums)]

    def lower(self, results: Values = ()) -> list[str]:
        """Write what these results and the stores so far need, and give the results' names."""
        for term in history([*results, *self.effects]):
            if term.number not in self._names:
                expression = EXPRESSIONS.get(term.operation, term.operation).format(*map(self._name, term.operands))
                self._names[term.number] = name = f"v{len(self.lines)}"
                self.write(expression if expression.startswith("tl.store") else f"{name} = {expression}")
        self.effects = []
        return [*map(self._name, results)]

    def _name(self, value: Value) -> str:
        if isinstance(value, Term):
            return self._names[value.number]
        if isinstance(value, int):
            return f"({value!r})"
        return f"({float(np.float32(value))!r})" if math.isfinite(value) else f'float("{value}")'


class Table:
    """An array as a formula sees it. Indices are cut to whole numbers and held within the array; values are floats.

    Triton's compile time grows with the square of the loads that differ by lane, so the others are made scalar.
    """

    def __init__(self, source: Source, start: Term, shape: Values, strides: Values) -> None:
        self.source, self._start, self.shape, self._strides = source, start, shape, strides
        self._offsets: dict[tuple[int, int], Term] = {}

    @classmethod
    def parameter(cls, source: Source, name: str, axes: int, dense: bool) -> Table:
        """The last axis of a `dense` table has a stride of 1."""
        start = source.parameter(name)
        shape, strides = ([source.parameter(f"{name}_{kind}{k}") for k in range(axes)] for kind in ("size", "stride"))
        return cls(source, start, shape, [*strides[:-1], 1] if dense else strides)

    def address(self, index: Any) -> Term:
        address, fixed = self._start, []
        for axis, (at, stride) in enumerate(zip(_as_tuple(index), self._strides, strict=True)):
            if not isinstance(at, Term):
                fixed += [at * stride] if at else []
                continue
            if (axis, at.number) not in self._offsets:
                own = at if (scalar := self.source.scalar(at)) is None else scalar
                held = Term("tl.minimum(tl.maximum({0}, 0), {1} - 1).to(tl.int64)", whole(own), self.shape[axis])
                self._offsets[axis, at.number] = held * stride
            address = address + self._offsets[axis, at.number]
        return sum(fixed, address)

    def __getitem__(self, index: Any) -> Value:
        return self._load(index, "float32")

    def whole(self, index: Any) -> Value:
        """As an int32, for numbers that a float would round."""
        return self._load(index, "int32")

    def _load(self, index: Any, kind: str) -> Value:
        value = Term(f"tl.load({{0}}).to(tl.{kind})", self.address(index))
        by_lane = any(self.source.scalar(at) is None for at in _as_tuple(index))
        return value if by_lane else self.source.spread(value)

    def __setitem__(self, index: Any, value: Value) -> None:
        self.store(index, value)

    def store(self, index: Any, value: Value, where: Value = None) -> None:
        """The index has to differ from lane to lane. A lane beyond the grid's edge stores nothing."""
        mask = Term("inside") if where is None else Term("inside") & where
        self.source.effects.append(Term("tl.store({0}, {1}, {2})", self.address(index), value, mask))

    def add(self, index: Any, value: Value, where: Value) -> None:
        """Lanes may share an index. Only those in `where` add, whether they are inside the grid or not."""
        add = 'tl.atomic_add({0}, {1}, {2} & ({1} != 0), sem="relaxed")'
        self.source.effects.append(Term(add, self.address(index), value, where))

    def planes(self, count: int, *place: Value) -> list[Value]:
        """From [planes, ...]."""
        return [self[k, *place] for k in range(count)]

    def columns(self, count: int, row: Value, *lane: Value) -> list[Value]:
        """From [rows, columns] or [groups, columns, lanes]."""
        return [self[row, k, *lane] for k in range(count)]


_ON_TERMS = {
    "min": np.minimum,
    "max": np.maximum,
    "int": np.floor,  # this and the next are for what is not negative
    "uint32": np.floor,
    "float32": lambda value: value,
    "pick": np.where,
    "possibly": lambda _: True,
}


def traced(helper: Any) -> Callable[..., Any]:
    """An `inline` helper of the CPU's kernels as a formula, which takes Terms for numbers and Tables for arrays."""
    code, names = helper.py_func.__code__, helper.py_func.__globals__
    used = [name for name in code.co_names if name not in _ON_TERMS and hasattr(names.get(name), "py_func")]
    return FunctionType(code, names | {name: traced(names[name]) for name in used} | _ON_TERMS)


def whole(value: Value) -> Value:
    """Cut to an int32, before sums that a float would round."""
    return Term("tl.cast({0}, tl.int32)", value)


def _as_tuple(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)
