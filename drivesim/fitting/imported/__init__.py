"""A static scene from a file of splats. What the file lacks is worked out: the ground, a LiDAR's view and a drive."""

import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from drivesim.demo.log import demo_rig
from drivesim.errors import InputError
from drivesim.fitting.imported.way import made_up_drive
from drivesim.fitting.seeding.lidar import underlay
from drivesim.geometry.poses import pose
from drivesim.scene.edits.looks import SEEN_ALL_ROUND
from drivesim.scene.edits.scanned import guessed_lidar, is_solid
from drivesim.scene.gaussians import LOG_SCALE, MEAN, SEEN_FROM, Gaussians, spatial_order
from drivesim.scene.graph import Node, Scene, Sky
from drivesim.scene.splats import read_splats
from drivesim.scene.splats.axes import moved, upright_from_file
from drivesim.sensors.rig import Rig

_SKY_COLOUR = (0.75, 0.82, 0.9)
_ON_GROUND_M, _LARGEST_SOLID_M, _LIDAR_CELL_M = 0.15, 2.0, 0.2
_LEAST_SETBACK_M = 1e-6  # any at all tells rain and snow that this is the ground
_FARTHEST_M, _EYE_M = 1e5, 1.5


def import_splats(
    path: str | os.PathLike[str],
    *,
    up: str = "-y",
    scale: float = 1.0,
    like: Scene | None = None,
    waypoints_m: ArrayLike | None = None,
    rig: Rig | None = None,
) -> Scene:
    """`up` is among the axes of a PLY file, and `scale` is the metres in one of its units. The origin stays.

    The scene that the file came from, `like`, lends its drive, terrain, rig and exposures. Otherwise `rig`, by default
    the demo's, drives through `waypoints_m` [N, 2], or along the clearest straight way.
    """
    path, world_from_file = Path(path), upright_from_file(up)
    if not 0 < scale < math.inf:
        raise InputError(f"the scale must be above 0, not {scale}")
    if like and (rig or waypoints_m is not None):
        raise InputError("the scene that it is like gives the path and the rig, so neither can be given too")
    rows, note = read_splats(path)
    if float(abs(rows[:, MEAN]).max()) * scale > _FARTHEST_M:
        raise InputError(f"{path}: reaches more than {_FARTHEST_M / 1000:g} km from its origin; centre or scale it")
    sky, layers = Sky(Gaussians.from_rows(rows[:0]), like.sky.colour if like else _SKY_COLOUR), note.layers
    if layers:
        centred = moved(rows[: layers.sky], pose(translation_m=np.negative(layers.dome_centre_m)))
        sky = Sky(Gaussians.from_rows(_seen(moved(centred, world_from_file, 1 / layers.dome_scale))), layers.sky_colour)
        rows = rows[layers.sky :]
    rows = _seen(moved(rows, world_from_file, scale))
    solid = is_solid(rows) & (rows[:, LOG_SCALE].max(1) < np.log(_LARGEST_SOLID_M))
    if like:
        recording, terrain = like.recording, like.terrain
    else:
        recording, terrain = made_up_drive(path.stem, rows[solid, MEAN], waypoints_m, rig or demo_rig())
    low = abs(rows[:, 2] - terrain.height_m(rows[:, :2])) < _ON_GROUND_M
    is_ground = np.arange(len(rows)) < layers.ground if layers else low
    setback_m = scale * layers.setback_m if layers else like.ground.visual.setback_m if like else _LEAST_SETBACK_M
    ground, static = (_ordered(rows[part]) for part in (is_ground, ~is_ground))
    floor = underlay(guessed_lidar(rows[solid & low], _LIDAR_CELL_M), terrain)
    ground_node = Node(replace(ground, setback_m=setback_m), _ordered(floor))
    static_node = Node(static, _ordered(guessed_lidar(rows[solid & ~low & ~is_ground], _LIDAR_CELL_M)))
    return Scene(recording, terrain, sky, ground_node, static_node, {}, like.exposures if like else {})


def _seen(rows: np.ndarray) -> np.ndarray:
    """The file does not say from where. Most were seen from its middle, and its ground from above."""
    rays = rows[:, MEAN] - (0, 0, _EYE_M)
    rows[:, SEEN_FROM] = SEEN_ALL_ROUND * rays / (np.linalg.norm(rays, axis=1, keepdims=True) + 1e-9)
    return rows


def _ordered(rows: np.ndarray) -> Gaussians:
    return Gaussians.from_rows(rows[spatial_order(rows[:, MEAN])])
