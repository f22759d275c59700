"""An actor from a splat file that holds one object."""

import math
import os
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from drivesim.errors import InputError
from drivesim.scene.edits.looks import SEEN_ALL_ROUND, Look
from drivesim.scene.edits.surfaces import merged
from drivesim.scene.gaussians import (
    COLOUR,
    LOG_SCALE,
    MEAN,
    OPACITY,
    QUATERNION,
    SEEN_FROM,
    SHEEN,
    Gaussians,
    spatial_order,
)
from drivesim.scene.graph import Node
from drivesim.scene.rows import lidar_rows
from drivesim.scene.splats import read_splats

AXES = {f"{sign}{name}": np.eye(3)[k] * int(f"{sign}1") for k, name in enumerate("xyz") for sign in ("", "-")}
_LIDAR_CELL_M, _STRAYS, _LARGEST_M = 0.06, 0.002, 30.0
_SHEEN_FROM_VECTOR = np.array([[0, -1, 0], [0, 0, 1], [-1, 0, 0]])  # first-degree harmonics are -y, z and -x


def splat_look(
    path: str | os.PathLike[str],
    label: str = "other",
    *,
    height_m: float | None = None,
    up: str = "-y",
    forward: str = "z",
) -> Look:
    """`up` and `forward` are the object's, among the axes of a PLY file. Without `height_m`, units are metres."""
    if up not in AXES or forward not in AXES or AXES[up] @ AXES[forward]:
        raise InputError(f"up and forward must be two different axes of {', '.join(AXES)}, not {up!r} and {forward!r}")
    if height_m is not None and not 0 < height_m < math.inf:
        raise InputError(f"height_m must be above 0, not {height_m}")
    rows = _turned(read_splats(Path(path)), np.array([AXES[forward], np.cross(AXES[up], AXES[forward]), AXES[up]]))
    if not (solid := rows[:, OPACITY] > -1).any():
        raise InputError(f"{path}: all its Gaussians are nearly clear")
    low, high = np.quantile(rows[solid, MEAN], [_STRAYS, 1 - _STRAYS], 0)
    size = high - low + 2 * np.exp(np.median(rows[solid, LOG_SCALE]))
    scale = height_m / size[2] if height_m else 1.0
    if (size * scale).max() > _LARGEST_M:
        sides = " x ".join(f"{side_m:.1f}" for side_m in size * scale)
        raise InputError(f"{path}: would be {sides} m, over {_LARGEST_M:g}; crop it to one object, or give height_m")
    rows[:, MEAN] = (rows[:, MEAN] - (low + high) / 2) * scale
    rows[:, LOG_SCALE] += np.log(scale)
    rows[:, COLOUR] = np.maximum(rows[:, COLOUR], 1e-3)  # exactly black is for shadows
    rows[:, SEEN_FROM] = -SEEN_ALL_ROUND * rows[:, MEAN] / (np.linalg.norm(rows[:, MEAN], axis=1, keepdims=True) + 1e-9)
    points_m, colours = merged(rows[solid, MEAN], rows[solid, COLOUR].clip(0, 1), _LIDAR_CELL_M)
    lidar = lidar_rows(points_m, 0.55 * _LIDAR_CELL_M, np.eye(3), 0.1 + 0.5 * colours.mean(1))
    node = Node(Gaussians.from_rows(rows[spatial_order(rows[:, MEAN])]), Gaussians.from_rows(lidar))
    return Look(label, tuple((size * scale).tolist()), node).shadowed()


def _turned(rows: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    rows[:, MEAN] = rows[:, MEAN] @ rotation.T
    turned = Rotation.from_matrix(rotation) * Rotation.from_quat(np.roll(rows[:, QUATERNION], -1, 1))
    rows[:, QUATERNION] = np.roll(turned.as_quat(), 1, 1)
    sheen_from_sheen = _SHEEN_FROM_VECTOR @ rotation @ _SHEEN_FROM_VECTOR.T
    rows[:, SHEEN] = (rows[:, SHEEN].reshape(-1, 3, 3) @ sheen_from_sheen.T).reshape(-1, 9)
    return rows
