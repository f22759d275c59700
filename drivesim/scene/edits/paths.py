"""Paths from above, and setting them on the ground."""

import numpy as np
from numpy.typing import ArrayLike

from drivesim.errors import InputError
from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import euler_from_rotation, pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory

_LEG_M, _MOST_PIECES = 1.0, 200  # a longer leg is cut up, so that it follows the ground
_VELOCITY_WINDOW_S = 0.5  # one step of an annotated track is too noisy to carry on from
_LEAST_BASE_M = 1.0  # over which a slope is measured


def plan(times_s: ArrayLike, xy_m: ArrayLike, yaws_rad: ArrayLike) -> Trajectory:
    """A box's centre from above, in the world and on the log's clock. `insert` finds its height and tilt."""
    times_s, xy_m = np.asarray(times_s, float), np.asarray(xy_m, float)
    if times_s.ndim != 1 or xy_m.shape != (len(times_s), 2) or np.size(yaws_rad) not in (1, len(times_s)):
        raise InputError("a path needs times [N], positions [N, 2], and one yaw or N")
    if not (len(times_s) and (np.diff(times_s) > 0).all()):
        raise InputError("a path needs at least one time, and its times must rise")
    rotations = rotation_from_euler(0, 0, yaws_rad)
    if not all(np.isfinite(values).all() for values in (times_s, xy_m, rotations)):
        raise InputError("a path holds NaN or infinity")
    return Trajectory(times_s, pose(rotations, np.pad(xy_m, ((0, 0), (0, 1)))))


def grounded(
    path: Trajectory, terrain: HeightField, size_m: tuple[float, float, float], clearance_m: float, tilts: bool
) -> Trajectory:
    """The same from above, with the floor of the box `clearance_m` over the ground."""
    legs_m = np.linalg.norm(np.diff(path.positions_m[:, :2], axis=0), axis=1)
    pieces = np.append(0, np.clip(legs_m // _LEG_M, 1, _MOST_PIECES).cumsum())
    times_s = np.interp(np.arange(pieces[-1] + 1), pieces, path.times_s)
    poses = path.at(times_s)
    xy_m, yaws_rad = poses[:, :2, 3], euler_from_rotation(poses)[2]
    ahead = np.stack([np.cos(yaws_rad), np.sin(yaws_rad)], 1)
    left = ahead[:, ::-1] * (-1, 1)
    base_m, track_m = max(0.6 * size_m[0], _LEAST_BASE_M), max(size_m[1], _LEAST_BASE_M)
    corners_m = [[xy_m + ahead * base_m * x + left * track_m * y for y in (-0.5, 0.5)] for x in (-0.5, 0.5)]
    wheels_m = terrain.height_m(np.array(corners_m))
    pitch_rad = -np.arctan((wheels_m[1] - wheels_m[0]).mean(0) / base_m) * tilts
    roll_rad = np.arctan((wheels_m[:, 1] - wheels_m[:, 0]).mean(0) / track_m * np.cos(pitch_rad)) * tilts
    feet_m = np.column_stack([xy_m, wheels_m.mean((0, 1)) if tilts else terrain.height_m(xy_m)])
    rotations = rotation_from_euler(roll_rad, pitch_rad, yaws_rad)
    # Straight up and not along the tilted axis, so that the centre stays where it was asked to be.
    feet_m[:, 2] += (size_m[2] / 2 + clearance_m) / rotations[:, 2, 2]
    return Trajectory(times_s, pose(rotations, feet_m))


def spanning(path: Trajectory, first_s: float, last_s: float) -> Trajectory:
    """Carried on straight at both ends, as far as it takes to last from `first_s` to `last_s`."""
    times_s, poses = path.times_s, path.world_from_body
    window_s = min(_VELOCITY_WINDOW_S, times_s[-1] - times_s[0]) or 1.0

    def beyond(end: int, inward_s: float, time_s: float) -> np.ndarray:
        velocity_m_s = (path.at(times_s[end] + inward_s)[:3, 3] - path.positions_m[end]) / inward_s
        return pose(translation_m=velocity_m_s * (time_s - times_s[end])) @ poses[end]

    before = {first_s: beyond(0, window_s, first_s)} if first_s < times_s[0] - 1e-6 else {}
    after = {last_s: beyond(-1, -window_s, last_s)} if last_s > times_s[-1] + 1e-6 else {}
    return Trajectory(np.array([*before, *times_s, *after]), np.array([*before.values(), *poses, *after.values()]))


def pace_m_s(path: Trajectory) -> float:
    """The speed at which most of the way is covered, whatever waits there are."""
    legs_m = np.linalg.norm(np.diff(path.positions_m[:, :2], axis=0), axis=1)
    return float(legs_m @ (legs_m / np.diff(path.times_s)) / (legs_m.sum() + 1e-9))
