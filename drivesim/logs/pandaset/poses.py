"""The ego's path and the sensors' mounts. PandaSet has neither: it gives each sensor's poses in the world."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import invert, pose, rotation_from_euler, vector_from_rotation
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.assembling import upright
from drivesim.logs.reading import blame, either_case
from drivesim.logs.records import Record, read_json, rigid

SWEEP_S = 0.1
# From the makers' calibration, in which the Pandar64 has x left and y back. The second is stated the other way
# round from the first: only then do the forward LiDAR's rows run straight across depth edges.
_OURS_FROM_PANDAR = pose(rotation_from_euler(0, 0, np.pi / 2))
_FRONT_FROM_PANDAR = rigid((0.0162132, 0.0030579, 0.7114722, -0.7025205), (0.0002586, -0.0390778, -0.0440126))
_PANDAR_FROM_FORWARD = rigid((0.0214758, -0.0020609, 0.0113468, 0.9997029), (-0.0004511, -0.6056464, -0.3015252))
FRONT_FROM_TOP = _FRONT_FROM_PANDAR @ invert(_OURS_FROM_PANDAR)
TOP_FROM_FORWARD = upright(_OURS_FROM_PANDAR @ _PANDAR_FROM_FORWARD)
# What lidar/poses.json places is near the rear axle, with x right and y forward, at the end of the sweep.
_LISTED_FROM_BODY = pose(rotation_from_euler(0, 0, np.pi / 2))
_TOP_IN_BODY_M = (0.84, 0.0, 1.85)
_MOST_TILT_RAD = np.radians(5)


class _Position(Record):
    x: float
    y: float
    z: float


class _Heading(_Position):
    w: float


class _Pose(Record):
    position: _Position
    heading: _Heading


@dataclass(frozen=True, eq=False)
class Stream:
    """A sensor's stamp and pose at each frame."""

    stamps_s: np.ndarray
    world_from_sensor: np.ndarray

    @classmethod
    def read(cls, folder: Path) -> Stream | None:
        stamps_path, poses_path = (either_case(folder / name) for name in ("timestamps.json", "poses.json"))
        if not stamps_path.exists() or not poses_path.exists():
            return None
        stamps_s, poses = np.array(read_json(stamps_path, list[float])), read_json(poses_path, list[_Pose])
        if not len(stamps_s) or not np.isfinite(stamps_s).all() or (np.diff(stamps_s) <= 0).any():
            raise InputError(f"{stamps_path}: must list times that rise")
        if len(poses) != len(stamps_s):
            raise InputError(f"{poses_path}: has {len(poses)} poses, but {stamps_path.name} has {len(stamps_s)} times")
        with blame(poses_path):
            wxyz = [(p.heading.w, p.heading.x, p.heading.y, p.heading.z) for p in poses]
            return cls(stamps_s, rigid(wxyz, [(p.position.x, p.position.y, p.position.z) for p in poses]))


def mean_pose(poses: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(poses[:, :3, :3].mean(0))
    return pose(left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right, np.median(poses[:, :3, 3], axis=0))


def body_path(front: Stream | None, listed: Stream | None, origin_s: float) -> tuple[Trajectory, np.ndarray]:
    """The path of a frame near the rear axle, and the Pandar64's pose in it.

    The front camera fires at mid-sweep, and its poses fit the points. The listed ones drift from them, so they give
    only the car's axes, unless there is nothing else.
    """
    body_from_top = pose(translation_m=_TOP_IN_BODY_M)
    body = listed and Trajectory(listed.stamps_s - origin_s, listed.world_from_sensor @ _LISTED_FROM_BODY)
    if not front:
        assert body
        return body, body_from_top
    top = Trajectory(front.stamps_s - origin_s, front.world_from_sensor @ FRONT_FROM_TOP)
    if body:
        found = mean_pose(invert(body.world_from_body) @ top.at(body.times_s))
        if np.linalg.norm(vector_from_rotation(found[:3, :3])) < _MOST_TILT_RAD:
            body_from_top[:3, :3] = found[:3, :3]
            if len(top.times_s) == 1 and body.times_s[0] > top.times_s[0]:  # one pose says nothing of the speed
                start = top.world_from_body[0] @ invert(body_from_top)
                end = start @ pose(translation_m=((invert(start) @ body.world_from_body[0])[0, 3], 0, 0))
                return Trajectory(np.r_[top.times_s, body.times_s[0]], np.stack([start, end])), body_from_top
    return top.attached(invert(body_from_top)), body_from_top
