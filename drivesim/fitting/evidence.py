"""A log's training data, in memory and aligned. Held-out measurements go no further than this file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.fitting.alignment import Alignment, align, unbiased
from drivesim.fitting.gains import first_gains
from drivesim.fitting.movers import find_movers
from drivesim.fitting.movers.sweeps import on_ego
from drivesim.fitting.restore.remedy import Remedy
from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import invert, transform
from drivesim.geometry.trajectory import all_at
from drivesim.logs.log import Capture, Log
from drivesim.scene.body import Body
from drivesim.scene.graph import Recording
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import Scan

STATIC, EGO = -1, -2  # owners that are no actor
_BOX_MARGIN_M = np.array([0.5, 0.4, 0.3])  # boxes are drawn tight, and miss mirrors, arms and bags
_WHEEL_CLEARANCE_M = 0.12
_FRINGE_M = 4.0  # an actor's shadow, the reach of its Gaussians, and its travel under a rolling shutter


@dataclass(frozen=True, eq=False)
class Photo:
    camera: Camera
    time_s: float
    world_from_camera: np.ndarray
    planes: np.ndarray  # uint8 [3, height, width]
    body: Body | None = None  # the car's own, whose pixels say nothing of the scene
    gain: float = 1.0  # a first estimate, against its camera's usual one
    sky: np.ndarray | None = None  # bool, of any size: where that is, if it cannot be told by its looks
    frame: int = 0

    @property
    def key(self) -> tuple[str, int]:
        return self.camera.name, self.frame

    @property
    def pixels(self) -> np.ndarray:
        return np.ascontiguousarray(self.planes.transpose(1, 2, 0))


@dataclass(frozen=True, eq=False)
class Sweep:
    lidar: Lidar
    time_s: float
    scan: Scan  # without its beams' biases
    owners: np.ndarray  # [N] int16: an index into the tracks, STATIC or EGO
    points_m: np.ndarray  # [N, 3] float32, in the owner's frame: its box, or the world
    origin_m: np.ndarray  # of the sensor at the stamp, in the world


@dataclass(frozen=True, eq=False)
class Evidence:
    recording: Recording
    tracks: tuple[Track, ...]
    parked: frozenset[str]
    photos: tuple[Photo, ...]  # in order of time
    sweeps: tuple[Sweep, ...]  # likewise
    range_biases_m: Mapping[str, np.ndarray]
    remedies: tuple[Remedy, ...] = ()  # for what degrades the photos

    def by_camera(self) -> list[tuple[Camera, list[Photo]]]:
        """The cameras that have photos."""
        found = [(c, [p for p in self.photos if p.camera.name == c.name]) for c in self.recording.rig.cameras]
        return [pair for pair in found if pair[1]]

    def present(self, time_s: float) -> list[int]:
        return [index for index, track in enumerate(self.tracks) if track.present(time_s)]

    def in_sight(self, photo: Photo) -> dict[int, np.ndarray]:
        """world_from_box of the tracks that are present, and not so far outside a photo that even their shadows are."""
        left, top, right, bottom = photo.camera.field
        inward = np.array([(1, 0, -left), (-1, 0, right), (0, 1, -top), (0, -1, bottom)])
        inward = inward / np.linalg.norm(inward, axis=1, keepdims=True) @ photo.world_from_camera[:3, :3].T
        if not (present := self.present(photo.time_s)):
            return {}
        poses = all_at([self.tracks[k].path for k in present], photo.time_s)
        outside_m = ((photo.world_from_camera[:3, 3] - poses[:, :3, 3]) @ inward.T).max(1)
        near = outside_m < [reach_m(self.tracks[k]) + _FRINGE_M for k in present]
        return {k: pose for k, pose, shown in zip(present, poses, near, strict=True) if shown}


def in_memory(log: Log) -> Log:
    """Read every capture now, so that a damaged one is found before any work is done."""

    def read(capture: Capture[Any]) -> Capture[Any]:
        return replace(capture, load=partial(lambda data: data, capture.load()))

    images = {name: tuple(parallel_map(read, captures)) for name, captures in log.images.items()}
    scans = {name: tuple(parallel_map(read, captures)) for name, captures in log.scans.items()}
    return replace(log, images=images, scans=scans)


def belongs(track: Track, points_box_m: np.ndarray) -> np.ndarray:
    """Which points, given in a track's frame, are on it and not on the road beneath."""
    above_road = points_box_m[..., 2] > _WHEEL_CLEARANCE_M - track.size_m[2] / 2
    return above_road & (np.abs(points_box_m) < (track.size_m + _BOX_MARGIN_M) / 2).all(-1)


