"""`.pcd.bin`: float32 x, y, z, intensity and ring, compensated to the end of the sweep."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from drivesim.logs.assembling import Timed, captures, telling, upright
from drivesim.logs.clouds import Cloud, Head, fit_head, mounted, uncompensated
from drivesim.logs.log import Capture
from drivesim.logs.nuscenes.poses import Motion
from drivesim.logs.nuscenes.tables import Sensor
from drivesim.logs.reading import MAX_POINTS, blame, read_bytes
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import Scan

OURS_FROM_THEIRS = np.array([[0.0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])  # x right and y forward
_POINT_BYTES = 20
_PERIOD_S, _LONGEST_PERIOD_S = 0.05, 0.11


def period_s(stamps_us: list[int]) -> float:
    """The step between sweeps, unless the table lists only some of them."""
    step_s = float(np.median(np.diff(sorted(set(stamps_us))))) / 1e6 if len(set(stamps_us)) > 1 else np.inf
    return step_s if step_s < _LONGEST_PERIOD_S else _PERIOD_S


def _read_cloud(path: Path, may_be_empty: bool) -> Cloud:
    content = read_bytes(path, MAX_POINTS * _POINT_BYTES)
    with blame(path):
        if len(content) % _POINT_BYTES:
            raise ValueError(f"is cut off: {len(content)} bytes is not a whole number of {_POINT_BYTES}-byte points")
        if not content and not may_be_empty:
            raise ValueError("the file is empty")
    rows = np.frombuffer(content, "<f4").reshape(-1, 5)
    rows = rows[np.isfinite(rows).all(1)]
    return Cloud(rows[:, :3], rows[:, 3] / 255, rows[:, 4].clip(-1, 1e6).astype(np.intp))


def _timed(cloud: Cloud, period_s: float) -> Cloud:
    """By its place in the file, if that is the order of firing. The makers do not promise so."""
    assert cloud.ring is not None
    firing = np.cumsum(np.diff(cloud.ring, prepend=cloud.ring[:1]) < 0)
    phases, far = (firing + 0.5) / (firing.max(initial=0) + 1), np.hypot(*cloud.points_m[:, :2].T) > 3
    starts = np.exp(1j * (np.arctan2(cloud.points_m[far, 1], cloud.points_m[far, 0]) + 2 * np.pi * phases[far]))
    return replace(cloud, offsets_s=(phases - 0.5) * period_s) if abs(starts.sum()) > 0.99 * far.sum() else cloud


def read_lidar(
    name: str, sensor: Sensor, mount: np.ndarray, files: Timed, lag_s: float, motion: Motion, warnings: list[str]
) -> tuple[Lidar, tuple[Capture[Scan], ...]]:
    """Times in `files` are the middles of sweeps, and their stamps come `lag_s` later."""
    if written := sensor.lidar:
        lidar = written.lidar(mount @ OURS_FROM_THEIRS.T)
    else:
        lidar = mounted(name, upright(mount), period_s=2 * lag_s, start_azimuth_rad=np.pi / 2, max_range_m=100.0)

    def raw(path: Path, time_s: float, lidar: Lidar) -> Cloud:
        cloud = _read_cloud(path, may_be_empty=bool(written))  # thick fog can swallow a whole sweep
        cloud = cloud if written else _timed(cloud, lidar.period_s)
        return uncompensated(cloud, lidar, motion.mapped, time_s, motion.mapped.at(time_s + lag_s) @ mount)

    if written:
        head = Head(lidar, np.arange(lidar.beams)[::-1])
    else:
        head = fit_head(lidar, [raw(path, time_s, lidar) for time_s, path in telling(files, 3)], warnings)
    return head.lidar, captures(files, lambda path, time_s: head.scan(raw(path, time_s, head.lidar)))
