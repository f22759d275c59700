"""Images between a camera that distorts and its `as_pinhole()`. For other cameras, nothing changes."""

from functools import lru_cache

import cv2
import numpy as np

from drivesim.sensors.camera import Camera
from drivesim.sensors.pixels import pixel_rays


@lru_cache(maxsize=16)
def _sources_px(source: tuple, target: tuple) -> np.ndarray:
    centres_px = Camera("", np.eye(4), *source).project(pixel_rays(target))[0]
    return (centres_px - 0.5).astype(np.float32)  # OpenCV has pixel centres at whole numbers


def straightened(image: np.ndarray, camera: Camera) -> np.ndarray:
    """It is 0 where the camera saw nothing."""
    if not camera.distorts:
        return image
    across, down = cv2.split(_sources_px(camera.grid, camera.as_pinhole().grid))
    return cv2.remap(image, across, down, cv2.INTER_LINEAR)


def bent(labels: np.ndarray, camera: Camera) -> np.ndarray:
    """The way back, for values that must not be mixed."""
    if not camera.distorts:
        return labels
    across, down = cv2.split(_sources_px(camera.as_pinhole().grid, camera.grid))
    return cv2.remap(labels, across, down, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
