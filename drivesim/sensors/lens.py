"""OpenCV's lens distortion, on the plane at depth 1.

Its polynomial is fitted inside the image and may fold back outside it, so beyond a limit it goes on in a straight line.
"""

from functools import lru_cache
from typing import Any

import numpy as np

Coefficients = tuple[float, float, float, float, float]  # k1, k2, p1, p2, k3
NO_DISTORTION: Coefficients = (0.0, 0.0, 0.0, 0.0, 0.0)
_LEAST_SLOPE = 0.1  # of the distorted radius over the true one; at 0 the lens would fold


@lru_cache(maxsize=64)
def radius_limit(coefficients: Coefficients, distorted_radius: float) -> float:
    """The radius that lands at `distorted_radius`, or the one just before the polynomial folds if that is smaller."""
    k1, k2, _, _, k3 = coefficients
    radii = np.linspace(0, 10, 5001)
    landed = radii * np.polyval((k3, k2, k1, 1), radii**2)
    stop = (landed > distorted_radius) | (np.gradient(landed, radii) < _LEAST_SLOPE)
    return float(radii[stop.argmax() if stop.any() else -1])


def distort(x: Any, y: Any, coefficients: Any, limit: Any) -> tuple[tuple[Any, Any], tuple[Any, Any, Any]]:
    """Where a point lands, and the symmetric Jacobian's xx, xy and yy. It is a formula, so kernels use it too."""
    k1, k2, p1, p2, k3 = coefficients
    share = limit / np.sqrt(np.maximum(x * x + y * y, limit * limit))
    a, b = x * share, y * share
    r2 = a * a + b * b
    radial, growth = 1 + r2 * (k1 + r2 * (k2 + r2 * k3)), 2 * k1 + r2 * (4 * k2 + r2 * (6 * k3))
    xx = radial + growth * a * a + 2 * p1 * b + 6 * p2 * a
    xy = growth * a * b + 2 * p1 * a + 2 * p2 * b
    yy = radial + growth * b * b + 6 * p1 * b + 2 * p2 * a
    landed_x = a * radial + 2 * p1 * a * b + p2 * (r2 + 2 * a * a) + xx * (x - a) + xy * (y - b)
    landed_y = b * radial + p1 * (r2 + 2 * b * b) + 2 * p2 * a * b + xy * (x - a) + yy * (y - b)
    return (landed_x, landed_y), (xx, xy, yy)


def undistort(x: np.ndarray, y: np.ndarray, coefficients: Coefficients, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `distort`, by Newton's method."""
    a, b = x, y
    for _ in range(20):
        (landed_x, landed_y), (xx, xy, yy) = distort(a, b, coefficients, limit)
        dx, dy, determinant = x - landed_x, y - landed_y, xx * yy - xy * xy
        a, b = a + (yy * dx - xy * dy) / determinant, b + (xx * dy - xy * dx) / determinant
        if not (abs(dx) + abs(dy) > 1e-6).any():
            break
    return a, b
