"""From point clouds as logs hold them (in any order, compensated, without rings or times) to a Lidar and its Scans.

lidar = mounted("top", ego_from_sensor)
raw = [uncompensated(cloud, lidar, ego, time_s, world_from_cloud) for ...]  # only if they are compensated
head = fit_head(lidar, raw[:1], warnings)
head.lidar, head.scan(raw[k])
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import invert, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.beams import nearest_beam
from drivesim.logs.cones import find_cones, fit_cone, steadied_m, without_doubles
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import Scan

_POSES_PER_SWEEP = 2048  # at 30 m/s, under a millimetre from each point's own
_MOST_ROWS, _MOST_COLUMNS = 256, 8192
_LEAST_POINTS = 6  # of a ring, for it to count as a beam
_FARTHEST_M = 1000.0


@dataclass(frozen=True, eq=False)
class Cloud:
    points_m: np.ndarray  # [N, 3]
    intensity: np.ndarray  # [N], 0 to 1
    ring: np.ndarray | None = None  # [N] whole numbers, in any order of elevation
    offsets_s: np.ndarray | None = None  # [N] from the middle of the sweep

    def select(self, kept: np.ndarray) -> Cloud:
        ring, offsets_s = (None if values is None else values[kept] for values in (self.ring, self.offsets_s))
        return Cloud(self.points_m[kept], self.intensity[kept], ring, offsets_s)

    def finite(self) -> Cloud:
        kept = np.isfinite(self.points_m.sum(1) + self.intensity + (0 if self.offsets_s is None else self.offsets_s))
        return self if kept.all() else self.select(kept)


def mounted(name: str, ego_from_sensor: np.ndarray, **known: Any) -> Lidar:
    """A Lidar that lacks its beams. `known` are further fields, such as `period_s`."""
    return Lidar(name, ego_from_sensor, np.zeros(0), np.zeros((0, 2)), 0, **known)


def facing_s(lidar: Lidar, points_m: np.ndarray) -> np.ndarray:
    """When, from the middle of a sweep, the head faces each point."""
    return (lidar.phase(np.arctan2(points_m[:, 1], points_m[:, 0])) - 0.5) * lidar.period_s


def uncompensated(cloud: Cloud, lidar: Lidar, ego: Trajectory, time_s: float, world_from_cloud: np.ndarray) -> Cloud:
    """Each point in the sensor's frame at its own time. `time_s` is the middle of the sweep.

    Without offsets, a point's time is that at which the head faced it.
    """
    cloud = cloud.finite()
    ticks_s = np.linspace(-0.75, 0.75, 3 * _POSES_PER_SWEEP // 2 + 1) * lidar.period_s
    sensor_from_cloud = invert(ego.at(time_s + ticks_s) @ lidar.ego_from_sensor) @ world_from_cloud

    def seen_at(offsets_s: np.ndarray) -> np.ndarray:
        tick = np.rint((offsets_s - ticks_s[0]) / (ticks_s[1] - ticks_s[0])).clip(0, len(ticks_s) - 1)
        return transform(sensor_from_cloud[tick.astype(np.intp), :3], cloud.points_m)

    if (offsets_s := cloud.offsets_s) is None:
        offsets_s = facing_s(lidar, transform(sensor_from_cloud[len(ticks_s) // 2], cloud.points_m))
        for _ in range(2):  # a point stays on its side of the seam
            turns = (facing_s(lidar, seen_at(offsets_s)) - offsets_s) / lidar.period_s
            offsets_s = offsets_s + (turns - turns.round()) * lidar.period_s
    return replace(cloud, points_m=seen_at(offsets_s), offsets_s=offsets_s)


def _returns(cloud: Cloud, lidar: Lidar) -> Cloud:
    """Misses are stored as NaN or at the origin."""
    cloud = cloud.finite()
    range_m = np.linalg.norm(cloud.points_m.astype(float), axis=1)
    return cloud.select((range_m >= lidar.min_range_m) & (range_m < _FARTHEST_M) & cloud.points_m[:, :2].any(1))


@dataclass(frozen=True, eq=False)
class Head:
    lidar: Lidar
    rings: np.ndarray | None = None  # the log's own number for each beam

    def scan(self, cloud: Cloud) -> Scan:
        """From points that are in the sensor's frame at their own times. They keep their order."""
        cloud = _returns(cloud, self.lidar)
        points_m, beam = cloud.points_m.astype(np.float32), np.full(len(cloud.points_m), -1)
        if self.rings is not None and cloud.ring is not None:
            by_number = np.argsort(self.rings)
            listed = by_number[np.searchsorted(self.rings[by_number][:-1], cloud.ring)]
            beam = np.where(self.rings[listed] == cloud.ring, listed, -1)
        beam[beam < 0] = nearest_beam(self.lidar, points_m[beam < 0])
        offsets_s = facing_s(self.lidar, points_m) if cloud.offsets_s is None else cloud.offsets_s
        return Scan(points_m, cloud.intensity.clip(0, 1).astype(np.float32), beam, offsets_s.astype(np.float32))


