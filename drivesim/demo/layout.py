"""Where the street runs. A place is given by how far `along` the street it is and how far `left` of the ego's lane."""

import numpy as np
from numpy.typing import ArrayLike

from drivesim.demo.mesh import unit
from drivesim.geometry.poses import pose, rotation_from_euler

LANE_M = 3.5
ONCOMING_M, PARKING_M = 2 * LANE_M, -3.0  # centre lines
KERBS_M = (-4.1, 9.0)  # right, left
FRONTS_M = (-8.1, 13.0)  # of the buildings
KERB_HEIGHT_M = 0.12

# A side street crosses once a block. Block k ends at side street k.
BLOCK_M = 120.0
SIDE_STREET_M = (38.0, 46.0)
SIDE_PAVEMENT_M = 2.0
CROSSING_M = (31.0, 35.0)

_BEND_M, _BEND_SCALE_M = 9.0, 55.0
_HILL_M, _HILL_SCALE_M = 2.4, 70.0


def road_height_m(x_m: ArrayLike) -> np.ndarray:
    """The road climbs 3.4% at the origin and then rolls. Its height depends on the world's x alone."""
    return _HILL_M * np.sin(np.divide(x_m, _HILL_SCALE_M))


def heading_rad(along_m: ArrayLike) -> np.ndarray:
    return np.arctan(_BEND_M / _BEND_SCALE_M * np.sin(np.divide(along_m, _BEND_SCALE_M)))


def place(along_m: ArrayLike, left_m: ArrayLike, up_m: ArrayLike = 0.0) -> np.ndarray:
    """World points [..., 3], `up_m` above the level of the road."""
    heading = heading_rad(along_m)
    x_m = np.subtract(along_m, np.sin(heading) * left_m)
    y_m = _BEND_M * (1 - np.cos(np.divide(along_m, _BEND_SCALE_M))) + np.cos(heading) * left_m
    return np.stack(np.broadcast_arrays(x_m, y_m, road_height_m(x_m) + up_m), -1)


def locate(xy_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `place`."""
    along_m = xy_m[..., 0]
    for _ in range(8):
        heading, (x_m, y_m) = heading_rad(along_m), np.moveaxis(xy_m - place(along_m, 0)[..., :2], -1, 0)
        along_m = along_m + x_m * np.cos(heading) + y_m * np.sin(heading)
    return along_m, y_m * np.cos(heading) - x_m * np.sin(heading)


def ground_height_m(xy_m: ArrayLike) -> np.ndarray:
    """The height of the road or the pavement at world positions [..., 2]."""
    xy_m = np.asarray(xy_m, float)
    along_m, left_m = locate(xy_m)
    side_street = (along_m - SIDE_STREET_M[0]) % BLOCK_M < SIDE_STREET_M[1] - SIDE_STREET_M[0]
    raised = ((left_m < KERBS_M[0]) | (left_m > KERBS_M[1])) & ~side_street
    return road_height_m(xy_m[..., 0]) + KERB_HEIGHT_M * raised


def upright(along_m: ArrayLike, left_m: ArrayLike, turn_rad: float = 0.0) -> np.ndarray:
    """The pose of something that stands plumb on the ground, turned from the street's direction."""
    position_m = place(along_m, left_m)
    position_m[..., 2] = ground_height_m(position_m[..., :2])
    return pose(rotation_from_euler(0, 0, heading_rad(along_m) + turn_rad), position_m)


def on_wheels(along_m: ArrayLike, left_m: ArrayLike, turn_rad: ArrayLike = 0.0) -> np.ndarray:
    """The pose of something that sits flat on the road."""
    position_m, yaw = place(along_m, left_m), heading_rad(along_m) + turn_rad
    grade = _HILL_M / _HILL_SCALE_M * np.cos(position_m[..., 0] / _HILL_SCALE_M)
    forward = unit(np.stack([np.cos(yaw), np.sin(yaw), grade * np.cos(yaw)], -1))
    up = unit(np.stack(np.broadcast_arrays(-grade, 0, 1), -1))
    return pose(np.stack([forward, np.cross(up, forward), up], -1), position_m)
