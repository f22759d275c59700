"""A small scene with every part filled in, made without reconstruction."""

from dataclasses import replace

import numpy as np

from drivesim.demo.log import demo_rig
from drivesim.geometry.boxes import Track
from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene import gaussians as column
from drivesim.scene.deformation import Deformation
from drivesim.scene.gaussians import Gaussians
from drivesim.scene.graph import Actor, Node, Recording, Scene, Sky
from drivesim.scene.response import RANGE_BINS, Exposure, LidarResponse

FRAMES = (5, 6, 7, 9)


def scene_by_hand(count=300, seed=0):
    rng = np.random.default_rng(seed)

    def cloud(count, columns, spread_m):
        rows = rng.uniform(0.1, 0.9, (count, columns))
        rows[:, column.MEAN] = rng.normal(0, spread_m, (count, 3))
        rows[:, column.LOG_SCALE] -= 1
        rows[:, column.OPACITY] += 3
        if columns == column.LIDAR_COLUMNS:
            rows[:, column.ECHO] += 3
        return Gaussians.from_rows(rows)

    def node(count, spread_m):
        return Node(cloud(count, column.VISUAL_COLUMNS, spread_m), cloud(count // 2, column.LIDAR_COLUMNS, spread_m))

    def swaying(node):
        knots = rng.normal(0, 0.05, (5, 3, 2, 2, 4)).astype(np.float32)
        return replace(node, visual=replace(node.visual, deformation=Deformation(0.0, 0.15, 0.2, 1.0, knots)))

    def path(*start_m):
        turns = rotation_from_euler(0, 0, 0.1 * times_s)
        return Trajectory(times_s, pose(turns, np.outer(times_s, (5, 0, 0)) + start_m))

    rig, times_s = demo_rig((48, 32)), (np.array(FRAMES) - FRAMES[0]) / 10
    lidar, frames = rig.lidars[0], dict(zip(FRAMES, times_s.tolist(), strict=True))
    sensor_times_s = {"front": {frame: time_s + 0.01 for frame, time_s in frames.items()}}
    response = LidarResponse(
        rng.normal(0, 0.01, lidar.beams),
        *rng.uniform(0, 0.5, (2, lidar.beams, RANGE_BINS)).astype(np.float32),
        rng.random((lidar.beams, lidar.columns)) < 0.1,
        min_echo=0.4,
    )
    return Scene(
        Recording("Straße <1>", rig, path(0, 0, 0), frames, sensor_times_s, held_out=(7,)),
        HeightField((-10.0, -20.0), 8.0, rng.normal(0, 0.1, (5, 6))),
        Sky(cloud(17, column.VISUAL_COLUMNS, 500), (0.4, 0.5, 0.9)),
        node(32, 10),
        node(count, 15),
        {
            "car/1": Actor(
                Track("car/1", "car", (4.0, 1.8, 1.5), path(9, 1, 0.7)), swaying(node(21, 0.5)), parked=False
            ),
            "unseen": Actor(Track("unseen", "van", (5.0, 2.0, 2.0), path(20, -4, 1)), node(0, 1), parked=True),
        },
        {
            "front": Exposure(
                times_s,
                rng.normal((1, 1, 1, 0, 0, 0), 0.02, (len(times_s), 6)),
                rng.normal(1, 0.02, (3, 4)),
                rng.integers(-9, 9, (4, 3, 32, 48), np.int8),
                veils=rng.normal(0, 0.02, (len(times_s), 8, 3, 48)).astype(np.float32),
            )
        },
        {lidar.name: response},
    )