def fit_head(lidar: Lidar, clouds: Iterable[Cloud], warnings: list[str], spins: bool = True) -> Head:
    """Complete a `mounted` Lidar from one sweep or a few, not compensated. Offsets, if any, give the spin too.

    Give it even frames only, as evaluation holds out odd ones. One that never `spins` gets an even grid.
    """
    found = [_returns(cloud, lidar) for cloud in clouds]
    if not found or len((fullest := max(found, key=lambda cloud: len(cloud.points_m))).points_m) < _LEAST_POINTS:
        raise InputError(f"{lidar.name}: its sweeps have too few points to show its beams")
    x_m, y_m, z_m = np.concatenate([cloud.points_m for cloud in found]).T.astype(float)
    radius_m, rings, columns = np.hypot(x_m, y_m), None, 0
    if fullest.ring is not None:
        ring = np.concatenate([cloud.ring for cloud in found if cloud.ring is not None])
        numbers, counts = np.unique(ring, return_counts=True)
        rings = numbers[counts >= _LEAST_POINTS]
    cones: np.ndarray | None
    if rings is not None and 1 < len(rings) <= _MOST_ROWS:
        cones = np.array([fit_cone(radius_m[ring == number], z_m[ring == number]) for number in rings])
    else:
        cones, rings = _unnumbered_cones(radius_m, z_m, fullest.points_m) if spins else None, None
    if cones is None:
        cones, columns = _even_grid(fullest.points_m)
        if spins:
            warnings.append(f"{lidar.name}: its points lie on no rings, so it is modelled as {len(cones)} even beams")
    order = np.argsort(-cones[:, 0])
    farthest_m = float(np.ceil(np.hypot(radius_m, z_m).max() / 10) * 10)
    lidar = replace(
        _spun(lidar, fullest),
        elevations_rad=np.arctan(cones[order, 0]),
        origins_m=np.column_stack([np.zeros(len(cones)), cones[order, 1]]),
        max_range_m=max(lidar.max_range_m, farthest_m),
    )
    head = Head(lidar, None if rings is None else rings[order])
    return replace(head, lidar=replace(lidar, columns=columns or _columns(head.scan(fullest))))


def _unnumbered_cones(radius_m: np.ndarray, z_m: np.ndarray, sweep_m: np.ndarray) -> np.ndarray | None:
    """A wavy ring counts as several cones, so far fewer in the steadied sweep are the better answer."""
    steady_m = np.column_stack([sweep_m[:, :2], steadied_m(sweep_m)])
    plain, steady = find_cones(radius_m, z_m), find_cones(np.hypot(*steady_m[:, :2].T), steady_m[:, 2])
    if steady is not None and (plain is None or len(steady) < 0.85 * len(plain)):
        return without_doubles(steady, steady_m)
    return None if plain is None else without_doubles(plain, sweep_m)


def _spun(lidar: Lidar, cloud: Cloud) -> Lidar:
    """The direction and start that tie azimuths to times. A sensor that does not turn keeps those that it has."""
    if cloud.offsets_s is None:
        return lidar
    facing = np.exp(1j * np.arctan2(cloud.points_m[:, 1], cloud.points_m[:, 0]))
    turned = np.exp(2j * np.pi * (cloud.offsets_s / lidar.period_s + 0.5))
    starts = {True: (facing * turned).mean(), False: (facing / turned).mean()}
    clockwise = bool(abs(starts[True]) >= abs(starts[False]))
    if abs(starts[clockwise]) < 0.9:
        return lidar
    return replace(lidar, clockwise=clockwise, start_azimuth_rad=float(np.angle(starts[clockwise])))


def _columns(scan: Scan) -> int:
    """From the mean step between neighbours on a beam, where no ray was dropped and none returned twice."""
    azimuth_rad = np.arctan2(scan.points_m[:, 1], scan.points_m[:, 0], dtype=float)
    steps_rad = np.diff(np.sort(azimuth_rad + 100 * scan.beam))
    steps_rad = steps_rad[(steps_rad > np.pi / _MOST_COLUMNS) & (steps_rad < np.pi)]
    usual_rad = np.median(steps_rad) if len(steps_rad) else np.pi
    unbroken_rad = steps_rad[np.abs(steps_rad / usual_rad - 1) < 0.6]
    return int(np.clip(round(2 * np.pi / (unbroken_rad.mean() if len(unbroken_rad) else usual_rad)), 32, _MOST_COLUMNS))


def _even_grid(points_m: np.ndarray) -> tuple[np.ndarray, int]:
    """Cones and a number of columns, with about one point to each cell of the field that the points cover."""
    azimuth_rad = np.arctan2(points_m[:, 1], points_m[:, 0])
    low_rad, high_rad = np.quantile(np.arctan2(points_m[:, 2], np.hypot(*points_m[:, :2].T)), [0.002, 0.998])
    covered_rad = np.radians(len(np.unique(np.degrees(azimuth_rad).astype(int))))
    step_rad = max(np.sqrt(covered_rad * (high_rad - low_rad) / len(points_m)), 2 * np.pi / _MOST_COLUMNS)
    rows = min(round((high_rad - low_rad) / step_rad) + 1, _MOST_ROWS)
    cones = np.column_stack([np.tan(np.linspace(low_rad, high_rad, rows)), np.zeros(rows)])
    return cones, max(round(2 * np.pi / step_rad), 32)
