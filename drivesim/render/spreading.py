"""Filtering an image with a kernel that is given as a cloud of points, and may differ from tile to tile."""

import cv2
import numpy as np

from drivesim.compute.buffers import scratch
from drivesim.compute.formula import Value, Values
from drivesim.compute.jit import inline, kernel
from drivesim.compute.lanewise import lanewise
from drivesim.compute.simd import LANES, plane_reader, write_planes
from drivesim.compute.threads import parallel_for

TILE_PX = LANES, 8  # wide and high
_ROWS = TILE_PX[1]
_read_tile = plane_reader(_ROWS)


def tile_counts(width_px: int, height_px: int) -> tuple[int, int]:
    return -(-width_px // LANES), -(-height_px // _ROWS)


@lanewise
def _weighted(tile: Values, weight: Value) -> Values:
    return [row * weight for row in tile]


@lanewise
def _added(sums: Values, tile: Values, weight: Value) -> Values:
    return [total + row * weight for total, row in zip(sums, tile, strict=True)]


@inline
def _taps(points_px: np.ndarray, pitch: int, reach: int, slots: np.ndarray, at: np.ndarray, weights: np.ndarray) -> int:
    """Share each point among its four pixels. `slots` finds a pixel's tap, and is left as it came: all -1."""
    count = 0
    for k in range(len(points_px)):
        x, y = points_px[k, 0] + reach, points_px[k, 1] + reach
        left, top = int(x), int(y)
        for corner in range(4):
            across, down = corner & 1, corner >> 1
            place = (top + down) * pitch + left + across
            if slots[place] < 0:
                slots[place], at[count], weights[count] = count, place, 0
                count += 1
            weights[slots[place]] += abs(1 - across - (x - left)) * abs(1 - down - (y - top)) / len(points_px)
    for k in range(count):
        slots[at[k]] = -1
    return count


@kernel
def _spread_rows(first: int, last: int, padded: np.ndarray, reach: int, points_px: np.ndarray, out: np.ndarray) -> None:
    (_, height, width), pitch, count = out.shape, padded.shape[2], 0
    slots = np.full((2 * reach + 1) * pitch, -1, np.int16)
    at, weights = np.empty(4 * points_px.shape[2], np.int64), np.empty(4 * points_px.shape[2], np.float32)
    for row in range(first, last):
        for column in range(-(-width // LANES)):
            if points_px.shape[:2] != (1, 1):
                count = _taps(points_px[row, column], pitch, reach, slots, at, weights)
            elif not count:
                count = _taps(points_px[0, 0], pitch, reach, slots, at, weights)
            x, y = min(column * LANES, width - LANES), min(row * _ROWS, height - _ROWS)  # the last tiles overlap
            for c in range(len(out)):
                start = (c * padded.shape[1] + y) * pitch + x
                sums = _weighted(_read_tile(padded, start + at[0], pitch), weights[0])
                for k in range(1, count):
                    sums = _added(sums, _read_tile(padded, start + at[k], pitch), weights[k])
                write_planes(out, (c * height + y) * width + x, width, sums)


def spread(planes: np.ndarray, points_px: np.ndarray, out: np.ndarray) -> None:
    """Set each pixel of `out` to the mean of `planes` [channels, height, width] at so many offsets from it.

    `points_px` is [rows, columns, points, 2] with `tile_counts`, or [1, 1, points, 2] for all tiles alike. The image
    is at least one tile large, and is mirrored at its edges. `out` may be `planes`.
    """
    channels, height, width = planes.shape
    points_px = np.ascontiguousarray(points_px, np.float32)
    reach = int(max(points_px.max(), -points_px.min())) + 2
    padded = scratch((channels, height + 2 * reach, width + 2 * reach))
    for plane, larger in zip(planes, padded, strict=True):
        cv2.copyMakeBorder(plane, reach, reach, reach, reach, cv2.BORDER_REFLECT, larger)
    # The grain keeps the two rows of tiles that overlap on one thread.
    parallel_for(_spread_rows, tile_counts(width, height)[1], padded, reach, points_px, out, grain=8)
