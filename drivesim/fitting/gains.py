"""A first estimate of a camera's auto-exposure. It can span a factor of three, which gradients find far too slowly."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from drivesim.compute.threads import parallel_map

_FLOW_SIZE_PX = 288, 112
_FLOW_BIAS = 0.002  # smaller steps are the flow's own error, which would add up over a long log


def first_gains(cameras: Sequence[str], greys: Sequence[np.ndarray]) -> np.ndarray:
    """The gains of uint8 images in order of time, given the name of each one's camera. Each camera's have mean 1."""
    gains = np.ones(len(greys))
    for name in set(cameras):
        own = [k for k, camera in enumerate(cameras) if camera == name]
        gains[own] = _chained([greys[k] for k in own])
    return gains


def _chained(greys: Sequence[np.ndarray]) -> np.ndarray:
    """From neighbour to neighbour along the optical flow."""
    small = [cv2.resize(grey, _FLOW_SIZE_PX, interpolation=cv2.INTER_AREA) for grey in greys]
    gains = np.exp(np.cumsum([0, *parallel_map(lambda pair: _log_ratio(*pair), pairwise(small))]))
    return gains / gains.mean()


def _log_ratio(a: np.ndarray, b: np.ndarray) -> float:
    finder, places_px = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST), np.indices(a.shape, np.float32)
    flow_px = finder.calc(cv2.equalizeHist(a), cv2.equalizeHist(b), np.zeros((*a.shape, 2), np.float32))
    b = cv2.remap(b, places_px[1] + flow_px[..., 0], places_px[0] + flow_px[..., 1], cv2.INTER_LINEAR)
    usable = (np.minimum(a, b) > 20) & (np.maximum(a, b) < 235)
    if usable.mean() < 0.05:
        return 0.0
    ratios = np.log(b[usable] / a[usable])
    agreed = abs(ratios - np.quantile(ratios, 0.5, method="nearest")) < 0.12
    step = float(np.log(b[usable][agreed].sum() / a[usable][agreed].sum()))
    return float(np.sign(step) * max(abs(step) - _FLOW_BIAS, 0))