def reach_m(track: Track) -> float:
    """How far from its centre a point may be that `belongs` to it."""
    return math.hypot(*(track.size_m + _BOX_MARGIN_M)) / 2


def gather(log: Log, held_out: frozenset[int], aligned: Alignment | None = None) -> Evidence:
    """Poses are refined first, unless they are given as `aligned`."""
    aligned = aligned or align(log, held_out, find_movers)
    ego, rig, tracks = aligned.ego, aligned.rig, aligned.tracks or ()
    captures: dict[str, tuple[Capture[Any], ...]] = {**log.images, **log.scans}
    times_s = {
        name: {c.frame: c.time_s + aligned.time_offsets_s[name] for c in found} for name, found in captures.items()
    }
    for camera in rig.cameras:  # one that was left out is taken to fire with the others
        times_s.setdefault(camera.name, next((times_s[name] for name in log.images), {}))
    recording = Recording(log.name, rig, ego, dict(log.frames), times_s, tuple(sorted(held_out)), log.drivable)

    def training(sensors: tuple[Any, ...]) -> list[tuple[Any, float, Capture[Any]]]:
        found = [(s, times_s[s.name][c.frame], c) for s in sensors for c in captures.get(s.name, ())]
        return sorted((item for item in found if item[2].frame not in held_out), key=lambda item: item[1])

    def photo(camera: Camera, time_s: float, capture: Capture[np.ndarray]) -> Photo:
        planes = np.ascontiguousarray(capture.load().transpose(2, 0, 1))
        world_from_camera, body = ego.at(time_s) @ camera.ego_from_sensor, aligned.bodies.get(camera.name)
        return Photo(camera, time_s, world_from_camera, planes, body, frame=capture.frame)

    def sweep(lidar: Lidar, time_s: float, capture: Capture[Scan]) -> Sweep:
        scan = unbiased(capture.load(), aligned.range_biases_m[lidar.name])
        return _place(scan, lidar, time_s, recording, tracks)

    photos = parallel_map(lambda item: photo(*item), training(rig.cameras))
    gains = first_gains([found.camera.name for found in photos], [found.planes[1] for found in photos])
    photos = [replace(found, gain=float(gain)) for found, gain in zip(photos, gains, strict=True)]
    sweeps = parallel_map(lambda item: sweep(*item), training(rig.lidars))
    return Evidence(recording, tracks, aligned.parked, tuple(photos), tuple(sweeps), aligned.range_biases_m)


def _place(scan: Scan, lidar: Lidar, time_s: float, recording: Recording, tracks: tuple[Track, ...]) -> Sweep:
    """Move each point to its owner's frame, at the time of its column."""
    column = np.clip((scan.offsets_s / lidar.period_s + 0.5) * lidar.columns, 0, lidar.columns - 1).astype(np.intp)
    times_s, vehicle = time_s + lidar.column_offsets_s, recording.rig.vehicle
    in_ego_m = transform(lidar.ego_from_sensor, scan.points_m)
    points_m = transform(recording.ego.at(times_s)[column], in_ego_m)
    owners = np.where(on_ego(vehicle, in_ego_m), EGO, STATIC).astype(np.int16)
    x_m, y_m = points_m[:, :2].T.copy()
    for index, track in enumerate(tracks):
        if track.present(time_s):
            middle_m = track.path.at(time_s)[:3, 3]
            span_m = reach_m(track) + np.linalg.norm(track.path.velocity_m_s(time_s)) * lidar.period_s
            near = np.flatnonzero((abs(x_m - middle_m[0]) < span_m) & (abs(y_m - middle_m[1]) < span_m))
            if not len(near := near[owners[near] == STATIC]):
                continue
            columns, which = np.unique(column[near], return_inverse=True)
            local_m = transform(invert(track.path.at(times_s[columns]))[which], points_m[near])
            inside = belongs(track, local_m)
            owners[near[inside]], points_m[near[inside]] = index, local_m[inside]
    origin_m = (recording.ego.at(time_s) @ lidar.ego_from_sensor)[:3, 3]
    return Sweep(lidar, time_s, scan, owners, points_m.astype(np.float32), origin_m)
