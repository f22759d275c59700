"""The colour fringes that a camera's mosaic leaves on edges: each pixel has its own small filter."""

import numpy as np

from drivesim.compute.formula import Value, Values


def edges(centre: Value, left: Value, right: Value, above: Value, below: Value) -> Values:
    """What a pattern's four weights multiply: the slope along x and y, then the curvature."""
    half = np.float32(0.5)
    return (
        half * (right - left),
        half * (below - above),
        left + right - centre - centre,
        above + below - centre - centre,
    )
