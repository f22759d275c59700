"""Kannala and Brandt's fisheye, as in `cv2.fisheye`, which it continues past 90 degrees from the axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from drivesim.errors import InputError

MAX_FIELD_DEG = 270.0


def radius(angle_rad: Any, coefficients: Any, limit_rad: Any) -> tuple[Any, Any]:
    """How far from the centre a ray lands, in focal lengths, and the slope of that. Past the limit it goes on straight.

    It is a formula, so kernels use it too.
    """
    k1, k2, k3, k4 = coefficients
    inside_rad = np.minimum(angle_rad, limit_rad)
    square = inside_rad * inside_rad
    landed = inside_rad * (1 + square * (k1 + square * (k2 + square * (k3 + square * k4))))
    slope = 1 + square * (3 * k1 + square * (5 * k2 + square * (7 * k3 + square * (9 * k4))))
    return landed + slope * (angle_rad - inside_rad), slope


@dataclass(frozen=True)
class Fisheye:
    field_rad: float  # across the image circle
    coefficients: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)  # k1 to k4; with none it is equidistant

    def __post_init__(self) -> None:
        if not 0 < self.field_rad <= np.radians(MAX_FIELD_DEG):
            raise InputError(f"a fisheye's field is {np.degrees(self.field_rad):g} degrees, not 0 to {MAX_FIELD_DEG:g}")
        if np.shape(self.coefficients) != (4,) or not np.isfinite(self.coefficients).all():
            raise InputError("a fisheye's distortion must be four finite numbers: k1, k2, k3, k4")
        object.__setattr__(self, "coefficients", tuple(map(float, self.coefficients)))
        angles_rad, _, slopes = self._table
        if (folded := slopes < 0.01).any():
            widest_deg = 2 * np.degrees(angles_rad[folded.argmax()])
            raise InputError(
                f"a fisheye with this distortion folds back, unless its field is under {widest_deg:.0f} degrees"
            )

    def _radius(self, angle_rad: Any) -> tuple[np.ndarray, np.ndarray]:
        return radius(angle_rad, self.coefficients, self.field_rad / 2)

    @cached_property
    def _table(self) -> tuple[np.ndarray, ...]:
        angles_rad = np.linspace(0, np.pi, 16385)
        return angles_rad, *self._radius(angles_rad)

    @property
    def rim(self) -> float:
        """The image circle's radius, in focal lengths."""
        return float(self._radius(self.field_rad / 2)[0])

    def project(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x and y in focal lengths, and which points [..., 3] are within the field."""
        x, y, z = np.moveaxis(points_m, -1, 0)
        across_m = np.hypot(x, y)
        angle_rad = np.arctan2(across_m, z)
        scale = self._radius(angle_rad)[0] / np.maximum(across_m, 1e-12)
        return x * scale, y * scale, (angle_rad <= self.field_rad / 2) & (np.hypot(across_m, z) > 1e-3)

    def directions(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Unit rays [..., 3]: the inverse of `project`."""
        (angles_rad, radii, _), landed = self._table, np.hypot(x, y)
        angle_rad = np.interp(landed, radii, angles_rad)
        scale = np.sin(angle_rad) / np.maximum(landed, 1e-12)
        return np.stack([x * scale, y * scale, np.cos(angle_rad)], -1)
