"""Between planes and tables that hold a row for each Gaussian. A table is C-contiguous float32, of a known width."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from drivesim.compute.simd import FLOAT, FLOATS, LANES, PLANE, Builtin, shuffle, zipped

_NARROW = 4  # rows up to this wide are moved as one long vector, which takes a third of the instructions


@cache
def record_reader(*widths: int) -> Builtin:
    """`read(tables, row)` turns 16 rows of each table into planes. Lanes past the end hold 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        planes = []
        for width, start, _ in _blocks(context, builder, signature, arguments, widths, reading=True):
            if width <= _NARROW:
                block = builder.load(_vector_at(builder, start, 0, LANES * width), align=4)
                planes += [shuffle(builder, block, block, range(k, LANES * width, width)) for k in range(width)]
                continue
            for column in range(0, width, LANES):
                run = min(width - column, LANES)
                rows = [
                    builder.load(_vector_at(builder, start, k * width + column, run), align=4) for k in range(LANES)
                ]
                picks, undefined = [min(lane, run) for lane in range(LANES)], ir.VectorType(FLOAT, run)(ir.Undefined)
                planes += _transpose(builder, [shuffle(builder, row, undefined, picks) for row in rows])[:run]
        return cgutils.pack_array(builder, planes)

    return Builtin(f"read_records_{widths}", lambda *_: types.UniTuple(PLANE, sum(widths)), emit)


@cache
def record_writer(*widths: int) -> Builtin:
    """`write(tables, row, planes)`, the inverse of `record_reader`. Lanes past the end are dropped."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        waiting = cgutils.unpack_tuple(builder, arguments[2])
        for width, start, finish in _blocks(context, builder, signature, arguments, widths, reading=False):
            planes, waiting = waiting[:width], waiting[width:]
            if width <= _NARROW:
                a, b, c, d = planes + [FLOATS(ir.Undefined)] * (_NARROW - width)
                halves = shuffle(builder, a, b, range(2 * LANES)), shuffle(builder, c, d, range(2 * LANES))
                block = shuffle(builder, *halves, [k * LANES + lane for lane in range(LANES) for k in range(width)])
                builder.store(block, _vector_at(builder, start, 0, LANES * width), align=4)
            for column in range(0, width, LANES) if width > _NARROW else ():
                run = min(width - column, LANES)
                for k, row in enumerate(_transpose(builder, planes[column : column + run])):
                    at = _vector_at(builder, start, k * width + column, run)
                    builder.store(shuffle(builder, row, row, range(run)), at, align=4)
            finish()
        return context.get_dummy_value()

    return Builtin(f"write_records_{widths}", lambda *_: types.none, emit)


def _blocks(
    context: Any, builder: Any, signature: Any, arguments: Any, widths: Sequence[int], reading: bool
) -> Iterator[tuple[int, Any, Callable[[], None]]]:
    """For each table: its width, where its 16 rows are, and what to call after writing there.

    A table's last few rows go by way of the stack.
    """
    first = context.cast(builder, arguments[1], signature.args[1], types.intp)
    for kind, table, width in zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), widths, strict=True):
        array, spare = (
            context.make_array(kind)(context, builder, table),
            cgutils.alloca_once(builder, FLOAT, LANES * width),
        )
        left = builder.sub(builder.extract_value(array.shape, 0), first)
        few, own = (
            builder.icmp_signed("<", left, left.type(LANES)),
            builder.gep(array.data, [builder.mul(first, first.type(width))]),
        )
        copy = partial(_copy_if, builder, few, left, width)
        if reading:
            with builder.if_then(few, likely=False):
                cgutils.memset(builder, spare, left.type(4 * LANES * width), 0)
            copy(spare, own)
        yield width, builder.select(few, spare, own), partial(copy, own, spare)


def _copy_if(builder: Any, wanted: Any, rows: Any, width: int, target: Any, source: Any) -> None:
    with builder.if_then(wanted, likely=False):
        cgutils.raw_memcpy(builder, target, source, rows, 4 * width)


def _vector_at(builder: Any, start: Any, offset: int, lanes: int) -> Any:
    return builder.bitcast(builder.gep(start, [ir.IntType(64)(offset)]), ir.VectorType(FLOAT, lanes).as_pointer())


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """16 x 16 values. Missing vectors are left undefined, which saves work.

    Quarters go first, and then values within a quarter: those are the shuffles that every processor does at once.
    """
    vectors = vectors + [FLOATS(ir.Undefined)] * (LANES - len(vectors))
    for apart, size, within in ((8, 8, 16), (4, 4, 8), (2, 1, 4), (1, 1, 4)):
        for k in (k for k in range(LANES) if not k & apart):
            pair = vectors[k], vectors[k + apart]
            vectors[k], vectors[k + apart] = (shuffle(builder, *pair, zipped(size, within, half)) for half in (0, 1))
    return vectors
