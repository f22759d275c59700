"""The twins of `weather.planes`, with OpenCV's weights and borders."""

from functools import lru_cache

import cv2
import numpy as np
from torch.nn import functional

from drivesim.compute import gpu
from drivesim.compute.formula import Term, Value, Values
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import DeviceArray, empty
from drivesim.compute.gpu.launch import gridwise
from drivesim.compute.gpu.source import Table

_BINOMIAL = np.array([1, 4, 6, 4, 1]) / 16


def resized(planes: Array, width_px: int, height_px: int) -> Array:
    """It shrinks as OpenCV does only by whole factors."""
    mode = "area" if width_px < planes.shape[2] else "bilinear"
    return DeviceArray(functional.interpolate(planes.tensor[None], (height_px, width_px), mode=mode)[0])


@gridwise
def _convolve(row: Term, x: Term, mirrors: Term, found: Table, planes: Table, weights: Table) -> None:
    (_, height, width), (high, wide) = planes.shape, weights.shape
    plane, y = row // height, row % height

    def within(at: Value, side: Term) -> Value:
        """A table itself repeats its edges."""
        period = np.maximum(2 * side - 2 + 0 * at, 1)
        return np.where(mirrors > 0, np.minimum(abs(at) % period, period - abs(at) % period), at)

    def tap(k: Term) -> Values:
        down, across = k // wide, k % wide
        return (
            weights[down, across]
            * planes[plane, within(y + down - high // 2, height), within(x + across - wide // 2, width)],
        )

    [found[plane, y, x]] = planes.source.summed(high * wide, tap)


def filtered(planes: Array, weights: Array, mirrors: bool = True) -> Array:
    found = empty(planes.shape)
    _convolve((len(planes) * planes.shape[1], planes.shape[2]), int(mirrors), found, planes, weights)
    return found


def _separably(planes: Array, across: np.ndarray, down: np.ndarray, mirrors: bool = True) -> Array:
    return filtered(filtered(planes, gpu.resident(across)[None], mirrors), gpu.resident(down)[:, None], mirrors)


@lru_cache(maxsize=64)
def _triangle(side_px: int) -> np.ndarray:
    taps = np.bartlett(side_px + 2)[1:-1]
    return taps / taps.sum()


@lru_cache(maxsize=64)
def _bell(sigma_px: float) -> np.ndarray:
    return cv2.getGaussianKernel(round(8 * sigma_px + 1) | 1, sigma_px)[:, 0]


def smeared(planes: Array, window_px: tuple[int, int]) -> Array:
    return _separably(planes, _triangle(window_px[0]), _triangle(window_px[1]), mirrors=False)


def blurred(image: Array, sigma_px: float) -> Array:
    return _separably(image.transpose(2, 0, 1), _bell(sigma_px), _bell(sigma_px)).transpose(1, 2, 0)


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
