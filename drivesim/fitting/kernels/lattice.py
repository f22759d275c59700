"""The gradient of a deformation."""

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.jit import kernel
from drivesim.compute.simd import LANES
from drivesim.scene.deformation import corner


@gpu.twin("drivesim.fitting.gpu.twins")
@kernel
def pull_lattice(
    rest: np.ndarray,
    touched: np.ndarray,
    gradients: np.ndarray,
    spacing_m: float,
    columns: tuple[int, ...],
    by_lattice: np.ndarray,
) -> None:
    """Add the gradients of deformed Gaussians onto the lattice that moved them."""
    nodes = by_lattice.reshape(-1, 4)
    for index in range(len(rest) * LANES):
        if touched[index // LANES] >> index % LANES & 1:
            for which in range(8):
                node, weight = corner(rest, index, spacing_m, by_lattice.shape, which)
                for k in range(4):
                    nodes[node, k] += weight * gradients[index // LANES, columns[k], index % LANES]
