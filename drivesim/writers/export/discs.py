"""Surfaces as rows of small discs that face outward."""

import numpy as np
from scipy.spatial import KDTree

from drivesim.compute.threads import parallel_for

POINT, NORMAL, RADIUS = slice(0, 3), slice(3, 6), 6  # in metres
_LEAST_COSINE, _WIDEST_M = 0.03, 1.5  # a disc that is more nearly edge on, or wider, may join two surfaces
_NEIGHBOURS, _FLAT, _ROUGH = 16, 0.12, 0.25  # the last two are a patch's thickness over its width


def grid_discs(grid_m: np.ndarray) -> np.ndarray:
    """From a sensor's points [rows, columns, 3], which are NaN where it met nothing."""
    flat_m, width = np.pad(grid_m, ((1, 1), (1, 1), (0, 0)), constant_values=np.nan).reshape(-1, 3), grid_m.shape[1] + 2
    met = np.flatnonzero(np.isfinite(flat_m[:, 0]))
    points_m, steps_m = flat_m[met], []
    for stride in (1, width):  # to the nearer neighbour, which at an edge is the one on the same surface
        both_m = flat_m[met + stride] - points_m, points_m - flat_m[met - stride]
        after_m2, before_m2 = (np.nan_to_num(np.vecdot(step_m, step_m), nan=np.inf) for step_m in both_m)
        steps_m.append(np.where((after_m2 < before_m2)[:, None], *both_m))
    normals = np.cross(*steps_m)
    normals /= np.sqrt(np.vecdot(normals, normals))[:, None] + 1e-20
    cosines = np.vecdot(normals, points_m) / np.sqrt(np.vecdot(points_m, points_m))
    radii_m = np.sqrt(np.maximum(*(np.vecdot(step_m, step_m) for step_m in steps_m))) / 2
    sure = (abs(cosines) > _LEAST_COSINE) & (radii_m < _WIDEST_M)
    return np.column_stack([points_m, -np.sign(cosines)[:, None] * normals, radii_m])[sure]


def merged_discs(discs: np.ndarray, cell_m: float) -> np.ndarray:
    """Means in each cube. A small disc was seen from near and square on, and counts the most."""
    keys = np.floor(discs[:, POINT] / cell_m).astype(np.int64) @ (1 << 42, 1 << 21, 1)
    cube, weights = np.unique(keys, return_inverse=True)[1], (discs[:, RADIUS] + np.float64(cell_m / 10)) ** -3
    sums = np.stack([np.bincount(cube, weights * column) for column in discs.T], 1)
    return (sums / np.bincount(cube, weights)[:, None]).astype(np.float32)


def refitted(discs: np.ndarray) -> np.ndarray:
    """Each turned into the plane of its neighbours. It reaches them if they are flat, and is a point among leaves."""
    if len(discs) < _NEIGHBOURS:
        return discs[:0]
    tree, fitted = KDTree(discs[:, POINT], balanced_tree=False), discs.copy()

    def fit(first: int, last: int) -> None:
        gaps_m, nearest = tree.query(discs[first:last, POINT], _NEIGHBOURS)
        around = discs[nearest]
        offsets_m = around[..., POINT] - around[..., POINT].mean(1, keepdims=True)
        spreads_m2, axes = np.linalg.eigh(offsets_m.mT @ offsets_m)
        outward = np.vecdot(axes[..., 0], around[..., NORMAL].sum(1)) > 0
        flat, even = (spreads_m2[:, 0] < limit**2 * spreads_m2[:, 1] for limit in (_FLAT, _ROUGH))
        reach_m = np.select([flat, even], [0.7 * gaps_m[:, 6], 0.6 * gaps_m[:, 4]])
        fitted[first:last, NORMAL] = axes[..., 0] * np.where(outward, 1, -1)[:, None]
        fitted[first:last, RADIUS] = np.minimum(discs[first:last, RADIUS], reach_m)

    parallel_for(fit, len(discs), grain=4096)
    return fitted
