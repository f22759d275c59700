"""Telling that photos were scaled up from smaller ones, from what size, and by which interpolation."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from drivesim.compute.threads import parallel_map
from drivesim.fitting.evidence import Photo
from drivesim.fitting.restore.remedy import evenly

_PHOTOS = 3
_LEAST_TIMES, _MOST_TIMES = 1.45, 8.5
_PROMINENCE = 6.0  # of a rhythm over the frequencies around it
_UNEXPLAINED = 0.15  # of the difference between neighbouring pixels, beyond what rounding leaves
_INTERPOLATIONS = cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4, cv2.INTER_NEAREST_EXACT, cv2.INTER_NEAREST


class Enlargement(NamedTuple):
    size_px: tuple[int, int]  # the width and height that they had
    times: float
    interpolation: int

    def undone(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The smaller planes that each of these, uint8 [3, height, width], was made from."""
        across, down = (
            _matrices(few, many, self.interpolation)[1]
            for few, many in zip(self.size_px, images[0].shape[:0:-1], strict=True)
        )
        return parallel_map(lambda planes: np.rint(down.T @ planes @ across).clip(0, 255).astype(np.uint8), images)


def enlargement(photos: Sequence[Photo]) -> Enlargement | None:
    """For one camera's photos. Interpolated pixels bend less than the others, in the rhythm of the smaller grid."""
    greens = np.array([photo.planes[1] for photo in evenly(photos, _PHOTOS)], np.float32)
    _, height, width = greens.shape
    rows, columns = greens[:, ::3].reshape(-1, width), greens[:, :, ::3].mT.reshape(-1, height)
    best, least = None, _UNEXPLAINED
    for narrow in _rhythms(rows):
        # Blocks of compression and a sensor's mosaic have rhythms too, but leave detail that no smaller image holds.
        error, interpolation = min((_unexplained(rows[::4], narrow, way), way) for way in _INTERPOLATIONS)
        if error < least:
            middle = round(height * narrow / width)
            lows = range(max(middle - 2, 2), middle + 3)
            low = min(lows, key=lambda low: _unexplained(columns[::8], low, interpolation))
            best, least = Enlargement((narrow, low), width / narrow, interpolation), error / 2
    return best


def _rhythms(lines: np.ndarray) -> list[int]:
    """The counts of beats along the lines that stand out, fewest first. A beat that is too fast shows as a slow one."""
    length = lines.shape[1]
    changes = [
        np.minimum(abs(np.diff(lines, order)), 20).mean(0) for order in (2, 3)
    ]  # doubling shows only in the last
    strengths = np.sum([abs(fft.fft(change - change.mean(), length)) for change in changes], 0)
    usual = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(strengths, 15, "wrap"), 31), 1)
    counts = np.arange(max(int(length / _MOST_TIMES), 16), int(length / _LEAST_TIMES))
    counts = counts[strengths[counts] > _PROMINENCE * usual[counts] + 1e-3]
    return sorted(counts[np.argsort(-strengths[counts])[:4]].tolist())


def _matrices(few: int, many: int, interpolation: int) -> tuple[np.ndarray, np.ndarray]:
    """That enlarge rows of pixels, and that undo this by least squares."""
    enlarge = cv2.resize(np.eye(few, dtype=np.float32), (many, few), interpolation=interpolation)
    return enlarge, np.linalg.solve(enlarge @ enlarge.T, enlarge).T


def _unexplained(lines: np.ndarray, count: int, interpolation: int) -> float:
    """By the best smaller lines of `count` pixels."""
    enlarge, shrink = _matrices(count, lines.shape[1], interpolation)
    error = max(float(np.mean((lines @ shrink @ enlarge - lines) ** 2)) - 1 / 12, 0)
    return (error / (float(np.mean(np.diff(lines) ** 2)) + 1e-6)) ** 0.5
