"""OXTS records: positions on a Mercator map scaled to the first latitude, as in KITTI's devkit."""

from pathlib import Path

import numpy as np

from drivesim.geometry.poses import euler_from_rotation, invert, pose, rotation_from_euler, vector_from_rotation
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.kitti.calibration import EGO_FROM_IMU
from drivesim.logs.reading import blame, numbers

VALUES = 30
_EARTH_RADIUS_M = 6378137.0


def parse_record(line: str, path: Path, where: str = "") -> np.ndarray:
    """Latitude and longitude in degrees, altitude, roll, pitch and yaw."""
    with blame(path, where):
        words = line.split()
        if len(words) != VALUES:
            raise ValueError(f"expected {VALUES} numbers but found {len(words)}; is the file empty or cut off?")
        record = numbers(words[:6], 6)
        if abs(record[0]) >= 90:
            raise ValueError(f"{words[0]} is not a latitude")
        return record


def ego_trajectory(records: np.ndarray, times_s: np.ndarray) -> Trajectory:
    """x is east and y north, from the first ego position. A record whose stamp repeats the last is passed over."""
    latitude, longitude = np.radians(records[:, 0]), np.radians(records[:, 1])
    radius_m = _EARTH_RADIUS_M * np.cos(latitude[0])
    positions_m = np.stack([radius_m * longitude, radius_m * np.arcsinh(np.tan(latitude)), records[:, 2]], -1)
    world_from_ego = pose(rotation_from_euler(*records[:, 3:].T), positions_m) @ invert(EGO_FROM_IMU)
    world_from_ego[:, :3, 3] -= world_from_ego[0, :3, 3].copy()
    new = np.diff(times_s, prepend=-np.inf) > 0
    return Trajectory(times_s[new], world_from_ego[new])


def format_record(ego: Trajectory, time_s: float, origin_m: np.ndarray) -> str:
    """The record at `time_s`, with the world's `origin_m` at latitude and longitude 0: a simulation is nowhere."""
    step_s = 0.05
    imu = Trajectory(np.array([-step_s, 0, step_s]), ego.at(time_s + np.array([-step_s, 0, step_s])) @ EGO_FROM_IMU)
    before, now, after = imu.world_from_body
    east_m, north_m, up_m = now[:3, 3] - origin_m
    place = np.degrees([np.arctan(np.sinh(north_m / _EARTH_RADIUS_M)), east_m / _EARTH_RADIUS_M])
    angles_rad = euler_from_rotation(now)
    velocity = (after - before)[:3, 3] / (2 * step_s)
    force = (after - 2 * now + before)[:3, 3] / step_s**2 + (0, 0, 9.81)  # an accelerometer also feels gravity
    spin = vector_from_rotation(after[:3, :3] @ before[:3, :3].T) / (2 * step_s)
    body, level = now[:3, :3], rotation_from_euler(0, 0, angles_rad[2])
    motion = np.r_[velocity[1::-1], velocity @ level, force @ body, force @ level, spin @ body, spin @ level]
    values = (*place, up_m, *angles_rad, *motion, 0, 0)
    return " ".join(f"{value:.15g}" for value in values) + " 4 0 0 0 0\n"
