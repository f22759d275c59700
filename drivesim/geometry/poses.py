"""Rigid poses as 4 x 4 float64 matrices named `target_from_source`. Every function broadcasts over leading axes."""

import numpy as np
from numpy.typing import ArrayLike


def pose(rotation: ArrayLike | None = None, translation_m: ArrayLike = (0.0, 0.0, 0.0)) -> np.ndarray:
    rotation = np.eye(3) if rotation is None else np.asarray(rotation)
    translation_m = np.asarray(translation_m)
    turned, moved = rotation.shape[:-2], translation_m.shape[:-1]
    result = np.zeros((*(turned if turned == moved else np.broadcast_shapes(turned, moved)), 4, 4))
    result[..., :3, :3] = rotation
    result[..., :3, 3] = translation_m
    result[..., 3, 3] = 1.0
    return result


def invert(a_from_b: np.ndarray) -> np.ndarray:
    rotation = a_from_b[..., :3, :3].mT
    return pose(rotation, -(rotation @ a_from_b[..., :3, 3:])[..., 0])


def transform(a_from_b: np.ndarray, points_b: np.ndarray) -> np.ndarray:
    """Move points [..., 3] by one pose, or each by its own."""
    if a_from_b.ndim == 2:
        return points_b @ a_from_b[:3, :3].T + a_from_b[:3, 3]
    return np.einsum("...ij,...j->...i", a_from_b[..., :3, :3], points_b) + a_from_b[..., :3, 3]


_EYE = np.eye(3)
_GENERATORS = np.cross(_EYE[:, None], _EYE).mT.reshape(3, 9)


def skew(vector: np.ndarray) -> np.ndarray:
    """The matrix that takes the cross product with `vector`."""
    return (vector @ _GENERATORS).reshape(*vector.shape[:-1], 3, 3)


def rotation_from_vector(vector_rad: ArrayLike) -> np.ndarray:
    """Rodrigues' formula. Several times quicker than SciPy for one pose, which every rendered frame needs."""
    vector_rad = np.asarray(vector_rad, float)
    angle = np.sqrt((vector_rad * vector_rad).sum(-1))[..., None, None] + 1e-30
    axis = skew(vector_rad) / angle
    return _EYE + np.sin(angle) * axis + (1 - np.cos(angle)) * (axis @ axis)


def vector_from_rotation(rotation: np.ndarray) -> np.ndarray:
    """The inverse of `rotation_from_vector`, by way of the quaternion so that half turns are exact too."""
    quaternion = quaternion_from_rotation(rotation)
    sine = np.linalg.norm(quaternion[..., 1:], axis=-1, keepdims=True) + 1e-30
    return quaternion[..., 1:] * (2 * np.arctan2(sine, quaternion[..., :1]) / sine)


def quaternion_from_rotation(rotation: np.ndarray) -> np.ndarray:
    """Unit quaternions in wxyz order, with w >= 0."""
    trace = np.trace(rotation, axis1=-2, axis2=-1)
    outer = np.empty((*rotation.shape[:-2], 4, 4))  # 4 q q^T
    outer[..., 0, 0] = 1 + trace
    outer[..., 0, 1:] = outer[..., 1:, 0] = rotation.reshape(*trace.shape, 9) @ _GENERATORS.T
    outer[..., 1:, 1:] = rotation + rotation.mT + (1 - trace)[..., None, None] * _EYE
    largest = np.diagonal(outer, axis1=-2, axis2=-1).argmax(-1)
    row = np.take_along_axis(outer, largest[..., None, None], -2)[..., 0, :]
    return row / np.copysign(np.linalg.norm(row, axis=-1, keepdims=True), row[..., :1])


def rotation_from_euler(roll_rad: ArrayLike, pitch_rad: ArrayLike, yaw_rad: ArrayLike) -> np.ndarray:
    """Rz(yaw) Ry(pitch) Rx(roll). With x forward and z up, positive pitch lowers the nose."""
    angles_rad = np.array(np.broadcast_arrays(roll_rad, pitch_rad, yaw_rad), float)
    x, y, z = rotation_from_vector(np.einsum("k...,kj->k...j", angles_rad, _EYE))
    return z @ y @ x


def euler_from_rotation(rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Roll, pitch and yaw, from a rotation or a pose."""
    roll = np.arctan2(rotation[..., 2, 1], rotation[..., 2, 2])
    pitch = np.arctan2(-rotation[..., 2, 0], np.hypot(rotation[..., 0, 0], rotation[..., 1, 0]))
    return roll, pitch, np.arctan2(rotation[..., 1, 0], rotation[..., 0, 0])


def nudge(a_from_b: np.ndarray, twist: np.ndarray) -> np.ndarray:
    """Apply a small motion given in b's own axes: a rotation vector (rad), then a translation (m)."""
    return a_from_b @ pose(rotation_from_vector(twist[..., :3]), twist[..., 3:])
