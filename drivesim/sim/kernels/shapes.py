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
    """Values on a grid of `CELL_M`. Those at its edges hold beyond them."""

    origin_m: complex  # of node [0, 0]
    values: np.ndarray  # float32 [along x, along y]

    def at(self, points_m: np.ndarray) -> np.ndarray:
        return _values(self.origin_m, self.values, points_m.ravel()).reshape(points_m.shape)


@inline
def value_at(origin_m: complex, values: np.ndarray, point_m: complex) -> float:
    node = (point_m - origin_m) * (1 / CELL_M)
    x, y = min(max(node.real, 0.0), values.shape[0] - 1.001), min(max(node.imag, 0.0), values.shape[1] - 1.001)
    i, j = int(x), int(y)
    low = values[i, j] + (values[i, j + 1] - values[i, j]) * (y - j)
    return low + (values[i + 1, j] + (values[i + 1, j + 1] - values[i + 1, j]) * (y - j) - low) * (x - i)


@kernel
def _values(origin_m: complex, values: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    found = np.empty(len(points_m))
    for k in range(len(points_m)):
        found[k] = value_at(origin_m, values, points_m[k])
    return found
