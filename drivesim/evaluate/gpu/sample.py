"""A street of random Gaussians, which takes no time to make."""

from dataclasses import replace

import numpy as np

from drivesim.demo.log import demo_rig
from drivesim.geometry.boxes import Track
from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import pose
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene import gaussians as column
from drivesim.scene.gaussians import Gaussians, spatial_order
from drivesim.scene.graph import Actor, Node, Recording, Scene, Sky
from drivesim.scene.response import Exposure

_LENGTH_M, _WIDTH_M, _HEIGHT_M = 40.0, 14.0, 6.0
_CAR_M = 4.0, 1.8, 1.5


def sample_scene(count: int, resolution: tuple[int, int]) -> Scene:
    """With about `count` Gaussians for its camera, as many for its LiDAR, and the frames 0 and 1."""
    rng, times_s = np.random.default_rng(0), np.array([0.0, 0.1])
    size_m = np.sqrt(_LENGTH_M * (_WIDTH_M + 2 * _HEIGHT_M) / count)

    def cloud(means_m: np.ndarray, scales_m: np.ndarray, columns: int) -> Gaussians:
        rows = rng.uniform(0.1, 0.9, (len(means_m), columns))
        rows[:, column.MEAN], rows[:, column.OPACITY] = means_m, rng.uniform(0, 4, len(rows))
        rows[:, column.LOG_SCALE] = np.log(scales_m) + rng.uniform(-0.7, 0, (len(rows), 3))
        rows[:, column.QUATERNION] = rng.normal((1, 0, 0, 0), 0.02, (len(rows), 4))
        if columns == column.LIDAR_COLUMNS:
            rows[:, column.ECHO] += 3
        else:
            rows[:, column.SHEEN] = rng.normal(0, 0.05, (len(rows), 9))
        return Gaussians.from_rows(rows[spatial_order(means_m)])

    def node(means_m: np.ndarray, shape: tuple[float, float, float]) -> Node:
        kinds = column.VISUAL_COLUMNS, column.LIDAR_COLUMNS
        return Node(*(cloud(means_m, size_m * np.array(shape), columns) for columns in kinds))

    def path(*start_m: float) -> Trajectory:
        return Trajectory(times_s, pose(translation_m=np.outer(times_s, (8, 0, 0)) + start_m))

    road_m, walls_m = rng.uniform((-0.25, -0.5, 0), (0.75, 0.5, 1), (2, count // 2, 3)) * (_LENGTH_M, _WIDTH_M, 0)
    walls_m[:, 1], walls_m[:, 2] = np.sign(walls_m[:, 1]) * _WIDTH_M / 2, rng.uniform(0, _HEIGHT_M, len(walls_m))
    car = node(rng.uniform(-0.5, 0.5, (count // 20, 3)) * _CAR_M, (0.3, 0.3, 0.3))
    sky = cloud(rng.normal((1000, 0, 300), 200, (20, 3)), np.full(3, 100.0), column.VISUAL_COLUMNS)
    rig = demo_rig(resolution)
    pattern = rng.integers(-9, 9, (4, 3, *resolution[::-1]), np.int8)
    return Scene(
        Recording("sample", replace(rig, cameras=rig.cameras[:1]), path(0, 0, 0), dict(enumerate(times_s)), {}),
        HeightField((-_LENGTH_M, -_LENGTH_M), 2.0, np.zeros((41, 41))),
        Sky(sky, (0.5, 0.6, 0.9)),
        node(road_m, (1, 1, 0.02)),
        node(walls_m, (1, 0.05, 1)),
        {"car": Actor(Track("car", "car", _CAR_M, path(14, 2, 0.75)), car, parked=False)},
        {rig.cameras[0].name: replace(Exposure.ideal(), pattern=pattern, veils=rng.normal(0, 0.02, (1, 8, 3, 48)))},
    )
