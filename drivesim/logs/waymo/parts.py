"""What both of Waymo's formats hold, in Waymo's own conventions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from drivesim.geometry.poses import pose
from drivesim.logs.reading import limited

TOP = 1  # the number of the LiDAR on the roof
MOST_FRAMES, MOST_SENSORS, MOST_BOXES = 10_000, 16, 2_000  # the last two in each frame
MOST_CELLS = 2**20  # of a range image; the top LiDAR's has 169,600
_FURTHEST_M = 1e8


@dataclass(frozen=True, eq=False)
class CameraCalibration:
    intrinsic: np.ndarray  # f_u, f_v, c_u, c_v, k1, k2, p1, p2, k3
    ego_from_sensor: np.ndarray | None  # the sensor's axes are x forward, y left, z up
    size_px: tuple[int, int]
    shutter_direction: int


@dataclass(frozen=True, eq=False)
class LaserCalibration:
    inclinations_rad: np.ndarray  # lowest first; empty if they are evenly spread over `limits_rad`
    limits_rad: tuple[float, float]
    ego_from_sensor: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Shot:
    """Times are since 1970."""

    file: Path
    jpeg: Callable[[], bytes]
    world_from_ego: np.ndarray | None
    pose_s: float
    shutter_s: float
    trigger_s: float
    done_s: float


@dataclass(frozen=True, eq=False)
class Sweep:
    """The top LiDAR's first returns."""

    file: Path
    returns: Callable[[], np.ndarray]  # [beams, columns, 4]: range, intensity and two more
    poses: Callable[[], np.ndarray] | None  # [beams, columns, 6]: the ego's roll, pitch, yaw, x, y and z
    virtual: bool = False  # without poses, because all its points were moved to the frame's pose


@dataclass(eq=False)
class Frame:
    stamp_us: int  # the start of the sweep
    world_from_ego: np.ndarray | None = None  # at about its middle
    shots: dict[int, Shot] = field(default_factory=dict)  # by camera
    sweep: Sweep | None = None
    # By name: the type, then the centre in the ego's frame, the length, width and height, and the heading.
    boxes: dict[str, list[float]] = field(default_factory=dict)
    map_offset_m: tuple[float, ...] = (0.0, 0.0, 0.0)  # from this frame's world to the map's


@dataclass(frozen=True, eq=False)
class Roads:
    """Lines and outlines [N, 3] in the map's world."""

    lanes: list[np.ndarray]
    edges: list[np.ndarray]
    driveways: list[np.ndarray]


@dataclass(eq=False)
class Segment:
    name: str
    format: str
    path: Path
    frames: list[Frame] = field(default_factory=list)  # in order of time
    cameras: dict[int, CameraCalibration] = field(default_factory=dict)
    top: LaserCalibration | None = None
    short_range: set[int] = field(default_factory=set)  # the other LiDARs that have data
    annotated: bool = False
    roads: Roads | None = None
    warnings: list[str] = field(default_factory=list)


def rigid(values: np.ndarray | list[float] | None, what: str) -> np.ndarray | None:
    """A Transform as an exactly rigid pose. None if it is absent or all zero."""
    if values is None or not np.any(values):
        return None
    if len(values) == 16 and (np.abs(matrix := np.reshape(values, (4, 4))) < _FURTHEST_M).all():
        left, scales, right = np.linalg.svd(matrix[:3, :3])
        if abs(scales - 1).max() < 0.01 and np.linalg.det(matrix[:3, :3]) > 0:
            return pose(left @ right, matrix[:3, 3])
    raise ValueError(f"{what} is not a rigid 4 x 4 transform")


def image_values(shape: list[int], channels: int) -> int:
    """How many values a range image of this shape has, or ValueError."""
    if len(shape) != 3 or shape[2] != channels or not (1 <= shape[0] <= 4096 and 2 <= shape[1] <= 32768):
        raise ValueError(f"a range image has the shape {shape[:4]}, and not [beams, columns, {channels}]")
    return limited(shape[0] * shape[1], MOST_CELLS, "cells in a range image") * channels


def shaped(values: np.ndarray, shape: list[int], channels: int) -> np.ndarray:
    if image_values(shape, channels) != len(values):
        raise ValueError(f"a range image of shape {shape} has {len(values):,} values")
    return values.reshape(shape)
