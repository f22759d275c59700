"""Which captures are compared with which."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.fitting.alignment.features import REACH_PX, Features, follow, texture
from drivesim.fitting.alignment.motion import Motion, Shot
from drivesim.fitting.alignment.window import Pair, neighbours
from drivesim.geometry.boxes import Track
from drivesim.logs.log import Capture, Log
from drivesim.scene.body import Body
from drivesim.sensors.camera import Camera
from drivesim.state.frame import Scan

_MOST_PIXELS = 1e6  # larger images are tracked at a lower resolution
_IMAGE_STEPS = (-1, 1, 3)


def by_shot[Data](log: Log, captures: Mapping[str, Sequence[Capture[Data]]]) -> dict[Shot, Capture[Data]]:
    """In order of time. Sensors are numbered as in the rig, which puts cameras first."""
    found = {
        Shot(sensor, capture.frame, capture.time_s): capture
        for sensor, name in enumerate(log.rig.sensors)
        for capture in captures.get(name, ())
    }
    return {shot: found[shot] for shot in sorted(found, key=lambda shot: shot.time_s)}


def sweep_pairs(sources: Sequence[Shot], targets: Sequence[Shot], steps: Sequence[int]) -> list[Pair]:
    """Each source with the sweeps so many steps away, of its own LiDAR, and with the closest of each other one."""
    lanes = _by_sensor(targets)
    return [
        (shot, other)
        for shot in sources
        for sensor, lane in lanes.items()
        for other in (neighbours(shot, lane, steps) if sensor == shot.sensor else _closest(shot, lane))
    ]


def track_features(
    log: Log,
    held_out: frozenset[int],
    scans: Mapping[Shot, Scan],
    motion: Motion,
    tracks: Sequence[Track],
    bodies: Mapping[str, Body],
) -> list[Features]:
    """Held-out images are only ever targets, so no other match depends on them."""
    cameras, captures = [_reduced(camera) for camera in log.rig.cameras], by_shot(log, log.images)
    textures = parallel_map(lambda shot: texture(captures[shot].load(), cameras[shot.sensor]), captures)
    by_image = dict(zip(captures, textures, strict=True))
    lanes, every = _by_sensor([shot for shot in captures if shot.frame not in held_out]), _by_sensor(list(captures))
    sweeps = _by_sensor(list(scans))
    hidden = {
        k: bodies[c.name].hidden(c.width_px, c.height_px, REACH_PX) for k, c in enumerate(cameras) if c.name in bodies
    }

    def star(anchor: Shot) -> Features:
        targets = neighbours(anchor, lanes[anchor.sensor], _IMAGE_STEPS)
        targets += [shot for shot in neighbours(anchor, every[anchor.sensor], (-2, -1, 1, 2)) if shot.frame in held_out]
        targets += [shot for k, lane in lanes.items() if k != anchor.sensor for shot in _closest(anchor, lane)]
        near = [(shot, scans[shot]) for lane in sweeps.values() for shot in _closest(anchor, lane)]
        return follow(anchor, targets, by_image, cameras, near, motion, tracks, hidden)

    # Stars reach both ways, so that with several cameras to take turns every other image is anchor enough.
    stride = min(len(lanes), 2)
    return parallel_map(star, [shot for k, lane in enumerate(lanes.values()) for shot in lane[k % stride :: stride]])


def _reduced(camera: Camera) -> Camera:
    scale = min(np.sqrt(_MOST_PIXELS / (camera.width_px * camera.height_px)), 1)
    return camera.resized(round(camera.width_px * scale), round(camera.height_px * scale))


def _by_sensor(shots: Sequence[Shot]) -> dict[int, list[Shot]]:
    return {k: [shot for shot in shots if shot.sensor == k] for k in sorted({shot.sensor for shot in shots})}


def _closest(shot: Shot, lane: Sequence[Shot]) -> list[Shot]:
    after = bisect_left(lane, shot.time_s, key=lambda other: other.time_s)
    other = min(lane[max(after - 1, 0) : after + 1], key=lambda other: abs(other.time_s - shot.time_s))
    return [other] if abs(other.time_s - shot.time_s) < 0.5 else []
