"""Rectangles and maps, from above."""

from typing import Any, NamedTuple

import numpy as np

from drivesim.compute.jit import inline, kernel

CELL_M = 0.25


class Footprints(NamedTuple):
    """One rectangle, or arrays of them that broadcast."""

    centre_m: Any
    heading: Any  # of length 1
    half_m: Any  # half the length + i half the width


def separation_m(a: Footprints, b: Footprints) -> Any:
    """The widest gap along any of two rectangles' four axes. They touch unless it is above 0."""
    turn, between_m = b.heading * a.heading.conjugate(), b.centre_m - a.centre_m
    cos, sin = np.abs(turn.real), np.abs(turn.imag)

    def gap_m(own: Footprints, other_m: Any) -> np.ndarray:
        seen_m = between_m * own.heading.conjugate()
        along_m = np.abs(seen_m.real) - own.half_m.real - other_m.real * cos - other_m.imag * sin
        return np.maximum(along_m, np.abs(seen_m.imag) - own.half_m.imag - other_m.real * sin - other_m.imag * cos)

    return np.maximum(gap_m(a, b.half_m), gap_m(b, a.half_m))


apart_m = inline(separation_m)


class Map(NamedTuple):
    """Values on a grid of `CELL_M`, in tiles, which can be shared. Those at its edges hold beyond them."""

    origin_m: complex  # of node [0, 0]
    tiles: np.ndarray  # int32 [along x, along y]: into `values`
    values: np.ndarray  # float32 [tiles, along x, along y]. Neighbours both have the nodes on their border

    def at(self, points_m: np.ndarray) -> np.ndarray:
        return _values(*self, points_m.ravel()).reshape(points_m.shape)


@inline
def value_at(origin_m: complex, tiles: np.ndarray, values: np.ndarray, point_m: complex) -> float:
    node, long, wide = (point_m - origin_m) * (1 / CELL_M), values.shape[1] - 1, values.shape[2] - 1
    x = min(max(node.real, 0.0), tiles.shape[0] * long - 0.001)
    y = min(max(node.imag, 0.0), tiles.shape[1] * wide - 0.001)
    k, i, j = tiles[int(x) // long, int(y) // wide], int(x) % long, int(y) % wide
    x, y = x - int(x), y - int(y)
    low = values[k, i, j] + (values[k, i, j + 1] - values[k, i, j]) * y
    return low + (values[k, i + 1, j] + (values[k, i + 1, j + 1] - values[k, i + 1, j]) * y - low) * x


@kernel
def _values(origin_m: complex, tiles: np.ndarray, values: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    found = np.empty(len(points_m))
    for k in range(len(points_m)):
        found[k] = value_at(origin_m, tiles, values, points_m[k])
    return found
