"""Any rig, in the terms of KITTI's three calibration files."""

from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from drivesim.geometry.poses import invert, pose
from drivesim.logs.kitti.calibration import EGO_FROM_IMU, OURS_FROM_KITTI_PX
from drivesim.logs.kitti.drive import camera_name
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig

# Readers expect four cameras in the calibration, even from a rig that has none.
_NO_CAMERA = Camera("none", pose([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]), 1, 1, 1.0, 1.0, 0.5, 0.5)


def camera_numbers(rig: Rig) -> dict[int, Camera]:
    """KITTI's names keep their numbers. Other cameras take 2 and 3, which readers load in colour, then 1, 4, 5..."""
    own = {camera_name(number): number for number in range(4)}
    taken = {own[camera.name] for camera in rig.cameras if camera.name in own}
    free = (number for numbers in ((2, 3, 1), count(4)) for number in numbers if number not in taken)
    return {own[camera.name] if camera.name in own else next(free): camera for camera in rig.cameras}


def lidar_suffixes(rig: Rig) -> dict[str, Lidar]:
    """KITTI has one LiDAR. The files of any others have its names with _2, _3 and so on."""
    return {f"_{number}" if number > 1 else "": lidar for number, lidar in enumerate(rig.lidars, 1)}


def ego_from_velo(rig: Rig) -> np.ndarray:
    """Boxes are given in the LiDAR's frame, so a rig without one lends them the ego's."""
    return rig.lidars[0].ego_from_sensor if rig.lidars else np.eye(4)


def write_calibration(folder: Path, rig: Rig) -> None:
    """Each P_rect is the whole K [R | t] from camera 0, so KITTI's projection formula holds whichever way one faces."""
    cameras = camera_numbers(rig)
    reference = cameras.get(0) or cameras.get(2) or next(iter(cameras.values()), _NO_CAMERA)
    entries: dict[str, ArrayLike] = {}
    for number, camera in sorted((dict.fromkeys(range(4), reference) | cameras).items()):
        intrinsics = np.linalg.solve(OURS_FROM_KITTI_PX, camera.intrinsics)
        from_reference = invert(camera.ego_from_sensor) @ reference.ego_from_sensor
        size_px = (camera.width_px, camera.height_px)
        values: dict[str, ArrayLike] = {"S": size_px, "K": intrinsics, "D": np.zeros(5), **_rigid(from_reference)}
        values |= {"S_rect": size_px, "R_rect": np.eye(3), "P_rect": intrinsics @ from_reference[:3]}
        entries |= {f"{key}_{number:02d}": value for key, value in values.items()}
    _write(folder / "calib_cam_to_cam.txt", entries)
    _write(folder / "calib_velo_to_cam.txt", _rigid(invert(reference.ego_from_sensor) @ ego_from_velo(rig)))
    mounts = {suffix: lidar.ego_from_sensor for suffix, lidar in lidar_suffixes(rig).items()}
    for suffix, mount in (mounts | {"": ego_from_velo(rig)}).items():
        _write(folder / f"calib_imu_to_velo{suffix}.txt", _rigid(invert(mount) @ EGO_FROM_IMU))


def _rigid(a_from_b: np.ndarray) -> dict[str, ArrayLike]:
    return {"R": a_from_b[:3, :3], "T": a_from_b[:3, 3]}


def _write(path: Path, entries: dict[str, ArrayLike]) -> None:
    lines = (f"{key}: {' '.join(f'{value:.12e}' for value in np.ravel(values))}\n" for key, values in entries.items())
    path.write_text("calib_time: 01-Jan-2000 12:00:00\n" + "".join(lines), "ascii", newline="\n")
