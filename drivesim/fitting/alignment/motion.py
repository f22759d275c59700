"""The unknowns: one body's path and the sensors' calibration, and where they put each measurement.

A path's knot has six: a turn about its own position, then a shift, both in world axes. A sensor has seven: a turn
and a shift in its own axes, then a time offset.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from drivesim.geometry.poses import invert, nudge, pose, rotation_from_vector, vector_from_rotation
from drivesim.geometry.trajectory import Trajectory

PER_KNOT = 6
PER_SENSOR = 7


class Shot(NamedTuple):
    """Which capture a measurement came from."""

    sensor: int
    frame: int
    time_s: float


class Views(NamedTuple):
    """Sensor poses in the frame where the scene stands still: the world, or an actor's box."""

    scene_from_sensor: np.ndarray  # [N, 4, 4]
    scene_from_knot: np.ndarray  # [N, 4, 4]: the axes and the pivot of a knot's unknowns
    knots: np.ndarray  # [N]: the knot before
    shares: np.ndarray  # [N]: the weight of the knot after
    sensors: np.ndarray  # [N]: -1 where the calibration is not solved for
    rates: np.ndarray  # [N, 6]: the path's turn rate and velocity


def rotate(rotations: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nj->ni", rotations, vectors)


def path_rates(path: Trajectory) -> np.ndarray:
    """Each segment's turn rate and velocity [N - 1, 6], in world axes."""
    return difference(path.world_from_body[1:], path.world_from_body[:-1]) / np.diff(path.times_s)[:, None]


def difference(world_from_a: np.ndarray, world_from_b: np.ndarray) -> np.ndarray:
    """The step [..., 6] of a knot's unknowns that leads from b to a."""
    turns_rad = vector_from_rotation(world_from_a[..., :3, :3] @ world_from_b[..., :3, :3].mT)
    return np.concatenate([turns_rad, (world_from_a - world_from_b)[..., :3, 3]], -1)


def subdivide(times_s: np.ndarray, spacing_s: float) -> np.ndarray:
    """These times, and enough between them to be about `spacing_s` apart."""
    pieces = [np.linspace(a, b, max(round((b - a) / spacing_s), 1), endpoint=False) for a, b in pairwise(times_s)]
    return np.concatenate([*pieces, times_s[-1:]])


@dataclass(frozen=True, eq=False)
class Motion:
    """The present estimate. With an `actor`, its path is the unknown, and all else is known."""

    ego: Trajectory
    logged_mounts: np.ndarray  # [sensors, 4, 4] ego_from_sensor
    calibration: np.ndarray  # [sensors, PER_SENSOR] corrections to the log
    reference: int  # the sensor that keeps its logged calibration, and so defines the ego frame and the clock
    actor: Trajectory | None = None

    @property
    def path(self) -> Trajectory:
        return self.actor or self.ego

    @property
    def mounts(self) -> np.ndarray:
        return nudge(self.logged_mounts, self.calibration[:, :6])

    @property
    def offsets_s(self) -> np.ndarray:
        return self.calibration[:, 6]

    def world_from_sensor(self, sensors: np.ndarray | int, stamps_s: np.ndarray | float) -> np.ndarray:
        return self.ego.at(stamps_s + self.offsets_s[sensors]) @ self.mounts[sensors]

    def views(self, sensors: np.ndarray, stamps_s: np.ndarray) -> Views:
        times_s, knots_s = stamps_s + self.offsets_s[sensors], self.path.times_s
        knots = np.searchsorted(knots_s[1:-1], times_s, side="right")
        shares = (times_s - knots_s[knots]) / np.diff(knots_s)[knots]
        world_from_body = self.path.at(times_s)
        if self.actor is None:
            scene_from_sensor = world_from_body @ self.mounts[sensors]
            scene_from_knot = pose(None, world_from_body[:, :3, 3])
            solved = np.where(sensors == self.reference, -1, sensors)
        else:
            scene_from_sensor = invert(world_from_body) @ self.world_from_sensor(sensors, stamps_s)
            scene_from_knot = pose(-world_from_body[:, :3, :3].mT)  # seen from the actor, the sensor moves backwards
            solved = np.full_like(sensors, -1)
        return Views(scene_from_sensor, scene_from_knot, knots, shares, solved, path_rates(self.path)[knots])

    def stepped(self, step: np.ndarray) -> Motion:
        """Add a step of all unknowns: the knots', then the sensors'."""
        knots, sensors = np.split(step, [len(self.path.times_s) * PER_KNOT])
        knots = knots.reshape(-1, PER_KNOT)
        rotations = rotation_from_vector(knots[:, :3]) @ self.path.world_from_body[:, :3, :3]
        path = Trajectory(self.path.times_s, pose(rotations, self.path.positions_m + knots[:, 3:]))
        if self.actor is not None:
            return replace(self, actor=path)
        return replace(self, ego=path, calibration=self.calibration + sensors.reshape(-1, PER_SENSOR))
