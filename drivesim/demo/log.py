"""The demo log: what a car with three cameras and a LiDAR would have recorded in the generated street."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from drivesim.demo.bonnet import over_bonnet
from drivesim.demo.street import Street
from drivesim.errors import InputError
from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import invert, nudge, pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.log import Capture, Log
from drivesim.sensors.camera import Camera, Direction
from drivesim.sensors.lens import NO_DISTORTION, Coefficients
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig
from drivesim.state.frame import RangeImage, Scan

FRAMES, FRAME_RATE_HZ = 32, 5
RESOLUTION = (640, 256)

_FIELD_OF_VIEW_RAD = np.radians(76)
_POSE_NOISE = np.repeat([np.radians(0.1), 0.02], 3) / np.sqrt(3)  # a twist's spread: 0.1 degree and 2 cm in all
_BOX_NOISE = np.array([0, 0, np.radians(0.2), 0.015, 0.015, 0.005])
_NOISE_MEMORY = 0.7  # correlation from one frame to the next
_RANGE_NOISE_M, _INTENSITY_NOISE = 0.01, 0.01
_ANNOTATED_WITHIN_M = 120.0


def demo_rig(resolution: tuple[int, int] = RESOLUTION) -> Rig:
    """The cameras have square pixels and the same horizontal field of view at any (width, height)."""
    width_px, height_px = resolution
    if width_px < 1 or height_px < 1:
        raise InputError(f"the demo's resolution must be at least 1 x 1, not {width_px} x {height_px}")
    focal_px = float(width_px / 2 / np.tan(_FIELD_OF_VIEW_RAD / 2))
    ahead = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    cameras = []
    for name, side in (("front", 0), ("front_left", 1), ("front_right", -1)):
        rotation = rotation_from_euler(0, 0, side * np.radians(55)) @ ahead
        ego_from_camera = pose(rotation, (1.7 - 0.15 * abs(side), 0.45 * side, 1.6))
        cameras.append(
            Camera(name, ego_from_camera, width_px, height_px, focal_px, focal_px, width_px / 2, height_px / 2)
        )
    # The beams crowd toward the horizon, and leave the head from two staggered columns.
    elevations_rad = np.radians(np.interp(np.arange(32), [0, 7, 23, 31], [15, 2, -9, -25]))
    origins_m = np.column_stack([np.resize([0.025, -0.025], 32), np.linspace(0.04, -0.04, 32)])
    return Rig(tuple(cameras), (Lidar("lidar", pose(None, (1.1, 0, 1.9)), elevations_rad, origins_m, 1024),))


@lru_cache(maxsize=1)
def _street(seed: int, frames: int) -> Street:
    return Street.generate(seed, (frames - 1) / FRAME_RATE_HZ)


def demo_street(*, seed: int = 0, frames: int = FRAMES) -> Street:
    """The truth behind the `demo_log` with the same arguments."""
    if frames < 1 or seed < 0:
        raise InputError(f"the demo needs at least one frame and a seed of 0 or more, not {frames} and {seed}")
    return _street(seed, frames)


def _wander(rng: np.random.Generator, count: int) -> np.ndarray:
    """Twists of unit spread, each partly the one before."""
    twists = rng.standard_normal((count, 6))
    for k in range(1, count):
        twists[k] = _NOISE_MEMORY * twists[k - 1] + np.sqrt(1 - _NOISE_MEMORY**2) * twists[k]
    return twists


def _annotated(street: Street, logged_ego: Trajectory, rng: np.random.Generator, noise: float) -> tuple[Track, ...]:
    """Boxes are drawn in the ego's frame, so they take on the errors of its logged poses."""
    times_s, tracks = logged_ego.times_s, []
    ego_from_world = invert(street.ego.at(times_s))
    for track in street.tracks:
        ego_from_box = ego_from_world @ track.path.at(times_s)
        near = np.linalg.norm(ego_from_box[:, :3, 3], axis=1) < _ANNOTATED_WITHIN_M
        if near.any():
            errors = _wander(rng, near.sum()) * _BOX_NOISE * noise
            world_from_box = nudge(logged_ego.world_from_body[near] @ ego_from_box[near], errors)
            tracks.append(replace(track, path=Trajectory(times_s[near], world_from_box)))
    return tuple(tracks)


def _scan(street: Street, lidar: Lidar, seed: int, frame: int, time_s: float) -> Scan:
    true = street.sweep(lidar, street.ego, time_s)
    errors = np.random.default_rng([seed, 4, frame]).standard_normal((2, *true.range_m.shape), np.float32)
    errors *= true.range_m > 0
    intensity = (true.intensity + _INTENSITY_NOISE * errors[1]).clip(0, 1)
    return RangeImage(true.range_m + _RANGE_NOISE_M * errors[0], intensity).scan(lidar)


def _image(street: Street, camera: Camera, world_from_ego: np.ndarray, time_s: float, bonnet: bool) -> np.ndarray:
    image = street.image(camera, world_from_ego, time_s)
    return over_bonnet(image) if bonnet and camera.name == "front" else image


def demo_log(
    *,
    seed: int = 0,
    frames: int = FRAMES,
    resolution: tuple[int, int] = RESOLUTION,
    pose_noise: float = 1.0,
    distortion: Coefficients = NO_DISTORTION,
    readout_s: float = 0.0,
    readout_direction: Direction = "down",
    bonnet: bool = False,
) -> Log:
    """Captures are ray cast when loaded. `pose_noise` scales the errors of the logged poses and boxes; 0 is exact.

    Every camera gets the `distortion` and the readout. With `bonnet`, the front one sees the car's own.
    """
    if not 0 <= pose_noise < np.inf:
        raise InputError(f"the demo's pose_noise must be finite and 0 or more, not {pose_noise}")
    rig, street = demo_rig(resolution), demo_street(seed=seed, frames=frames)
    cameras = (
        replace(camera, distortion=distortion, readout_s=readout_s, readout_direction=readout_direction)
        for camera in rig.cameras
    )
    rig = replace(rig, cameras=tuple(cameras))
    stamps_s = {frame: frame / FRAME_RATE_HZ for frame in range(frames)}
    times_s, rng = np.array(list(stamps_s.values())), np.random.default_rng([seed, 3])
    true_poses = street.ego.at(times_s)
    ego = Trajectory(times_s, nudge(true_poses, _wander(rng, frames) * _POSE_NOISE * pose_noise))
    images = {
        camera.name: tuple(
            Capture(k, t, partial(_image, street, camera, true_poses[k], t, bonnet)) for k, t in stamps_s.items()
        )
        for camera in rig.cameras
    }
    scans = {
        lidar.name: tuple(Capture(k, t, partial(_scan, street, lidar, seed, k, t)) for k, t in stamps_s.items())
        for lidar in rig.lidars
    }
    return Log("demo", "demo", rig, stamps_s, ego, images, scans, _annotated(street, ego, rng, pose_noise))
