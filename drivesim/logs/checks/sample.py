"""A few frames of a log, read and placed in the world."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.boxes import Track, inside_box
from drivesim.geometry.poses import invert, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.log import Capture, Log
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import Scan

_AMONG = 60  # some formats can only be read from their start, so late frames are slow to reach
_PAIRS, _APART = 3, 3
_BOX_MARGIN_M = 0.3


@dataclass(frozen=True, eq=False)
class Cloud:
    lidar: Lidar
    time_s: float
    scan: Scan
    ego_m: np.ndarray  # [N, 3], each at its own time
    world_m: np.ndarray  # [N, 3], with those on actors moved to the sweep's stamp
    velocities_m_s: np.ndarray  # [N, 3] of the boxes that they are in, and else 0
    returns: dict[Track, int]  # in each box that is present

    def at(self, time_s: float) -> np.ndarray:
        return self.world_m + self.velocities_m_s * (time_s - self.time_s)


@dataclass(frozen=True, eq=False)
class View:
    camera: Camera
    ego: Trajectory
    time_s: float
    image: np.ndarray

    def locate(self, world_m: np.ndarray, velocities_m_s: np.ndarray) -> np.ndarray:
        """Points, given at the view's time, in the camera's frame as their own lines of the image are read."""
        camera, later_s = self.camera, self.camera.readout_s / 2
        now, later = invert(self.ego.at(self.time_s + np.array([0, later_s])) @ camera.ego_from_sensor)
        found_m = middle_m = transform(now, world_m)
        if later_s:
            rates_m_s = (transform(later, world_m + velocities_m_s * later_s) - middle_m) / later_s
            for _ in range(2):
                found_m = middle_m + rates_m_s * camera.offsets_s(camera.project(found_m)[0])[:, None]
        return found_m


@dataclass(frozen=True, eq=False)
class Moment:
    frame: int
    clouds: dict[str, Cloud]
    views: dict[str, View]


def _cloud(log: Log, lidar: Lidar, time_s: float, scan: Scan) -> Cloud:
    ego_m = transform(lidar.ego_from_sensor, scan.points_m)
    ticks, tick = np.unique(np.rint(scan.offsets_s * 1e4), return_inverse=True)
    world_m = transform(log.ego.at(time_s + ticks.astype(float) / 1e4)[tick], ego_m)
    velocities_m_s, returns, x_m = np.zeros_like(world_m), {}, world_m[:, 0].copy()
    for track in log.tracks or ():
        if track.present(time_s):
            box, velocity_m_s = track.path.at(time_s), track.path.velocity_m_s(time_s)
            near = np.flatnonzero(abs(x_m - box[0, 3]) < max(track.size_m) + abs(velocity_m_s[0]) * lidar.period_s)
            moved_m = world_m[near] - scan.offsets_s[near, None] * velocity_m_s
            # Raised, so that the road under a misplaced box does not fill it.
            lowered_m = moved_m - (0, 0, _BOX_MARGIN_M / 2 + 0.1 * track.size_m[2])
            inside = near[inside_box(box, np.add(track.size_m, _BOX_MARGIN_M), lowered_m)]
            velocities_m_s[inside], returns[track] = velocity_m_s, len(inside)
    return Cloud(
        lidar, time_s, scan, ego_m, world_m - scan.offsets_s[:, None] * velocities_m_s, velocities_m_s, returns
    )


def _chosen(captures: dict[str, dict[int, Capture[Any]]], frames: list[int]) -> list[int]:
    """Pairs of the frames that have most sensors, and one more for each sensor that those leave out."""
    counts = [sum(frame in found for found in captures.values()) for frame in frames]
    most = max(counts)
    full = [frame for frame, count in zip(frames, counts, strict=True) if count == most][:_AMONG]
    starts = np.linspace(0, max(len(full) - 1 - _APART, 0), _PAIRS).astype(int)
    chosen = {full[min(start + step, len(full) - 1)] for start in starts for step in (0, _APART)}
    for found in captures.values():
        if found and not chosen & found.keys():
            chosen.add(min(found))
    return sorted(chosen)


def read_sample(log: Log) -> tuple[list[Moment], list[str]]:
    """In order of time, and for each sensor the first reason why a capture could not be read."""
    captures = {name: {capture.frame: capture for capture in found} for name, found in log.captures.items()}
    moments, faults = [], dict[str, str]()
    for frame in _chosen(captures, list(log.frames)):
        moment = Moment(frame, {}, {})
        for name, sensor in log.rig.sensors.items():
            if not (capture := captures.get(name, {}).get(frame)):
                continue
            try:
                data = capture.load()
            except InputError as error:
                faults.setdefault(name, str(error))
                continue
            if isinstance(sensor, Lidar):
                moment.clouds[name] = _cloud(log, sensor, capture.time_s, data)
            elif data.shape[:2] == (sensor.height_px, sensor.width_px):
                moment.views[name] = View(sensor, log.ego, capture.time_s, data)
            else:
                faults.setdefault(name, f"{name}: the image of frame {frame} has another size than its calibration")
        moments.append(moment)
    return moments, list(faults.values())
