"""KITTI's scans: float32 x, y, z and reflectance, ring by ring, with no ring numbers and no times."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.assembling import Timed, telling
from drivesim.logs.beams import assign_beams, fit_beams
from drivesim.logs.clouds import Cloud, facing_s, uncompensated
from drivesim.logs.reading import MAX_POINTS, blame, file_size
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import Scan

_BEAMS = 64
_POINT_BYTES = 16
_OFF_THE_CAR_M = 3.0
_RAW_RESIDUAL_M = 0.005


def check_scan(path: Path, may_be_empty: bool) -> None:
    with blame(path):
        size = file_size(path, MAX_POINTS * _POINT_BYTES)
        if size % _POINT_BYTES:
            raise ValueError(f"the scan is cut off: {size} bytes is not a whole number of {_POINT_BYTES}-byte points")
        if not size and not may_be_empty:
            raise ValueError("the file is empty")


def _read_points(path: Path) -> np.ndarray:
    """[N, 4]. Some tools write a miss as NaN or as the origin; those rows are left out."""
    check_scan(path, may_be_empty=True)
    with blame(path):
        rows = np.fromfile(path, "<f4").reshape(-1, 4)
        valid = (rows[:, 0] != 0) | (rows[:, 1] != 0)
        if not np.isfinite(rows).all():
            valid &= np.isfinite(rows).all(1)
        if valid.all():
            return rows
        if not valid.any():
            raise ValueError("every point is NaN or zero")
        return rows[valid]


def _raw(lidar: Lidar, compensated_by: Trajectory | None, path: Path, time_s: float) -> np.ndarray:
    rows = _read_points(path)
    if (ego := compensated_by) is None:
        return rows
    cloud = uncompensated(Cloud(rows[:, :3], rows[:, 3]), lidar, ego, time_s, ego.at(time_s) @ lidar.ego_from_sensor)
    return np.column_stack([cloud.points_m, cloud.intensity]).astype(np.float32)


def read_scan(lidar: Lidar, compensated_by: Trajectory | None, path: Path, time_s: float) -> Scan:
    rows = _raw(lidar, compensated_by, path, time_s)
    points_m = np.ascontiguousarray(rows[:, :3])
    beam = assign_beams(lidar, points_m)
    # In float32 and to first order in the sideways offset: Lidar.locate would take several times as long.
    x_m, y_m = rows[:, 0].copy(), rows[:, 1].copy()
    parallax_rad = lidar.origins_m[:, 0].astype(np.float32)[beam] / np.sqrt(x_m * x_m + y_m * y_m)
    turns = (np.arctan2(y_m, x_m) - parallax_rad - float(lidar.start_azimuth_rad)) / lidar.turn_rad
    offsets_s = (turns - np.floor(turns) - 0.5) * float(lidar.period_s)
    return Scan(points_m, rows[:, 3].clip(0, 1), beam, offsets_s)


def fit_lidar(lidar: Lidar, files: Timed, compensated_by: Trajectory | None, warnings: list[str]) -> Lidar:
    """The first scan gives the table. Only if beams are missing from it are a few later ones asked."""
    asked = telling(files, 6)
    scans = (_raw(lidar, compensated_by, path, time_s)[:, :3] for time_s, path in asked)
    if compensated_by:  # at the seam behind the car, a point may be of either end of the sweep
        scans = (points_m[np.abs(points_m[:, 1]) > -0.2 * points_m[:, 0]] for points_m in scans)
    table = fit_beams(scans, _BEAMS)
    if table is None:
        raise InputError(f"{asked[0][1]}: the points are not in rings, as those of a KITTI scan are")
    if table.residual_m > _RAW_RESIDUAL_M and not compensated_by:
        warnings.append("the scans seem motion compensated or resampled, so beams and point times are approximate")
    elif (seen := len(table.elevations_rad)) < _BEAMS:
        warnings.append(f"the scans show only {seen} of the LiDAR's {_BEAMS} beams")
    return replace(lidar, elevations_rad=table.elevations_rad, origins_m=table.origins_m, columns=table.columns)


def path_from_scans(lidar: Lidar, files: Timed, compensated: bool, warnings: list[str]) -> Trajectory:
    from drivesim.logs.odometry import Sweep
    from drivesim.logs.streams.ego import estimated_path

    times_s, paths = zip(*files.values(), strict=True)

    def sweep(index: int) -> Sweep:
        points_m = _read_points(paths[index])[:, :3]
        points_m = points_m[np.hypot(points_m[:, 0], points_m[:, 1]) > _OFF_THE_CAR_M]
        return Sweep(transform(lidar.ego_from_sensor, points_m), facing_s(lidar, points_m) * (not compensated))

    return estimated_path(lidar.name, np.array(times_s), sweep, warnings)
