"""Totals over the lanes. A formula that gives `sum + x` for an argument of the type SUM keeps that type."""

from functools import cache
from typing import Any

from numba import types
from numba.core import cgutils

from drivesim.compute.simd import FLAGS, FLOATS, PLANE, SLICE, SUM, Builtin, joined_slices, shuffle, zipped


@cache
def zero_sums(count: int) -> Builtin:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.pack_array(builder, [SLICE(None)] * count)

    return Builtin(f"zero_sums_{count}", lambda: types.UniTuple(SUM, count), emit)


def _pairs(vectors: list[Any], apart: int) -> Any:
    """Each of the first so many with the one that is so far on, or with zeros."""
    return zip(vectors[:apart], vectors[apart:] + [vectors[0].type(None)] * apart, strict=False)


def _folded(builder: Any, planes: list[Any], size: int, within: int, apart: int) -> list[Any]:
    """Two planes' runs of `within` lanes are halved by adding, and share one plane."""
    halves = ([shuffle(builder, a, b, zipped(size, within, half)) for half in (0, 1)] for a, b in _pairs(planes, apart))
    return [builder.fadd(*pair, flags=FLAGS) for pair in halves]


def _emit_halved(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    sums = cgutils.unpack_tuple(builder, arguments[0])
    if sums[0].type == FLOATS:
        return cgutils.pack_array(builder, _folded(builder, sums, 8, 16, 8))
    return cgutils.pack_array(builder, [joined_slices(builder, pair) for pair in _pairs(sums, 8)])


def _emit_totals(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    planes = cgutils.unpack_tuple(builder, arguments[0])
    for size, within, apart in ((4, 8, 4), (1, 4, 2), (1, 4, 1)):
        planes = _folded(builder, planes, size, within, apart)
    return cgutils.pack_array(builder, planes)


halved = Builtin("halved", lambda sums: types.UniTuple(PLANE, min(len(sums), 8)), _emit_halved)
"""`halved(sums)` packs up to 16 planes or sums into at most 8 planes, for `totals`."""
totals = Builtin("totals", lambda planes: types.UniTuple(PLANE, 1), _emit_totals)
"""`totals(halved(sums))` gives a tuple of one plane, with the total of each in its lanes."""
