"""A Gaussian's axes can be named in 24 ways. Choosing the one that turns least makes its quaternion cheap to store."""

import numpy as np
from scipy.spatial.transform import Rotation

from drivesim.scene.gaussians import LOG_SCALE, QUATERNION

_CUBE = Rotation.create_group("O")
_QUATERNIONS = np.roll(_CUBE.as_quat(), 1, 1).astype(np.float32)
_OLD_AXES = abs(_CUBE.as_matrix()).argmax(1)  # [24, 3]: which one each new axis was


def rename_axes(planes: np.ndarray, keep_third: bool) -> None:
    """In place, on [columns, count]. Each shape stays as it is, and each quaternion's w becomes 1."""
    allowed = _OLD_AXES[:, 2] == 2 if keep_third else slice(None)
    turns, old_axes = _QUATERNIONS[allowed], _OLD_AXES[allowed]
    best = abs(planes[QUATERNION].T @ (turns * np.array([1, -1, -1, -1], np.float32)).T).argmax(1)
    (a, b, c, d), (w, x, y, z) = planes[QUATERNION], turns.T.take(best, 1)
    product = np.array(
        [
            a * w - b * x - c * y - d * z,
            a * x + b * w + c * z - d * y,
            a * y - b * z + c * w + d * x,
            a * z + b * y - c * x + d * w,
        ]
    )
    planes[QUATERNION] = product / product[0]
    planes[LOG_SCALE] = np.take_along_axis(planes[LOG_SCALE], old_axes.T.take(best, 1), 0)
