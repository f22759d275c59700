"""An actor from a splat file that holds one object."""

import math
import os
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import pose
from drivesim.scene.edits.looks import SEEN_ALL_ROUND, Look
from drivesim.scene.edits.surfaces import merged
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, OPACITY, SEEN_FROM, Gaussians, spatial_order
from drivesim.scene.graph import Node
from drivesim.scene.rows import lidar_rows
from drivesim.scene.splats import read_splats
from drivesim.scene.splats.axes import moved, upright_from_file

_LIDAR_CELL_M, _STRAYS, _LARGEST_M = 0.06, 0.002, 30.0


def splat_look(
    path: str | os.PathLike[str],
    label: str = "other",
    *,
    height_m: float | None = None,
    up: str = "-y",
    forward: str = "z",
) -> Look:
    """`up` and `forward` are the object's, among the axes of a PLY file. Without `height_m`, units are metres."""
    box_from_file = upright_from_file(up, forward)
    if height_m is not None and not 0 < height_m < math.inf:
        raise InputError(f"height_m must be above 0, not {height_m}")
    rows, note = read_splats(Path(path))
    rows, clearance = moved(rows, box_from_file), 0.0
    if not (solid := is_solid(rows)).any():
        raise InputError(f"{path}: all its Gaussians are nearly clear")
    if note.box and np.array_equal(box_from_file, upright_from_file()):
        centre, size, clearance = np.zeros(3), np.array(note.box.size_m), note.box.clearance_m
    else:
        low, high = np.quantile(rows[solid, MEAN], [_STRAYS, 1 - _STRAYS], 0)
        centre, size = (low + high) / 2, high - low + 2 * np.exp(np.median(rows[solid, LOG_SCALE]))
    scale = height_m / size[2] if height_m else 1.0
    if (size * scale).max() > _LARGEST_M:
        sides = " x ".join(f"{side_m:.1f}" for side_m in size * scale)
        raise InputError(f"{path}: would be {sides} m, over {_LARGEST_M:g}; crop it to one object, or give height_m")
    rows = moved(rows, pose(translation_m=-scale * centre), scale)
    rows[~rows[:, COLOUR].any(1), COLOUR] = 1e-3  # exactly black is for shadows
    rows[:, SEEN_FROM] = -SEEN_ALL_ROUND * rows[:, MEAN] / (np.linalg.norm(rows[:, MEAN], axis=1, keepdims=True) + 1e-9)
    parts = rows[spatial_order(rows[:, MEAN])], guessed_lidar(rows[solid], _LIDAR_CELL_M)
    node = Node(*map(Gaussians.from_rows, parts))
    return Look(label, tuple((size * scale).tolist()), node, clearance_m=clearance * scale).shadowed()


def is_solid(rows: np.ndarray) -> np.ndarray:
    return rows[:, OPACITY] > -1


def guessed_lidar(rows: np.ndarray, cell_m: float) -> np.ndarray:
    """A round Gaussian in each cube that holds any of these visual ones, as bright as they are."""
    points_m, colours = merged(rows[:, MEAN], rows[:, COLOUR].clip(0, 1), cell_m)
    return lidar_rows(points_m, 0.55 * cell_m, np.eye(3), 0.1 + 0.5 * colours.mean(1))
