"""Small things drawn over an image as lines with round ends: drops, flakes and lamps."""

import numpy as np
from numba import float32

from drivesim.compute import gpu
from drivesim.compute.jit import inline, kernel
from drivesim.compute.threads import parallel_for

_THINNEST_PX = 0.9  # half the width at the foot


def draw_streaks(
    image: np.ndarray,
    inverse_range: np.ndarray,
    ends_px: np.ndarray,
    widths_px: np.ndarray,
    areas_px2: np.ndarray,
    ranges_m: np.ndarray,
    colours: np.ndarray,
) -> None:
    """In place, on linear light [3, height, width], wherever the scene is farther off.

    Each thing goes from ends_px[0] to ends_px[1] during the exposure, and hides its area all the while.
    """
    radii_px = np.maximum(0.75 * widths_px, _THINNEST_PX)
    rows = np.stack([*ends_px[0].T, *ends_px[1].T, radii_px, areas_px2, 1 / ranges_m, *colours], 1, dtype=np.float32)
    _draw_rows(image, inverse_range, rows)


@gpu.twin("drivesim.weather.gpu.twins")
def _draw_rows(image: np.ndarray, inverse_range: np.ndarray, rows: np.ndarray) -> None:
    parallel_for(_draw, image.shape[1], image, inverse_range, rows, grain=64)


@inline
def profile(dx: float, dy: float, radius: float, area_px2: float) -> tuple[float, ...]:
    """It is 1 - (distance / radius)^2, and its peak is the area over its integral."""
    length = np.sqrt(dx * dx + dy * dy) + float32(1e-6)
    peak = area_px2 / (radius * (float32(4 / 3) * length + float32(np.pi / 2) * radius))
    return dx, dy, peak, float32(1) / (length * length), float32(1) / (radius * radius)


@inline
def opacity_at(across: float, down: float, shape: tuple[float, ...]) -> float:
    """So far from a streak's start. It is negative outside."""
    dx, dy, peak, per_length2, per_radius2 = shape
    along = min(max((across * dx + down * dy) * per_length2, float32(0)), float32(1))
    return peak * (float32(1) - ((across - along * dx) ** 2 + (down - along * dy) ** 2) * per_radius2)


@kernel
def _draw(first: int, last: int, image: np.ndarray, inverse_range: np.ndarray, rows: np.ndarray) -> None:
    zero, half, one = float32(0), float32(0.5), float32(1)
    for n in range(len(rows)):
        x0, y0, radius = rows[n, 0] - half, rows[n, 1] - half, rows[n, 4]
        dx, dy = rows[n, 2] - rows[n, 0], rows[n, 3] - rows[n, 1]
        top, bottom = max(y0 + min(dy, zero) - radius, float32(first)), min(y0 + max(dy, zero) + radius, last - one)
        if not top <= bottom:
            continue
        shape, per_dy = profile(dx, dy, radius, rows[n, 5]), one / (dy if abs(dy) > 1e-3 else float32(1e-3))
        for y in range(int(np.ceil(top)), int(bottom) + 1):
            down = float32(y) - y0
            a, b = min(max((down - radius) * per_dy, zero), one), min(max((down + radius) * per_dy, zero), one)
            left = max(x0 + min(a * dx, b * dx) - radius, zero)
            right = min(x0 + max(a * dx, b * dx) + radius, image.shape[2] - one)
            for x in range(int(np.ceil(left)), int(np.floor(right)) + 1):
                opacity = opacity_at(float32(x) - x0, down, shape)
                if opacity > 0 and inverse_range[y, x] < rows[n, 6]:
                    for c in range(3):
                        image[c, y, x] += min(opacity, one) * (rows[n, 7 + c] - image[c, y, x])
