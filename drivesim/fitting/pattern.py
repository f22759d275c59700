"""Finding the fixed pattern that demosaicing leaves in a camera's images."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from drivesim.compute.threads import parallel_for, parallel_map
from drivesim.fitting.kernels.fringes import add_products
from drivesim.scene.response import PATTERN_UNIT
from drivesim.sensors.camera import Camera

_PATCH_PX = 32
_NOISE_MULTIPLE = 3.0  # of a patch's noise floor, that a frequency has to exceed
_EDGE_FLOOR = 0.01 * 255**2  # where there were never edges, the weights stay 0
_WORTHWHILE = 0.025  # of the squared error


def fit_pattern(camera: Camera, pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray | None:
    """From our images and the photos, as uint8 [3, height, width]. None if the camera shows no pattern."""
    pairs = parallel_map(lambda pair: _without_misfit(*pair), list(pairs))
    found = np.zeros((4, 3, camera.height_px, camera.width_px), np.float32)
    some, others = _sums(pairs[::2], found), _sums(pairs[1::2], found)
    # What half of the photos show must hold in the others. Its even part only sharpens or softens.
    ripple = np.stack([plane - cv2.blur(plane, (4, 4)) for plane in _weights(some).reshape(-1, *found.shape[2:])])
    error = sum(cv2.norm(ours.reshape(3, -1), photo.reshape(3, -1), cv2.NORM_L2SQR) for ours, photo in pairs[1::2])
    if np.vdot(ripple, others[0]) <= _WORTHWHILE * error:
        return None
    found += _weights(some + others)
    found += _weights(_sums(pairs, found))  # the filter is cautious, and the four weights are not independent
    return np.clip(np.rint(found / PATTERN_UNIT), -127, 127).astype(np.int8)


def _without_misfit(ours: np.ndarray, photo: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Errors of brightness that are wider than a pixel are the scene's, and would only add noise."""
    misfit = cv2.GaussianBlur(photo.sum(0, np.int16) - ours.sum(0, np.int16), (5, 5), 1.0)
    return ours, np.stack([cv2.addWeighted(plane, 1, misfit, -1 / 3, 0, dtype=cv2.CV_8U) for plane in photo])


def _sums(pairs: list[tuple[np.ndarray, np.ndarray]], so_far: np.ndarray) -> np.ndarray:
    """As `add_products` gives them."""
    sums = np.zeros((2, *so_far.shape), np.float32)
    for ours, photo in pairs:
        parallel_for(add_products, so_far.shape[2] - 2, ours, photo, so_far, sums, grain=64)
    return sums


def _weights(sums: np.ndarray) -> np.ndarray:
    def fitted(products: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return _periodic_part(products / (np.stack([cv2.blur(plane, (3, 3)) for plane in squares]) + _EDGE_FLOOR))

    return np.stack(parallel_map(lambda k: fitted(*sums[:, k]), range(4)))


def _periodic_part(planes: np.ndarray) -> np.ndarray:
    """A Wiener filter on overlapping patches. One pixel's weights are mostly noise, but a mosaic, even bent by
    rectification, is a few sharp frequencies in any small patch."""
    hop, (_, height, width) = _PATCH_PX // 2, planes.shape
    padded = np.pad(planes, ((0, 0), (hop, hop + -height % hop), (hop, hop + -width % hop)))
    taper = np.sin(np.pi * (np.arange(_PATCH_PX, dtype=np.float32) + 0.5) / _PATCH_PX)
    window = np.outer(taper, taper)
    spectra = fft.rfft2(sliding_window_view(padded, window.shape, (1, 2))[:, ::hop, ::hop] * window)
    power = spectra.real**2 + spectra.imag**2
    floor = np.median(power[..., ::2, ::2], (-2, -1), keepdims=True) / np.float32(np.log(2))
    excess = (power / (floor + 1e-12)).mean(0)
    patches = fft.irfft2(spectra * np.maximum(1 - _NOISE_MULTIPLE / (excess + 1e-9), 0)) * window
    halves = patches.reshape(*patches.shape[:3], 2, hop, 2, hop)
    cells = sum(
        halves[:, 1 - i : halves.shape[1] - i, 1 - j : halves.shape[2] - j, i, :, j] for i, j in np.ndindex(2, 2)
    )
    return np.transpose(cells, (0, 1, 3, 2, 4)).reshape(3, padded.shape[1] - 2 * hop, -1)[:, :height, :width]
