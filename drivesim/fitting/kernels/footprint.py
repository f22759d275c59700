"""The way back from a photo's pixels to a finer drawing, with a prior on the detail that those pixels cannot see."""

import numpy as np
from numba import float32

from drivesim.compute.jit import kernel

_KNEE = float32(0.02)  # differences count squared below this, and in proportion above it


@kernel
def spread_back(
    first: int, last: int, by_photo: np.ndarray, drawn: np.ndarray, smoothing: float, by_drawn: np.ndarray
) -> None:
    """For rows of planes [4, height, width]: their photo pixels' gradients, plus that of the total variation."""
    _, height, width = drawn.shape
    times = height // by_photo.shape[1]
    slopes = np.zeros((2, 3, width + 1), np.float32)  # to the right and downward, each over their length
    above, weights = np.zeros((3, width + 1), np.float32), np.empty(width + 1, np.float32)
    for y in range(max(first - 1, 0), last):
        for c in range(3):
            row, below = drawn[c, y], drawn[c, min(y + 1, height - 1)]
            for x in range(width - 1):
                slopes[0, c, x + 1] = row[x + 1] - row[x]
            for x in range(width):
                above[c, x + 1] = slopes[1, c, x + 1]
                slopes[1, c, x + 1] = below[x] - row[x]
        for x in range(width + 1):
            squares = float32(0)
            for c in range(3):
                squares += slopes[0, c, x] * slopes[0, c, x] + slopes[1, c, x] * slopes[1, c, x]
            weights[x] = float32(smoothing) / np.sqrt(squares * float32(1 / 3) + _KNEE * _KNEE)
        for line in slopes.reshape(6, -1):
            for x in range(width + 1):
                line[x] *= weights[x]
        for c in range(4 * (y >= first)):
            out, pulls = by_drawn[c, y], by_photo[c, y // times]
            for k in range(times):
                for x in range(len(pulls)):
                    out[x * times + k] = pulls[x]
            for x in range(width * (c < 3)):
                out[x] += slopes[0, c, x] - slopes[0, c, x + 1] + above[c, x + 1] - slopes[1, c, x + 1]
