"""What readers share in making a Log from sensors that each keep their own time."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import invert, pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.images import read_image
from drivesim.logs.log import Capture
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar

Timed = Mapping[int, tuple[float, Path]]  # one sensor's times and files, by frame

_SAME_FRAME_S = 0.06
_QUARTER_TURNS = pose(rotation_from_euler([[0.0], [np.pi]], 0, np.arange(4) * np.pi / 2).round()).reshape(8, 4, 4)


def spans(frames: Iterable[int]) -> str:
    """Such as "3, 177-180"."""
    runs = [
        [frame for _, frame in run] for _, run in groupby(enumerate(sorted(frames)), lambda pair: pair[1] - pair[0])
    ]
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(texts[:5]) + (", ..." if len(texts) > 5 else "")


def absences(images: object, scans: object, tracks: tuple[Track, ...] | None) -> list[str]:
    """A warning for each kind of data that a log has none of."""
    kinds = {
        "no LiDAR scans": scans,
        "no images": images,
        "no boxes, so moving objects are unlabelled": tracks is not None,
    }
    return [f"the log has {lack}" for lack, present in kinds.items() if not present]


def nearest_by_frame(frames_s: np.ndarray, times_s: np.ndarray) -> dict[int, int]:
    """For each index into `frames_s`, that of the closest among the times that are nearest to it, if any is close."""
    frame = np.searchsorted((frames_s[1:] + frames_s[:-1]) / 2, times_s)
    apart_s = np.abs(times_s - frames_s[frame])
    return dict(sorted({int(frame[k]): int(k) for k in np.argsort(-apart_s) if apart_s[k] < _SAME_FRAME_S}.items()))


def pinhole(name: str, ego_from_sensor: np.ndarray, size_px: tuple[int, int], fx_fy_cx_cy_px: ArrayLike) -> Camera:
    """From OpenCV's convention, which puts pixel centres at whole numbers. Raises ValueError."""
    fx_px, fy_px, cx_px, cy_px = values = np.asarray(fx_fy_cx_cy_px, float).tolist()
    if not np.isfinite(values).all() or min(fx_px, fy_px, *size_px) <= 0:
        raise ValueError(f"the intrinsics of {name} are not those of a camera")
    return Camera(name, ego_from_sensor, *size_px, fx_px, fy_px, cx_px + 0.5, cy_px + 0.5)


def photos(camera: Camera, files: Timed) -> tuple[Capture[np.ndarray], ...]:
    return captures(files, lambda path, _: read_image(path, (camera.width_px, camera.height_px)))


def captures(files: Timed, load: Callable[[Path, float], Any]) -> tuple[Capture[Any], ...]:
    """`load` is given a file and its time."""
    return tuple(Capture(frame, time_s, partial(load, path, time_s)) for frame, (time_s, path) in sorted(files.items()))


def telling(files: Timed, count: int) -> list[tuple[float, Path]]:
    """A few sweeps to fit a beam table to: of even frames if there are any, as evaluation holds out odd ones."""
    found = [item for frame, item in sorted(files.items()) if frame % 2 == 0] or [files[min(files)]]
    return found[:: -(-len(found) // count)]


def upright(ego_from_sensor: np.ndarray) -> np.ndarray:
    """The same mount, with its axes swapped so that x is nearest to forward and z to up."""
    options = ego_from_sensor @ _QUARTER_TURNS
    return options[np.trace(options, axis1=1, axis2=2).argmax()]


def road_height_m(points_ego_m: np.ndarray) -> float:
    """Of the road under a car whose origin is within half a metre of it, from just ahead and behind. 0 if unseen."""
    x_m, y_m, z_m = points_ego_m.T
    lane = (np.abs(y_m) < 1.5) & (np.abs(z_m) < 0.6)
    ends = [end for end in (lane & (x_m > 4) & (x_m < 12), lane & (x_m < -2) & (x_m > -10)) if end.sum() > 20]
    return float(np.mean([np.quantile(z_m[end], 0.4) for end in ends])) if ends else 0.0


def path_through(times_s: ArrayLike, world_from_body: np.ndarray, least_step_s: float = 1e-3) -> Trajectory:
    """In order of time. A pose that follows another too closely is passed over, as it would imply any speed at all."""
    times_s, kept = np.asarray(times_s, float), list[int]()
    for k in np.argsort(times_s, kind="stable"):
        if not kept or times_s[k] - times_s[kept[-1]] >= least_step_s:
            kept.append(k)
    return Trajectory(times_s[kept], world_from_body[kept])


def with_poses_at(path: Trajectory, times_s: np.ndarray) -> Trajectory:
    """The same motion, with further poses."""
    return path_through(np.r_[path.times_s, times_s], np.concatenate([path.world_from_body, path.at(times_s)]))


def box_offset_s(lidar: Lidar | None, sensor_from_box: np.ndarray) -> np.ndarray:
    """When, from the middle of a sweep, the head faced a box. Boxes are drawn on sweeps, so this is their time."""
    azimuth_rad = np.arctan2(sensor_from_box[..., 1, 3], sensor_from_box[..., 0, 3])
    return np.zeros_like(azimuth_rad) if lidar is None else (lidar.phase(azimuth_rad) - 0.5) * lidar.period_s


def swept_path(lidar: Lidar | None, ego: Trajectory, sweeps_s: np.ndarray, world_from_box: np.ndarray) -> Trajectory:
    """Of a box that was drawn on the sweeps whose middles are at `sweeps_s`.

    It reaches the middles of the first and the last, or a camera that fires early in that frame would not show it.
    """
    if lidar is None or len(sweeps_s) == 1:
        return path_through(sweeps_s, world_from_box)
    offsets_s = box_offset_s(lidar, invert(ego.at(sweeps_s) @ lidar.ego_from_sensor) @ world_from_box)
    path = path_through(sweeps_s + offsets_s, world_from_box, lidar.period_s / 5)  # at the seam it is seen twice
    ends_s = np.array([sweeps_s.min(), sweeps_s.max()])
    return with_poses_at(path, ends_s[(ends_s < path.times_s[0]) | (ends_s > path.times_s[-1])])


def box_size_m(length_width_height_m: ArrayLike) -> tuple[float, float, float]:
    """One size from those [N, 3] of a track's boxes, or ValueError."""
    sizes_m = np.asarray(length_width_height_m, float)
    if not ((sizes_m > 0) & (sizes_m < 1e3)).all():
        raise ValueError("a box's size must be positive and finite")
    length_m, width_m, height_m = np.median(sizes_m, axis=0).tolist()
    return length_m, width_m, height_m
