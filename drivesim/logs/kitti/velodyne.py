"""KITTI's scans: float32 x, y, z and reflectance, ring by ring, with no ring numbers and no times."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.logs.beams import assign_beams, fit_beams
from drivesim.logs.reading import blame
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import Scan

_BEAMS = 64
_POINT_BYTES = 16
_MAX_RANGE_M = 80.0  # the sensor reaches 120 m, but the published scans stop here
_RAW_RESIDUAL_M = 0.005


def check_scan(path: Path, may_be_empty: bool) -> None:
    with blame(path):
        size = path.stat().st_size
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


def read_scan(path: Path, lidar: Lidar) -> Scan:
    rows = _read_points(path)
    points_m = np.ascontiguousarray(rows[:, :3])
    beam = assign_beams(lidar, points_m)
    # In float32 and to first order in the sideways offset: Lidar.locate would take several times as long.
    x_m, y_m = rows[:, 0].copy(), rows[:, 1].copy()
    parallax_rad = lidar.origins_m[:, 0].astype(np.float32)[beam] / np.sqrt(x_m * x_m + y_m * y_m)
    turns = (np.arctan2(y_m, x_m) - parallax_rad - float(lidar.start_azimuth_rad)) / lidar.turn_rad
    offsets_s = (turns - np.floor(turns) - 0.5) * float(lidar.period_s)
    return Scan(points_m, rows[:, 3].clip(0, 1), beam, offsets_s)


def fit_lidar(files: Mapping[int, Path], ego_from_sensor: np.ndarray, period_s: float, warnings: list[str]) -> Lidar:
    """The first scan gives the table. Only if beams are missing from it are a few later ones asked."""
    # Even frames only, because evaluation holds out odd ones.
    paths = [path for frame, path in files.items() if frame % 2 == 0] or list(files.values())[:1]
    paths = paths[:: max(len(paths) // 6, 1)]
    table = fit_beams((_read_points(path)[:, :3] for path in paths), _BEAMS)
    if table is None:
        raise InputError(f"{paths[0]}: the points are not in rings, as those of a KITTI scan are")
    if table.residual_m > _RAW_RESIDUAL_M:
        warnings.append("the scans seem motion compensated or resampled, so beams and point times are approximate")
    elif (seen := len(table.elevations_rad)) < _BEAMS:
        warnings.append(f"the scans show only {seen} of the LiDAR's {_BEAMS} beams")
    return Lidar(
        "velodyne",
        ego_from_sensor,
        table.elevations_rad,
        table.origins_m,
        table.columns,
        period_s,
        start_azimuth_rad=np.pi,
        clockwise=True,
        max_range_m=_MAX_RANGE_M,
    )
