"""From blended colours to the bytes that a camera records."""

import numpy as np
from numba import float32

from drivesim.compute import gpu
from drivesim.compute.buffers import scratch
from drivesim.compute.jit import inline, kernel
from drivesim.compute.threads import parallel_for
from drivesim.render.formulas import camera, pattern
from drivesim.scene.response import PATTERN_UNIT, tone_of_row

_develop, _edges = inline(camera.develop), inline(pattern.edges)
_NO_PATTERN = np.zeros((4, 3, 0, 0), np.int8)


@gpu.twin("drivesim.render.gpu.twins")
def record(planes: np.ndarray, alpha: np.ndarray, tone: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """uint8 [height, width, 3]. A pattern belongs to one grid of pixels, and is left out on any other."""
    height, width = alpha.shape
    if weights is None or weights.shape[2:] != (height, width):
        weights = _NO_PATTERN
    levels, image = scratch((3, height, width)), np.empty((height, width, 3), np.uint8)
    parallel_for(_expose, height, planes, alpha, tone, levels, grain=128)
    parallel_for(_quantise, height, levels, weights, image.reshape(height, -1), grain=128)
    return image


@inline
def _clip(level: float) -> float:
    return min(level, float32(255)) if level > 0 else float32(0)


@kernel
def _expose(
    first: int, last: int, planes: np.ndarray, alpha: np.ndarray, table: np.ndarray, levels: np.ndarray
) -> None:
    tone = table[0].copy()
    for y in range(first, last):
        tone_of_row(table, y, len(alpha), tone)
        for c in range(3):
            for x in range(alpha.shape[1]):
                value = _develop(planes[c, y, x], alpha[y, x], tone[c, x], tone[3 + c, x], tone[6 + c, x])
                levels[c, y, x] = _clip(value * float32(255))


@kernel
def _quantise(first: int, last: int, levels: np.ndarray, weights: np.ndarray, image: np.ndarray) -> None:
    width = levels.shape[2]
    line = np.empty((3, width), np.uint8)
    for y in range(first, last):
        for c in range(3):
            row = levels[c, y]
            for x in range(width):
                line[c, x] = np.int32(row[x] + float32(0.5))
            if 0 < y < weights.shape[2] - 1:
                above, below = levels[c, y - 1], levels[c, y + 1]
                for x in range(width - 2):
                    found, fringe = _edges(row[x + 1], row[x], row[x + 2], above[x + 1], below[x + 1]), float32(0)
                    for k in range(4):
                        fringe += found[k] * float32(weights[k, c, y, x + 1])
                    line[c, x + 1] = np.int32(_clip(row[x + 1] + fringe * float32(PATTERN_UNIT)) + float32(0.5))
        for x in range(width):
            image[y, 3 * x], image[y, 3 * x + 1], image[y, 3 * x + 2] = line[0, x], line[1, x], line[2, x]
