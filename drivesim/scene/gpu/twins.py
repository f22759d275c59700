"""Deforming actors."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.formula import Term, Values
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import empty
from drivesim.compute.gpu.parts import Parts, Place, partwise
from drivesim.compute.gpu.source import Table, traced, whole
from drivesim.compute.simd import LANES
from drivesim.scene.deformation import Deformation, corner


def corners(rest: Table, group: Term, lane: Term, spacing_m: Term, shape: Values) -> list[Values]:
    """The number and the weight of each node around a Gaussian."""
    return [traced(corner)(rest, group * LANES + lane, spacing_m, shape, which) for which in range(8)]


@cache
def _deformer(columns: tuple[int, ...]) -> Any:
    def deform(place: Place, own: Parts, settings: Table) -> None:
        (part, group, lane, _), (first, *shape), (rest, nodes, out) = place, own.numbers, own.arrays
        around, size = corners(rest, group, lane, settings[part, 4], shape), shape[0] * shape[1] * shape[2]

        def knot(k: Term) -> Values:
            found = [(whole(node) + (first + k) * size, share * settings[part, k]) for node, share in around]
            return [sum(nodes[node, value] * share for node, share in found) for value in range(4)]

        def copy(column: Term) -> Values:
            changes = (np.where(abs(column - own) < 1, shift, 0.0) for own, shift in zip(columns, shifts, strict=True))
            out[group, column, lane] = sum(changes, rest[group, column, lane])
            return ()

        shifts = settings.source.summed(4, knot)
        settings.source.summed(rest.shape[1], copy)

    return partwise(deform)


def deformed(
    rests: Sequence[Array],
    chosen: Sequence[Any],
    fields: Sequence[Deformation],
    time_s: float,
    columns: tuple[int, ...],
) -> list[Array]:
    """All groups, chosen or not."""
    numbers, settings, groups = [], [], [empty(rest.shape) for rest in rests]
    for field in fields:
        knots, weights = field.blend(time_s)
        numbers.append((knots.start, *field.knots.shape[1:4]))
        settings.append((*weights, field.spacing_m))
    nodes = [gpu.resident(field.knots).reshape(-1, 4) for field in fields]
    _deformer(columns)(
        Parts([*map(len, rests)], [*zip(*numbers, strict=True)], (rests, nodes, groups)), np.array(settings)
    )
    return groups
