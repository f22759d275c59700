"""Which points of the demo street its training images saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from drivesim.demo.street import Street
from drivesim.geometry.poses import invert, transform
from drivesim.sensors.camera import Camera

_DEPTH_SLACK = 1.01


@dataclass(frozen=True, eq=False)
class Witness:
    """One training image, at its true pose."""

    camera: Camera
    time_s: float
    camera_from_world: np.ndarray
    disparity_per_m: np.ndarray  # linear across a plane, so it interpolates exactly even on the far road

    @classmethod
    def of(cls, street: Street, camera: Camera, time_s: float) -> Witness:
        world_from_ego = street.ego.at(time_s)
        depth_m = street.view(camera, world_from_ego, time_s).depth_m.astype(np.float32)
        return cls(camera, time_s, invert(world_from_ego @ camera.ego_from_sensor), 1 / depth_m)


def seen(
    street: Street, witnesses: Sequence[Witness], points_m: np.ndarray, instances: np.ndarray, time_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """Which points [N, 3] lay in some witness's frustum, and which of those were not hidden there.

    A point on a moving actor is looked for where the actor was at the witness's time.
    """
    in_frustum, unoccluded = np.zeros((2, len(points_m)), bool)
    moves = np.array([not actor.parked for actor in street.actors] + [False])  # the last answers for instance -1
    owners = np.where(moves[instances], instances, -1)
    nearest_first = sorted(witnesses, key=lambda witness: abs(witness.time_s - time_s))
    for owner in np.unique(owners):
        waiting = np.flatnonzero(owners == owner)
        for witness in nearest_first:
            camera_from_now = witness.camera_from_world
            if owner >= 0:
                path = street.actors[owner].track.path
                camera_from_now = camera_from_now @ path.at(witness.time_s) @ invert(path.at(time_s))
            local_m = transform(camera_from_now, points_m[waiting])
            pixels_px, inside = witness.camera.project(local_m)
            nearest_per_m = map_coordinates(
                witness.disparity_per_m, pixels_px[inside].T[::-1] - 0.5, order=1, mode="nearest"
            )
            in_frustum[waiting[inside]] = True
            unoccluded[waiting[inside]] = local_m[inside, 2] * nearest_per_m <= _DEPTH_SLACK
            if not len(waiting := waiting[~unoccluded[waiting]]):
                break
    return in_frustum, unoccluded
