"""Images as linear light."""

import cv2
import numpy as np

from drivesim.weather.colour import linear_from_srgb

LINEAR = linear_from_srgb(np.arange(256) / 255).astype(np.float32)  # of each code


def small_light(planes: np.ndarray, width_px: int, height_px: int) -> np.ndarray:
    """float32 [height, width, 3] from uint8 planes of any size."""
    size_px = width_px, height_px
    return cv2.merge([cv2.resize(cv2.LUT(plane, LINEAR), size_px, interpolation=cv2.INTER_AREA) for plane in planes])
