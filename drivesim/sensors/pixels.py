"""Each pixel's centre and ray, by `Camera.grid`. They are kept, as undistorting is slow, and must not be changed."""

from functools import lru_cache

import numpy as np

from drivesim.sensors.camera import Camera


@lru_cache(maxsize=8)
def pixel_centres_px(grid: tuple) -> np.ndarray:
    """float32 [height, width, 2]"""
    return Camera("", np.eye(4), *grid).pixel_centres_px().astype(np.float32)


@lru_cache(maxsize=16)
def pixel_rays(grid: tuple) -> np.ndarray:
    """float32 [height, width, 3]: the point at depth 1 m behind each pixel, in the camera's axes."""
    camera = Camera("", np.eye(4), *grid)
    return camera.unproject(camera.pixel_centres_px()).astype(np.float32)


@lru_cache(maxsize=16)
def unit_rays(grid: tuple) -> np.ndarray:
    """The same of length 1, as planes [3, height, width]."""
    planes = np.ascontiguousarray(pixel_rays(grid).transpose(2, 0, 1))
    return planes / np.linalg.norm(planes, axis=0)
