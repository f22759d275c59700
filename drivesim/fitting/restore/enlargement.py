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
_LEAST_TIMES, _MOST_TIMES = 1.9, 8.5
_PROMINENCE = 6.0  # of a rhythm over the frequencies around it
_UNEXPLAINED = 0.15  # of the difference between neighbouring pixels, beyond what rounding leaves
_DISTINCT = 0.7  # of what a slightly larger image would leave unexplained
_SECTION_PX = 256
_INTERPOLATIONS = cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4, cv2.INTER_NEAREST_EXACT, cv2.INTER_NEAREST


class Enlargement(NamedTuple):
    size_px: tuple[int, int]  # the width and height that they had
    times: float
    interpolation: int

    def undone(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The smaller planes that each of these, uint8 [3, height, width], was made from."""
        across, down = (
            _shrinker(_enlarger(few, many, self.interpolation))
            for few, many in zip(self.size_px, images[0].shape[:0:-1], strict=True)
        )
        return parallel_map(lambda planes: np.rint(down.T @ planes @ across).clip(0, 255).astype(np.uint8), images)


def enlargement(photos: Sequence[Photo]) -> Enlargement | None:
    """For one camera's photos. Interpolated pixels bend less than the others, in the rhythm of the smaller grid."""
    greens = np.array([photo.planes[1] for photo in evenly(photos, _PHOTOS)], np.float32)
    _, height, width = greens.shape
    rows, columns = greens[:, ::3].reshape(-1, width), greens[:, :, ::3].mT.reshape(-1, height)
    for narrow in _rhythms(rows):
        error, interpolation = min((_unexplained(rows[::4], narrow, way), way) for way in _INTERPOLATIONS)
        # Blocks of compression have a rhythm too. But if such photos are soft, any size explains them about as well.
        if error < _UNEXPLAINED and error < _DISTINCT * _unexplained(
            rows[::4], narrow + narrow // 40 + 1, interpolation
        ):
            middle = round(height * narrow / width)
            lows = range(max(middle - 2, 2), middle + 3)
            low = min(lows, key=lambda low: _unexplained(columns[::8], low, interpolation))
            return Enlargement((narrow, low), width / narrow, interpolation)
    return None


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


def _enlarger(few: int, many: int, interpolation: int, sources: slice = slice(None)) -> np.ndarray:
    """The matrix that takes a row of `few` pixels to `many`; or only its rows for some sources."""
    units = (np.arange(few)[sources, None] == np.arange(few)).astype(np.float32)
    return cv2.resize(units, (many, len(units)), interpolation=interpolation)


def _shrinker(enlarger: np.ndarray) -> np.ndarray:
    """Undoes it by least squares."""
    return np.linalg.solve(enlarger @ enlarger.T + 1e-5 * np.eye(len(enlarger), dtype=np.float32), enlarger).T


def _unexplained(lines: np.ndarray, count: int, interpolation: int) -> float:
    """By the best smaller lines of `count` pixels, in one section of them."""
    length = lines.shape[1]
    start, stop = length // 5, min(length // 5 + _SECTION_PX, length)
    sources = slice(max(start * count // length - 4, 0), stop * count // length + 5)
    enlarger, lines = _enlarger(count, length, interpolation, sources)[:, start:stop], lines[:, start:stop]
    lines = lines - lines.mean(1, keepdims=True)
    error = max(float(np.mean((lines @ _shrinker(enlarger) @ enlarger - lines) ** 2)) - 1 / 24, 0)
    return (error / (float(np.mean(np.diff(lines) ** 2)) + 1e-6)) ** 0.5
