"""Sensors that are not where they should be, deliver less than they should, or nothing."""

from dataclasses import replace

import cv2
import numpy as np

from drivesim.compute import gpu
from drivesim.geometry.poses import nudge
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.weather.chance import stream
from drivesim.weather.conditions import Conditions


def mount_error(name: str, conditions: Conditions, seed: int) -> np.ndarray:
    """nominal_from_true: turned and moved by just the given amounts, in directions that the seed fixes."""
    units = stream(seed, f"mount of {name}").standard_normal((2, 3))
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    return nudge(np.eye(4), (units * [[conditions.miscalibration_rad], [conditions.miscalibration_m]]).ravel())


def as_mounted[Sensor: (Camera, Lidar)](sensor: Sensor, conditions: Conditions, seed: int) -> Sensor:
    if not (conditions.miscalibration_rad or conditions.miscalibration_m):
        return sensor
    return replace(sensor, ego_from_sensor=sensor.ego_from_sensor @ mount_error(sensor.name, conditions, seed))


def is_dropped(name: str, conditions: Conditions, seed: int) -> bool:
    share = conditions.dropped_frames
    return bool(share and stream(seed, f"frame of {name}", conditions.elapsed_s).random() < share)


def dead_beams(lidar: Lidar, conditions: Conditions, seed: int) -> np.ndarray:
    return stream(seed, f"beams of {lidar.name}").permutation(lidar.beams)[
        : round(conditions.dropped_beams * lidar.beams)
    ]


def transmitted(image: np.ndarray, conditions: Conditions) -> np.ndarray:
    """An image after a narrow link: scaled down, compressed, and scaled up again."""
    return _narrowed(image, conditions) if conditions.resolution_scale < 1 or conditions.jpeg_quality <= 100 else image


@gpu.on_host
def _narrowed(image: np.ndarray, conditions: Conditions) -> np.ndarray:
    size = image.shape[1::-1]
    if conditions.resolution_scale < 1:
        small = [max(round(side * conditions.resolution_scale), 1) for side in size]
        image = cv2.resize(image, small, interpolation=cv2.INTER_AREA)
    if conditions.jpeg_quality <= 100:
        encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, round(conditions.jpeg_quality)])[1]
        image = np.ascontiguousarray(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))[..., ::-1])
    return cv2.resize(image, size) if conditions.resolution_scale < 1 else image
