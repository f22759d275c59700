"""Clean clips as linear light, and the recording of a degraded log from one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.demo.street import Street
from drivesim.logs.log import Log
from drivesim.sensors.camera import Camera
from drivesim.state.frame import Scan

_CODES = np.arange(256) / 255
_LINEAR = np.where(_CODES > 0.04045, ((_CODES + 0.055) / 1.055) ** 2.4, _CODES / 12.92).astype(np.float32)


def decoded(image):
    return _LINEAR[image]


def encoded(light):
    light = light.clip(0, 1)
    return np.rint(255 * np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)).astype("u1")


@dataclass(frozen=True)
class Shot:
    """One image. On the demo street its time and pose may be changed, to have another instant cast."""

    log: Log  # the clean one
    street: Street | None  # the truth behind it, for the demo
    camera: Camera
    frame: int
    time_s: float
    world_from_ego: np.ndarray

    def rng(self, purpose):
        return np.random.default_rng([self.frame, *f"{self.camera.name} {purpose}".encode()])


def clean(shot):
    """A source gives a shot's linear light, float32 [height, width, 3]. Degradations wrap one source in another."""
    if shot.street:
        return shot.street.radiance(shot.camera, shot.world_from_ego, shot.time_s)
    return decoded(next(c for c in shot.log.images[shot.camera.name] if c.frame == shot.frame).load())


@dataclass(frozen=True)
class Row:
    wanted_db: float  # over `--restore off`
    source: Callable = clean  # its images may be smaller than the camera's
    scans: Callable | None = None  # (scan, lidar, rng) -> the degraded scan, and which of its returns are weather
    corrected: Callable | None = None  # a simple 2D correction of a uint8 image, to compare with
    toned: bool = False  # whether scores are taken after the best global tone curve


def record(log, street, row):
    """The degraded log's arrays, by name."""
    arrays, ego = {}, street.ego if street else log.ego
    for camera in log.rig.cameras:
        shots = [
            Shot(log, street, camera, c.frame, c.time_s, ego.at(c.time_s)) for c in log.images.get(camera.name, ())
        ]
        images = parallel_map(lambda shot: encoded(row.source(shot)), shots)
        arrays |= {f"{camera.name} {shot.frame}": image for shot, image in zip(shots, images, strict=True)}
    for lidar in log.rig.lidars:
        for capture in log.scans[lidar.name]:
            scan = capture.load()
            weather = np.zeros(len(scan.beam), bool)
            if row.scans:
                scan, weather = row.scans(scan, lidar, np.random.default_rng(capture.frame))
            arrays |= {f"{lidar.name} {capture.frame} {k}": v for k, v in (vars(scan) | {"weather": weather}).items()}
    return arrays


def replayed(log, arrays, corrected=None):
    """The log with its data replaced by what `record` gave."""

    def image(key):
        return corrected(arrays[key]) if corrected else arrays[key]

    def scan(key):
        return Scan(*(arrays[f"{key} {field}"] for field in Scan.__dataclass_fields__))

    def loading(load, captures):
        return {
            name: tuple(replace(c, load=partial(load, f"{name} {c.frame}")) for c in found)
            for name, found in captures.items()
        }

    sizes = {name: arrays[f"{name} {found[0].frame}"].shape[1::-1] for name, found in log.images.items()}
    cameras = tuple(c.resized(*sizes[c.name]) if c.name in sizes else c for c in log.rig.cameras)
    rig = replace(log.rig, cameras=cameras)
    return replace(log, rig=rig, images=loading(image, log.images), scans=loading(scan, log.scans))
