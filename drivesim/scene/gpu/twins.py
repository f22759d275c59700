"""Deforming an actor."""

import numpy as np

from drivesim.compute.formula import Term
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import empty
from drivesim.compute.gpu.launch import gridwise
from drivesim.compute.gpu.source import Table, traced
from drivesim.compute.simd import LANES
from drivesim.scene.deformation import corner


@gridwise
def _corners(group: Term, lane: Term, rest: Table, lattice: Table, spacing_m: Table, *found: Table) -> None:
    for which in range(8):
        pair = traced(corner)(rest, group * LANES + lane, spacing_m[0], lattice.shape, which)
        for table, value in zip(found, pair, strict=True):
            table[which, group, lane] = value


def corners(rest: Array, lattice: Array, spacing_m: float) -> tuple[Array, Array]:
    """The numbers and the weights of the nodes around each Gaussian, as [8, groups, 16]."""
    nodes, weights = (empty((8, len(rest), LANES), kind) for kind in (np.int32, np.float32))
    _corners((len(rest), LANES), rest, lattice, np.array([spacing_m]), nodes, weights)
    return nodes, weights


def deformed(rest: Array, chosen: np.ndarray, lattice: Array, spacing_m: float, columns: tuple[int, ...]) -> Array:
    """All groups, chosen or not."""
    (nodes, weights), groups = corners(rest, lattice, spacing_m), rest.copy()
    groups[:, np.array(columns)] += (lattice.reshape(-1, 4)[nodes] * weights[..., None]).sum(0).transpose(0, 2, 1)
    return groups
