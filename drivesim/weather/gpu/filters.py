"""The twins of `weather.planes`, in torch, with OpenCV's weights and borders."""

from contextlib import nullcontext
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn import functional

from drivesim.compute import gpu
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import DeviceArray

_BINOMIAL = np.array([1, 4, 6, 4, 1]) / 16


def resized(planes: Array, width_px: int, height_px: int) -> Array:
    """It shrinks as OpenCV does only by whole factors."""
    mode = "area" if width_px < planes.shape[2] else "bilinear"
    return DeviceArray(functional.interpolate(planes.tensor[None], (height_px, width_px), mode=mode)[0])


def _convolved(planes: Array, weights: np.ndarray) -> Array:
    with torch.autocast("cuda", enabled=False) if planes.tensor.is_cuda else nullcontext():  # a policy may have it on
        return DeviceArray(functional.conv2d(planes.tensor[:, None], gpu.placed(weights).tensor[None, None])[:, 0])


def filtered(planes: Array, weights: np.ndarray, border: Any = "reflect") -> Array:
    sides = zip(planes.shape[1:], weights.shape, strict=True)
    rows, columns = (np.pad(np.arange(side), window // 2, border) for side, window in sides)
    return _convolved(planes[:, rows[:, None], columns], weights)


def _separably(planes: Array, across: np.ndarray, down: np.ndarray, border: str = "reflect") -> Array:
    return filtered(filtered(planes, across[None], border), down[:, None], border)


def smeared(planes: Array, window_px: tuple[int, int]) -> Array:
    across, down = (np.bartlett(side + 2)[1:-1] for side in window_px)
    return _separably(planes, across / across.sum(), down / down.sum(), "edge")


def blurred(image: Array, sigma_px: float) -> Array:
    taps = cv2.getGaussianKernel(round(8 * sigma_px + 1) | 1, sigma_px)[:, 0]
    return _separably(image.transpose(2, 0, 1), taps, taps).transpose(1, 2, 0)


def halved(image: Array) -> Array:
    return _separably(image.transpose(2, 0, 1), _BINOMIAL, _BINOMIAL).transpose(1, 2, 0)[::2, ::2]


def doubled(image: Array, width_px: int, height_px: int) -> Array:
    height, width, channels = image.shape
    sparse = gpu.zeros((channels, 2 * height, 2 * width))
    sparse[:, ::2, ::2] = 4 * image.transpose(2, 0, 1)
    return _separably(sparse, _BINOMIAL, _BINOMIAL).transpose(1, 2, 0)[:height_px, :width_px]


def sampled(image: Array, x_px: np.ndarray, y_px: np.ndarray) -> Array:
    grid = gpu.placed((2 * np.stack([x_px, y_px], -1) + 1) / image.shape[1::-1] - 1).tensor
    planes = image.tensor.permute(2, 0, 1)
    found = functional.grid_sample(planes[None], grid[None], padding_mode="reflection", align_corners=False)
    return DeviceArray(found[0].permute(1, 2, 0))
