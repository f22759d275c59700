"""One file holds the sweeps of both LiDARs, in the axle's frame and compensated to their start."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.assembling import Timed, captures, telling, upright
from drivesim.logs.av2.tables import numeric, read_table
from drivesim.logs.clouds import Cloud, Head, fit_head, mounted, uncompensated
from drivesim.logs.log import Capture
from drivesim.logs.reading import blame
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import Scan

PERIOD_S = 0.1
LIDARS = ("up_lidar", "down_lidar")
_BEAMS = 32


def read_cloud(path: Path) -> Cloud:
    """Its offsets count from the stamp."""
    table = read_table(path)
    with blame(path):
        points_m, (intensity, laser, offsets_ns) = (
            numeric(table, *"xyz"),
            numeric(table, "intensity", "laser_number", "offset_ns").T,
        )
    return Cloud(points_m, intensity / 255, laser, offsets_ns / 1e9).finite()


@dataclass(frozen=True, eq=False)
class Sweeps:
    ego: Trajectory
    ego_from_axle: np.ndarray

    def lidars(
        self, files: Timed, mounts: Mapping[str, np.ndarray], warnings: list[str]
    ) -> dict[Lidar, tuple[Capture[Scan], ...]]:
        """Those that are calibrated and have returns. Times in `files` are the stamps, and `mounts` are on the ego."""
        found, firsts = {}, [(read_cloud(path), stamp_s) for stamp_s, path in telling(files, 2)]
        for name in filter(mounts.__contains__, LIDARS):
            lidar = mounted(name, upright(mounts[name]), period_s=PERIOD_S, max_range_m=200.0)
            offsets_s = np.concatenate([np.array(_own(cloud, lidar).offsets_s) for cloud, _ in firsts])
            if not len(offsets_s):
                warnings.append(f"{name} has no returns")
                continue
            middle_s = float(offsets_s.min() + offsets_s.max()) / 2  # each head starts some milliseconds late
            clouds = [self._raw(cloud, stamp_s + middle_s, middle_s, lidar) for cloud, stamp_s in firsts]
            head = fit_head(lidar, clouds, warnings)
            timed = {frame: (stamp_s + middle_s, path) for frame, (stamp_s, path) in files.items()}
            found[head.lidar] = captures(timed, partial(self._scan, head, middle_s))
        return found

    def _scan(self, head: Head, middle_s: float, path: Path, time_s: float) -> Scan:
        return head.scan(self._raw(read_cloud(path), time_s, middle_s, head.lidar))

    def _raw(self, cloud: Cloud, time_s: float, middle_s: float, lidar: Lidar) -> Cloud:
        own = _own(cloud, lidar)
        own = replace(own, offsets_s=np.array(own.offsets_s) - middle_s)
        return uncompensated(own, lidar, self.ego, time_s, self.ego.at(time_s - middle_s) @ self.ego_from_axle)


def _own(cloud: Cloud, lidar: Lidar) -> Cloud:
    return cloud.select(np.array(cloud.ring) // _BEAMS == LIDARS.index(lidar.name))
