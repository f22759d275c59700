"""One LiDAR's logged clouds as Scans."""

from dataclasses import replace

import numpy as np

from drivesim.geometry.poses import transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.clouds import Cloud, Head, facing_s, fit_head, uncompensated
from drivesim.logs.odometry import Sweep
from drivesim.logs.streams.points import Points
from drivesim.logs.streams.stream import Stream
from drivesim.logs.streams.tables import LoggedLidar
from drivesim.logs.streams.timing import find_timing
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import Scan

_OFF_THE_CAR_M = 3.0
_WANDERING_RAD = np.radians(20)
_STATED = {"columns": "columns", "start_azimuth_deg": "start_azimuth_rad", "clockwise": "clockwise"}
_STATED |= {"max_range_m": "max_range_m"}


class Sweeps:
    """Indexed like the stream. Times are in nanoseconds on the recording's clock, or in seconds on the log's."""

    def __init__(self, mounted: Lidar, table: LoggedLidar, stream: Stream[Points], warnings: list[str]) -> None:
        self._table, self._stream, self._warnings = table, stream, warnings
        count = len(stream.stamps_ns)  # even sweeps only, because evaluation holds out odd ones
        self._samples = {k: stream.loads[k]() for k in sorted({k * (count - 1) // 6 * 2 for k in range(3)})}
        samples = [(int(stream.stamps_ns[k]), points) for k, points in self._samples.items()]
        self._timing = find_timing(mounted.name, table, samples, stream.interval_s, warnings)
        self.mounted = replace(mounted, period_s=self._timing.period_s)
        self._brightest = table.intensity_max or self._full_scale()
        self.middles_ns = stream.stamps_ns + table.time_offset_ns + round(self._timing.lead_s * 1e9)

    def _full_scale(self) -> float:
        values = np.concatenate([[], *(one.intensity for one in self._samples.values() if one.intensity is not None)])
        if not values.any():
            self._warnings.append(f"{self.mounted.name}: its points have no intensities")
            return 1.0
        if (high := np.quantile(values, 0.999)) <= 255:
            return 1.0 if high <= 1 else 255.0
        return float(high)

    def _cloud(self, index: int) -> Cloud:
        points = self._samples[index] if index in self._samples else self._stream.loads[index]()
        intensity = np.zeros(len(points.points_m)) if points.intensity is None else points.intensity / self._brightest
        offsets_s = self._timing.offsets_s(points, int(self._stream.stamps_ns[index]))
        cloud = Cloud(points.points_m, intensity, points.ring, offsets_s)
        # A driver may hold points back over a dropout, and a sweep is not stretched to take them in.
        return cloud if offsets_s is None else cloud.select(np.abs(offsets_s) < 0.75 * self.mounted.period_s)

    @property
    def pose_lead_s(self) -> float:
        """From the middle of a sweep to the instant that `for_odometry` counts from."""
        return -self._timing.lead_s if self._table.compensated else 0.0

    def for_odometry(self, index: int) -> Sweep:
        cloud = self._cloud(index)
        cloud = cloud.select(np.linalg.norm(cloud.points_m, axis=1) > _OFF_THE_CAR_M)
        if self._table.compensated:
            offsets_s = np.zeros(len(cloud.points_m))
        elif (known_s := cloud.offsets_s) is not None:
            offsets_s = known_s
        else:
            offsets_s = facing_s(self.mounted, cloud.points_m)
        return Sweep(transform(self.mounted.ego_from_sensor, cloud.points_m), offsets_s)

    def _raw(self, index: int, ego: Trajectory, time_s: float, lidar: Lidar) -> Cloud:
        if not self._table.compensated:
            return self._cloud(index)
        world_from_cloud = ego.at(time_s + self.pose_lead_s) @ lidar.ego_from_sensor
        return uncompensated(self._cloud(index), lidar, ego, time_s, world_from_cloud)

    def head(self, ego: Trajectory, start_ns: int) -> Head:
        """Fitted to the points, but for what the calibration states."""
        mounted, stated = self.mounted, self._table.model_fields_set
        clouds = [self._raw(k, ego, (self.middles_ns[k] - start_ns) / 1e9, mounted) for k in self._samples]
        head = fit_head(mounted, clouds, self._warnings)
        self._check_starts(head.lidar, clouds)
        lidar = replace(
            head.lidar, **{field: getattr(mounted, field) for key, field in _STATED.items() if key in stated}
        )
        if not mounted.beams:
            return replace(head, lidar=lidar)
        if mounted.beams == lidar.beams:
            return replace(head, lidar=replace(lidar, elevations_rad=mounted.elevations_rad))
        return Head(replace(lidar, elevations_rad=mounted.elevations_rad, origins_m=mounted.origins_m))

    def _check_starts(self, lidar: Lidar, clouds: list[Cloud]) -> None:
        for cloud in clouds:
            if cloud.offsets_s is not None and len(cloud.offsets_s):
                turns = (cloud.offsets_s - facing_s(lidar, cloud.points_m)) / lidar.period_s
                lag = np.exp(2j * np.pi * turns).mean()
                if abs(lag) > 0.9 and abs(np.angle(lag)) > _WANDERING_RAD:
                    self._warnings.append(
                        f"{lidar.name}: its sweeps start at different azimuths, which blurs simulated ones; "
                        "record with a fixed cut angle"
                    )
                    return

    def scan(self, head: Head, ego: Trajectory, index: int, time_s: float) -> Scan:
        return head.scan(self._raw(index, ego, time_s, head.lidar))
