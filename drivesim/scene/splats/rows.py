"""What the formats share."""

import numpy as np
from scipy.special import logit

from drivesim.raster.gaussian import SH_BAND_0
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, OPACITY, QUATERNION, VISUAL_COLUMNS

MAX_GAUSSIANS, MAX_BYTES = 4_000_000, 2**30


def checked_count(count: int) -> int:
    if not 1 <= count <= MAX_GAUSSIANS:
        raise ValueError(f"it has {count:,} Gaussians, but needs 1 to {MAX_GAUSSIANS:,}")
    return count


def opacity_logits(alphas: np.ndarray) -> np.ndarray:
    """From bytes."""
    return logit(np.clip(alphas / 255, 1e-3, 1 - 1e-3))


def base_colours(harmonics: np.ndarray) -> np.ndarray:
    return 0.5 + SH_BAND_0 * harmonics


def base_harmonics(rows: np.ndarray) -> np.ndarray:
    return (rows[:, COLOUR] - 0.5) / SH_BAND_0


def levels(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def unit_quaternions(rows: np.ndarray) -> np.ndarray:
    """With the largest part positive."""
    quaternions = rows[:, QUATERNION]
    largest = np.take_along_axis(quaternions, abs(quaternions).argmax(1)[:, None], 1)
    return quaternions / np.copysign(np.linalg.norm(quaternions, axis=1, keepdims=True), largest)


def rows_of(
    means: np.ndarray, log_scales: np.ndarray, quaternions: np.ndarray, opacities: np.ndarray, colours: np.ndarray
) -> np.ndarray:
    rows = np.zeros((len(means), VISUAL_COLUMNS), np.float32)
    rows[:, MEAN], rows[:, LOG_SCALE], rows[:, QUATERNION] = means, log_scales, quaternions
    rows[:, OPACITY], rows[:, COLOUR] = np.clip(opacities, -20, 20), colours
    return rows
