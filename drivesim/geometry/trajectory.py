"""A pose as a function of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from drivesim.geometry.poses import pose, rotation_from_vector, vector_from_rotation


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Poses at strictly increasing times. Velocity is constant between them, and holds on beyond both ends."""

    times_s: np.ndarray  # [N]
    world_from_body: np.ndarray  # [N, 4, 4]

    def __post_init__(self) -> None:
        if not len(self.times_s) or self.world_from_body.shape != (len(self.times_s), 4, 4):
            raise ValueError("a trajectory needs one 4 x 4 pose for each of its times, and at least one")
        if not (np.diff(self.times_s) > 0).all():
            raise ValueError("a trajectory's times must increase")

    @classmethod
    def still(cls, world_from_body: np.ndarray) -> Trajectory:
        return cls(np.zeros(1), world_from_body[None])

    @cached_property
    def _segments(self) -> np.ndarray:
        """[segments, 23]: each one's first pose and time, its turn rate in body axes and velocity in world axes."""
        rates = np.zeros((1, 6))
        if len(self.times_s) > 1:
            rotations = self.world_from_body[:, :3, :3]
            turns_rad = vector_from_rotation(rotations[:-1].mT @ rotations[1:])
            rates = np.hstack([turns_rad, np.diff(self.positions_m, axis=0)]) / np.diff(self.times_s)[:, None]
        return np.hstack([self.world_from_body[: len(rates)].reshape(-1, 16), self.times_s[: len(rates), None], rates])

    @property
    def positions_m(self) -> np.ndarray:
        return self.world_from_body[:, :3, 3]

    def _segment(self, time_s: ArrayLike) -> np.ndarray:
        return self._segments[self.times_s[1:-1].searchsorted(np.asarray(time_s), side="right")]

    def at(self, time_s: ArrayLike) -> np.ndarray:
        """world_from_body [..., 4, 4] at one time or many."""
        return _along(self._segment(time_s), time_s)

    def velocity_m_s(self, time_s: ArrayLike) -> np.ndarray:
        """In world axes."""
        return self._segment(time_s)[..., 20:].copy()

    def attached(self, body_from_part: np.ndarray) -> Trajectory:
        """The trajectory of something fixed to the body, such as a sensor or a lane-shifted ego."""
        return Trajectory(self.times_s, self.world_from_body @ body_from_part)


def all_at(paths: Sequence[Trajectory], time_s: ArrayLike) -> np.ndarray:
    """What `at` gives for each of one or more paths, in about the time that it takes for one."""
    return _along(np.array([path._segment(time_s) for path in paths]), time_s)


def _along(segments: np.ndarray, time_s: ArrayLike) -> np.ndarray:
    start = segments[..., :16].reshape(*segments.shape[:-1], 4, 4)
    moves = segments[..., 17:] * (time_s - segments[..., 16])[..., None]
    return pose(start[..., :3, :3] @ rotation_from_vector(moves[..., :3]), start[..., :3, 3] + moves[..., 3:])
