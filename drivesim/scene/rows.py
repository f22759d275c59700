"""Making Gaussians."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from drivesim.geometry.poses import quaternion_from_rotation
from drivesim.scene.gaussians import (
    COLOUR,
    ECHO,
    INTENSITY,
    LIDAR_COLUMNS,
    LOG_SCALE,
    MEAN,
    OPACITY,
    QUATERNION,
    VISUAL_COLUMNS,
)

MEASURED_DISC_M = 0.25  # the ground's larger LiDAR discs only bridge the gaps between returns


def facing(normals: np.ndarray, towards: ArrayLike = (1.0, 0.0, 0.0)) -> np.ndarray:
    """Rotations with z along unit `normals`, and x as near to `towards` as that allows."""
    y = np.cross(normals, np.add(towards, (0, 1e-4, 2e-4)))
    y /= np.linalg.norm(y, axis=-1, keepdims=True)
    return np.stack([np.cross(y, normals), y, normals], -1)


def _rows(columns: int, means_m: np.ndarray, scales_m: ArrayLike, rotations: np.ndarray, opacity: float) -> np.ndarray:
    rows = np.zeros((len(means_m), columns), np.float32)
    rows[:, MEAN], rows[:, LOG_SCALE], rows[:, OPACITY] = means_m, np.log(scales_m), logit(opacity)
    rows[:, QUATERNION] = quaternion_from_rotation(rotations)
    return rows


def visual_rows(
    means_m: np.ndarray, scales_m: ArrayLike, rotations: np.ndarray, opacity: float, colours: ArrayLike
) -> np.ndarray:
    rows = _rows(VISUAL_COLUMNS, means_m, scales_m, rotations, opacity)
    rows[:, COLOUR] = colours
    return rows


def lidar_rows(means_m: np.ndarray, scales_m: ArrayLike, rotations: np.ndarray, intensities: ArrayLike) -> np.ndarray:
    rows = _rows(LIDAR_COLUMNS, means_m, scales_m, rotations, 0.9)
    rows[:, INTENSITY], rows[:, ECHO] = intensities, logit(0.9)
    return rows
