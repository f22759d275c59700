"""What a detector is given."""

from dataclasses import dataclass

import numpy as np

from drivesim.geometry.poses import invert, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Scan


@dataclass(frozen=True, eq=False)
class Sample:
    """One frame of every sensor, with calibration and poses. It says nothing of the actors or the weather."""

    frame: int
    first: bool  # of its drive, so a detector that remembers earlier frames should forget them
    time_s: float
    rig: Rig
    images: dict[str, np.ndarray]  # uint8 [height, width, 3], sRGB
    scans: dict[str, Scan]
    times_s: dict[str, float]  # when each sensor fired
    ego: Trajectory

    @property
    def world_from_ego(self) -> np.ndarray:
        return self.ego.at(self.time_s)

    def world_from_sensor(self, name: str) -> np.ndarray:
        """When that sensor fired."""
        return self.ego.at(self.times_s[name]) @ self.rig.sensors[name].ego_from_sensor

    def points_m(self, lidar: str) -> np.ndarray:
        """A scan's points [N, 3] in the ego's frame at `time_s`, with the ego's motion during the sweep taken out."""
        scan = self.scans[lidar]
        offsets_s, column = np.unique(scan.offsets_s.round(4), return_inverse=True)
        world_from_ego = self.ego.at(self.times_s[lidar] + offsets_s.astype(float))
        ego_from_sensor = invert(self.world_from_ego) @ world_from_ego @ self.rig.sensors[lidar].ego_from_sensor
        return transform(ego_from_sensor[column], scan.points_m)
