"""Deforming an actor."""

from functools import cache
from typing import Any

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.formula import Term, Values
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.launch import gridwise
from drivesim.compute.gpu.source import Table, traced
from drivesim.compute.simd import LANES
from drivesim.scene.deformation import corner


def corners(rest: Table, group: Term, lane: Term, spacing_m: Term, lattice: Table) -> list[Values]:
    """The number and the weight of each node around a Gaussian."""
    return [traced(corner)(rest, group * LANES + lane, spacing_m, lattice.shape, which) for which in range(8)]


@cache
def _deformer(columns: tuple[int, ...]) -> Any:
    def deform(group: Term, lane: Term, spacing_m: Term, rest: Table, lattice: Table, nodes: Table, out: Table) -> None:
        around = corners(rest, group, lane, spacing_m, lattice)
        for k, column in enumerate(columns):
            out[group, column, lane] = sum(
                (nodes[node, k] * share for node, share in around), rest[group, column, lane]
            )

    return gridwise(deform)


def deformed(rest: Array, chosen: np.ndarray, lattice: Array, spacing_m: float, columns: tuple[int, ...]) -> Array:
    """All groups, chosen or not."""
    lattice, groups = gpu.placed(lattice), rest.copy()
    _deformer(columns)((len(rest), LANES), float(spacing_m), rest, lattice, lattice.reshape(-1, 4), groups)
    return groups
