"""Small things drawn over an image as lines with round ends: drops, flakes and lamps."""

import numpy as np
from numba import float32

from drivesim.compute.jit import kernel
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
    parallel_for(_draw, image.shape[1], image, inverse_range, rows, grain=64)


@kernel
def _draw(first: int, last: int, image: np.ndarray, inverse_range: np.ndarray, rows: np.ndarray) -> None:
    zero, half, one = float32(0), float32(0.5), float32(1)
    for n in range(len(rows)):
        x0, y0, radius = rows[n, 0] - half, rows[n, 1] - half, rows[n, 4]
        dx, dy = rows[n, 2] - rows[n, 0], rows[n, 3] - rows[n, 1]
        top, bottom = max(y0 + min(dy, zero) - radius, float32(first)), min(y0 + max(dy, zero) + radius, last - one)
        if not top <= bottom:
            continue
        length = np.sqrt(dx * dx + dy * dy) + float32(1e-6)
        # The profile is 1 - (distance / radius)^2, and this is the area over its integral.
        peak = rows[n, 5] / (radius * (float32(4 / 3) * length + float32(np.pi / 2) * radius))
        per_dy, per_length2 = one / (dy if abs(dy) > 1e-3 else float32(1e-3)), one / (length * length)
        per_radius2 = one / (radius * radius)
        for y in range(int(np.ceil(top)), int(bottom) + 1):
            down = float32(y) - y0
            a, b = min(max((down - radius) * per_dy, zero), one), min(max((down + radius) * per_dy, zero), one)
            left = max(x0 + min(a * dx, b * dx) - radius, zero)
            right = min(x0 + max(a * dx, b * dx) + radius, image.shape[2] - one)
            for x in range(int(np.ceil(left)), int(np.floor(right)) + 1):
                across = float32(x) - x0
                along = min(max((across * dx + down * dy) * per_length2, zero), one)
                opacity = peak * (one - ((across - along * dx) ** 2 + (down - along * dy) ** 2) * per_radius2)
                if opacity > 0 and inverse_range[y, x] < rows[n, 6]:
                    for c in range(3):
                        image[c, y, x] += min(opacity, one) * (rows[n, 7 + c] - image[c, y, x])
