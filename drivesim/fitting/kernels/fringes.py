"""Sums for the regression of a camera's errors on the edges in its images."""

import numpy as np

from drivesim.compute.jit import inline, kernel
from drivesim.render.formulas import pattern

_edges = inline(pattern.edges)


@kernel
def add_products(
    first: int, last: int, ours: np.ndarray, photo: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """For inner pixels of uint8 [3, height, width], add edge times error to sums[0] and edge squared to sums[1].

    The error is what the `weights` so far leave.
    """
    for c in range(3):
        for y in range(first + 1, last + 1):
            above, row, below = ours[c, y - 1], ours[c, y], ours[c, y + 1]
            for x in range(1, len(row) - 1):
                f = np.float32
                error = f(photo[c, y, x]) - f(row[x])
                found = _edges(f(row[x]), f(row[x - 1]), f(row[x + 1]), f(above[x]), f(below[x]))
                for k in range(4):
                    error -= found[k] * weights[k, c, y, x]
                for k in range(4):
                    sums[0, k, c, y, x] += found[k] * error
                    sums[1, k, c, y, x] += found[k] * found[k]
