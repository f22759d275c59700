"""The world from above. A point or a direction is the complex number x + iy, so that turning is multiplying."""

import numpy as np

from drivesim.geometry.poses import euler_from_rotation


def as_xy(points: np.ndarray) -> np.ndarray:
    """[..., 2]"""
    return np.ascontiguousarray(points, complex)[..., None].view(float)


def from_above(world_from_body: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions and yaws of poses [N, 4, 4]. The yaws make no jump at a half turn."""
    return world_from_body[:, 0, 3] + 1j * world_from_body[:, 1, 3], np.unwrap(euler_from_rotation(world_from_body)[2])
