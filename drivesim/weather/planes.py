"""Images as float32 [planes, height, width]."""

from functools import lru_cache

import cv2
import numpy as np

from drivesim.compute.buffers import scratch
from drivesim.sensors.camera import Camera


def resized(planes: np.ndarray, width_px: int, height_px: int) -> np.ndarray:
    method = cv2.INTER_AREA if width_px < planes.shape[2] else cv2.INTER_LINEAR
    result = scratch((len(planes), height_px, width_px))
    for plane, target in zip(planes, result, strict=True):
        cv2.resize(plane, (width_px, height_px), target, interpolation=method)
    return result


def quartered(planes: np.ndarray) -> np.ndarray:
    """A quarter the size each way, for what is smooth. Up to three last rows and columns are left out."""
    height, width = (max(side // 4, 1) for side in planes.shape[1:])
    return resized(planes[:, : 4 * height, : 4 * width], width, height)


@lru_cache(maxsize=16)
def unit_rays(grid: tuple) -> np.ndarray:
    """[3, height, width] for a `Camera.grid`, in the camera's axes."""
    camera = Camera("", np.eye(4), *grid)
    return np.ascontiguousarray(camera.directions(camera.pixel_centres_px()).transpose(2, 0, 1), np.float32)
