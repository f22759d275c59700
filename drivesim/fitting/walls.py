"""Laying camera Gaussians onto the planes that the LiDAR found. Seen at a slant, a wall fixes little of their shape."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from drivesim.compute.threads import THREADS
from drivesim.geometry.poses import quaternion_from_rotation
from drivesim.scene.gaussians import LOG_SCALE, MEAN, QUATERNION, SEEN_FROM

_REACH_M, _OFF_PLANE_M = 0.8, 0.3
_MIN_COSINE = 0.1
_FLATTENED = 0.15  # the share of its distance from the plane, and of its thickness, that a Gaussian keeps


def _axes(rows: np.ndarray) -> np.ndarray:
    return Rotation.from_quat(rows[:, QUATERNION], scalar_first=True).as_matrix()


class Walls:
    def __init__(self, discs: np.ndarray) -> None:
        """From LiDAR seeds. Those that are flat, and that their neighbours agree with, count as walls."""
        self._tree = KDTree(discs[:, MEAN], balanced_tree=False)
        self._normals = _axes(discs)[:, :, 2]
        flat = discs[:, LOG_SCALE][:, 2] < discs[:, LOG_SCALE][:, 0] - 1.5
        nearest = self._tree.query(discs[:, MEAN], 6, workers=THREADS)[1] % len(discs)
        self._flat = (flat[nearest] & (abs(np.vecdot(self._normals[nearest], self._normals[:, None])) > 0.96)).all(1)

    def lay(self, rows: np.ndarray) -> None:
        """Press rows toward their wall, in place, along the ray that seeded them, so that view stays as it is."""
        gaps_m, disc = self._tree.query(rows[:, MEAN], eps=0.5, distance_upper_bound=_REACH_M, workers=THREADS)
        near = np.flatnonzero(np.isfinite(gaps_m))
        near = near[self._flat[disc[near]]]
        normals, rays = self._normals[disc[near]], rows[near, SEEN_FROM]
        off_m, cosines = np.vecdot(rows[near, MEAN] - self._tree.data[disc[near]], normals), np.vecdot(rays, normals)
        fits = (abs(off_m) < _OFF_PLANE_M) & (abs(cosines) > _MIN_COSINE)
        near, normals, slides = near[fits], normals[fits], (1 - _FLATTENED) * rays[fits] / cosines[fits, None]
        if not len(near):
            return
        rows[near, MEAN] -= slides * off_m[fits, None]
        spread = _axes(rows[near]) * np.exp(rows[near, None, LOG_SCALE])
        spread -= slides[:, :, None] * (normals[:, None] @ spread)
        variances, axes = np.linalg.eigh(spread @ spread.mT)
        rows[near, LOG_SCALE] = 0.5 * np.log(np.maximum(variances, 1e-6))
        rows[near, QUATERNION] = quaternion_from_rotation(axes * np.sign(np.linalg.det(axes))[:, None, None])
