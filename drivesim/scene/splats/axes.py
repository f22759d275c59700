"""Moving visual Gaussians from one frame to another."""

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import pose, quaternion_from_rotation, transform
from drivesim.scene.gaussians import LOG_SCALE, MEAN, QUATERNION, SEEN_FROM, SHEEN

AXES = {f"{sign}{name}": np.eye(3)[k] * int(f"{sign}1") for k, name in enumerate("xyz") for sign in ("", "-")}
_SHEEN_FROM_VECTOR = np.array([[0, -1, 0], [0, 0, 1], [-1, 0, 0]])  # first-degree harmonics are -y, z and -x


def upright_from_file(up: str = "-y", forward: str | None = None) -> np.ndarray:
    """The pose that takes two of a file's axes to z and to x. Forward is z, or x if z is vertical."""
    forward = forward or ("x" if up.endswith("z") else "z")
    if up not in AXES or forward not in AXES or AXES[up] @ AXES[forward]:
        raise InputError(f"up and forward must be two different axes of {', '.join(AXES)}, not {up!r} and {forward!r}")
    return pose([AXES[forward], np.cross(AXES[up], AXES[forward]), AXES[up]])


def moved(rows: np.ndarray, target_from_source: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """A copy that is scaled about the origin and then posed. It looks the same from a camera that goes along."""
    rotation, rows = target_from_source[:3, :3], rows.copy()
    rows[:, MEAN] = transform(target_from_source, scale * rows[:, MEAN].astype(float))
    rows[:, LOG_SCALE] += np.log(scale)
    w, x, y, z = quaternion_from_rotation(rotation)
    rows[:, QUATERNION] = rows[:, QUATERNION] @ np.array([[w, x, y, z], [-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]])
    rows[:, SHEEN] = rows[:, SHEEN] @ np.kron(np.eye(3), _SHEEN_FROM_VECTOR @ rotation.T @ _SHEEN_FROM_VECTOR.T)
    rows[:, SEEN_FROM] = rows[:, SEEN_FROM] @ rotation.T
    return rows
