"""The ego's path, which nuScenes records on a flat map."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from drivesim.geometry.poses import pose
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.assembling import path_through
from drivesim.logs.nuscenes.tables import EgoPose, Placed
from drivesim.logs.records import rigid


def placements(rows: Collection[Placed]) -> np.ndarray:
    return rigid([row.rotation for row in rows], [row.translation for row in rows])


@dataclass(frozen=True, eq=False)
class Motion:
    origin_us: int  # the stamp of time 0
    mapped: Trajectory  # as the tables have it: sweeps were compensated, and boxes placed, by this one
    ego: Trajectory
    flat: bool

    @classmethod
    def of(cls, rows: Sequence[EgoPose], origin_us: int) -> Motion:
        mapped = path_through([(row.timestamp - origin_us) / 1e6 for row in rows], placements(rows))
        flat = len(mapped.times_s) > 1 and not mapped.positions_m[:, 2].any()
        lifted = Trajectory(
            mapped.times_s, pose(translation_m=np.outer(_heights_m(mapped) * flat, (0, 0, 1))) @ mapped.world_from_body
        )
        poses = pose(translation_m=-lifted.at(0.0)[:3, 3]) @ lifted.world_from_body
        return cls(origin_us, mapped, Trajectory(mapped.times_s, poses), flat)

    def time_s(self, stamp_us: int) -> float:
        return (stamp_us - self.origin_us) / 1e6

    def world_from_map(self, times_s: ArrayLike) -> np.ndarray:
        """For what was measured from the car at these times."""
        return pose(translation_m=(self.ego.at(times_s) - self.mapped.at(times_s))[..., :3, 3])


def _heights_m(mapped: Trajectory) -> np.ndarray:
    """A car moves in the plane of its wheels, so its roll and pitch say how much it climbs."""
    ups = mapped.world_from_body[1:, :3, 2] + mapped.world_from_body[:-1, :3, 2]
    rises_m = -(np.diff(mapped.positions_m[:, :2], axis=0) * ups[:, :2]).sum(1) / np.maximum(ups[:, 2], 1)
    return np.r_[0, np.cumsum(rises_m)]
