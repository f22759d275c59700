"""A sensor's noise: measuring it, what it does to a pixel on average, and smoothing it away."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtri

from drivesim.fitting.restore.light import LINEAR
from drivesim.weather.colour import srgb_from_linear

_BLOCK_PX, _BINS = 8, 10
_FLATTEST, _FLATTEST_SHARE = 0.2, 0.72  # of pure noise, this quantile of blocks shows that share of the variance
_CURVATURE = np.array([1, -2, 1], np.float32) / np.float32(6**0.5)
_OPPONENTS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])  # detail is mostly in the first
_GREY = 118  # the code of 18% of white


class Noise(NamedTuple):
    """In linear light, the variance is `shot` times the light, plus `floor`."""

    shot: float
    floor: float

    @classmethod
    def of(cls, greens: Sequence[np.ndarray]) -> Noise:
        """From the flattest blocks at each brightness, in uint8 planes."""
        means, variances = np.hstack([_blocks(cv2.LUT(green, LINEAR)) for green in greens])
        bins = np.array_split(np.argsort(means, kind="stable"), _BINS)
        if len(bins[-1]) < 5:
            return cls(0.0, 0.0)
        light = np.array([means[own].mean() for own in bins])
        variance = np.array([np.quantile(variances[own], _FLATTEST) for own in bins]) / _FLATTEST_SHARE + 1e-14
        terms, weights = np.stack([light, np.ones(_BINS)], 1) / variance[:, None], np.ones(_BINS)
        for _ in range(4):  # a bin with more than the others allow holds texture
            found = nnls(terms * weights[:, None], weights)[0]
            weights = np.clip(terms @ found, 0.1, 1) ** 2
        return cls(*found.tolist())

    def brightened(self, factor: float) -> Noise:
        return Noise(self.shot * factor, self.floor * factor**2)

    def codes(self) -> np.ndarray:
        """[256, trials]: evenly spaced quantiles of what the sensor records for each true code."""
        normals = ndtri((np.arange(200) + 0.5) / 200)
        light = LINEAR[:, None] + np.sqrt(self.shot * LINEAR + self.floor)[:, None] * normals
        return 255 * srgb_from_linear(light.clip(0, 1))

    @property
    def levels(self) -> float:
        """The standard deviation of middle grey, out of 255."""
        return float(self.codes()[_GREY].std())


def _blocks(light: np.ndarray) -> np.ndarray:
    """[2, N]: the mean and the noise's variance of each block that is clipped nowhere near its mean."""
    height, width = np.array(light.shape) // _BLOCK_PX
    if not (height and width):
        return np.empty((2, 0))
    light = light[: height * _BLOCK_PX, : width * _BLOCK_PX]
    squares = cv2.sepFilter2D(light, -1, _CURVATURE, _CURVATURE) ** 2
    planes = light, squares, ((light == 0) | (light == 1)).astype(np.float32)
    found = np.stack([cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA).ravel() for plane in planes])
    return found[:2, found[2] < 0.1]


def denoised(image: np.ndarray, levels: float) -> np.ndarray:
    """uint8 [height, width, 3]. It is smoothed only where its detail is no stronger than the noise."""

    def filtered(plane: np.ndarray) -> np.ndarray:
        smooth = cv2.GaussianBlur(plane, (0, 0), 1.3)
        detail = plane - smooth
        noise_share = levels**2 / (cv2.blur(detail * detail, (5, 5)) + 1e-3)
        return plane - detail * np.minimum(noise_share * noise_share, 1)

    opponents = cv2.transform(image.astype(np.float32), _OPPONENTS)
    return (
        cv2.transform(cv2.merge(list(map(filtered, cv2.split(opponents)))), _OPPONENTS.T)
        .clip(0, 255)
        .round()
        .astype(np.uint8)
    )
