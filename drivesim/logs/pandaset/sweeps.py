"""One file holds the points of both LiDARs, in the world and with their times."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from drivesim.geometry.boxes import inside_box
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.assembling import Timed, captures, telling
from drivesim.logs.clouds import Cloud, Head, fit_head, mounted, uncompensated
from drivesim.logs.log import Capture
from drivesim.logs.pandaset.cuboids import Cuboid
from drivesim.logs.pandaset.poses import SWEEP_S, TOP_FROM_FORWARD
from drivesim.logs.pandaset.tables import read_table
from drivesim.logs.reading import blame
from drivesim.logs.records import columns
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import Scan

TOP, FORWARD = "pandar64", "pandar_gt"
_BOX_MARGIN_M = (0.4, 0.4, 0.0)


def read_points(path: Path) -> np.ndarray:
    """[N, 6]: x, y, z, intensity, stamp, and 0 or 1 for the sensor."""
    table = read_table(path)
    with blame(path):
        return np.column_stack(columns(table, *"xyzitd")).astype(float, copy=False)


@dataclass(frozen=True, eq=False)
class Sweeps:
    ego: Trajectory
    origin_m: np.ndarray
    origin_s: float
    cuboids: Mapping[float, Mapping[str, Cuboid]]  # by the time of their sweep

    def lidars(
        self, files: Timed, ego_from_top: np.ndarray, warnings: list[str]
    ) -> dict[Lidar, tuple[Capture[Scan], ...]]:
        found, ((time_s, path),) = {}, telling(files, 1)
        rows = read_points(path)
        for name, mount in ((TOP, ego_from_top), (FORWARD, ego_from_top @ TOP_FROM_FORWARD)):
            lidar = mounted(name, mount, period_s=SWEEP_S, max_range_m=200.0)
            if len((cloud := self._raw(rows, path, time_s, lidar)).points_m):
                head = fit_head(lidar, [cloud], warnings, spins=name == TOP)
                found[head.lidar] = captures(files, partial(self._scan, head))
        return found

    def _scan(self, head: Head, path: Path, time_s: float) -> Scan:
        return head.scan(self._raw(read_points(path), path, time_s, head.lidar))

    def _raw(self, rows: np.ndarray, path: Path, time_s: float, lidar: Lidar) -> Cloud:
        rows = rows[rows[:, 5] == (lidar.name == FORWARD)]
        cloud = Cloud(rows[:, :3] - self.origin_m, rows[:, 3] / 255, None, rows[:, 4] - self.origin_s - time_s).finite()
        with blame(path):
            if cloud.offsets_s is not None and len(rows) and not abs(np.median(cloud.offsets_s)) < SWEEP_S:
                raise ValueError("the times of its points are not those of its frame in timestamps.json")
        if lidar.name == FORWARD:
            cloud = self._as_if_swept(cloud, time_s)
        return uncompensated(cloud, lidar, self.ego, time_s, np.eye(4))

    def _as_if_swept(self, cloud: Cloud, time_s: float) -> Cloud:
        """The forward LiDAR scans in rows, but is modelled as turning with the other: movers go where that saw them."""
        points_m, boxes = cloud.points_m.copy(), self.cuboids.get(time_s, {})
        for box in boxes.values():
            if box.twin and box.twin in boxes:
                on_it = inside_box(box.world_from_box, np.add(box.size_m, _BOX_MARGIN_M), cloud.points_m)
                points_m[on_it] += (boxes[box.twin].world_from_box - box.world_from_box)[:3, 3]
        return replace(cloud, points_m=points_m, offsets_s=None)
