"""One sweep as a witness: where it found surfaces, and what space it saw through."""

import numpy as np
from scipy import ndimage

from drivesim.fitting.alignment.surfels import voxel_keys
from drivesim.geometry.boxes import inside_box
from drivesim.geometry.poses import invert, pose, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Vehicle
from drivesim.state.frame import Scan

RANGE_M = 80.0
_VOXEL_M = 0.12
_THROUGH_M, _THROUGH_SHARE = 0.3, 0.01  # a ray saw through a point if it went this much further
_SAME_M = 0.15


def on_ego(vehicle: Vehicle, points_ego_m: np.ndarray) -> np.ndarray:
    """Which returns come from the car itself."""
    centre = pose(translation_m=(vehicle.length_m / 2 - vehicle.rear_overhang_m, 0, 1.6))
    return inside_box(centre, (vehicle.length_m + 0.4, vehicle.width_m + 0.5, 3.0), points_ego_m)


class Witness:
    """`points_m` are an even sample of its returns, in the world, and `stamps_s` their times."""

    def __init__(self, lidar: Lidar, time_s: float, scan: Scan, ego: Trajectory, vehicle: Vehicle) -> None:
        self.lidar, self.time_s = lidar, time_s
        start, middle, end = ego.at(time_s + np.array([-0.5, 0, 0.5]) * lidar.period_s) @ lidar.ego_from_sensor
        self.origin_m, self._sensor_from_world = middle[:3, 3], invert(middle)
        self._drift = (self._sensor_from_world @ (end - start) / lidar.period_s).astype(np.float32)  # per second

        ranges_m = np.sqrt(np.einsum("ij,ij->i", scan.points_m, scan.points_m))
        keep = np.unique(voxel_keys(scan.points_m, _VOXEL_M), return_index=True)[1]
        keep = keep[
            (ranges_m[keep] < RANGE_M) & ~on_ego(vehicle, transform(lidar.ego_from_sensor, scan.points_m[keep]))
        ]
        points_m, offsets_s = scan.points_m[keep], scan.offsets_s[keep]
        self.points_m = transform(middle, points_m + offsets_s[:, None] * transform(self._drift, points_m))
        self.stamps_s = time_s + offsets_s.astype(float)

        # A row for each beam, and one beyond each end that sees nothing. Infinity stands for no return.
        self._ranges_m = np.full((lidar.beams + 2, lidar.columns), np.inf, np.float32)
        np.minimum.at(self._ranges_m, (scan.beam + 1, self._columns(scan.points_m)), ranges_m)
        nearest_m = ndimage.minimum_filter1d(self._ranges_m, 5, mode="wrap")
        self._clear_m = np.minimum(nearest_m[:-1], nearest_m[1:])  # between each beam and the next
        self._clear_m[np.isinf(self._clear_m)] = 0  # black paint returns nothing either
        self._clear_m[[0, -1]] = 0

    def testify(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For points of the world: whether all the rays around passed through, and whether one ended there."""
        local_m = transform(self._sensor_from_world, points_m).astype(np.float32)
        offsets_s = self.lidar.column_offsets_s.astype(np.float32)[self._columns(local_m)]
        local_m -= offsets_s[:, None] * transform(self._drift, local_m)
        columns, (x_m, y_m, z_m) = self._columns(local_m), local_m.T
        level_m = np.sqrt(x_m * x_m + y_m * y_m) + 1e-6
        falls, up_m = -np.tan(self.lidar.elevations_rad), self.lidar.origins_m[:, 1]
        gaps = np.searchsorted(falls, (up_m.mean() - z_m) / level_m)
        gaps = np.searchsorted(falls, (up_m.take(gaps, mode="clip") - z_m) / level_m)
        ranges_m = np.sqrt(level_m * level_m + z_m * z_m)
        through = self._clear_m[gaps, columns] > ranges_m * (1 + _THROUGH_SHARE) + _THROUGH_M
        above_m, below_m = (abs(self._ranges_m[gaps + k, columns] - ranges_m) for k in (0, 1))
        return through, np.minimum(above_m, below_m) < _SAME_M

    def _columns(self, points_m: np.ndarray) -> np.ndarray:
        turns = (np.arctan2(points_m[:, 1], points_m[:, 0]) - self.lidar.start_azimuth_rad) / self.lidar.turn_rad
        return np.floor(turns * self.lidar.columns).astype(np.intp) % self.lidar.columns
