"""Surface normals, from depth."""

import numpy as np

from drivesim.render.labels.view import pixel_grid
from drivesim.sensors.camera import Camera


def normals(camera: Camera, depth_m: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """float32 [height, width, 3]"""
    import cv2

    solid, rays_m = layer >= 0, pixel_grid(camera.grid)[1]
    points_m = cv2.blur(rays_m * np.where(solid, depth_m, 0)[..., None], (7, 7))
    found = np.cross(cv2.Sobel(points_m, -1, 0, 1), cv2.Sobel(points_m, -1, 1, 0))
    return found * (solid / (np.linalg.norm(found, axis=-1) + np.float32(1e-20)))[..., None]
