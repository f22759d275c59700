"""Images as float32 [planes, height, width], and the filters that they and [height, width, channels] go through."""

import cv2
import numpy as np

from drivesim.compute import gpu
from drivesim.compute.buffers import scratch

_twin = gpu.twin("drivesim.weather.gpu.filters")


@_twin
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


@_twin
def filtered(planes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.stack([cv2.filter2D(plane, -1, weights) for plane in planes])


@_twin
def smeared(planes: np.ndarray, window_px: tuple[int, ...]) -> np.ndarray:
    """By a triangle of this odd width and height."""
    return np.stack([cv2.stackBlur(plane, window_px) for plane in planes])


@_twin
def blurred(image: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma_px)


@_twin
def halved(image: np.ndarray) -> np.ndarray:
    return cv2.pyrDown(image)


@_twin
def doubled(image: np.ndarray, width_px: int, height_px: int) -> np.ndarray:
    return cv2.pyrUp(image, dstsize=(width_px, height_px))


@_twin
def sampled(image: np.ndarray, x_px: np.ndarray, y_px: np.ndarray) -> np.ndarray:
    return cv2.remap(image, x_px, y_px, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
