"""The top LiDAR, and its range images as scans."""

import numpy as np

from drivesim.geometry.poses import invert, pose, rotation_from_euler, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.reading import blame
from drivesim.logs.waymo.parts import LaserCalibration, Sweep
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import Scan

PERIOD_S = 0.1
SHORT_RANGE = {2: "front", 3: "side_left", 4: "side_right", 5: "rear"}
_CUT_AT_M, _FURTHEST_M = 75.0, 1000.0


def _ranges_m(returns: np.ndarray) -> np.ndarray:
    """0 where nothing returned."""
    return np.where((returns[..., 0] > 0) & (returns[..., 0] < _FURTHEST_M), returns[..., 0], 0)


def to_lidar(calibration: LaserCalibration | None, first: Sweep) -> Lidar | None:
    """None if the calibration is absent or unusable. Only a range image tells the number of columns."""
    if not calibration or (mount := calibration.ego_from_sensor) is None:
        return None
    with blame(first.file):
        ranges_m = _ranges_m(first.returns())
    (beams, columns), rising_rad = ranges_m.shape, calibration.inclinations_rad
    if not len(rising_rad):
        rising_rad = np.interp(np.arange(beams) + 0.5, (0, beams), calibration.limits_rad)
    if len(rising_rad) != beams or not (np.diff([-np.pi / 2, *rising_rad, np.pi / 2]) > 0).all():
        return None
    # The columns start behind the car however the head is mounted, so the mount's yaw goes out of its frame.
    mount = mount @ pose(rotation_from_euler(0, 0, -np.arctan2(mount[1, 0], mount[0, 0])))
    max_range_m = max(_CUT_AT_M, float(ranges_m.max()))
    return Lidar(
        "top", mount, rising_rad[::-1].copy(), np.zeros((beams, 2)), columns, PERIOD_S, max_range_m=max_range_m
    )


def _by_pixel_poses(poses: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Roll, pitch and yaw in turn, as a matrix for each point would take ten times as long."""
    axes_m = list(points_m.T)
    for angle_rad, (a, b) in zip(poses[:, :3].T, ((1, 2), (2, 0), (0, 1)), strict=True):
        cos, sin = np.cos(angle_rad), np.sin(angle_rad)
        axes_m[a], axes_m[b] = cos * axes_m[a] - sin * axes_m[b], sin * axes_m[a] + cos * axes_m[b]
    return np.column_stack(axes_m) + poses[:, 3:]


def read_sweep(
    sweep: Sweep, lidar: Lidar, ego: Trajectory, time_s: float, world_from_frame: np.ndarray, origin_m: np.ndarray
) -> Scan:
    """Placed by `ego` at their own times, the points land where the pixel poses put them.

    `origin_m` is our world's in Waymo's. A point whose pixel pose is absent or zero stays as it was measured.
    """
    with blame(sweep.file, f"the sweep at {time_s:.1f} s"):
        returns, poses = sweep.returns(), sweep.poses() if sweep.poses else None
        if any(image is not None and image.shape[:2] != (lidar.beams, lidar.columns) for image in (returns, poses)):
            raise ValueError(f"a range image is not {lidar.beams} x {lidar.columns}, as the first one is")
    beam, column = np.nonzero(ranges_m := _ranges_m(returns))
    points_m = lidar.rays[1][beam, column] * ranges_m[beam, column, None]
    if poses is not None or sweep.virtual:
        ego_m, known = transform(lidar.ego_from_sensor, points_m), np.ones(len(beam), bool)
        if poses is None:
            world_m = transform(world_from_frame, ego_m)
        else:
            known = (poses := poses[beam, column]).any(1) & np.isfinite(poses).all(1)
            world_m = _by_pixel_poses(poses[known], ego_m[known]) - origin_m
        sensor_from_world = invert(ego.at(time_s + lidar.column_offsets_s) @ lidar.ego_from_sensor)
        points_m[known] = transform(sensor_from_world[column[known], :3], world_m)
    intensity = np.nan_to_num(returns[beam, column, 1]).clip(0, 1)  # retroreflectors reach thousands
    return Scan(points_m, intensity, beam, lidar.column_offsets_s[column].astype(np.float32))
