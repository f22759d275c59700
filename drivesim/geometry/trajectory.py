"""A pose as a function of time."""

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
    def still(cls, world_from_body: np.ndarray) -> "Trajectory":
        return cls(np.zeros(1), world_from_body[None])

    @cached_property
    def _rates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each segment's turn rate in body axes and velocity in world axes."""
        if len(self.times_s) == 1:
            return np.zeros((1, 3)), np.zeros((1, 3))
        rotations, durations_s = self.world_from_body[:, :3, :3], np.diff(self.times_s)[:, None]
        turns_rad = vector_from_rotation(rotations[:-1].mT @ rotations[1:])
        return turns_rad / durations_s, np.diff(self.positions_m, axis=0) / durations_s

    @property
    def positions_m(self) -> np.ndarray:
        return self.world_from_body[:, :3, 3]

    def _segment(self, time_s: ArrayLike) -> np.ndarray:
        return np.searchsorted(self.times_s[1:-1], time_s, side="right")

    def at(self, time_s: ArrayLike) -> np.ndarray:
        """world_from_body [..., 4, 4] at one time or many."""
        segment = self._segment(time_s)
        elapsed_s = (time_s - self.times_s[segment])[..., None]
        turn_rates, velocities = self._rates
        start = self.world_from_body[segment]
        rotation = start[..., :3, :3] @ rotation_from_vector(turn_rates[segment] * elapsed_s)
        return pose(rotation, start[..., :3, 3] + velocities[segment] * elapsed_s)

    def velocity_m_s(self, time_s: ArrayLike) -> np.ndarray:
        """In world axes."""
        return self._rates[1][self._segment(time_s)]

    def attached(self, body_from_part: np.ndarray) -> "Trajectory":
        """The trajectory of something fixed to the body, such as a sensor or a lane-shifted ego."""
        return Trajectory(self.times_s, self.world_from_body @ body_from_part)
