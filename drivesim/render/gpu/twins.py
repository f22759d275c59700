"""What `render` does in Numba kernels, for arrays on a device, from the same formulas."""

from functools import cache
from typing import Any

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.formula import Term, Values, dot, mix
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import empty
from drivesim.compute.gpu.launch import gridwise
from drivesim.compute.gpu.source import Table
from drivesim.compute.simd import LANES
from drivesim.render.formulas.camera import develop
from drivesim.render.formulas.lidar import fire
from drivesim.render.formulas.pattern import edges
from drivesim.scene.response import PATTERN_UNIT


def tone_at(table: Table, y: Term, x: Term, height_px: Term) -> Values:
    """A pixel's nine values from a `tone_table`."""
    band = np.maximum((y + 0.5) * table.shape[0] / height_px - 0.5, 0.0)
    above, below = table.columns(9, band, x), table.columns(9, band + 1, x)
    return [mix(a, b, band - np.floor(band)) for a, b in zip(above, below, strict=True)]


@cache
def _recorder(patterned: bool) -> Any:
    def record(y: Term, x: Term, image: Table, planes: Table, alpha: Table, table: Table, *weights: Table) -> None:
        def levels(y: Term, x: Term) -> Values:
            tone, cover = tone_at(table, y, x, alpha.shape[0]), alpha[y, x]
            return [np.clip(255 * develop(planes[c, y, x], cover, *tone[c::3]), 0.0, 255.0) for c in range(3)]

        found = levels(y, x)
        if patterned:
            inner = (y > 0) & (x > 0) & (y < alpha.shape[0] - 1) & (x < alpha.shape[1] - 1)
            around = zip(found, levels(y, x - 1), levels(y, x + 1), levels(y - 1, x), levels(y + 1, x), strict=True)
            fringes = [dot(edges(*five), weights[0].planes(4, c, y, x)) for c, five in enumerate(around)]
            found = [
                np.where(inner, np.clip(level + fringe * PATTERN_UNIT, 0.0, 255.0), level)
                for level, fringe in zip(found, fringes, strict=True)
            ]
        for c, level in enumerate(found):
            image[y, x, c] = level + 0.5

    return gridwise(record)


def record(planes: Array, alpha: Array, tone: np.ndarray, weights: np.ndarray | None) -> Array:
    pattern = [gpu.resident(weights)] if weights is not None and weights.shape[2:] == alpha.shape else []
    image = empty((*alpha.shape, 3), np.uint8)
    _recorder(bool(pattern))(alpha.shape, image, planes, alpha, tone, *pattern)
    return image


def faded(first: Array, first_weight: float, second: Array, second_weight: float) -> Array:
    total = first * first_weight + second * second_weight
    return total if first.tensor.is_floating_point() else np.rint(total).astype(np.uint8)


@gridwise
def _fire_rays(block: Term, lane: Term, nominal: Table, measured: Table, motion: Table, rays: Table) -> None:
    ray = fire.formula(nominal.columns(7, block, lane), measured.columns(2, block, lane), motion.planes(24))
    for k, value in enumerate(ray):
        rays[block, k, lane] = value


def fired(nominal: Array, measured: Array, motion: np.ndarray) -> Array:
    rays = empty(nominal.shape)
    tables = [table.reshape(-1, *table.shape[2:]) for table in (nominal, measured, rays)]
    _fire_rays((len(tables[0]), LANES), *tables[:2], motion, tables[2])
    return rays
