"""The ego's path: from logged poses, or else from the sweeps, which is slow enough to be worth remembering."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivesim.files import atomic_file, cache_dir
from drivesim.geometry.poses import invert, pose
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs import odometry
from drivesim.logs.assembling import path_through
from drivesim.logs.streams.tables import Body

_FLAT_FOR_M = 5.0


class Poses(NamedTuple):
    stamps_ns: np.ndarray  # int64, in any order
    world_from_body: np.ndarray


def logged_path(poses: Poses, body: Body, start_ns: int, warnings: list[str]) -> tuple[Trajectory, np.ndarray]:
    """The path from its own place at `start_ns`, and that place."""
    *across_m, up_m = np.ptp(poses.world_from_body[:, :3, 3], axis=0)
    if not up_m and max(across_m) > _FLAT_FOR_M:
        warnings.append("the poses' height never changes, as with wheel odometry; reconstruction finds the slopes")
    logged_s = (poses.stamps_ns + (body.time_offset_ns - start_ns)) / 1e9
    path = path_through(logged_s, poses.world_from_body @ invert(body.placement()))
    times_s = path.times_s
    origin_m = path.at(np.clip(0.0, times_s[0], times_s[-1]))[:3, 3]
    return Trajectory(times_s, pose(None, -origin_m) @ path.world_from_body), origin_m


def estimated_path(
    name: str, times_s: np.ndarray, load: Callable[[int], odometry.Sweep], warnings: list[str]
) -> Trajectory:
    digest = hashlib.sha256(Path(odometry.__file__).read_bytes() + times_s.tobytes())
    for index in range(len(times_s)):  # reading is far quicker than matching
        for array in load(index):
            digest.update(array[::16].tobytes())
    kept = cache_dir() / "odometry" / f"{digest.hexdigest()[:32]}.npy"
    try:
        rows = np.load(kept, allow_pickle=False).reshape(len(times_s), 17)
    except OSError, ValueError, EOFError:
        path, loose = odometry.lidar_odometry(times_s, load)
        rows = np.column_stack([path.world_from_body.reshape(-1, 16), np.isin(np.arange(len(times_s)), loose)])
        with suppress(OSError), atomic_file(kept) as draft, draft.open("wb") as file:
            np.save(file, rows)
    warnings.append(f"the poses are estimated from the sweeps of {name}, and the world is level with the first")
    if count := int(rows[:, 16].sum()):
        warnings.append(
            f"{name}: {count} of {len(rows)} sweeps, the first at {times_s[rows[:, 16].argmax()]:.1f} s, show too "
            "little to fix the car's place, as in a tunnel or on a plain; its speed there is a guess"
        )
    return Trajectory(times_s, rows[:, :16].reshape(-1, 4, 4))
