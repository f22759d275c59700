"""Waymo's cameras, and when they saw what."""

import numpy as np

from drivesim.geometry.poses import pose
from drivesim.logs.images import read_image
from drivesim.logs.reading import limited
from drivesim.logs.waymo.parts import CameraCalibration, Shot
from drivesim.sensors.camera import Camera, Direction
from drivesim.sensors.rig import MAX_SIDE_PX

_NAMES = dict(
    enumerate(("front", "front_left", "front_right", "side_left", "side_right", "rear_left", "rear", "rear_right"), 1)
)
_DIRECTIONS: dict[int, Direction] = {1: "down", 2: "right", 3: "up", 4: "left"}
_THEIRS_FROM_OURS = pose([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def camera_name(number: int) -> str:
    return _NAMES.get(number, f"camera_{number}")


def _timed(shot: Shot) -> bool:
    return shot.trigger_s > 0 and 0 <= shot.shutter_s <= shot.done_s - shot.trigger_s + 1e-6 < 1


def shot_time_s(shot: Shot) -> float:
    """Since 1970: the middle of the middle line's exposure. The pose's own stamp is a few milliseconds off that."""
    return (shot.trigger_s + shot.done_s) / 2 if _timed(shot) else shot.pose_s


def to_camera(number: int, calibration: CameraCalibration | None, shots: list[Shot]) -> Camera | None:
    """None if the calibration is absent or unusable. Waymo too counts pixels from the edge of the first one."""
    if not calibration or calibration.ego_from_sensor is None or len(intrinsic := calibration.intrinsic) != 9:
        return None
    if not np.isfinite(intrinsic).all() or min(*intrinsic[:2], *calibration.size_px) <= 0:
        return None
    limited(max(calibration.size_px), MAX_SIDE_PX, "pixels on a side of an image")
    direction = _DIRECTIONS.get(calibration.shutter_direction)
    readouts_s = [shot.done_s - shot.trigger_s - shot.shutter_s for shot in shots if direction and _timed(shot)]
    fx_px, fy_px, cx_px, cy_px, k1, k2, p1, p2, k3 = intrinsic.tolist()
    return Camera(
        camera_name(number),
        calibration.ego_from_sensor @ _THEIRS_FROM_OURS,
        *calibration.size_px,
        *(fx_px, fy_px, cx_px, cy_px),
        distortion=(k1, k2, p1, p2, k3),
        readout_s=abs(round(float(np.median(readouts_s or 0.0)), 5)),  # stamps this large are good to a microsecond
        readout_direction=direction or "down",
    )


def read_shot(shot: Shot, camera: Camera) -> np.ndarray:
    return read_image(shot.file, (camera.width_px, camera.height_px), shot.jpeg())
